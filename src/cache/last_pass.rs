//! How the last pass over a subject ended: all that the aggregator hears from the reconciler.

use tailkeeper_api::{Service, ServiceSpec};
use tailkeeper_engine::{Fact, Object};

use super::object::ObjectExt;
use super::view::{Cache, View};
use crate::base::{Cause, Problem, Subject, printable};

#[derive(Debug, PartialEq)]
pub struct LastPass {
    version: SpecVersion,
    pub problem: Option<Problem>,
}

impl Fact for LastPass {
    type Key = Subject;
}

/// Tells one spec of a parent from the next.
#[derive(Debug, Default, PartialEq)]
pub struct SpecVersion {
    uid: String,
    generation: i64,
    /// A Service has no generation, so its spec is compared.
    service: Option<Box<ServiceSpec>>,
}

impl SpecVersion {
    pub fn of(parent: &Object) -> Self {
        let service = parent.body::<Service>().map(|service| Box::new(service.spec.clone()));
        Self { uid: parent.meta.uid.clone(), generation: parent.meta.generation, service }
    }
}

impl LastPass {
    /// The last pass for the parent's current spec, once there is one.
    pub fn of(view: &View, parent: &Object) -> Option<std::sync::Arc<Self>> {
        view.fact::<Self>(&parent.subject()).filter(|last| last.version == SpecVersion::of(parent))
    }

    /// The problem of a subject's last pass, whichever spec that worked on.
    pub fn problem_of(view: &View, subject: &Subject) -> Option<Problem> {
        view.fact::<Self>(subject)?.problem.clone()
    }

    /// Notes how a pass ended, and logs a problem that is new. A task has no `version`.
    pub fn record(cache: &Cache, subject: &Subject, version: Option<SpecVersion>, problem: Option<Problem>) {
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
        // Nothing asks whether a task has run, so only its problems are kept.
        if version.is_none() && problem.is_none() {
            cache.engine.set_fact::<Self>(subject, subject, None);
            return;
        }
        cache.engine.set_fact(subject, subject, Some(Self { version: version.unwrap_or_default(), problem }));
    }
}
