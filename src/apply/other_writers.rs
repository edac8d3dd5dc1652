//! Writes without fighting: what admission makes of a write stands, and what is changed back again and again is left.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tailkeeper_engine::{Child, Kind, Object, Part};
use tailkeeper_engine::{Repeats, changed_fields};

use super::effect::{Pass, Step, StepError};
use crate::base::managers::is_our_manager;
use crate::base::{FIELDS, printable, problem, warning};
use crate::cache::{ObjectExt, View};
use crate::records::deviations::Deviations;

/// How often a child is put back.
const TRIES: u32 = 3;
/// A write that has to wait for this long is worth reporting.
const LONG_PAUSE: Duration = Duration::from_secs(8);

/// Children are counted apart, since a fight over one can bring edits with it.
#[derive(Default)]
pub struct RecentWrites {
    children: Repeats,
    /// The same updates, told apart by the fields that they put back.
    corrections: Repeats,
    edits: Repeats,
}

/// The write that makes `live` this child, but for what is left to others.
pub fn step(view: &View, child: Child, live: Option<&Arc<Object>>) -> Option<Step> {
    let name = view.name_of(&child);
    let step = child.step(name, live, &FIELDS);
    // Few children have a record, and one that appears is our own pass's doing.
    let recorded = live.filter(|live| view.unwatched(|| Deviations::of(view, live)).is_some());
    let Some((live, before)) = recorded.and_then(|live| Some((live, Deviations::of(view, live)?))) else { return step };
    let mut record = before.clone();
    let update = match step {
        Some(Step::Update(live, patch, child)) => {
            record.subtract(Some((patch, &child.body)), &live).map(|patch| Step::Update(live, patch, child))
        }
        _ => record.subtract(None, live).and(None),
    };
    update.or_else(|| (record != before).then(|| store(view, &record, live))?)
}

/// Takes a step in the cluster.
pub async fn take(pass: &Pass, step: Step) -> Result<(), StepError> {
    let RecentWrites { children, corrections, edits } = &pass.recent_writes;
    let (repeats, write) = match &step {
        Step::Create(name, child) => (children, children.identify(child.kind, name, &child.body)),
        Step::Update(live, _, child) => {
            (children, children.identify(live.kind, &live.name(), (&live.meta.uid, &child.body)))
        }
        Step::Edit(live, _, patch) | Step::Annotate(live, patch) => {
            (edits, edits.identify(live.kind, &live.name(), (&live.meta.uid, patch)))
        }
        other => {
            other.target().inspect(|deleted| children.forget(children.identify(deleted.kind, &deleted.name(), ())));
            return Ok(pass.writer.take(step).await.map(drop)?);
        }
    };
    let mut correction = None;
    if let Step::Update(live, patch, child) = &step {
        let content = (&live.meta.uid, &child.body, changed_fields(patch, &live.json()));
        let this = corrections.identify(live.kind, &live.name(), content);
        if corrections.count(this) >= TRIES && leave(pass, live, patch, child).await? {
            repeats.forget(write);
            corrections.forget(this);
            return Ok(());
        }
        correction = Some(this);
    }
    if let Some(pause) = repeats.pause(write) {
        let other = step.target().map_or_else(|| UNKNOWN.into(), |live| last_other_manager(live));
        let problem = problem!(Contested, "waiting to {step} once more, as {other} keeps undoing that; have it stop");
        return Err(StepError::Failed { problem, is_transient: pause < LONG_PAUSE, retry_after: Some(pause) });
    }
    let written = match step {
        Step::Create(name, child) => Some((pass.writer.create(child.kind, &name, &child.manifest()).await?, child)),
        Step::Update(live, patch, child) => Some((pass.writer.patch(&live, Part::Main, patch).await?, child)),
        edit => pass.writer.take(edit).await.map(|_| None)?,
    };
    repeats.note(write);
    if let Some(correction) = correction {
        corrections.note(correction);
    }
    match written {
        Some((written, child)) => note_admission(pass, &written, child).await,
        None => Ok(()),
    }
}

/// Nobody else can have written the reply's version, so all that differs there is admission's doing.
async fn note_admission(pass: &Pass, written: &Arc<Object>, child: Child) -> Result<(), StepError> {
    let Some(Step::Update(_, difference, child)) = child.step(written.name(), Some(written), &FIELDS) else {
        return Ok(());
    };
    update(pass, written, |record| record.admit(difference, &child.body, &written.json())).await.map(drop)
}

/// Returns whether the patch had anything that can be left.
async fn leave(pass: &Pass, live: &Arc<Object>, patch: &Value, child: &Child) -> Result<bool, StepError> {
    let owner = live.owner().unwrap_or(&pass.subject);
    let contest = |record: &mut Deviations| record.contest(patch.clone(), &child.body, last_other_manager(live), owner);
    let Some(problem) = update(pass, live, contest).await?.and_then(|record| record.problem()) else {
        return Ok(false);
    };
    tracing::warn!(subject = %pass.subject, "{}", printable(problem.message()));
    pass.writer.warn(live, &warning(problem.cause, problem)).await;
    Ok(true)
}

/// Returns the record if that changed it.
async fn update(
    pass: &Pass,
    child: &Object,
    change: impl FnOnce(&mut Deviations),
) -> Result<Option<Deviations>, StepError> {
    let (record, step) = pass.cache.read(|view| {
        let before = Deviations::of(view, child).unwrap_or_else(|| Deviations::new(child));
        let mut record = before.clone();
        change(&mut record);
        let step = (record != before).then(|| store(view, &record, child)).flatten();
        (record, step)
    });
    let Some(step) = step else { return Ok(None) };
    pass.writer.take(step).await?;
    Ok(Some(record))
}

const UNKNOWN: &str = "another controller";

/// One that only removes fields leaves no entry.
fn last_other_manager(object: &Object) -> String {
    let others =
        object.field_managers().into_iter().filter(|it| it.subresource != "status" && !is_our_manager(&it.manager));
    others.max_by_key(|it| it.time).map_or_else(|| UNKNOWN.into(), |it| format!("the field manager {:?}", it.manager))
}

/// The write that stores a child's record of deviations, if it needs one.
fn store(view: &View, record: &Deviations, child: &Object) -> Option<Step> {
    let config_map = record.config_map(view, child);
    let name = view.local_name(&config_map.name);
    let live = view.object(Kind::CONFIG_MAP, &name);
    config_map.step(name, live, &FIELDS)
}
