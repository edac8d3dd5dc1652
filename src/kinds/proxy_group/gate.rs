//! The readiness gate that keeps a new ingress or API server Pod unready until it serves what the other replicas do.
//!
//! A name that no replica serves, such as one that waits for its certificate, holds up no Pod.

use std::collections::BTreeSet;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Object};

use super::serving::{Serving, configured_services, until_reachable};
use crate::apply::{Instances, Plan, Task};
use crate::base::{Problem, count, problem};
use crate::cache::{Body, ObjectExt, Pod, View};
use crate::status::{Replica, Replicas};
use crate::workload::readiness_gate;

/// The condition type of the gate.
pub const GATE: &str = "tailkeeper.dev/serving";

pub const TASK: Task = Task {
    title: "the serving gate of Pod ",
    category: "Rollout",
    instances: Instances::Named(name_if_gated),
    skips_suspended: true,
    plan,
};

fn name_if_gated(pod: &Object) -> Vec<&str> {
    if pod.owner().is_some() && readiness_gate::is_closed(pod, GATE) { vec![&pod.meta.name] } else { Vec::new() }
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let pod = view.local::<Pod>(name).filter(|pod| readiness_gate::is_closed(&pod.object, GATE))?;
    let Some(group) = group_of(view, &pod) else { return Some(Plan::default()) };
    let replicas = Replicas::observe(view, &group.object, group.name(), count(group.replicas()));
    let Some(replica) = replicas.all.iter().find(|replica| replica.name == name) else { return Some(Plan::default()) };

    if configured_services(view, &replicas).is_empty() {
        return Some(Plan::of([readiness_gate::open(&pod, GATE)]));
    }
    if replica.is_logged_in() && pod.is_true("ContainersReady") && lacking(view, &group, &replicas, replica).is_empty()
    {
        // Once it is ready, the budget lets a drain take the replica that has the traffic.
        let delay = until_reachable(&pod);
        return Some(if delay.is_zero() { Plan::of([readiness_gate::open(&pod, GATE)]) } else { Plan::after(delay) });
    }

    let mut plan = Plan::default();
    for remaining in replicas.all.iter().filter_map(Replica::login_grace_left) {
        plan.recheck_within(remaining);
    }
    Some(plan)
}

fn group_of(view: &View, pod: &Cached<Pod>) -> Option<Cached<ProxyGroup>> {
    view.spec::<ProxyGroup>(&pod.object.parent(ProxyGroup::KIND)?.name)
}

/// The Tailscale Services that another replica serves, and this one does not.
fn lacking(view: &View, group: &Cached<ProxyGroup>, replicas: &Replicas, replica: &Replica) -> BTreeSet<String> {
    let serving = Serving::of(view, group);
    let mut served_by_any = BTreeSet::new();
    for other in &replicas.all {
        served_by_any.extend(serving.served_by(view, other));
    }

    let configured = configured_services(view, replicas);
    let served = serving.served_by(view, replica);
    served_by_any.retain(|service| configured.contains(service) && !served.contains(service));
    served_by_any
}

/// What the closed gate of a replica that has logged in waits for.
pub fn failure(view: &View, replicas: &Replicas, replica: &Replica) -> Option<Problem> {
    let pod = replica.pod.as_ref().filter(|pod| readiness_gate::is_closed(&pod.object, GATE))?;
    let service = lacking(view, &group_of(view, pod)?, replicas, replica).pop_first()?;
    let name = &replica.name;
    Some(problem!(
        PodStarting,
        "Pod {name} is not ready: it does not serve {service} yet; if this stays, see `kubectl -n {} logs {name}`",
        view.settings.namespace
    ))
}
