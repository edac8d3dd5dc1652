//! Keeps a running Pod template as it was found, whichever release made it, until its user wants another.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};
use tailkeeper_engine::changed_fields;
use tailkeeper_engine::{Child, Object, WarningEvent, sha256_hex};

use super::inputs::{IMAGE, Inputs};
use super::{DEBUG_VARIABLE, image, pod, rbac};
use crate::base::{FIELDS, warning};
use crate::cache::{Deployment, StatefulSet};
use crate::records::template::{ANNOTATION, Inherited, TemplateRecord};

/// The annotation of a workload that asks for the generated template. It is taken off once that is done.
pub const REFRESH: &str = "tailkeeper.dev/refresh";
/// Its value if the image may become an older one.
pub const ALLOW_DOWNGRADE: &str = "allow-downgrade";
/// The variables that say where a standalone proxy sends its traffic.
const TARGETS: [&str; 4] =
    ["TS_DEST_IP", "TS_EXPERIMENTAL_DEST_DNS_NAME", "TS_TAILNET_TARGET_IP", "TS_TAILNET_TARGET_FQDN"];
const MAIN_IMAGE: &str = "/spec/containers/0/image";
const INIT_IMAGE: &str = "/spec/initContainers/0/image";

/// Gives `child` the template that is to run in place of the generated one, and the record of it. The Event is about
/// an image that is kept, or replaced by an older one.
pub fn choose_template(child: &mut Child, live: Option<&Object>, inputs: &Inputs) -> Option<WarningEvent> {
    let generated = child.body["spec"]["template"].take();
    let mut record = TemplateRecord {
        inputs: inputs.digests.clone(),
        generated: sha256_hex(generated.to_string())[..16].into(),
        image: main_image(&generated).into(),
        is_image_named: inputs.named_image.is_some(),
        official_write: live.and_then(official_write),
        inherited: None,
    };
    let mut event = None;
    if let Some(live) = live {
        let earlier = valid_record(live);
        let running = || Running::new(live, earlier.as_ref().and_then(|it| it.inherited.as_ref()));
        // A kind's own annotation on a workload without a record is an earlier release's note, and no request.
        let by_kind = inputs.refresh_annotation.filter(|_| earlier.is_some()).and_then(|it| live.meta.annotation(it));
        let verdict = match (live.meta.annotation(REFRESH).or(by_kind), &earlier) {
            (Some(ALLOW_DOWNGRADE), _) => Verdict::ReplaceWithImage,
            (Some(_), Some(earlier)) => judge(earlier, &record, inputs).max(Verdict::Replace),
            (None, Some(earlier)) if inputs.is_pinned => judge(earlier, &record, inputs).min(Verdict::Keep),
            (None, Some(earlier)) => judge(earlier, &record, inputs),
            (None, None) if running().fits(&child.body["spec"]["replicas"], &generated) => Verdict::Keep,
            (_, None) => Verdict::Replace,
        };
        (record.inherited, event) = match verdict {
            Verdict::Unchanged => (earlier.and_then(|earlier| earlier.inherited), None),
            Verdict::Keep => (running().keep(&generated), None),
            Verdict::Replace => running().replace(&generated, false),
            Verdict::ReplaceWithImage => running().replace(&generated, true),
        };
    }
    child.body["spec"]["template"] = record.inherited.as_ref().map_or(generated, |it| it.template.clone());
    let annotations = &mut child.body["metadata"]["annotations"];
    annotations[ANNOTATION] = json!(record).to_string().into();
    [REFRESH].into_iter().chain(inputs.refresh_annotation).for_each(|request| annotations[request] = Value::Null);
    event
}

/// What becomes of a running template, from the least change to the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Unchanged,
    /// It stays, and is compared with a generated one that is new.
    Keep,
    /// It goes, but for an image that may be newer.
    Replace,
    ReplaceWithImage,
}

fn judge(earlier: &TemplateRecord, now: &TemplateRecord, inputs: &Inputs) -> Verdict {
    let (changed, running) = (inputs.changed_since(&earlier.inputs), image_in(earlier));
    // With no inputs listed, nothing can show that a change was not the user's.
    let is_users = !changed.is_empty() || inputs.digests.is_empty();
    let is_image_asked = match (earlier.is_image_named, now.is_image_named) {
        (true, true) => earlier.image != now.image,
        (false, true) => true,
        // An image goes with its name, so that a bad one can be taken back.
        (true, false) => earlier.image == running,
        (false, false) => false,
    };
    match earlier.generated == now.generated {
        _ if is_users && is_image_asked && running != now.image => Verdict::ReplaceWithImage,
        true => Verdict::Unchanged,
        // To pin the image that runs asks for nothing new.
        false if !is_users || (changed == [IMAGE] && running == now.image && earlier.inherited.is_some()) => {
            Verdict::Keep
        }
        false => Verdict::Replace,
    }
}

fn valid_record(live: &Object) -> Option<TemplateRecord> {
    TemplateRecord::of(live).filter(|record| record.official_write >= official_write(live))
}

fn image_in(record: &TemplateRecord) -> &str {
    record.inherited.as_ref().map_or(&record.image, |inherited| main_image(&inherited.template))
}

/// The image that a workload runs, whatever has been written there by hand.
pub fn settled_image(live: &Object) -> String {
    valid_record(live).map_or_else(|| main_image(&live.field(&["spec", "template"])).into(), |it| image_in(&it).into())
}

fn official_write(live: &Object) -> Option<Timestamp> {
    let of_deployment = || live.body::<Deployment>()?.metadata.official_write;
    live.body::<StatefulSet>().map_or_else(of_deployment, |it| it.metadata.official_write)
}

/// A workload as stored, with any edit of its inherited template undone.
struct Running(Value);

impl Running {
    fn new(live: &Object, inherited: Option<&Inherited>) -> Self {
        let mut workload = live.json();
        if let Some(inherited) = inherited {
            workload["spec"]["template"] = inherited.template.clone();
        }
        Self(workload)
    }

    fn template(&self) -> &Value {
        &self.0["spec"]["template"]
    }

    /// Whether it can serve its parent, which may have been edited while no operator ran.
    fn fits(&self, replicas: &Value, generated: &Value) -> bool {
        let found = targets(self.template());
        (found.is_empty() || found == targets(generated))
            && (self.0["spec"]["replicas"] == *replicas || secrets(self.template()) == secrets(generated))
    }

    /// `None` if it is the generated template.
    fn keep(&self, generated: &Value) -> Option<Inherited> {
        let patch = FIELDS.patch(&json!({ "spec": { "template": generated } }), &self.0)?;
        let patch = patch["spec"].get("template")?;
        let mut template = self.template().clone();
        // What others add, as `kubectl rollout restart` does, stays theirs to change.
        for map in ["labels", "annotations"] {
            let is_ours = |key: &str| [generated, patch].iter().any(|it| it["metadata"][map].get(key).is_some());
            let entries = template.pointer_mut(&format!("/metadata/{map}")).and_then(Value::as_object_mut);
            entries.into_iter().for_each(|entries| entries.retain(|key, _| is_ours(key)));
        }
        Some(Inherited { template, differences: changed_fields(patch, self.template()) })
    }

    /// What is kept although the template is replaced: an image that may be newer than the generated one.
    fn replace(&self, generated: &Value, is_image_asked: bool) -> (Option<Inherited>, Option<WarningEvent>) {
        let (from, to) = (main_image(self.template()), main_image(generated));
        if is_image_asked || !image::may_downgrade(from, to) {
            let message = format_args!("the image goes from {from} to the older {to}, as asked");
            return (None, image::is_downgrade(from, to).then(|| warning("ImageDowngraded", message)));
        }
        let mut template = generated.clone();
        for (place, found) in [(MAIN_IMAGE, Some(&json!(from))), (INIT_IMAGE, self.template().pointer(INIT_IMAGE))] {
            let wanted = template.pointer_mut(place).filter(|wanted| *wanted == to);
            if let Some((wanted, found)) = wanted.zip(found) {
                wanted.clone_from(found);
            }
        }
        let message = format_args!(
            "the new Pods keep the image {from}, as {to} may be older; name the image that you want, or run \
             `tailkeeper refresh --allow-downgrade`"
        );
        let differences = changed_fields(generated, &template);
        (Some(Inherited { template, differences }), Some(warning("ImageKept", message)))
    }
}

pub fn main_image(template: &Value) -> &str {
    pod::main_container(template)["image"].as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn targets(template: &Value) -> BTreeMap<&str, &str> {
    let variables = items(&pod::main_container(template)["env"]);
    let values = variables.filter_map(|it| Some((it["name"].as_str()?, it["value"].as_str()?.trim_end_matches('.'))));
    values.filter(|(name, _)| TARGETS.contains(name)).collect()
}

fn secrets(template: &Value) -> BTreeSet<&str> {
    items(&template["spec"]["volumes"]).filter_map(|volume| volume["secret"]["secretName"].as_str()).collect()
}

/// What an inherited template leaves open, and a refresh would close.
pub fn weaknesses(inherited: &Inherited) -> Vec<&'static str> {
    let changes = |field: &str| inherited.differences.iter().any(|difference| difference.contains(field));
    let pod = &inherited.template["spec"];
    let mut found = Vec::new();
    if pod["serviceAccountName"] == rbac::SHARED_ACCOUNT {
        found.push("other inherited proxies can read its keys");
    }
    if changes("runAsNonRoot") && pod["securityContext"]["runAsNonRoot"] != true {
        found.push("it runs as root");
    }
    if changes(DEBUG_VARIABLE) && pod::main_variable(&inherited.template, DEBUG_VARIABLE).is_some() {
        found.push("any Pod can reach its debug port");
    }
    found
}
