//! How far the reconciler has come with a parent's current spec.

use serde_json::Value;

use crate::cache::{Object, View};
use crate::problem::{Cause, Problem, READY};
use crate::reconciler::Outcome;
use crate::settings::Vantage;

#[derive(Clone, Debug, PartialEq)]
pub enum Provisioning {
    Done,
    /// No pass has finished since the spec changed. A report must not turn a condition true yet.
    Underway,
    Failed(Problem),
}

impl Provisioning {
    /// `resolved` is what the cache alone says of the parent. `condition` is its official readiness condition, and
    /// `failure_reason` the reason under which that reports a failed pass.
    pub fn of(
        view: &View,
        parent: &Object,
        resolved: Result<(), Problem>,
        condition: &str,
        failure_reason: &str,
    ) -> Self {
        let outcome = view.fact::<Outcome>(&parent.subject());
        let problem =
            outcome.as_ref().filter(|outcome| outcome.is_about(parent)).map(|outcome| outcome.problem.clone());
        match (resolved, problem) {
            (_, problem) if parent.meta.is_deleting() => problem.flatten().map_or(Self::Done, Self::Failed),
            (Err(problem), _) if problem.cause != Cause::Progressing => Self::Failed(problem),
            (Ok(()), Some(None)) => Self::Done,
            // What blocks a plan was worked out afresh; an outcome that still reports it is out of date.
            (Ok(()), Some(Some(problem))) if !problem.cause.is_derived() => Self::Failed(problem),
            (Ok(()), _) if outcome.is_some() => Self::Underway,
            _ if view.settings.vantage == Vantage::Reporting => Self::Done,
            _ => Self::as_stored(parent, condition, failure_reason),
        }
    }

    /// What the status says, which is all that we know right after a restart.
    fn as_stored(parent: &Object, condition: &str, failure_reason: &str) -> Self {
        if let Some(failure) = super::last_failure::stored(parent) {
            return Self::Failed(failure);
        }
        let status = parent.status();
        let is_current =
            |stored: &&Value| stored["observedGeneration"].as_i64().is_none_or(|seen| seen == parent.meta.generation);
        let stored = |name: &str| {
            status["conditions"].as_array()?.iter().filter(is_current).find(|stored| stored["type"] == name)
        };
        let cause = stored(READY).and_then(|ready| Cause::named(ready["reason"].as_str()?));
        match stored(condition) {
            _ if cause == Some(Cause::Progressing) => Self::Underway,
            Some(stored) if stored["reason"] == failure_reason => Self::Failed(Problem::new(
                cause.unwrap_or(Cause::WriteFailed),
                stored["message"].as_str().unwrap_or_default(),
            )),
            Some(_) => Self::Done,
            None => Self::Underway,
        }
    }

    /// The problem with the object as a whole: this, or else whatever `then` finds.
    pub fn problem(&self, then: impl FnOnce() -> Option<Problem>) -> Option<Problem> {
        match self {
            Self::Done => then(),
            Self::Underway => Some(Problem::new(Cause::Progressing, "applying the spec")),
            Self::Failed(problem) => Some(problem.clone()),
        }
    }
}
