//! The readiness gate that keeps a new egress Pod unready until it routes every Service of its group.

use serde_json::{Value, json};
use tailkeeper_api::{ProxyGroup, Service};
use tailkeeper_engine::{Cached, Object, Part};

use super::probe::{Probed, Round};
use super::route::{self, EgressRoute};
use super::warm_up::WarmUp;
use super::{EgressIndex, config_name, member};
use crate::apply::{Instances, Plan, Step, Task};
use crate::base::{Cause, Problem};
use crate::cache::{Body, ConfigMap, EndpointSlice, LastPass, ObjectExt, Pod, View};
use crate::group::health::reported_fault;
use crate::status::{Replica, Replicas};
use crate::workload::pod;

pub const GATE: &str = "tailscale.com/egress-services";

pub const TASK: Task = Task {
    title: "the readiness gate of Pod ",
    category: "Egress",
    instances: Instances::Named(|pod| {
        Vec::from_iter((pod.owner().is_some() && is_closed(pod)).then_some(&*pod.meta.name))
    }),
    skips_suspended: true,
    plan,
};

pub fn is_closed(pod: &Object) -> bool {
    !pod.meta.is_deleting() && pod.body::<Pod>().is_some_and(|pod| pod.closed_gates().any(|gate| gate == GATE))
}

/// Why the gate stays closed, once probes have stopped getting anywhere. What the group's status says outlasts a restart.
pub fn failure(view: &View, replicas: &Replicas, replica: &Replica) -> Option<Problem> {
    let closed = |replica: &Replica| replica.pod.as_ref().is_some_and(|pod| is_closed(&pod.object));
    let pod = &replica.pod.as_ref().filter(|_| closed(replica))?.object;
    LastPass::problem_of(view, &TASK.on(&replica.name)).or_else(|| {
        // The status tells of the first replica that has a fault.
        let is_first =
            replicas.all.iter().find(|other| closed(other) && other.is_logged_in())?.ordinal == replica.ordinal;
        let has_recovered =
            view.fact::<Probed>(&replica.name).is_some_and(|it| it.pod_uid == pod.meta.uid && it.had_no_miss);
        let fault = reported_fault(view, &pod.parent(ProxyGroup::KIND)?.name)?;
        (fault.cause == Cause::ProbeFailed && is_first && !has_recovered).then_some(fault)
    })
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let probed = view.fact::<Probed>(&name.to_owned());
    let pod = view.local::<Pod>(name).filter(|pod| is_closed(&pod.object))?;
    let group = pod.object.parent(ProxyGroup::KIND)?;
    let Some(fronts) = view.batched(|| routed_fronts(view, &group.name)) else { return Some(Plan::default()) };
    if fronts.is_empty() {
        return Some(Plan::of([open(&pod)]));
    }
    let Some(ip) = pod.ips().next() else { return Some(Plan::default()) };
    let before = probed.filter(|probed| probed.pod_uid == pod.meta().uid).unwrap_or_default();
    let problem = before.failure.as_ref().map(|failure| Problem::new(Cause::ProbeFailed, failure));
    let mut plan = Plan { problem, ..Plan::default() };
    let unproven = fronts.iter().filter(|front| !before.passed.contains(&front.meta().uid));
    let (mut listed, unlisted): (Vec<_>, Vec<_>) = unproven.partition(|it| view.batched(|| is_listed(view, it, &pod)));
    let warm_ups = view.batched(|| Vec::from_iter(unlisted.iter().filter_map(|front| warm_up(view, front, &pod))));
    plan.add(view.batched(|| WarmUp::start(view, name, warm_ups)));
    if before.is_underway {
        return Some(plan);
    }
    if !listed.is_empty() && !has_health_check(&pod) {
        listed.clear();
    }
    let check = |it: &Cached<Service>| Some((it.meta().uid.clone(), member::health_check(view.settings, it)?));
    let checks = Vec::from_iter(listed.into_iter().filter_map(check));
    if !checks.is_empty() {
        let attempts = 3 * route::size(view, &group.name).max(1);
        plan.add([Round { pod: name.into(), pod_uid: pod.meta().uid.clone(), ip, attempts, checks, before }.step()]);
    } else if view.batched(|| unlisted.iter().all(|front| is_passed_over(view, front, &pod))) {
        plan.add([open(&pod)]);
    }
    Some(plan)
}

/// The fronts that have an entry; no Pod could route the others. `None` while the entries are being restored.
fn routed_fronts(view: &View, group: &str) -> Option<Vec<Cached<Service>>> {
    let mut fronts: Vec<Cached<Service>> = view.members_of_kind(&EgressIndex::Fronts(group.into())).collect();
    if !fronts.is_empty() {
        let map = view.local::<ConfigMap>(&config_name(group))?;
        let routed: std::collections::HashSet<&str> = map.egress()?.0.values().map(|entry| entry.front()).collect();
        fronts.retain(|front| routed.contains(front.name()));
    }
    Some(fronts)
}

fn warm_up(view: &View, front: &Cached<Service>, pod: &Cached<Pod>) -> Option<WarmUp> {
    let route = EgressRoute::of(view, front)?;
    WarmUp::awaited(view, &route, route.replicas.iter().find(|replica| replica.uid == pod.meta().uid)?)
}

/// The Pod is not waited for then: a target that has left the tailnet would hold up every rollout.
fn is_passed_over(view: &View, front: &Cached<Service>, pod: &Cached<Pod>) -> bool {
    EgressRoute::of(view, front).is_some_and(|route| {
        route.replicas.iter().any(|replica| replica.uid == pod.meta().uid && route.passes_over(replica))
    })
}

/// A probe cannot reach the Pod before this holds.
fn is_listed(view: &View, front: &Cached<Service>, pod: &Pod) -> bool {
    route::families(front).any(|family| {
        let slice = view.local::<EndpointSlice>(&family.slice_name(front.name()));
        slice.is_some_and(|slice| pod.ips().any(|ip| route::lists(&slice, ip)))
    })
}

fn has_health_check(pod: &Cached<Pod>) -> bool {
    pod::main_variable(&pod.object.json(), "TS_ENABLE_HEALTH_CHECK").is_some_and(|var| var["value"] == "true")
}

fn open(pod: &Cached<Pod>) -> Step {
    let mut conditions = pod.object.status::<Value>()["conditions"].as_array().cloned().unwrap_or_default();
    conditions.retain(|condition| condition["type"] != GATE);
    conditions.push(
        json!({ "type": GATE, "status": "True", "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now()) }),
    );
    Step::Edit(pod.object.clone(), Part::Status, json!({ "status": { "conditions": conditions } }))
}
