//! A front's EndpointSlices: the Pods that are known to forward its ports.
//!
//! Pod readiness plays no part, since the readiness gate waits for these very endpoints.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::discovery::v1::{self, Endpoint, EndpointConditions, EndpointPort};
use tailkeeper_api::{Service, ServicePort};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Meta};

use super::route::{self, AddressType, EgressPod, EgressRoute};
use super::warm_up::WarmUp;
use super::{EgressIndex, front, group_of};
use crate::apply::{Instances, Plan, Step, Task, apply};
use crate::base::Subject;
use crate::base::labels::{SLICE_MANAGER, SLICE_SERVICE};
use crate::cache::{EndpointSlice, Index, View};

/// How long a new front's slices wait for every replica to confirm, so that one write makes them whole.
const GRACE: Duration = Duration::from_secs(5);

pub const TASK: Task = Task {
    title: "the EndpointSlices of Service ",
    category: "Egress",
    instances: Instances::Named(|child| match child.indexes().next() {
        Some(EgressIndex::Fronts(_)) => vec![&child.meta.name],
        Some(EgressIndex::Slices(_)) => Vec::from_iter(child.meta.label(SLICE_SERVICE)),
        None => Vec::new(),
    }),
    skips_suspended: true,
    plan,
};

/// The task that keeps this object, if it is a slice of a front.
pub fn owning(kind: Kind, meta: &Meta) -> Option<Subject> {
    group_of(meta).filter(|_| kind == Kind::ENDPOINT_SLICE).and(meta.label(SLICE_SERVICE)).map(|front| TASK.on(front))
}

fn plan(view: &View, front: &str) -> Option<Plan> {
    let subject = TASK.on(front);
    let existing = view.members(&Index::Children(subject.clone()));
    let route = view.local::<Service>(front).and_then(|front| EgressRoute::of(view, &front));
    let mut plan = Plan::default();
    let mut wanted = Vec::new();
    match &route {
        None if existing.is_empty() => return None,
        None => {}
        Some(route) => match patience(route).filter(|_| existing.is_empty()) {
            Some(delay) => plan.recheck_within(delay),
            None => wanted.extend(route::families(&route.front).map(|family| slice(view, route, family))),
        },
    }
    let surplus = existing.iter().filter(|slice| wanted.iter().all(|child| child.name != slice.meta.name));
    surplus.filter(|slice| !slice.meta.is_deleting()).for_each(|slice| plan.add([Step::Delete(slice.clone())]));
    for child in wanted {
        plan.absorb(apply(view, &subject, [child]).map_or_else(Plan::from, Plan::of));
    }
    Some(plan)
}

fn patience(route: &EgressRoute) -> Option<Duration> {
    let is_whole = |entry| !route.replicas.is_empty() && route.replicas.iter().all(|replica| replica.confirms(entry));
    // Our clock may be behind the API server's as well as ahead of it.
    let age = Timestamp::now().duration_since(route.front.meta().creation_timestamp?).unsigned_abs();
    GRACE.checked_sub(age).filter(|_| !route.entry().is_some_and(is_whole))
}

fn slice(view: &View, route: &EgressRoute, family: AddressType) -> Child {
    let name = family.slice_name(route.front.name());
    let live = view.local::<EndpointSlice>(&name);
    let (ports, mut replicas) = served(view, route, family, live.as_ref());
    // The official operator lists Pods in any order, and that is no reason to write.
    let place = |replica: &&EgressPod| {
        let address = replica.address(family)?.to_string();
        live.as_ref()?.endpoints.iter().position(|endpoint| endpoint.addresses.contains(&address))
    };
    replicas.sort_by_key(|replica| place(replica).unwrap_or(usize::MAX));
    let endpoint = |replica: &EgressPod| Endpoint {
        addresses: Vec::from_iter(replica.address(family).map(|ip| ip.to_string())),
        hostname: Some(replica.uid.clone()),
        conditions: Some(EndpointConditions { ready: Some(true), serving: Some(true), terminating: Some(false) }),
        ..Default::default()
    };
    let port = |port: &ServicePort| {
        let (name, protocol) = (Some(port.name.to_string()), Some(port.protocol.as_str().into()));
        Some(EndpointPort { name, protocol, port: Some(route::port_map(port)?.match_port), app_protocol: None })
    };
    ChildMeta::labelled(front::child_labels(&route.parent.namespace, &route.parent.name, &route.group))
        .child(Kind::ENDPOINT_SLICE, name)
        .label(SLICE_SERVICE, route.front.name())
        .label(SLICE_MANAGER, "tailscale.com")
        .adoptable()
        .with(v1::EndpointSlice {
            address_type: family.name().into(),
            ports: Some(ports.into_iter().filter_map(port).collect()),
            endpoints: replicas.into_iter().map(endpoint).collect(),
            ..Default::default()
        })
}

/// The ports to publish, and the replicas that forward them all.
///
/// Until a replica confirms an edit, those that are listed stay, on the
/// ports that they have rules for.
fn served<'a>(
    view: &View,
    route: &'a EgressRoute,
    family: AddressType,
    live: Option<&Cached<EndpointSlice>>,
) -> (Vec<&'a ServicePort>, Vec<&'a EgressPod>) {
    let all = &route.front.spec.ports;
    let is_rivals = route.stored.as_ref().is_some_and(|entry| !["", route.front.name()].contains(&entry.front()));
    let reachable = || route.replicas.iter().filter(move |replica| !is_rivals && replica.address(family).is_some());
    let confirmed = reachable().filter(|replica| route.entry().is_some_and(|entry| replica.confirms(entry)));
    let confirmed: Vec<&EgressPod> =
        confirmed.filter(|it| !route.passes_over(it) && WarmUp::awaited(view, route, it).is_none()).collect();
    let listed: Vec<&EgressPod> =
        reachable().filter(|replica| live.is_some_and(|live| replica.is_in(family, live))).collect();
    if !confirmed.is_empty() || listed.is_empty() {
        return (all.iter().collect(), confirmed);
    }
    let has_rule = |replica: &&EgressPod, port: &ServicePort| {
        replica.rules.as_ref().zip(route::port_map(port)).is_some_and(|(rules, map)| rules.ports.contains(&map))
    };
    let is_served = |port: &&ServicePort| {
        port.name == Service::HEALTH_PORT_NAME || listed.iter().all(|replica| has_rule(replica, port))
    };
    (all.iter().filter(is_served).collect(), listed)
}
