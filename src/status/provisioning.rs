//! How far the reconciler has come with a parent's current spec.

use tailkeeper_engine::Object;

use crate::base::{Cause, Condition, Mode, Problem, Source, problem};
use crate::cache::{LastPass, ObjectExt, View};
use crate::records::{failure, stored};

#[derive(Clone, Debug, PartialEq)]
pub enum Provisioning {
    Done,
    /// No pass has finished since the spec changed. A report must not turn a condition true yet.
    Underway,
    Failed(Problem),
}

impl Provisioning {
    /// `resolved` is what the cache alone says of the parent. `official` are its official readiness condition, and the
    /// reason under which that reports a failed pass.
    pub fn of(view: &View, parent: &Object, resolved: Result<(), Problem>, official: (&str, &str)) -> Self {
        let last_pass = view.fact::<LastPass>(&parent.subject());
        let problem = LastPass::of(view, parent).map(|current| current.problem.clone());
        match (resolved, problem) {
            (_, problem) if parent.meta.is_deleting() => problem.flatten().map_or(Self::Done, Self::Failed),
            (Err(problem), _) if problem.cause != Cause::Progressing => Self::Failed(problem),
            (Ok(()), Some(None)) => Self::Done,
            // What blocks a plan was worked out afresh; a pass that still reports it is out of date.
            (Ok(()), Some(Some(problem))) if problem.cause.source() != Source::Cache => Self::Failed(problem),
            (Ok(()), _) if last_pass.is_some() => Self::Underway,
            _ if view.settings.mode == Mode::StatusOnly => Self::Done,
            _ => Self::as_stored(parent, official),
        }
    }

    /// What the status says, which is all that we know right after a restart.
    fn as_stored(parent: &Object, (condition, failure_reason): (&str, &str)) -> Self {
        if let Some(failure) = failure::stored(parent) {
            return Self::Failed(failure);
        }
        let cause = stored::problem(parent).map(|problem| problem.cause);
        match stored::current(parent, condition) {
            _ if cause == Some(Cause::Progressing) => Self::Underway,
            Some(stored) if stored.reason == failure_reason => {
                Self::Failed(Problem::new(cause.unwrap_or(Cause::WriteFailed), stored.message))
            }
            Some(_) => Self::Done,
            None => Self::Underway,
        }
    }

    /// The official readiness condition. While a spec is being applied, `progress` may only turn it false.
    pub fn condition(&self, blocked: impl FnOnce(&Problem) -> Condition, progress: Condition) -> Option<Condition> {
        match self {
            Self::Failed(problem) => Some(blocked(problem)),
            Self::Done => Some(progress),
            Self::Underway => Some(progress).filter(Condition::is_false),
        }
    }

    /// The problem with the object as a whole: this, or else whatever `then` finds.
    pub fn problem(&self, then: impl FnOnce() -> Option<Problem>) -> Option<Problem> {
        match self {
            Self::Done => then(),
            Self::Underway => Some(problem!(Progressing, "applying the spec")),
            Self::Failed(problem) => Some(problem.clone()),
        }
    }
}
