//! Which changes to a Pod template wait in line, because they reach many workloads.

use tailkeeper_engine::{Kind, Object};
use tailkeeper_rules::Dependency;

use super::inputs::{CLASS, IMAGE, Inputs};
use crate::apply::Step;
use crate::base::Subject;
use crate::cache::{Index, ObjectExt, Pod, View};
use crate::records::template::TemplateRecord;
use crate::records::turn::Turn;

/// The inputs that come from the operator's settings. A workload's other children must suit both their old and new values.
const SETTINGS: [&str; 5] = [IMAGE, "apiServerImage", "firewall", "priority", "loginUrl"];

/// Whether a workload whose template is to be replaced keeps the running one for now.
pub fn must_wait(view: &View, live: &Object, earlier: &TemplateRecord, inputs: &Inputs) -> bool {
    // A Deployment keeps its old Pods until the new ones work.
    if live.kind != Kind::STATEFUL_SET || has_own_change(view, live, earlier, inputs) {
        return false;
    }
    match Turn::of(live) {
        Some(Turn::Waiting) => true,
        Some(Turn::Next | Turn::Started | Turn::Now) => false,
        // One that serves nothing has nothing to lose, and the change may mend it.
        None => has_ready_pod(view, live),
    }
}

/// Whether the user has changed something that reaches this workload alone.
fn has_own_change(view: &View, live: &Object, earlier: &TemplateRecord, inputs: &Inputs) -> bool {
    if inputs.digests.is_empty() || inputs.refresh_annotation.is_some_and(|key| live.meta.annotation(key).is_some()) {
        return true;
    }
    inputs.changed_since(earlier).into_iter().any(|input| match input {
        CLASS => is_own_class_change(view, earlier, inputs),
        _ => !SETTINGS.contains(&input),
    })
}

/// Whether the object has gone to another class, or is the only one on the class that has changed.
fn is_own_class_change(view: &View, earlier: &TemplateRecord, inputs: &Inputs) -> bool {
    let Some(class) = inputs.chosen_class(view.settings) else { return false };
    if earlier.class.as_ref().is_some_and(|earlier| *earlier != class) {
        return true;
    }
    // Unwatched, or a change to any of a class's users would wake all that wait.
    !class.is_empty() && view.unwatched(|| view.members(&Index::Dependants(Dependency::Class(class))).len() <= 1)
}

fn has_ready_pod(view: &View, workload: &Object) -> bool {
    let Some(owner) = workload.owner() else { return false };
    view.members_of_kind::<Pod>(&Index::Pods(owner.clone())).any(|pod| pod.is_ready())
}

/// For a parent that cannot be applied: gives up a turn that its workload would not use.
pub fn leave(view: &View, parent: &Subject) -> Option<Step> {
    let children = view.members(&Index::Children(parent.clone()));
    let workload =
        children.iter().find(|child| matches!(Turn::of(child), Some(Turn::Waiting | Turn::Next | Turn::Started)))?;
    Some(Step::edit(workload, Turn::patch(None)))
}
