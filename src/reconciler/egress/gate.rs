//! The readiness gate that keeps a new egress Pod unready until it routes every Service of its group.

use serde_json::json;
use tailkeeper_api::Service;

use super::probe::{Forget, Probed, Round};
use super::{Route, Task, config_name, member, route};
use crate::cache::{Cached, ConfigMap, EndpointSlice, Index, Object, Pod, View};
use crate::cluster::{Kind, Part};
use crate::problem::{Cause, Problem};
use crate::reconciler::proxy_group::availability::reported_fault;
use crate::reconciler::{Outcome, Plan, Step};
use crate::work::Subject;

pub const GATE: &str = "tailscale.com/egress-services";

pub fn is_closed(pod: &Object) -> bool {
    !pod.meta.is_deleting() && pod.body::<Pod>().is_some_and(|pod| pod.closed_gates().any(|gate| gate == GATE))
}

/// Why the gate stays closed, once probes have stopped getting anywhere. What the group's status says outlasts a restart.
pub fn failure(view: &View, pod: &Object) -> Option<Problem> {
    let Some(Subject::Parent(Kind::ProxyGroup, group)) = pod.owner.as_ref().filter(|_| is_closed(pod)) else {
        return None;
    };
    let outcome = view.fact::<Outcome>(&Subject::Egress(Task::Gate(pod.meta.name.to_string())));
    outcome.and_then(|outcome| outcome.problem.clone()).or_else(|| {
        let names_it = |fault: &Problem| fault.message().starts_with(&format!("Pod {} ", pod.meta.name));
        let probed = view.fact::<Probed>(&pod.meta.name.to_string());
        let has_recovered = probed.is_some_and(|probed| probed.pod_uid == pod.meta.uid && probed.had_no_miss);
        reported_fault(view, &group.name)
            .filter(|fault| fault.cause == Cause::ProbeFailed && names_it(fault) && !has_recovered)
    })
}

pub fn plan(view: &View, name: &str) -> Option<Plan> {
    let probed = view.fact::<Probed>(&name.to_owned());
    let Some(pod) = view.local::<Pod>(name).filter(|pod| is_closed(&pod.object)) else {
        return probed.map(|_| Plan::of([Step::effect(Forget(name.into()))]));
    };
    let Some(Subject::Parent(Kind::ProxyGroup, group)) = &pod.object.owner else { return None };
    let Some(fronts) = view.batched(|| routed_fronts(view, &group.name)) else { return Some(Plan::default()) };
    if fronts.is_empty() {
        return Some(Plan::of([open(&pod)]));
    }
    let Some(ip) = pod.ips().next() else { return Some(Plan::default()) };
    let before = probed.filter(|probed| probed.pod_uid == pod.meta().uid).unwrap_or_default();
    let problem = before.failure.as_ref().map(|failure| Problem::new(Cause::ProbeFailed, failure));
    let mut plan = Plan { problem, ..Plan::default() };
    if before.is_underway {
        return Some(plan);
    }

    let (listed, unlisted): (Vec<_>, Vec<_>) = fronts
        .iter()
        .filter(|front| !before.passed.contains(&front.meta().uid))
        .partition(|front| view.batched(|| is_listed(view, front, &pod)));
    let has_health_check = !listed.is_empty() && has_health_check(&pod);
    let checks: Vec<(String, String)> = listed
        .into_iter()
        .filter(|_| has_health_check)
        .filter_map(|front| Some((front.meta().uid.clone(), member::health_check(view.settings, front)?)))
        .collect();
    if !checks.is_empty() {
        let attempts = 3 * route::size(view, &group.name).max(1);
        plan.add([Step::effect(Round {
            pod: name.into(),
            pod_uid: pod.meta().uid.clone(),
            ip,
            attempts,
            checks,
            before,
        })]);
    } else if view.batched(|| unlisted.iter().all(|front| is_passed_over(view, front, &pod))) {
        plan.add([open(&pod)]);
    }
    Some(plan)
}

/// The fronts that have an entry; no Pod could route the others. `None` while the entries are being restored.
fn routed_fronts(view: &View, group: &str) -> Option<Vec<Cached<Service>>> {
    let mut fronts: Vec<Cached<Service>> = view.members_of_kind(&Index::EgressFronts(group.into())).collect();
    if !fronts.is_empty() {
        let map = view.local::<ConfigMap>(&config_name(group))?;
        let routed: std::collections::HashSet<&str> = map.egress()?.0.values().map(|entry| entry.front()).collect();
        fronts.retain(|front| routed.contains(front.name()));
    }
    Some(fronts)
}

/// The Pod is not waited for then: a target that has left the tailnet would hold up every rollout.
fn is_passed_over(view: &View, front: &Cached<Service>, pod: &Cached<Pod>) -> bool {
    Route::of(view, front).is_some_and(|route| {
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
    let pod = pod.object.json();
    let mut env = pod["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
    // Of two variables with one name, the last counts.
    env.rfind(|var| var["name"] == "TS_ENABLE_HEALTH_CHECK").is_some_and(|var| var["value"] == "true")
}

fn open(pod: &Cached<Pod>) -> Step {
    let mut conditions = pod.object.status()["conditions"].as_array().cloned().unwrap_or_default();
    conditions.retain(|condition| condition["type"] != GATE);
    conditions.push(
        json!({ "type": GATE, "status": "True", "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now()) }),
    );
    Step::Edit {
        live: pod.object.clone(),
        part: Part::Status,
        patch: json!({ "status": { "conditions": conditions } }),
    }
}
