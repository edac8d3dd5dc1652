//! Which problem is reported when an object has several.
//!
//! From the highest precedence to the lowest:
//!
//! 1. A TenantPolicy's revocation, or what keeps that from taking effect.
//! 2. A hold: the object is suspended, is no longer selected, or awaits a restore.
//! 3. A failed reconcile that only the stored status remembers, unless 5 or 6 finds more than routine progress.
//! 4. `Terminating`, with the same exception. Obstacles do not count during a deletion.
//! 5. The spec has not been applied: see [`Provisioning::of`].
//! 6. What the kind finds wrong, mostly with its Pods. A symptom gives way to the root cause that explains it.
//! 7. The [`Obstacles`]: the root cause, then the others in the order in which they were added.
//! 8. Something that it has and is not granted, although its spec fits.
//!
//! Among 5 to 7, a minor problem gives way to any other. The table in [`Cause`] says which causes are routine, symptoms
//! or minor.

use std::time::Duration;

use tailkeeper_engine::Object;

use super::provisioning::{OfficialCondition, Provisioning};
use super::revocation;
use crate::base::{Cause, Mode, Problem, Rank, Source, problem};
use crate::cache::{LastPass, ObjectExt, View};
use crate::policy::{Hold, tenancy};
use crate::records::{failure, stored};
use crate::replica::hostname;

/// Whether an object works.
pub struct Verdict {
    /// The one problem to report, or `None` if the object is ready.
    pub problem: Option<Problem>,
    /// When the verdict changes with time alone.
    pub recheck: Option<Duration>,
}

/// Picks the problem to report. `found` is the one that the object's kind found with its spec or its Pods.
pub fn verdict(view: &View, object: &Object, found: Option<Problem>, obstacles: Obstacles) -> Verdict {
    let mut problem = own_problem(view, object, found, obstacles);
    let mut recheck = None;

    // The proxy of an object that leaves its group is numbered until its own Tailscale Service has gone.
    if problem.as_ref().is_some_and(|problem| problem.cause == Cause::HostnameTaken)
        && (object.held_names().next().is_some() || hostname::is_about_to_be_renamed(view, object))
        && object.kind.is_namespaced
    {
        problem = Some(problem!(RollingOut, "waiting for the device to get its name"));
        recheck = Some(hostname::SETTLED_FOR);
    }

    if let Some(hold) = Hold::on(view, object) {
        recheck = hold.remaining;
        problem = Some(while_held(hold.problem, problem));
    }

    if let Some(revocation) = revocation::problem(view, object) {
        problem = Some(revocation);
    } else if problem.is_none() {
        problem = tenancy::ungranted_holding(view, object);
    }
    Verdict { problem, recheck }
}

/// A hold hides the object's own problem. A suspension can last long, so its message also quotes a fault.
fn while_held(hold: Problem, own: Option<Problem>) -> Problem {
    match own {
        Some(fault) if hold.cause == Cause::Suspended && !fault.cause.is_routine() => {
            problem!(Suspended, "{hold}. Meanwhile: {fault}")
        }
        _ => hold,
    }
}

/// The object's problem, leaving aside holds and revocations.
fn own_problem(view: &View, object: &Object, found: Option<Problem>, obstacles: Obstacles) -> Option<Problem> {
    let found_a_fault = found.as_ref().is_some_and(|problem| !problem.cause.is_routine());

    if let Some(failure) = stored_failure(view, object)
        && !found_a_fault
    {
        return Some(failure);
    }
    if object.meta.is_deleting() {
        return if found_a_fault { found } else { Some(Problem::terminating()) };
    }
    obstacles.most_important_with(found)
}

/// A failed reconcile that this process has not seen for itself, as the object's status records it.
fn stored_failure(view: &View, object: &Object) -> Option<Problem> {
    if !relies_on_stored_status(view, object) {
        return None;
    }
    let problem = stored::reported_problem(object)?;
    let cause = problem.cause;

    // Any other cause has just been worked out afresh, so its stored copy is stale.
    let is_from_failed_call = cause.source() == Source::Call;
    let still_applies = if object.meta.is_deleting() {
        cause.blocks_deletion() && (is_from_failed_call || cause == Cause::TailnetUnavailable)
    } else {
        is_from_failed_call
    };
    if still_applies { Some(problem) } else { None }
}

/// Whether the stored status may know of a failure that this process does not.
fn relies_on_stored_status(view: &View, object: &Object) -> bool {
    // A command such as `tailkeeper status` never reconciles.
    if view.settings.mode == Mode::ReadOnly {
        return true;
    }
    if !object.meta.is_deleting() {
        return false;
    }
    // Right after a restart, the deletion has not been tried again yet.
    if LastPass::of(view, object).is_none() {
        return true;
    }
    // A Tailscale Service's name is released by a reconcile of its own, whose success ends the deletion.
    object.held_names().next().is_some()
}

impl Provisioning {
    /// How far the parent's current spec has been applied.
    ///
    /// `resolved` is the result of checking the parent against the cache alone. `official` is `None` for a kind
    /// that has no conditions.
    pub fn of(
        view: &View,
        parent: &Object,
        resolved: Result<(), Problem>,
        official: Option<OfficialCondition>,
    ) -> Self {
        let was_ever_reconciled = view.fact::<LastPass>(&parent.subject()).is_some();
        let pass_for_this_spec = LastPass::of(view, parent);

        // What is wrong with the spec no longer matters, only whether the cleanup fails.
        if parent.meta.is_deleting() {
            return match pass_for_this_spec.and_then(|pass| pass.problem.clone()) {
                Some(problem) => Self::Failed(problem),
                None => Self::Done,
            };
        }

        if let Err(problem) = resolved {
            // The check itself waits for a fact, so it cannot confirm or refute what a reconcile said.
            if problem.cause == Cause::Progressing {
                return Self::from_stored_status(view, parent, official);
            }
            return Self::Failed(problem);
        }

        if let Some(pass) = pass_for_this_spec {
            return Self::from_pass(&pass);
        }
        if was_ever_reconciled {
            return Self::Underway;
        }
        Self::from_stored_status(view, parent, official)
    }

    /// The outcome of a reconcile of the current spec, given that the cache shows nothing wrong with that spec.
    fn from_pass(pass: &LastPass) -> Self {
        match &pass.problem {
            None => Self::Done,
            // The cache no longer shows this problem, so the pass is stale and another is due.
            Some(problem) if problem.cause.source() == Source::Cache => Self::Underway,
            Some(problem) => Self::Failed(problem.clone()),
        }
    }

    /// What the parent's status says, which is all that we know right after a restart.
    fn from_stored_status(view: &View, parent: &Object, official: Option<OfficialCondition>) -> Self {
        // No reconcile is ever going to come in this mode.
        if view.settings.mode == Mode::StatusOnly {
            return Self::Done;
        }
        if let Some(failure) = failure::stored(parent) {
            return Self::Failed(failure);
        }

        let cause = stored::problem(parent).map(|problem| problem.cause);
        if cause == Some(Cause::Progressing) {
            return Self::Underway;
        }
        let Some(official) = official else { return Self::Underway };
        let Some(condition) = stored::current_condition(parent, official.name) else {
            return Self::Underway;
        };
        if condition.reason == official.failure_reason {
            return Self::Failed(Problem::new(cause.unwrap_or(Cause::WriteFailed), condition.message));
        }
        Self::Done
    }
}

/// What keeps traffic from flowing although the proxies are in place. The official conditions do not cover it.
#[derive(Debug, Default)]
pub struct Obstacles {
    root_cause: Option<Problem>,
    others: Vec<Problem>,
}

impl Obstacles {
    pub fn add(&mut self, problem: Option<Problem>) {
        if let Some(problem) = problem {
            self.others.push(problem);
        }
    }

    /// Adds an obstacle that also explains why a Pod crashes or does not log in. Only the first such one is kept.
    pub fn add_root_cause(&mut self, problem: Option<Problem>) {
        if self.root_cause.is_none() {
            self.root_cause = problem;
        }
    }

    /// The one problem to report, out of these obstacles and the problem `found` with the spec or the Pods.
    pub(super) fn most_important_with(self, found: Option<Problem>) -> Option<Problem> {
        let mut candidates = Vec::new();
        if let Some(found) = found {
            let is_explained = found.cause.rank() == Rank::Symptom && self.root_cause.is_some();
            if !is_explained {
                candidates.push(found);
            }
        }
        if let Some(root_cause) = self.root_cause {
            candidates.push(root_cause);
        }
        candidates.extend(self.others);

        // The first that is not minor, or else the first.
        candidates.into_iter().min_by_key(|problem| problem.cause.rank() == Rank::Minor)
    }
}
