//! The plan for one parent, made from its desired state.

use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_engine::{Cached, Child, Object, WarningEvent};

use super::desired::{DesiredState, Parent};
use super::finalizers;
use super::prune::{UnwantedChildren, stop_serving_if_revoked};
use crate::apply::{Plan, Step, apply, confirmation, live_child};
use crate::base::{Cause, Problem};
use crate::cache::{ObjectExt, View};
use crate::policy::tenancy;
use crate::records::{DeviceRecord, devices};
use crate::replica::{ReplicaPlan, retain};
use crate::workload::{self, inherit, line, pull_secrets};

/// The plan for one parent of kind `T`: its urgent edits, and then the steps towards its desired state.
pub fn plan<T: Parent>(view: &View, parent: &Arc<Object>) -> Plan {
    // Until a lost device record is stored again, a desired state would be for the wrong tailnet.
    if let Some(record) = DeviceRecord::rebuilt(view, parent)
        && !parent.meta.is_deleting()
    {
        return Plan::of([write_device_record(parent, json!(record).to_string().into())]);
    }

    let converged = desired_state::<T>(view, parent).and_then(|desired| converge::<T>(view, parent, desired));
    let is_blocked = converged.is_err();
    let mut plan = match Cached::<T>::of(parent) {
        Some(typed) => T::urgent_edits(view, &typed, is_blocked),
        None => Plan::default(),
    };
    match converged {
        Ok(steps) => plan.absorb(steps),
        Err(problem) => {
            plan.add(stop_serving_if_revoked(view, parent));
            if problem.cause != Cause::Progressing {
                plan.add(line::leave(view, &parent.subject()));
            }
            plan.absorb(Plan::from(problem));
        }
    }
    plan
}

/// What the parent wants. One that is being deleted, or is not ours, wants nothing.
fn desired_state<T: Parent>(view: &View, parent: &Arc<Object>) -> Result<DesiredState, Problem> {
    if parent.meta.is_deleting() {
        return Ok(DesiredState::default());
    }
    if let Err(error) = &parent.decoded {
        return Err(Problem::new(Cause::Invalid, error));
    }
    match Cached::<T>::of(parent) {
        Some(typed) if parent.is_ours(view) => T::desired_state(view, &typed),
        _ => Ok(DesiredState::default()),
    }
}

/// The steps towards the desired state. A parent with replicas may first have to take back a retained device.
fn converge<T: Parent>(view: &View, parent: &Arc<Object>, mut desired: DesiredState) -> Result<Plan, Problem> {
    if let Some(replicas) = &mut desired.replicas {
        replicas.tie_states_to_parent_by_record(view, parent);
        // It logged in as `name-1` beside a device that is retained by now. Remove it, so that it can take that one.
        if retain::must_start_over(view, parent, replicas) {
            let no_children = DesiredState { finalizers: desired.finalizers, ..DesiredState::default() };
            return write_and_prune::<T>(view, parent, no_children);
        }
        if let Some(plan) = retain::take_back(view, parent, replicas) {
            return Ok(plan);
        }
        // The spec fits its TenantPolicies, but a device still has a tag that does not. Its Pod waits for the retag.
        if tenancy::revocation(view, parent).is_some() {
            desired.children.retain(|child| !child.kind.is_workload());
        }
    }
    write_and_prune::<T>(view, parent, desired)
}

/// Adds finalizers, writes the wanted children, prunes the others, and removes finalizers once nothing is left.
fn write_and_prune<T: Parent>(view: &View, parent: &Arc<Object>, mut desired: DesiredState) -> Result<Plan, Problem> {
    for child in &mut desired.children {
        pull_secrets::add_to(view, child);
    }
    let image_warning = choose_pod_template(view, parent, &mut desired)?;
    let unwanted = UnwantedChildren::of::<T>(view, parent, &desired);

    let mut replicas = ReplicaPlan::new(view, parent, desired.replicas.as_ref())?;
    let retirement = replicas.retire(desired.replicas.as_ref(), &unwanted.surplus, &confirmation::unedited(parent));
    let device_record = replicas.tracker.finish()?;

    let mut writes = write_children(view, parent, desired.children, replicas.required)?;
    if let Some(warning) = image_warning {
        writes.push(Step::Warn(parent.clone(), warning));
    }
    let are_children_in_place = writes.is_empty();

    // The finalizers go ahead of the writes that they guard. All else waits for the next pass.
    if let Some(add_finalizers) = finalizers::add_missing(parent, &desired.finalizers, device_record.as_ref()) {
        writes.insert(0, add_finalizers);
        return Ok(Plan::of(writes));
    }
    if let Some(record) = &device_record {
        writes.insert(0, write_device_record(parent, record.clone()));
    }

    let mut plan = Plan::of(writes);
    plan.absorb(replicas.independent);
    plan.absorb(desired.extra);
    plan.add(unwanted.warn_of_unknown(parent));

    // The Pods are read in any case, so that a change to one wakes this parent.
    let delete_abandoned_pods: Vec<Step> = workload::abandoned_pods(view, &parent.subject()).collect();
    // What is replaced goes only once its replacement is there.
    if are_children_in_place {
        plan.add(delete_abandoned_pods);
        plan.absorb(unwanted.prune(&retirement));
    }

    if let Some(remove_finalizers) =
        finalizers::remove_unneeded::<T>(view, parent, &desired.finalizers, device_record.as_ref())
        && retirement.is_complete
        && unwanted.are_all_pruned(parent)
    {
        plan.add([remove_finalizers]);
    }
    Ok(plan)
}

/// Gives the desired workload either its generated Pod template or the one that is running. It may warn of the image.
fn choose_pod_template(
    view: &View,
    parent: &Object,
    desired: &mut DesiredState,
) -> Result<Option<WarningEvent>, Problem> {
    let Some(workload) = desired.children.iter_mut().find(|child| child.kind.is_workload()) else { return Ok(None) };
    let live = live_child(view, &parent.subject(), workload)?;
    Ok(inherit::choose_template(view, workload, live.map(AsRef::as_ref), &desired.template_inputs))
}

/// The writes of the children, in order, with the steps for the replicas' Secrets just ahead of the first workload.
fn write_children(
    view: &View,
    parent: &Object,
    mut children: Vec<Child>,
    replica_steps: Vec<Step>,
) -> Result<Vec<Step>, Problem> {
    let subject = parent.subject();
    let first_workload = children.iter().position(|child| child.kind.is_workload()).unwrap_or(children.len());
    let workload_and_later = children.split_off(first_workload);

    let mut steps = apply(view, &subject, children)?;
    steps.extend(replica_steps);
    steps.extend(apply(view, &subject, workload_and_later)?);
    Ok(steps)
}

fn write_device_record(parent: &Arc<Object>, annotation: Value) -> Step {
    Step::Annotate(parent.clone(), json!({ devices::ANNOTATION: annotation }))
}
