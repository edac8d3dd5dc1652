//! Takes a change that reaches many workloads through them one at a time, and stops at the first that fails.
//!
//! A workload's own reconcile puts it in the line, and replaces its template once it has the [`Turn`]. Only this task
//! gives the turn out, and it never runs twice at once. It reads the workload that has the turn and the head of the
//! line, so a step costs the same however many wait.

mod progress;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tailkeeper_engine::Object;

use self::progress::Progress;
use crate::apply::{Instances, Plan, Step, Task};
use crate::base::{Subject, warning};
use crate::cache::{Index, ObjectExt, View};
use crate::policy::Hold;
use crate::records::turn::{ANNOTATION, Turn};

pub const TASK: Task = Task {
    title: "the line for new Pod templates",
    category: "Wave",
    instances: Instances::One,
    // A suspended workload must be taken out of the line, or it would hold up the others.
    skips_suspended: false,
    plan,
};

fn plan(view: &View, _name: &str) -> Option<Plan> {
    if let Some(current) = having_turn(view) {
        return Some(follow(view, current));
    }
    let Some(first) = first_in_line(view) else { return Some(Plan::default()) };
    if !is_reconciled(view, first) {
        return Some(set_turn(first, None));
    }
    // One that does not work now could not show whether the change does, and the change may be what mends it.
    let turn = match Progress::of(view, first, &mut Plan::default()) {
        Progress::Working | Progress::Replacing => Turn::Next,
        Progress::Starting | Progress::Failing(_) => Turn::Now,
    };
    Some(set_turn(first, Some(turn)))
}

/// The workload that the others wait for.
pub fn having_turn<'a>(view: &View<'a>) -> Option<&'a Arc<Object>> {
    view.members(&Index::HavingTurn).first()
}

/// The workloads that wait for their turn.
pub fn waiting<'a>(view: &View<'a>) -> &'a [Arc<Object>] {
    view.batched(|| view.members(&Index::AwaitingTurn))
}

/// The API server proxy goes last, since it may be the way in for whoever has to take a change back.
fn first_in_line<'a>(view: &View<'a>) -> Option<&'a Arc<Object>> {
    let line = waiting(view);
    line.iter().find(|workload| matches!(workload.owner(), Some(Subject::Parent(..)))).or(line.first())
}

/// Ends the workload's turn once it works, and warns while its failure holds up others.
fn follow(view: &View, workload: &Arc<Object>) -> Plan {
    if !is_reconciled(view, workload) {
        return set_turn(workload, None);
    }
    if Turn::of(workload) == Some(Turn::Next) {
        return Plan::default();
    }

    let mut plan = Plan::default();
    match Progress::of(view, workload, &mut plan) {
        Progress::Working => return set_turn(workload, None),
        Progress::Replacing | Progress::Starting => {}
        // With nothing behind it, it must not stand in the way of the next change.
        Progress::Failing(_) if waiting(view).is_empty() => return set_turn(workload, None),
        Progress::Failing(problem) => {
            let message = format!(
                "a change to many workloads has stopped, as {workload:?} fails with it ({}); {}",
                problem.cause,
                ways_on(workload)
            );
            let about = parent_of(view, workload).unwrap_or(workload);
            plan.add([Step::Warn(about.clone(), warning("RolloutStopped", message))]);
        }
    }
    plan
}

fn set_turn(workload: &Arc<Object>, turn: Option<Turn>) -> Plan {
    Plan::of([Step::edit(workload, Turn::patch(turn))])
}

fn parent_of<'a>(view: &View<'a>, workload: &Object) -> Option<&'a Arc<Object>> {
    let Subject::Parent(kind, name) = workload.owner()? else { return None };
    view.object(*kind, name)
}

/// Whether a reconcile would use the workload's turn. One that is passed over joins the line again by itself.
fn is_reconciled(view: &View, workload: &Object) -> bool {
    if workload.meta.is_deleting() {
        return false;
    }
    if let Some(Subject::Task(..)) = workload.owner() {
        return true;
    }
    parent_of(view, workload).is_some_and(|parent| Hold::on(view, parent).is_none())
}

fn ways_on(workload: &Object) -> String {
    format!(
        "correct the change or revert it, or continue without this workload: `kubectl -n {} annotate statefulset {} \
         {ANNOTATION}-`",
        workload.meta.namespace, workload.meta.name
    )
}

/// What the line waits for, such as `Service shop/web, which fails with it (ImagePullFailed); correct ...`.
pub fn obstacle(view: &View) -> Option<String> {
    let workload = having_turn(view)?;
    let owner = workload.owner()?;
    let state = match Progress::of(view, workload, &mut Plan::default()) {
        Progress::Failing(problem) => format!("which fails with it ({});", problem.cause),
        Progress::Working | Progress::Replacing | Progress::Starting => {
            "which is rolling it out; if this stays,".into()
        }
    };
    Some(format!("{owner}, {state} {}", ways_on(workload)))
}

/// For `tailkeeper status`: what the owner's workload waits for, or how many wait for it.
pub fn note(view: &View, owner: &Subject) -> Option<String> {
    let turn = view.members(&Index::Children(owner.clone())).iter().find_map(|child| Turn::of(child))?;
    if turn == Turn::Waiting {
        return Some(match obstacle(view) {
            Some(obstacle) => format!("a change to its Pods waits for {obstacle}"),
            None => "a change to its Pods waits for its turn".into(),
        });
    }
    match waiting(view).len() {
        0 => None,
        _ if turn == Turn::Now => None,
        count => Some(format!("it gets a change first; once it works, {count} more will follow")),
    }
}
