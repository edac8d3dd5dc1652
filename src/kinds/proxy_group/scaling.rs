//! Keeps a group's Pods running when it is scaled.
//!
//! The template has a volume for each replica's config, so each size is a new revision of the StatefulSet. The write
//! that scales it records the revision that it leaves. If nothing else has changed, Pods of that revision are then
//! labelled with the new one, and so count as updated.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_api::ProxyGroupType;
use tailkeeper_engine::Cached;

use super::resolved::Group;
use crate::apply::Step;
use crate::cache::{Index, ObjectExt, Pod, StatefulSet, View};
use crate::records::Record;
use crate::status::Replicas;
use crate::workload::{REVISION_LABEL, config_volumes, has_old_revision, is_status_current};

/// Revisions of a StatefulSet whose templates differ only in their config volumes.
#[derive(Serialize, Deserialize)]
pub struct ScaledRevisions {
    /// The digest of their templates without those volumes.
    template: String,
    revisions: BTreeSet<String>,
}

impl Record for ScaledRevisions {
    const KEY: &str = "tailkeeper.dev/scaled-revisions";
}

impl ScaledRevisions {
    /// The StatefulSet's record, unless its template has since changed in more than its size.
    fn of(workload: &Cached<StatefulSet>) -> Option<Self> {
        let record = Self::in_annotation(workload.meta())?;
        if record.template == config_volumes::digest_without(&template_of(workload)) { Some(record) } else { None }
    }

    /// Whether the Pod has one of these revisions, and not yet the latest.
    fn covers(&self, pod: &Cached<Pod>, workload: &StatefulSet) -> bool {
        let is_listed = pod.meta().label(REVISION_LABEL).is_some_and(|revision| self.revisions.contains(revision));
        is_listed && has_old_revision(pod, workload)
    }
}

/// The size that a group's StatefulSet gets now, and the record that goes with it.
pub struct Scale {
    pub replicas: u32,
    pub record: Option<ScaledRevisions>,
}

impl Scale {
    /// `live` is the group's StatefulSet in the cluster.
    pub fn of(view: &View, group: &Group, live: Option<&Cached<StatefulSet>>) -> Self {
        let wanted = group.replicas();
        let Some(live) = live else { return Self { replicas: wanted, record: None } };
        // An API server proxy reads its config from the API server, so its template is the same at every size.
        if group.type_() == ProxyGroupType::KubeApiServer || live.status.update_revision.is_empty() {
            return Self { replicas: wanted, record: None };
        }

        let template = LazyCell::new(|| template_of(live));
        let stored = ScaledRevisions::of(live);
        let is_scaled = wanted != live.spec.replicas && config_volumes::count(&template) == live.spec.replicas as usize;
        if !is_scaled {
            return Self { replicas: wanted, record: stored.filter(|record| is_needed(view, group, live, record)) };
        }
        // Until the controller has seen the live template, its revision is not known.
        if !is_status_current(live) {
            return Self { replicas: live.spec.replicas, record: stored };
        }

        let mut revisions = stored.map(|record| record.revisions).unwrap_or_default();
        revisions.insert(live.status.update_revision.clone());
        let record = ScaledRevisions { template: config_volumes::digest_without(&template), revisions };
        Self { replicas: wanted, record: Some(record) }
    }
}

/// Whether a Pod may have yet to be relabelled. The status also counts a Pod that is too new for our cache.
fn is_needed(view: &View, group: &Group, live: &Cached<StatefulSet>, record: &ScaledRevisions) -> bool {
    let mut pods = view.members_of_kind::<Pod>(&Index::Pods(group.resource.object.subject()));
    !is_status_current(live)
        || live.status.updated_replicas < live.spec.replicas
        || pods.any(|pod| record.covers(&pod, live))
}

/// Gives the latest revision to each Pod that only scaling has left behind. The StatefulSet's status must be current.
pub fn relabel_pods(workload: &Cached<StatefulSet>, replicas: &Replicas) -> Vec<Step> {
    let Some(record) = ScaledRevisions::of(workload) else { return Vec::new() };
    let patch = json!({ "metadata": { "labels": { REVISION_LABEL: workload.status.update_revision } } });

    let mut steps = Vec::new();
    for pod in replicas.wanted_replicas().filter_map(|replica| replica.pod.as_ref()) {
        if record.covers(pod, workload) && !pod.meta().is_deleting() {
            steps.push(Step::edit(&pod.object, patch.clone()));
        }
    }
    steps
}

fn template_of(workload: &Cached<StatefulSet>) -> Value {
    workload.object.field(&["spec", "template"])
}
