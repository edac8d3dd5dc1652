//! Work that is no single parent's.

use tailkeeper_engine::Object;

use super::effect::Plan;
use crate::base::Subject;
use crate::cache::{Body, View};

/// Work that is no single parent's, such as a file that many parents have entries in.
pub struct Task {
    /// Tells it from other tasks. With a name after it, it says what a pass is about.
    pub title: &'static str,
    /// Its `kind` in metrics.
    pub category: &'static str,
    pub instances: Instances,
    /// Whether it leaves suspended objects and their children alone. Only a task that closes things does not.
    pub skips_suspended: bool,
    /// Plans the instance of this name. `None` once there is nothing by this name to work on.
    pub plan: fn(&View, &str) -> Option<Plan>,
}

impl Task {
    /// The subject that stands for the task's instance of this name.
    pub fn on(&self, name: &str) -> Subject {
        Subject::Task(self.title, name.into())
    }
}

/// Which instances of a task exist. Each is reconciled by itself.
pub enum Instances {
    /// There is always one, with an empty name.
    One,
    /// One for each name that some object gives rise to.
    Named(fn(&Object) -> Vec<&str>),
}

impl Instances {
    /// One for each object of this cluster-scoped kind.
    pub const fn each<T: Body>() -> Self {
        Self::Named(name_if_of_kind::<T>)
    }
}

fn name_if_of_kind<T: Body>(object: &Object) -> Vec<&str> {
    if object.kind == T::KIND { vec![&object.meta.name] } else { Vec::new() }
}
