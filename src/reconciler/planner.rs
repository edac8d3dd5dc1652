//! Which subjects there are, and who makes the plan for each.

use std::sync::Arc;

use tailkeeper_engine::{Kind, Name, Object, Subscriber};

use super::flow::flow_of;
use crate::apply::{Instances, Plan, Task};
use crate::base::Subject;
use crate::cache::{Cache, ObjectExt, SpecVersion, View};
use crate::controller::{Controller, Kinds};
use crate::converge::{self, leftovers};
use crate::installation::{self, least_privilege};
use crate::policy::{Hold, lifecycle};
use crate::records::parent;
use crate::{poll, replica, tailscale_service, wave, workload};

/// The tasks that belong to no one kind.
const SHARED_TASKS: [Task; 9] = [
    installation::TASK,
    replica::stray::OWN_TASK,
    replica::stray::TASK,
    poll::OWN_TASK,
    poll::TASK,
    tailscale_service::name::TASK,
    workload::files::TASK,
    least_privilege::TASK,
    wave::TASK,
];

fn tasks(kinds: Kinds) -> impl Iterator<Item = &'static Task> {
    let of_kinds = kinds.controllers.iter().flat_map(|controller| controller.tasks);
    let of_components = kinds.components.iter().map(|component| &component.task);
    of_kinds.chain(of_components).chain(&SHARED_TASKS)
}

/// A queue of every subject, present and future.
pub fn subscribe(cache: &Cache, kinds: Kinds) -> Arc<Subscriber<Subject>> {
    let singletons = tasks(kinds).filter(|task| matches!(task.instances, Instances::One));
    let fixed_subjects = singletons.map(|task| task.on("")).collect();
    cache.engine.subscribe("reconciler", fixed_subjects, move |object| subjects_of(object, kinds), flow_of)
}

/// The subjects that exist because this object does.
fn subjects_of(object: &Object, kinds: Kinds) -> Vec<Subject> {
    let mut subjects = Vec::new();
    if object.is_parent() {
        subjects.push(object.subject());
    }
    // Such a child keeps its parent a subject, should the parent go without its finalizer.
    if object.meta.annotation(parent::ANNOTATION).is_some()
        && let Some(owner) = object.owner()
    {
        subjects.push(owner.clone());
    }
    for task in tasks(kinds) {
        if let Instances::Named(names) = task.instances {
            subjects.extend(names(object).into_iter().map(|name| task.on(name)));
        }
    }
    subjects
}

pub struct Planned {
    pub plan: Plan,
    /// The version of the parent's spec that the plan goes by.
    pub version: Option<SpecVersion>,
    /// Its `kind` in metrics.
    pub category: &'static str,
}

/// `None` when the subject is gone.
pub fn plan(view: &View, kinds: Kinds, subject: &Subject) -> Option<Planned> {
    match subject {
        Subject::Parent(kind, name) => plan_parent(view, kinds, *kind, name),
        Subject::Task(title, name) => {
            let task = tasks(kinds).find(|task| task.title == *title)?;
            let mut plan = (task.plan)(view, name)?;
            if task.skips_suspended {
                skip_suspended(view, &mut plan);
            }
            Some(Planned { plan, version: None, category: task.category })
        }
    }
}

fn plan_parent(view: &View, kinds: Kinds, kind: Kind, name: &Name) -> Option<Planned> {
    let controller = kinds.controller(kind)?;
    let Some(parent) = view.object(kind, name) else {
        let plan = leftovers::plan(view, controller.descriptor, name)?;
        return Some(Planned { plan, version: None, category: kind.name });
    };
    let plan = match Hold::on(view, parent) {
        Some(hold) => plan_while_held(view, controller, parent, hold),
        None => (controller.plan)(view, parent),
    };
    Some(Planned { plan, version: Some(SpecVersion::of(parent)), category: kind.name })
}

/// Only what closes goes through. A tenant can bring a hold about, so none stops a revocation.
fn plan_while_held(view: &View, controller: &Controller, parent: &Arc<Object>, hold: Hold) -> Plan {
    let mut plan = Plan { problem: Some(hold.problem), recheck: hold.remaining, ..Plan::default() };
    plan.add((controller.close)(view, parent));
    plan.add(converge::stop_serving_if_revoked(view, parent));
    plan
}

/// Ends each of a task's sequences before its first write to a suspended object, or to a child of one.
fn skip_suspended(view: &View, plan: &mut Plan) {
    for sequence in &mut plan.sequences {
        let first_skipped = sequence
            .iter()
            .position(|step| step.target().is_some_and(|target| lifecycle::is_suspended_or_child(view, target)));
        if let Some(first_skipped) = first_skipped {
            sequence.truncate(first_skipped);
        }
    }
    plan.sequences.retain(|sequence| !sequence.is_empty());
}
