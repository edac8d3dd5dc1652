//! The readiness gate that keeps a new egress Pod unready until it routes every Service of its group.

use std::collections::HashSet;

use tailkeeper_api::{ProxyGroup, Service};
use tailkeeper_engine::{Cached, Object};

pub use super::gate_condition::GATE;
use super::gate_condition::{is_closed, open};
use super::probe::{HealthCheck, ProbeState, Round};
use super::route::{self, EgressRoute};
use super::warm_up::WarmUp;
use super::{EgressIndex, config_name, member};
use crate::apply::{Instances, Plan, Step, Task};
use crate::base::{Cause, Problem};
use crate::cache::{Body, ConfigMap, EndpointSlice, LastPass, ObjectExt, Pod, View};
use crate::group::health::reported_fault;
use crate::status::{Replica, Replicas};
use crate::workload::pod;

/// A front picks any of its Pods, so a probe needs several attempts to reach a given one.
const ATTEMPTS_PER_REPLICA: u32 = 3;

pub const TASK: Task = Task {
    title: "the readiness gate of Pod ",
    category: "Egress",
    instances: Instances::Named(name_if_gated),
    skips_suspended: true,
    plan,
};

fn name_if_gated(pod: &Object) -> Vec<&str> {
    if pod.owner().is_some() && is_closed(pod) { vec![&pod.meta.name] } else { Vec::new() }
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let probes = view.fact::<ProbeState>(&name.to_owned());
    let pod = view.local::<Pod>(name).filter(|pod| is_closed(&pod.object))?;
    let group = pod.object.parent(ProxyGroup::KIND)?;

    let Some(mut fronts) = view.batched(|| routed_fronts(view, &group.name)) else { return Some(Plan::default()) };
    if fronts.is_empty() {
        return Some(Plan::of([open(&pod)]));
    }
    let Some(ip) = pod.ips().next() else { return Some(Plan::default()) };

    // What was learned about an earlier Pod of this name does not count.
    let probes = probes.filter(|probes| probes.pod_uid == pod.meta().uid).unwrap_or_default();
    let problem = probes.failure.as_ref().map(|failure| Problem::new(Cause::ProbeFailed, failure));
    let mut plan = Plan { problem, ..Plan::default() };

    // A front that lists the Pod can be probed. One that does not may be waiting for a warm-up.
    fronts.retain(|front| !probes.passed.contains(&front.meta().uid));
    let (listing, not_listing): (Vec<_>, Vec<_>) =
        view.batched(|| fronts.into_iter().partition(|front| lists_pod(view, front, &pod)));
    plan.add(view.batched(|| start_warm_ups(view, &not_listing, &pod)));
    if probes.is_running {
        return Some(plan);
    }

    let checks = health_checks(view, &listing, &pod);
    if !checks.is_empty() {
        let attempts = ATTEMPTS_PER_REPLICA * route::replica_count(view, &group.name).max(1);
        let round = Round { pod: name.into(), pod_uid: pod.meta().uid.clone(), ip, attempts, checks, before: probes };
        plan.add([round.step()]);
    } else if view.batched(|| not_listing.iter().all(|front| excludes_pod(view, front, &pod))) {
        plan.add([open(&pod)]);
    }
    Some(plan)
}

/// The fronts that have an entry; no Pod could route the others. `None` while the entries are being restored.
fn routed_fronts(view: &View, group: &str) -> Option<Vec<Cached<Service>>> {
    let mut fronts: Vec<Cached<Service>> = view.members_of_kind(&EgressIndex::Fronts(group.into())).collect();
    if fronts.is_empty() {
        return Some(fronts);
    }

    let config_map = view.local::<ConfigMap>(&config_name(group))?;
    let config = config_map.egress()?;
    let routed: HashSet<&str> = config.0.values().map(|entry| entry.front()).collect();
    fronts.retain(|front| routed.contains(front.name()));
    Some(fronts)
}

/// Whether one of the front's slices lists the Pod. Until then, no probe can reach it.
fn lists_pod(view: &View, front: &Cached<Service>, pod: &Pod) -> bool {
    for family in route::families(front) {
        let Some(slice) = view.local::<EndpointSlice>(&family.slice_name(front.name())) else { continue };
        if pod.ips().any(|ip| route::lists(&slice, ip)) {
            return true;
        }
    }
    false
}

/// Whether the front keeps the Pod out of its slices, because the Pod cannot find the target.
///
/// The gate does not wait for such a front: a target that has left the tailnet would hold up every rollout.
fn excludes_pod(view: &View, front: &Cached<Service>, pod: &Cached<Pod>) -> bool {
    let Some(route) = EgressRoute::of(view, front) else { return false };
    route.replica(&pod.meta().uid).is_some_and(|replica| route.excludes(replica))
}

fn start_warm_ups(view: &View, fronts: &[Cached<Service>], pod: &Cached<Pod>) -> Option<Step> {
    let mut pending = Vec::new();
    for front in fronts {
        let Some(route) = EgressRoute::of(view, front) else { continue };
        let Some(replica) = route.replica(&pod.meta().uid) else { continue };
        if let Some(warm_up) = WarmUp::pending(view, &route, replica) {
            pending.push(warm_up);
        }
    }
    WarmUp::start(view, pod.name(), pending)
}

/// The health checks that can reach the Pod through these fronts.
fn health_checks(view: &View, fronts: &[Cached<Service>], pod: &Cached<Pod>) -> Vec<HealthCheck> {
    if fronts.is_empty() || !serves_health_check(pod) {
        return Vec::new();
    }

    let mut checks = Vec::new();
    for front in fronts {
        if let Some(url) = member::health_check_url(view.settings, front) {
            checks.push(HealthCheck { front_uid: front.meta().uid.clone(), url });
        }
    }
    checks
}

fn serves_health_check(pod: &Cached<Pod>) -> bool {
    pod::main_variable(&pod.object.json(), "TS_ENABLE_HEALTH_CHECK").is_some_and(|var| var["value"] == "true")
}

/// Why a replica's gate stays closed, once its probes have stopped making progress.
pub fn failure(view: &View, replicas: &Replicas, replica: &Replica) -> Option<Problem> {
    if !has_closed_gate(replica) {
        return None;
    }
    LastPass::problem_of(view, &TASK.on(&replica.name)).or_else(|| failure_in_group_status(view, replicas, replica))
}

fn has_closed_gate(replica: &Replica) -> bool {
    replica.pod.as_ref().is_some_and(|pod| is_closed(&pod.object))
}

/// The probe failure that the group's status reports for this replica. Unlike a pass's result, it outlasts a restart.
fn failure_in_group_status(view: &View, replicas: &Replicas, replica: &Replica) -> Option<Problem> {
    let pod = &replica.pod.as_ref()?.object;
    // The status reports only the first replica that has a fault.
    let first_gated = replicas.all.iter().find(|other| has_closed_gate(other) && other.is_logged_in())?;

    let probes = view.fact::<ProbeState>(&replica.name);
    let has_recovered = probes.is_some_and(|probes| probes.pod_uid == pod.meta.uid && probes.last_round_passed);

    let group = pod.parent(ProxyGroup::KIND)?;
    let fault = reported_fault(view, &group.name)?;
    if fault.cause != Cause::ProbeFailed || first_gated.ordinal != replica.ordinal || has_recovered {
        return None;
    }
    Some(fault)
}
