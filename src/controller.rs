//! What the two loops run for each kind. They reach a kind only through these.

use std::sync::Arc;

use tailkeeper_engine::{Kind, Meta, Name, Object};

use crate::apply::{Plan, Step, Task};
use crate::base::Settings;
use crate::cache::{Descriptor, View};
use crate::status::{Report, ReportFn, Summary};

/// How the objects of one kind are reconciled and reported on.
pub struct Controller {
    pub descriptor: &'static Descriptor,
    pub plan: fn(&View, &Arc<Object>) -> Plan,
    /// The edits that only remove access, such as closing Funnel. They go through while the object is on hold.
    pub close: fn(&View, &Arc<Object>) -> Vec<Step>,
    /// Work that is no single object's.
    pub tasks: &'static [Task],
    pub report: ReportFn,
}

impl Controller {
    /// For a kind that we only read.
    pub const fn read_only(descriptor: &'static Descriptor) -> Self {
        Self { descriptor, plan: |_, _| Plan::default(), close: |_, _| Vec::new(), tasks: &[], report: |_, _| None }
    }
}

/// A StatefulSet that the operator's settings ask for, with no user's object behind it.
pub struct Component {
    /// It plans the component. Its one subject owns the children.
    pub task: Task,
    pub is_child: fn(&Meta) -> bool,
    /// The StatefulSet's name, which stands for the component in metrics.
    pub name: &'static str,
    /// `None` while it is not asked for.
    pub summary: fn(&View) -> Option<Summary>,
}

/// All that the operator looks after.
#[derive(Clone, Copy)]
pub struct Kinds {
    pub controllers: &'static [Controller],
    pub components: &'static [Component],
}

impl Component {
    /// The kind and name under which metrics show it.
    pub fn workload(&self, settings: &Settings) -> (Kind, Name) {
        (Kind::STATEFUL_SET, Name::new(&settings.namespace, self.name))
    }
}

impl Kinds {
    pub fn descriptors(self) -> impl Iterator<Item = &'static Descriptor> {
        self.controllers.iter().map(|controller| controller.descriptor)
    }

    pub fn controller(self, kind: Kind) -> Option<&'static Controller> {
        self.controllers.iter().find(|controller| controller.descriptor.kind == kind)
    }

    /// What the object's status should be.
    pub fn report(self, view: &View, object: &Arc<Object>) -> Report {
        match self.controller(object.kind) {
            Some(controller) => Report::of(view, object, controller.report),
            None => Report::default(),
        }
    }
}
