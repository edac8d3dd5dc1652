//! What a pass is going to do, as data.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;

use super::{Child, Executor, diff};
use crate::cache::{Object, View};
use crate::cluster::{Kind, Name, Part};
use crate::problem::{Cause, Problem};
use crate::tailnets::TailnetName;
use crate::work::Subject;
use crate::writer::{Notice, Setback};

#[derive(Default)]
pub struct Plan {
    /// A sequence stops at its first failure, which does not stop the others.
    pub sequences: Vec<Vec<Step>>,
    /// What keeps the plan from being complete. It ends by a change in the cluster, not by a retry.
    pub problem: Option<Problem>,
    /// When to look again although nothing in the cache has changed.
    pub recheck: Option<Duration>,
}

impl Plan {
    pub fn of(steps: impl IntoIterator<Item = Step>) -> Self {
        let mut plan = Self::default();
        plan.add(steps);
        plan
    }

    pub fn add(&mut self, steps: impl IntoIterator<Item = Step>) {
        let sequence: Vec<Step> = steps.into_iter().collect();
        if !sequence.is_empty() {
            self.sequences.push(sequence);
        }
    }

    pub fn recheck_within(&mut self, delay: Duration) {
        self.recheck = Some(self.recheck.map_or(delay, |sooner| sooner.min(delay)));
    }

    pub fn absorb(&mut self, other: Plan) {
        self.sequences.extend(other.sequences);
        self.problem = self.problem.take().or(other.problem);
        other.recheck.into_iter().for_each(|delay| self.recheck_within(delay));
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.sequences.iter().flatten()
    }
}

impl From<Problem> for Plan {
    fn from(problem: Problem) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }
}

pub enum Step {
    Create {
        name: Name,
        child: Child,
    },
    /// Brings a child in line. `hash` stands for the desired state that the patch leads to.
    Update {
        live: Arc<Object>,
        patch: Value,
        hash: u64,
    },
    /// Changes fields of any object, unless it has changed since we looked.
    Edit {
        live: Arc<Object>,
        part: Part,
        patch: Value,
    },
    /// Changes annotations that only we write.
    Annotate {
        live: Arc<Object>,
        annotations: Value,
    },
    Delete(Arc<Object>),
    /// Asks the API server whether the cache was right, ahead of a step that cannot be undone.
    Confirm {
        kind: Kind,
        name: Name,
        expected: Expected,
    },
    Notify {
        about: Arc<Object>,
        notice: Notice,
    },
    Effect(Box<dyn Effect>),
}

pub enum Expected {
    Absent,
    Unchanged(Arc<Object>),
    /// The object still has the spec and annotations of this version.
    Unedited(Arc<Object>),
}

/// A step that reaches outside Kubernetes. It displays as what it does, and never shows a secret.
pub trait Effect: fmt::Display + Send + Sync {
    /// The tailnet that it calls. Passes that wait on one tailnet hold up no others.
    fn tailnet(&self) -> Option<&TailnetName> {
        None
    }

    /// Whether it only looks, and records what it sees as a fact.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Whether `plan` may run this read-only effect from a person's machine.
    fn works_from_outside(&self) -> bool {
        self.tailnet().is_some()
    }

    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>>;
}

impl Step {
    pub fn effect(effect: impl Effect + 'static) -> Self {
        Step::Effect(Box::new(effect))
    }

    pub fn edit(live: &Arc<Object>, patch: Value) -> Self {
        Step::Edit { live: live.clone(), part: Part::Main, patch }
    }

    /// The write that makes `owner`'s child as wanted, if it needs one.
    pub fn apply(view: &View, owner: &Subject, child: Child) -> Result<Option<Step>, Problem> {
        let name = view.local_name(&child.name);
        let live = view.object(child.kind, &name);
        live.map_or(Ok(()), |live| check_ownership(owner, &child, live))?;
        Ok(Self::converge(name, child, live))
    }

    /// As [`Step::apply`], for a child whose ownership has been checked.
    pub(super) fn converge(name: Name, child: Child, live: Option<&Arc<Object>>) -> Option<Step> {
        let Some(live) = live else { return Some(Step::Create { name, child }) };
        let hash = child.hash();
        // One that is being deleted is made again once it has gone.
        if live.is_known_to_satisfy(hash) || live.meta.is_deleting() {
            return None;
        }
        let patch = diff::patch(&child.body, &live.json());
        if patch.is_none() {
            live.note_satisfies(hash);
        }
        patch.map(|patch| Step::Update { live: live.clone(), patch, hash })
    }
}

impl Child {
    pub fn hash(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.body.hash(&mut hasher);
        hasher.finish()
    }
}

pub(super) fn check_ownership(owner: &Subject, child: &Child, live: &Object) -> Result<(), Problem> {
    let holder = match &live.owner {
        Some(holder) if holder == owner => return Ok(()),
        None if child.is_adoptable => return Ok(()),
        Some(holder) => format!("belongs to {holder}"),
        None => "was not made for it".to_owned(),
    };
    let message =
        format_args!("{owner} needs {live:?}, which exists and {holder}; delete that object, or use another name");
    Err(Problem::new(Cause::NameTaken, message))
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Create { name, child } => write!(f, "create {} {name}", child.kind),
            Step::Update { live, .. } | Step::Edit { live, .. } | Step::Annotate { live, .. } => {
                write!(f, "update {live:?}")
            }
            Step::Delete(live) => write!(f, "delete {live:?}"),
            Step::Confirm { kind, name, .. } => write!(f, "read {kind} {name}"),
            Step::Notify { about, notice } => write!(f, "warn on {about:?}: {}", notice.message),
            Step::Effect(effect) => effect.fmt(f),
        }
    }
}
