//! What a pass is going to do, as data.

mod child;
mod diff;
mod equal;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

pub use child::{Child, ChildMeta};
pub use diff::{FieldOwner, changed_fields};

use crate::{Kind, Name, Object, Part, WarningEvent};

/// `E` is a step outside Kubernetes, and `P` says why something cannot be done.
pub struct Plan<E, P> {
    /// A sequence stops at its first failure, which does not stop the others.
    pub sequences: Vec<Vec<Step<E>>>,
    /// What keeps the plan from being complete. It ends by a change in the cluster, not by a retry.
    pub problem: Option<P>,
    /// When to look again although nothing in the cache has changed.
    pub recheck: Option<Duration>,
}

impl<E, P> Default for Plan<E, P> {
    fn default() -> Self {
        Self { sequences: Vec::new(), problem: None, recheck: None }
    }
}

impl<E, P> Plan<E, P> {
    pub fn of(steps: impl IntoIterator<Item = Step<E>>) -> Self {
        let mut plan = Self::default();
        plan.add(steps);
        plan
    }

    pub fn after(delay: Duration) -> Self {
        Self { recheck: Some(delay), ..Self::default() }
    }

    pub fn add(&mut self, steps: impl IntoIterator<Item = Step<E>>) {
        self.sequences.extend(Some(Vec::from_iter(steps)).filter(|sequence| !sequence.is_empty()));
    }

    pub fn recheck_within(&mut self, delay: Duration) {
        self.recheck = Some(self.recheck.map_or(delay, |sooner| sooner.min(delay)));
    }

    pub fn absorb(&mut self, other: Self) {
        self.sequences.extend(other.sequences);
        self.problem = self.problem.take().or(other.problem);
        other.recheck.into_iter().for_each(|delay| self.recheck_within(delay));
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step<E>> {
        self.sequences.iter().flatten()
    }
}

impl<E, P> From<P> for Plan<E, P> {
    fn from(problem: P) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }
}

/// Says whether an object, or its absence, is as expected.
type Expectation = Box<dyn Fn(Option<&Object>) -> bool + Send + Sync>;

pub enum Step<E> {
    Create(Name, Child),
    /// Brings a child in line by a patch. The hash stands for the desired state that the patch leads to.
    Update(Arc<Object>, Value, u64),
    /// Changes fields of any object, unless it has changed since we looked.
    Edit(Arc<Object>, Part, Value),
    /// Changes annotations that only we write.
    Annotate(Arc<Object>, Value),
    Delete(Arc<Object>),
    /// Asks the API server whether the cache was right, ahead of a step that cannot be undone.
    Confirm(Kind, Name, Expectation),
    Warn(Arc<Object>, WarningEvent),
    Effect(E),
}

impl<E> Step<E> {
    pub fn edit(live: &Arc<Object>, patch: Value) -> Self {
        Step::Edit(live.clone(), Part::Main, patch)
    }

    pub fn confirm_absent(kind: Kind, name: Name) -> Self {
        Step::Confirm(kind, name, Box::new(|found| found.is_none()))
    }

    pub fn confirm_unchanged(object: &Arc<Object>) -> Self {
        Self::confirm_same(object, |object| object.meta.resource_version.clone())
    }

    /// Confirms that the object exists, and that this aspect of it is as it was.
    pub fn confirm_same<A: PartialEq + Send + Sync + 'static>(object: &Object, aspect: fn(&Object) -> A) -> Self {
        let seen = Some(aspect(object));
        Step::Confirm(object.kind, object.name(), Box::new(move |found| found.map(aspect) == seen))
    }
}

impl<E: fmt::Display> fmt::Display for Step<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Create(name, child) => write!(f, "create {} {name}", child.kind),
            Step::Update(live, ..) | Step::Edit(live, ..) | Step::Annotate(live, _) => write!(f, "update {live:?}"),
            Step::Delete(live) => write!(f, "delete {live:?}"),
            Step::Confirm(kind, name, _) => write!(f, "read {kind} {name}"),
            Step::Warn(about, event) => write!(f, "warn on {about:?}: {}", event.message),
            Step::Effect(effect) => effect.fmt(f),
        }
    }
}
