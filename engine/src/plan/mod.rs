//! What a pass is going to do, as data.

mod changed_fields;
mod check;
mod child;
mod diff;
mod equal;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

pub use changed_fields::changed_fields;
pub use check::Check;
pub use child::{Child, ChildMeta};
pub use diff::FieldOwner;

use crate::cache::Object;
use crate::cluster::Part;
use crate::kind::Name;

/// The steps of one pass. `E` is a step outside Kubernetes, and `P` says why something cannot be done.
pub struct Plan<E, P> {
    /// A sequence stops at its first failure, which does not stop the others.
    pub sequences: Vec<Vec<Step<E>>>,
    /// What keeps the plan from being complete. It ends by a change in the cluster, not by a retry.
    pub problem: Option<P>,
    /// When to look again although nothing in the cache has changed.
    pub recheck: Option<Duration>,
    /// The least time from this pass to the subject's next, whatever wakes it.
    pub min_interval: Option<Duration>,
}

impl<E, P> Default for Plan<E, P> {
    fn default() -> Self {
        Self { sequences: Vec::new(), problem: None, recheck: None, min_interval: None }
    }
}

impl<E, P> Plan<E, P> {
    /// A plan with one sequence.
    pub fn of(steps: impl IntoIterator<Item = Step<E>>) -> Self {
        let mut plan = Self::default();
        plan.add(steps);
        plan
    }

    /// A plan that only requeues after a delay.
    pub fn after(delay: Duration) -> Self {
        Self { recheck: Some(delay), ..Self::default() }
    }

    /// Adds a sequence, unless it is empty.
    pub fn add(&mut self, steps: impl IntoIterator<Item = Step<E>>) {
        let sequence = Vec::from_iter(steps);
        if !sequence.is_empty() {
            self.sequences.push(sequence);
        }
    }

    pub fn recheck_within(&mut self, delay: Duration) {
        self.recheck = Some(self.recheck.map_or(delay, |sooner| sooner.min(delay)));
    }

    /// Adds another plan's sequences. The first problem, the sooner recheck and the longer interval are kept.
    pub fn absorb(&mut self, other: Self) {
        self.sequences.extend(other.sequences);
        if self.problem.is_none() {
            self.problem = other.problem;
        }
        self.min_interval = self.min_interval.max(other.min_interval);
        if let Some(delay) = other.recheck {
            self.recheck_within(delay);
        }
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

/// A Kubernetes Event of type Warning.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WarningEvent {
    pub reason: String,
    pub message: String,
}

/// One thing that a plan does.
pub enum Step<E> {
    Create(Name, Child),
    /// Brings the object in line with the child, by a patch.
    Update(Arc<Object>, Value, Child),
    /// Changes fields of any object, unless it has changed since we looked.
    Edit(Arc<Object>, Part, Value),
    /// Changes annotations that only we write.
    Annotate(Arc<Object>, Value),
    Delete(Arc<Object>),
    /// Asks the API server whether the cache was right, ahead of a step that cannot be undone.
    Confirm(Check),
    Warn(Arc<Object>, WarningEvent),
    /// A step outside Kubernetes.
    Effect(E),
}

impl<E> Step<E> {
    pub fn edit(live: &Arc<Object>, patch: Value) -> Self {
        Step::Edit(live.clone(), Part::Main, patch)
    }

    /// The existing object that it writes.
    pub fn target(&self) -> Option<&Arc<Object>> {
        match self {
            Step::Update(live, ..) | Step::Edit(live, ..) | Step::Annotate(live, _) | Step::Delete(live) => Some(live),
            Step::Create(..) | Step::Confirm(_) | Step::Warn(..) | Step::Effect(_) => None,
        }
    }
}

impl<E: fmt::Display> fmt::Display for Step<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Create(name, child) => write!(f, "create {} {name}", child.kind),
            Step::Update(live, ..) | Step::Edit(live, ..) | Step::Annotate(live, _) => write!(f, "update {live:?}"),
            Step::Delete(live) => write!(f, "delete {live:?}"),
            Step::Confirm(Check { kind, name, .. }) => write!(f, "read {kind} {name}"),
            Step::Warn(about, event) => write!(f, "warn on {about:?}: {}", event.message),
            Step::Effect(effect) => effect.fmt(f),
        }
    }
}
