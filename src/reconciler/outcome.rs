//! How the last pass over a subject ended: all that the aggregator hears from the reconciler.

use crate::cache::{Cache, Fact, Index, Object, View};
use crate::problem::{Cause, Problem, printable};
use crate::work::Subject;

#[derive(Debug, PartialEq)]
pub struct Outcome {
    edition: Edition,
    pub problem: Option<Problem>,
}

impl Fact for Outcome {
    type Key = Subject;
}

/// The version of a parent's spec that a pass worked on.
#[derive(Debug, Default, PartialEq)]
pub struct Edition {
    uid: String,
    generation: i64,
}

impl Edition {
    fn of(parent: &Object) -> Self {
        Self { uid: parent.meta.uid.clone(), generation: parent.meta.generation }
    }
}

impl Outcome {
    /// The outcome for the parent's current spec, once there is one.
    pub fn of(view: &View, parent: &Object) -> Option<std::sync::Arc<Self>> {
        view.fact::<Self>(&parent.subject()).filter(|outcome| outcome.is_about(parent))
    }

    pub fn is_about(&self, parent: &Object) -> bool {
        self.edition == Edition::of(parent)
    }

    /// `None` when the subject's parent is gone.
    pub fn edition(view: &View, subject: &Subject) -> Option<Edition> {
        match subject {
            Subject::Parent(kind, name) => view.object(*kind, name).map(|parent| Edition::of(parent)),
            Subject::TailscaleService(name) if view.members(&Index::Holders(name.clone())).is_empty() => None,
            _ => Some(Edition::default()),
        }
    }

    pub fn record(cache: &Cache, subject: &Subject, edition: Option<Edition>, problem: Option<Problem>) {
        // The pass only waited for a fact, so it says nothing about the parent.
        if problem.as_ref().is_some_and(|problem| problem.cause == Cause::Progressing) {
            return;
        }
        let before = cache.read(|view| view.fact::<Self>(subject));
        if let Some(problem) = &problem
            && !problem.cause.is_routine()
            && before.is_none_or(|before| before.problem.as_ref() != Some(problem))
        {
            tracing::warn!(%subject, cause = %problem.cause, "{}", printable(problem.message()));
        }
        // Egress tasks come and go with Services and Pods, so only their problems are kept.
        let edition = edition.filter(|_| problem.is_some() || !matches!(subject, Subject::Egress(_)));
        cache.set_fact(subject, edition.map(|edition| Self { edition, problem }));
    }
}
