//! Keeps a running Pod template as it was found, whichever release made it, until its user wants another.
//!
//! A template that runs in place of the one that we generate is *inherited*. Each workload carries a [`TemplateRecord`]
//! with digests of the user's [`Inputs`] and of the generated template. If the template changes along with an input,
//! the user has asked for a rollout. If it changes alone, a new release of ours is the cause, and nothing restarts.
//! Asking for an image that is not running, or for a refresh, is a rollout too. A pin holds back all but a refresh.
//!
//! A rollout that reaches many workloads waits in [`line`] for its [`Turn`].

use jiff::Timestamp;
use serde_json::{Value, json};
use tailkeeper_engine::{Child, Object, WarningEvent, sha256_hex};

use super::inputs::{IMAGE, Inputs};
pub use super::pod::main_image;
use super::running::RunningWorkload;
use super::{DEBUG_VARIABLE, config_volumes, image, line, pod, rbac};
use crate::base::warning;
use crate::cache::{Deployment, StatefulSet, View};
use crate::records::template::{ANNOTATION, Inherited, TemplateRecord};
use crate::records::turn::{self, Turn};
use tailkeeper_api::images::DEFAULT_RELEASE;

/// The annotation of a workload that asks for the generated template. It is removed once that is done.
pub const REFRESH: &str = "tailkeeper.dev/refresh";
/// The value of [`REFRESH`] that also lets the image become an older one.
pub const ALLOW_DOWNGRADE: &str = "allow-downgrade";

/// What becomes of a running template.
#[derive(Clone, Copy, PartialEq)]
enum Decision {
    /// The generated template is as recorded, so whatever was chosen then still runs.
    Unchanged,
    /// The running template stays, and is compared afresh with the generated one.
    Keep,
    /// The generated template is rolled out, but with the running image if that may be newer.
    ReplaceWithoutDowngrade,
    /// The generated template is rolled out with its image, even an older one.
    ReplaceAllowingDowngrade,
}

impl Decision {
    fn replaces(self) -> bool {
        matches!(self, Self::ReplaceWithoutDowngrade | Self::ReplaceAllowingDowngrade)
    }
}

/// A decision, carried out.
#[derive(Default)]
struct Outcome {
    /// The template that runs in place of the generated one, if any.
    inherited: Option<Inherited>,
    event: Option<WarningEvent>,
}

/// Puts into `child`, a workload with its generated template, the template that is to run and the record of it.
///
/// `live` is the workload in the cluster. Returns an Event if its image is kept, or is replaced by an older one.
pub fn choose_template(view: &View, child: &mut Child, live: Option<&Object>, inputs: &Inputs) -> Option<WarningEvent> {
    let generated = child.body["spec"]["template"].take();
    let mut record = TemplateRecord {
        inputs: inputs.digests.clone(),
        class: inputs.chosen_class(view.settings),
        generated: sha256_hex(generated.to_string())[..16].into(),
        image: main_image(&generated).into(),
        is_image_named: inputs.named_image.is_some(),
        default_release: Some(DEFAULT_RELEASE.into()),
        official_write: live.and_then(last_official_write),
        inherited: None,
    };

    let mut outcome = Outcome::default();
    let mut turn = None;
    if let Some(live) = live {
        let earlier = valid_record(live);
        let decision = match &earlier {
            Some(earlier) => decide_with_record(live, earlier, &record, inputs),
            None => decide_on_takeover(live, &generated, &child.body["spec"]["replicas"]),
        };
        let inherited_so_far = match earlier {
            Some(earlier) if decision.replaces() && line::must_wait(view, live, &earlier, inputs) => {
                keep_waiting(child, live, earlier, record.class, &generated);
                return None;
            }
            Some(earlier) => earlier.inherited,
            None => None,
        };
        turn = turn_after(decision, live);
        outcome = carry_out(decision, live, inherited_so_far, &generated);
    }
    record.inherited = outcome.inherited;

    child.body["spec"]["template"] = match &record.inherited {
        Some(inherited) => inherited.template.clone(),
        None => generated,
    };
    annotate(child, &record, turn, inputs);
    outcome.event
}

/// Leaves the running template, its record and any request for a refresh as they are.
///
/// So the change is found afresh at the workload's turn, and one that is taken back before then restarts nothing.
fn keep_waiting(
    child: &mut Child,
    live: &Object,
    mut record: TemplateRecord,
    class: Option<String>,
    generated: &Value,
) {
    if record.class.is_none() {
        record.class = class;
    }
    let mut live_template = live.field(&["spec", "template"]);
    let running = match &mut record.inherited {
        Some(inherited) => &mut inherited.template,
        None => &mut live_template,
    };
    // A group can be scaled meanwhile, and a new Pod needs its config.
    if config_volumes::is_of_group(generated) {
        config_volumes::resize(running, generated);
    }
    child.body["spec"]["template"] = running.clone();

    let annotations = &mut child.body["metadata"]["annotations"];
    annotations[ANNOTATION] = json!(record).to_string().into();
    annotations[REFRESH] = json!(live.meta.annotation(REFRESH));
    annotations[turn::ANNOTATION] = Turn::Waiting.as_str().into();
}

/// A workload keeps its turn through further changes, so that a correction too is tried on it first.
fn turn_after(decision: Decision, live: &Object) -> Option<Turn> {
    match Turn::of(live)? {
        Turn::Started => Some(Turn::Started),
        Turn::Next if decision.replaces() => Some(Turn::Started),
        Turn::Next | Turn::Waiting | Turn::Now => None,
    }
}

/// Stores the record and the turn, and removes any request for a refresh, which has now been served.
fn annotate(child: &mut Child, record: &TemplateRecord, turn: Option<Turn>, inputs: &Inputs) {
    let annotations = &mut child.body["metadata"]["annotations"];
    annotations[ANNOTATION] = json!(record).to_string().into();
    annotations[turn::ANNOTATION] = json!(turn.map(Turn::as_str));
    annotations[REFRESH] = Value::Null;
    if let Some(key) = inputs.refresh_annotation {
        annotations[key] = Value::Null;
    }
}

/// Decides for a workload without a valid record: one that the official operator or an earlier release last wrote.
fn decide_on_takeover(live: &Object, generated: &Value, wanted_replicas: &Value) -> Decision {
    // The kind's own refresh annotation is no request here: earlier releases left it as a note.
    match live.meta.annotation(REFRESH) {
        Some(ALLOW_DOWNGRADE) => Decision::ReplaceAllowingDowngrade,
        Some(_) => Decision::ReplaceWithoutDowngrade,
        None if RunningWorkload::new(live, None).can_serve(generated, wanted_replicas) => Decision::Keep,
        None => Decision::ReplaceWithoutDowngrade,
    }
}

/// Decides for a workload that has a record: by what has changed, unless a refresh or a pin overrules that.
fn decide_with_record(live: &Object, earlier: &TemplateRecord, now: &TemplateRecord, inputs: &Inputs) -> Decision {
    let by_changes = decide_by_changes(earlier, now, inputs);
    match refresh_request(live, inputs) {
        Some(ALLOW_DOWNGRADE) => Decision::ReplaceAllowingDowngrade,
        Some(_) if by_changes == Decision::ReplaceAllowingDowngrade => Decision::ReplaceAllowingDowngrade,
        Some(_) => Decision::ReplaceWithoutDowngrade,
        None if inputs.is_pinned && by_changes != Decision::Unchanged => Decision::Keep,
        None => by_changes,
    }
}

/// The value of the annotation that asks for a refresh: ours, or else the kind's own.
fn refresh_request<'a>(live: &'a Object, inputs: &Inputs) -> Option<&'a str> {
    if let Some(request) = live.meta.annotation(REFRESH) {
        return Some(request);
    }
    live.meta.annotation(inputs.refresh_annotation?)
}

/// Compares the record of the last write with that of this one. Only a change by the user causes a rollout.
fn decide_by_changes(earlier: &TemplateRecord, now: &TemplateRecord, inputs: &Inputs) -> Decision {
    let changed_inputs = inputs.changed_since(earlier);
    // With no inputs listed, nothing can show that a change was not the user's.
    let is_changed_by_user = !changed_inputs.is_empty() || inputs.digests.is_empty();
    let already_runs_image = running_image(earlier) == now.image;

    if is_changed_by_user && is_image_requested(earlier, now) && !already_runs_image {
        return Decision::ReplaceAllowingDowngrade;
    }
    if earlier.generated == now.generated {
        return Decision::Unchanged;
    }
    if !is_changed_by_user {
        return Decision::Keep;
    }
    // To name the image that an inherited template already runs asks for nothing new.
    if changed_inputs == [IMAGE] && already_runs_image && earlier.inherited.is_some() {
        return Decision::Keep;
    }
    Decision::ReplaceWithoutDowngrade
}

/// Whether the user has asked for the generated image, by naming it or by no longer naming the running one.
fn is_image_requested(earlier: &TemplateRecord, now: &TemplateRecord) -> bool {
    // A record may call a default image named, and nobody has asked for the default that follows it.
    if image::earlier_defaults(&now.image, earlier.default_release.as_deref()).contains(&earlier.image) {
        return false;
    }
    if now.is_image_named {
        return !earlier.is_image_named || earlier.image != now.image;
    }
    // Removing the image from a spec or setting returns to the default, so that a bad one can be taken back.
    earlier.is_image_named && earlier.image == running_image(earlier)
}

fn carry_out(decision: Decision, live: &Object, inherited: Option<Inherited>, generated: &Value) -> Outcome {
    if decision == Decision::Unchanged {
        return Outcome { inherited, event: None };
    }
    let running = RunningWorkload::new(live, inherited.as_ref());
    if decision == Decision::Keep {
        return Outcome { inherited: running.inherit_template(generated), event: None };
    }

    let from = running.image();
    let to = main_image(generated);
    if decision == Decision::ReplaceWithoutDowngrade && image::may_downgrade(from, to) {
        let message = format!(
            "the new Pods keep the image {from}, as {to} may be older; name the image that you want, or run \
             `tailkeeper refresh --allow-downgrade`"
        );
        let inherited = running.inherit_image(generated);
        return Outcome { inherited: Some(inherited), event: Some(warning("ImageKept", message)) };
    }
    if image::is_downgrade(from, to) {
        let message = format!("the image changes from {from} to the older {to}, as asked");
        return Outcome { inherited: None, event: Some(warning("ImageDowngraded", message)) };
    }
    Outcome::default()
}

/// A workload's record, unless the official operator has written the workload since.
fn valid_record(live: &Object) -> Option<TemplateRecord> {
    TemplateRecord::of(live).filter(|record| record.official_write >= last_official_write(live))
}

fn last_official_write(live: &Object) -> Option<Timestamp> {
    if let Some(stateful_set) = live.body::<StatefulSet>() {
        return stateful_set.metadata.official_write;
    }
    live.body::<Deployment>()?.metadata.official_write
}

/// The image of the template that was chosen when the record was written.
fn running_image(record: &TemplateRecord) -> &str {
    match &record.inherited {
        Some(inherited) => main_image(&inherited.template),
        None => &record.image,
    }
}

/// The image that a workload runs, ignoring any edit by hand since we last wrote it.
pub fn settled_image(live: &Object) -> String {
    match valid_record(live) {
        Some(record) => running_image(&record).into(),
        None => main_image(&live.field(&["spec", "template"])).into(),
    }
}

/// The security weaknesses of an inherited template that a refresh would close.
pub fn weaknesses(inherited: &Inherited) -> Vec<&'static str> {
    let refresh_changes = |field: &str| inherited.differences.iter().any(|difference| difference.contains(field));
    let pod_spec = &inherited.template["spec"];

    let mut found = Vec::new();
    if pod_spec["serviceAccountName"] == rbac::SHARED_ACCOUNT {
        found.push("other proxies with an older Pod template can read its keys");
    }
    if refresh_changes("runAsNonRoot") && pod_spec["securityContext"]["runAsNonRoot"] != true {
        found.push("it runs as root");
    }
    if refresh_changes(DEBUG_VARIABLE) && pod::main_variable(&inherited.template, DEBUG_VARIABLE).is_some() {
        found.push("any Pod can reach its debug port");
    }
    found
}
