//! Where a Recorder without S3 keeps its recordings.

use serde_json::{Value, json};
use tailkeeper_api::Recorder;
use tailkeeper_engine::{Cached, Child, Kind};

use crate::apply::Step;
use crate::base::warning;
use crate::cache::View;
use crate::workload::pod;

/// Where a Recorder without S3 stores.
pub const RECORDINGS_VOLUME: &str = "data";

const CLAIM_SIZE: &str = "10Gi";

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    /// A PersistentVolumeClaim, which outlasts the Pod and the Recorder.
    Claim,
    /// An emptyDir that holds no recordings, as those go to S3, or that somebody has swapped for a volume of their own.
    Scratch,
    /// An emptyDir that does. A StatefulSet cannot gain a claim, and to replace it would lose them.
    Volatile,
}

impl Storage {
    /// `None` while the StatefulSet has to go, so that it can be made with a claim.
    pub fn of(view: &View, recorder: &Cached<Recorder>) -> Option<Self> {
        let has_s3 = recorder.s3().is_some();
        let Some(live) = view.object(Kind::STATEFUL_SET, &view.local_name(recorder.name())) else {
            return Some(if has_s3 { Self::Scratch } else { Self::Claim });
        };
        let claims: Vec<Value> = live.field(&["spec", "volumeClaimTemplates"]);
        if claims.iter().any(|claim| claim["metadata"]["name"] == RECORDINGS_VOLUME) {
            return Some(Self::Claim);
        }
        if has_s3 {
            return Some(Self::Scratch);
        }
        let template = live.field(&["spec", "template"]);
        if has_volatile_recordings(&template) {
            return Some(Self::Volatile);
        }
        let leaves_s3 = recordings_destination(&template).is_some_and(|destination| destination.starts_with("s3://"));
        if leaves_s3 { None } else { Some(Self::Scratch) }
    }

    pub fn add_to(self, stateful_set: Child) -> Child {
        if self != Self::Claim {
            return stateful_set;
        }
        let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": CLAIM_SIZE } } });
        let claim = json!({ "metadata": { "name": RECORDINGS_VOLUME }, "spec": spec });
        stateful_set.initially(json!({ "spec": { "volumeClaimTemplates": [claim] } }))
    }

    pub fn warning(self, view: &View, recorder: &Cached<Recorder>) -> Option<Step> {
        if self != Self::Volatile {
            return None;
        }
        let workload = view.local_name(recorder.name());
        let message = format_args!(
            "the recordings are in an emptyDir, and would be deleted with the Pod, so no change to the Pod is applied; \
             copy them out and delete StatefulSet {workload}, which comes back with a volume claim"
        );
        Some(Step::Warn(recorder.object.clone(), warning("RecordingsNotKept", message)))
    }
}

/// The folder or S3 URL that a Recorder's Pod or template stores in.
fn recordings_destination(pod: &Value) -> Option<&str> {
    pod::main_variable(pod, "TSRECORDER_DST")?["value"].as_str()
}

/// Whether this is a Recorder's Pod or template, with recordings that would go with the Pod.
pub fn has_volatile_recordings(pod: &Value) -> bool {
    let mut volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
    recordings_destination(pod).is_some_and(|destination| destination.starts_with('/'))
        && volumes.any(|volume| volume["name"] == RECORDINGS_VOLUME && volume["emptyDir"].is_object())
}
