//! The plan for one parent, made from its desired state.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_engine::{Cached, Child, Kind, Object};

use super::unknown_children;
use crate::apply::{Plan, Step, apply, confirmation, live_child};
use crate::base::{Cause, Problem};
use crate::cache::{Body, Index, ObjectExt, View};
use crate::policy::tenancy;
use crate::records::{DeviceRecord, devices};
use crate::replica::{DesiredReplicas, ReplicaPlan, retain};
use crate::workload::{self, Inputs, inherit};

/// All that a parent wants. What it has beyond this is removed, so the default removes everything.
#[derive(Default)]
pub struct DesiredState {
    pub finalizers: Vec<&'static str>,
    /// Written in order. The replicas' Secrets go in just ahead of the first workload.
    pub children: Vec<Child>,
    /// What feeds the Pod template of the workload among them.
    pub template_inputs: Inputs,
    pub replicas: Option<DesiredReplicas>,
    /// Further steps, which run once the finalizers are in place.
    pub extra: Plan,
}

/// A kind of user's object that has children.
pub trait Parent: Body {
    /// How the names of its children end, beyond those that every kind has. Others are not ours to prune.
    const CHILD_ENDINGS: unknown_children::Endings = &[];

    /// What an object of ours wants, unless it is being deleted. On a problem, its children are left as they are.
    fn desired_state(view: &View, parent: &Cached<Self>) -> Result<DesiredState, Problem>;

    /// Edits that come first and that no problem holds up, such as closing what is no longer meant to be open.
    fn urgent_edits(_view: &View, _parent: &Cached<Self>, _is_blocked: bool) -> Plan {
        Plan::default()
    }

    /// Whether a finalizer that is no longer wanted must stay, because something other than a child is left.
    fn still_needs(_view: &View, _parent: &Object, _finalizer: &str) -> bool {
        false
    }
}

pub fn plan<T: Parent>(view: &View, parent: &Arc<Object>) -> Plan {
    // A desired state would be for the wrong tailnet.
    if let Some(record) = DeviceRecord::rebuilt(view, parent).filter(|_| !parent.meta.is_deleting()) {
        return Plan::of([Step::Annotate(parent.clone(), json!({ devices::ANNOTATION: json!(record).to_string() }))]);
    }
    let desired_state = match (Cached::<T>::of(parent), &parent.decoded) {
        _ if parent.meta.is_deleting() => Ok(DesiredState::default()),
        (_, Err(error)) => Err(Problem::new(Cause::Invalid, error)),
        (Some(typed), _) if parent.is_ours(view) => T::desired_state(view, &typed),
        _ => Ok(DesiredState::default()),
    };
    let planned = desired_state.and_then(|desired_state| converge::<T>(view, parent, desired_state));
    let mut plan = Cached::of(parent).map(|typed| T::urgent_edits(view, &typed, planned.is_err())).unwrap_or_default();
    plan.add(planned.is_err().then(|| cut_off(view, parent)).into_iter().flatten());
    plan.absorb(planned.unwrap_or_else(Plan::from));
    plan
}

fn converge<T: Parent>(view: &View, parent: &Arc<Object>, desired_state: DesiredState) -> Result<Plan, Problem> {
    let DesiredState { finalizers, mut children, template_inputs, replicas: mut desired, extra } = desired_state;
    if let Some(desired) = &mut desired {
        desired.mark_states(view, parent);
        if retain::must_start_over(view, parent, desired) {
            return converge::<T>(view, parent, DesiredState { finalizers, ..DesiredState::default() });
        }
        if let Some(plan) = retain::take_back(view, parent, desired) {
            return Ok(plan);
        }
    }
    // Its spec fits, but its device may still have a tag that does not.
    if desired.is_some() && tenancy::revocation(view, parent).is_some() {
        children.retain(|child| !child.kind.is_workload());
    }
    let subject = parent.subject();
    let mut image_event = None;
    if let Some(workload) = children.iter_mut().find(|child| child.kind.is_workload()) {
        let live = live_child(view, &subject, workload)?;
        image_event = inherit::choose_template(workload, live.map(AsRef::as_ref), &template_inputs);
    }
    let workload = children.iter().find(|child| child.kind.is_workload()).map(|child| child.name.as_str());
    let replica_secrets = desired.iter().flat_map(DesiredReplicas::secrets);
    let wanted: HashSet<(Kind, &str)> =
        children.iter().chain(replica_secrets).map(|c| (c.kind, c.name.as_str())).collect();
    let owned = view.members(&Index::Children(subject.clone())).iter();
    let unwanted = owned.filter(|child| !wanted.contains(&(child.kind, child.meta.name.as_str())));
    let is_left = |child: &Object| {
        !parent.meta.is_deleting()
            && parent.is_ours(view)
            && unknown_children::is_unknown(parent, workload, T::CHILD_ENDINGS, child)
    };
    let (unknown, surplus): (Vec<_>, Vec<_>) = unwanted.partition(|child| is_left(child));

    let mut replicas = ReplicaPlan::new(view, parent, desired.as_ref())?;
    let leaving = replicas.retire(desired.as_ref(), &surplus, &confirmation::unedited(parent));
    let record_update = replicas.tracker.finish()?;
    let from_workload =
        children.split_off(children.iter().position(|child| child.kind.is_workload()).unwrap_or(children.len()));
    let mut required = apply(view, &subject, children)?;
    required.extend(replicas.required.into_iter().chain(apply(view, &subject, from_workload)?));
    required.extend(image_event.map(|event| Step::Warn(parent.clone(), event)));

    let held = &parent.meta.finalizers;
    let missing: Vec<&str> = finalizers.iter().copied().filter(|wanted| !parent.meta.has_finalizer(wanted)).collect();
    if !missing.is_empty() {
        let all: Vec<&str> = held.iter().map(String::as_str).chain(missing).collect();
        let mut patch = json!({ "metadata": { "finalizers": all } });
        if let Some(record) = record_update {
            patch["metadata"]["annotations"][devices::ANNOTATION] = record;
        }
        return Ok(Plan::of([Step::edit(parent, patch)].into_iter().chain(required)));
    }

    let annotate = |record: Value| Step::Annotate(parent.clone(), json!({ devices::ANNOTATION: record }));
    let is_settled = required.is_empty();
    let mut plan = Plan::of(record_update.map(annotate).into_iter().chain(required));
    plan.absorb(replicas.best_effort);
    plan.absorb(extra);
    plan.add(unknown.into_iter().map(|child| Step::Warn(parent.clone(), unknown_children::warning_of(child))));
    plan.add(workload::abandoned_pods(view, &subject).filter(|_| is_settled));

    // What is replaced goes only once its replacement is there.
    let prunable = surplus.iter().filter(|child| is_settled && !child.meta.is_deleting() && !leaving.holds(child));
    prunable.for_each(|child| plan.add([Step::Delete((*child).clone())]));

    let is_clean = leaving.is_empty && surplus.iter().all(|child| leaving.ignores(parent, child));
    let ours = parent.descriptor().map_or(&[][..], |descriptor| descriptor.finalizers);
    let is_released = |it: &str| ours.contains(&it) && !finalizers.contains(&it) && !T::still_needs(view, parent, it);
    let kept: Vec<&String> = held.iter().filter(|finalizer| !is_released(finalizer)).collect();
    if is_clean && kept.len() < held.len() {
        plan.add([Step::edit(parent, json!({ "metadata": { "finalizers": kept } }))]);
    }
    Ok(plan)
}

/// Takes away a blocked object's Pods and its route. Its Secrets are its identity, and stay.
pub fn cut_off(view: &View, object: &Object) -> Vec<Step> {
    let children = tenancy::revocation(view, object).map(|_| view.members(&Index::Children(object.subject())));
    let serving = children.into_iter().flatten().filter(|it| it.kind != Kind::SECRET && !it.meta.is_deleting());
    serving.cloned().map(Step::Delete).collect()
}
