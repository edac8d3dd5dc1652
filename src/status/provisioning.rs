//! How far the reconciler has come with a parent's current spec. `precedence.rs` works that out.

use crate::base::{Condition, Problem, problem};

/// Whether a parent's current spec has been applied.
#[derive(Clone, Debug, PartialEq)]
pub enum Provisioning {
    Done,
    /// No reconcile has finished since the spec changed. A report must not turn a condition true yet.
    Underway,
    Failed(Problem),
}

impl Provisioning {
    /// The official readiness condition, or `None` to leave it as it is.
    ///
    /// While a spec is being applied, `progress` may only turn it false.
    pub fn condition(&self, blocked: impl FnOnce(&Problem) -> Condition, progress: Condition) -> Option<Condition> {
        match self {
            Self::Failed(problem) => Some(blocked(problem)),
            Self::Done => Some(progress),
            Self::Underway if progress.is_false() => Some(progress),
            Self::Underway => None,
        }
    }

    /// Why the spec has not been applied or, once it has, whatever `once_done` finds.
    pub fn problem(&self, once_done: impl FnOnce() -> Option<Problem>) -> Option<Problem> {
        match self {
            Self::Done => once_done(),
            Self::Underway => Some(problem!(Progressing, "applying the spec")),
            Self::Failed(problem) => Some(problem.clone()),
        }
    }
}

/// The readiness condition that the official operator gives a kind.
#[derive(Clone, Copy)]
pub struct OfficialCondition {
    pub name: &'static str,
    /// The reason under which it reports a failed reconcile.
    pub failure_reason: &'static str,
}
