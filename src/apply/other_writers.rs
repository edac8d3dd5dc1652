//! Writes to the cluster without fighting mutating webhooks or other controllers.
//!
//! - What admission changes in a write of ours is accepted, and noted in the child's [`Deviations`].
//! - Fields that another controller keeps reverting are noted there as contested, and are no longer corrected.
//! - Any other write that has to be made again and again is backed off.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tailkeeper_engine::{Child, Kind, Name, Object, Part, changed_fields};

use super::effect::Step;
use super::error::StepError;
use super::pass::{Pass, RecentWrites};
use crate::base::managers::is_our_manager;
use crate::base::{FIELDS, printable, problem, warning};
use crate::cache::{ObjectExt, View};
use crate::records::deviations::Deviations;

/// How many times in a row the same fields are corrected before they count as contested.
const MAX_CORRECTIONS: u32 = 3;
/// A backoff this long is reported at once.
const LONG_BACKOFF: Duration = Duration::from_secs(8);
/// Stands in a message for a field manager that cannot be named.
const UNKNOWN_MANAGER: &str = "another controller";

/// The write that makes `live` match `child`, except in the fields that its [`Deviations`] leave to others.
///
/// If the child needs no write but that record is out of date, it is the write that updates the record.
pub fn step(view: &View, child: Child, live: Option<&Arc<Object>>) -> Option<Step> {
    let name = view.name_of(&child);
    let full_step = child.step(name, live, &FIELDS);
    let Some(live) = live else { return full_step };
    let Some(stored) = existing_deviations(view, live) else { return full_step };

    let mut deviations = stored.clone();
    if let Some(Step::Update(live, patch, child)) = full_step {
        deviations.retain_ongoing_contests(&patch, &child.body);
        if let Some(patch) = deviations.strip_from(patch, &child.body, &live.json()) {
            return Some(Step::Update(live, patch, child));
        }
    } else {
        // No field needs correcting, so none is contested any longer.
        deviations.clear_contests();
    }

    if deviations == stored {
        return None;
    }
    step_to_store(view, &deviations, live)
}

/// A child's record of deviations, which the pass watches only if it exists.
///
/// Few children have one, and only our own pass creates it, so its creation need not wake the pass.
fn existing_deviations(view: &View, child: &Object) -> Option<Deviations> {
    let exists = view.unwatched(|| Deviations::of(view, child)).is_some();
    if exists { Deviations::of(view, child) } else { None }
}

/// The write that stores a child's record of deviations, unless the ConfigMap already holds it.
fn step_to_store(view: &View, deviations: &Deviations, child: &Object) -> Option<Step> {
    let config_map = deviations.config_map(view, child);
    let name = view.local_name(&config_map.name);
    let live = view.object(Kind::CONFIG_MAP, &name);
    config_map.step(name, live, &FIELDS)
}

/// Takes a step in the cluster. A write that keeps being reverted fails, with the time to wait before a retry.
pub(super) async fn take(pass: &Pass, step: Step) -> Result<(), StepError> {
    let RecentWrites { children, edits, .. } = &pass.recent_writes;
    match step {
        Step::Create(name, child) => create_child(pass, name, child).await?,
        Step::Update(live, patch, child) => update_child(pass, live, patch, child).await?,
        Step::Edit(ref live, _, ref patch) | Step::Annotate(ref live, ref patch) => {
            let write = edits.identify(live.kind, &live.name(), (&live.meta.uid, patch));
            if let Some(backoff) = edits.pause(write) {
                return Err(backoff_error(&step, backoff));
            }
            pass.writer.take(step).await?;
            edits.note(write);
        }
        Step::Delete(ref live) => {
            // To create it again after our own deletion is no sign of a fight.
            children.forget(children.identify(live.kind, &live.name(), ()));
            pass.writer.take(step).await?;
        }
        Step::Confirm(_) | Step::Warn(..) | Step::Effect(_) => {
            pass.writer.take(step).await?;
        }
    }
    Ok(())
}

async fn create_child(pass: &Pass, name: Name, child: Child) -> Result<(), StepError> {
    let children = &pass.recent_writes.children;
    let write = children.identify(child.kind, &name, &child.body);
    if let Some(backoff) = children.pause(write) {
        return Err(backoff_error(&Step::Create(name, child), backoff));
    }

    let created = pass.writer.create(child.kind, &name, &child.manifest()).await?;
    children.note(write);
    accept_admission_changes(pass, &created, child).await
}

/// Patches a child, unless the same fields have been corrected so often that they are now given up as contested.
async fn update_child(pass: &Pass, live: Arc<Object>, patch: Value, child: Child) -> Result<(), StepError> {
    let RecentWrites { children, corrections, .. } = &pass.recent_writes;
    let write = children.identify(live.kind, &live.name(), (&live.meta.uid, &child.body));
    let corrected_fields = changed_fields(&patch, &live.json());
    let correction = corrections.identify(live.kind, &live.name(), (&live.meta.uid, &child.body, corrected_fields));

    if corrections.count(correction) >= MAX_CORRECTIONS {
        let has_given_up = give_up_fields(pass, &live, &patch, &child).await?;
        if has_given_up {
            children.forget(write);
            corrections.forget(correction);
            return Ok(());
        }
    }
    if let Some(backoff) = children.pause(write) {
        return Err(backoff_error(&Step::Update(live, patch, child), backoff));
    }

    let updated = pass.writer.patch(&live, Part::Main, patch).await?;
    children.note(write);
    corrections.note(correction);
    accept_admission_changes(pass, &updated, child).await
}

/// The failure of a step that keeps being reverted, and must wait for `backoff` before it is taken again.
fn backoff_error(step: &Step, backoff: Duration) -> StepError {
    let manager = match step.target() {
        Some(live) => last_other_manager(live),
        None => UNKNOWN_MANAGER.to_owned(),
    };
    let problem = problem!(
        Contested,
        "backing off: {manager} keeps reverting tailkeeper's attempts to {step}; exclude this object from that \
         controller"
    );
    StepError::Failed { problem, is_transient: backoff < LONG_BACKOFF, retry_after: Some(backoff) }
}

/// Records where the API server's reply to a write differs from the child that we sent.
///
/// Nobody else can have written the reply's version, so admission made every difference.
async fn accept_admission_changes(pass: &Pass, reply: &Arc<Object>, child: Child) -> Result<(), StepError> {
    let Some(Step::Update(_, difference, child)) = child.step(reply.name(), Some(reply), &FIELDS) else {
        return Ok(());
    };
    change_deviations(pass, reply, |deviations| deviations.set_admitted(&difference, &child.body, &reply.json()))
        .await?;
    Ok(())
}

/// Records the fields of `patch` as contested, and warns of that. Returns whether any field was given up.
async fn give_up_fields(pass: &Pass, live: &Arc<Object>, patch: &Value, child: &Child) -> Result<bool, StepError> {
    let owner = live.owner().unwrap_or(&pass.subject);
    let manager = last_other_manager(live);
    let add_contests = |deviations: &mut Deviations| deviations.add_contests(patch, &child.body, &manager, owner);
    let Some(deviations) = change_deviations(pass, live, add_contests).await? else { return Ok(false) };
    let Some(problem) = deviations.problem() else { return Ok(false) };

    tracing::warn!(subject = %pass.subject, "{}", printable(problem.message()));
    pass.writer.warn(live, &warning(problem.cause, problem)).await;
    Ok(true)
}

/// Applies `change` to a child's record of deviations, and stores it. Returns the record if that took a write.
async fn change_deviations(
    pass: &Pass,
    child: &Object,
    change: impl FnOnce(&mut Deviations),
) -> Result<Option<Deviations>, StepError> {
    let changed = pass.cache.read(|view| {
        let stored = Deviations::of(view, child).unwrap_or_else(|| Deviations::new(child));
        let mut deviations = stored.clone();
        change(&mut deviations);
        if deviations == stored {
            return None;
        }
        let step = step_to_store(view, &deviations, child)?;
        Some((deviations, step))
    });
    let Some((deviations, step)) = changed else { return Ok(None) };
    pass.writer.take(step).await?;
    Ok(Some(deviations))
}

/// Names, for a message, the last field manager other than ours that wrote to the object outside its status.
fn last_other_manager(object: &Object) -> String {
    let entries = object.field_managers().into_iter();
    let others = entries.filter(|entry| entry.subresource != "status" && !is_our_manager(&entry.manager));
    match others.max_by_key(|entry| entry.time) {
        Some(last) => format!("the field manager {:?}", last.manager),
        // A manager that only removes fields leaves no entry.
        None => UNKNOWN_MANAGER.to_owned(),
    }
}
