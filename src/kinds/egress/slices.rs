//! A front's EndpointSlices: the Pods that are known to forward its ports.
//!
//! Pod readiness plays no part, since the readiness gate waits for these very endpoints.

use std::time::Duration;

use k8s_openapi::api::discovery::v1::{self, Endpoint, EndpointConditions, EndpointPort};
use tailkeeper_api::{Service, ServicePort};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Meta, Object, clock};

use super::route::{self, AddressType, EgressPod, EgressRoute};
use super::warm_up::WarmUp;
use super::{EgressIndex, front, group_of};
use crate::apply::{Instances, Plan, Step, Task, apply};
use crate::base::Subject;
use crate::base::labels::{SLICE_MANAGER, SLICE_SERVICE};
use crate::cache::{EndpointSlice, Index, View};

/// How long a new front's slices wait for every replica to confirm, so that one write makes them complete.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

pub const TASK: Task = Task {
    title: "the EndpointSlices of Service ",
    category: "Egress",
    instances: Instances::Named(front_name),
    skips_suspended: true,
    plan,
};

/// The name of the front that the object is, or is a slice of.
fn front_name(child: &Object) -> Vec<&str> {
    match child.indexes().next() {
        Some(EgressIndex::Fronts(_)) => vec![&child.meta.name],
        Some(EgressIndex::Slices(_)) => match child.meta.label(SLICE_SERVICE) {
            Some(front) => vec![front],
            None => Vec::new(),
        },
        None => Vec::new(),
    }
}

/// The task that owns this object, if it is a slice of a front.
pub fn owning_task(kind: Kind, meta: &Meta) -> Option<Subject> {
    if kind != Kind::ENDPOINT_SLICE || group_of(meta).is_none() {
        return None;
    }
    let front = meta.label(SLICE_SERVICE)?;
    Some(TASK.on(front))
}

fn plan(view: &View, front: &str) -> Option<Plan> {
    let subject = TASK.on(front);
    let existing = view.members(&Index::Children(subject.clone()));
    let route = view.local::<Service>(front).and_then(|front| EgressRoute::of(view, &front));

    if existing.is_empty() {
        // With neither slices nor a front, this task is done.
        let route = route.as_ref()?;
        if let Some(delay) = remaining_grace_period(route) {
            return Some(Plan::after(delay));
        }
    }
    let wanted: Vec<Child> = match &route {
        Some(route) => route::families(&route.front).map(|family| wanted_slice(view, route, family)).collect(),
        None => Vec::new(),
    };

    // Each slice has a sequence of its own, so that a failure with one does not hold up the others.
    let mut plan = Plan::default();
    for slice in existing {
        let is_wanted = wanted.iter().any(|child| child.name == slice.meta.name);
        if !is_wanted && !slice.meta.is_deleting() {
            plan.add([Step::Delete(slice.clone())]);
        }
    }
    for child in wanted {
        match apply(view, &subject, [child]) {
            Ok(steps) => plan.add(steps),
            Err(problem) => plan.absorb(Plan::from(problem)),
        }
    }
    Some(plan)
}

/// How much longer to wait for replicas before a front's first slices are written. `None` to write them now.
fn remaining_grace_period(route: &EgressRoute) -> Option<Duration> {
    let all_confirm = !route.replicas.is_empty() && route.replicas.iter().all(|replica| route.is_confirmed_by(replica));
    if all_confirm {
        return None;
    }
    let created = route.front.meta().creation_timestamp?;
    // The time is known only to a second or two, so the front may seem to be from the future.
    let age = clock::now().duration_since(created).unsigned_abs();
    GRACE_PERIOD.checked_sub(age)
}

fn wanted_slice(view: &View, route: &EgressRoute, family: AddressType) -> Child {
    let name = family.slice_name(route.front.name());
    let live = view.local::<EndpointSlice>(&name);
    let Contents { ports, mut replicas } = contents(view, route, family, live.as_ref());
    if let Some(live) = &live {
        // The official operator lists Pods in any order, and that is no reason to write.
        replicas.sort_by_key(|replica| position_in(live, replica, family).unwrap_or(usize::MAX));
    }

    let labels = front::child_labels(&route.parent.namespace, &route.parent.name, &route.group);
    ChildMeta::labelled(labels)
        .child(Kind::ENDPOINT_SLICE, name)
        .label(SLICE_SERVICE, route.front.name())
        .label(SLICE_MANAGER, "tailscale.com")
        .adoptable()
        .with(v1::EndpointSlice {
            address_type: family.name().into(),
            ports: Some(ports.into_iter().filter_map(endpoint_port).collect()),
            endpoints: replicas.into_iter().map(|replica| endpoint(replica, family)).collect(),
            ..Default::default()
        })
}

fn position_in(slice: &EndpointSlice, replica: &EgressPod, family: AddressType) -> Option<usize> {
    let address = replica.address(family)?.to_string();
    slice.endpoints.iter().position(|endpoint| endpoint.addresses.contains(&address))
}

fn endpoint(replica: &EgressPod, family: AddressType) -> Endpoint {
    let addresses = match replica.address(family) {
        Some(ip) => vec![ip.to_string()],
        None => Vec::new(),
    };
    Endpoint {
        addresses,
        hostname: Some(replica.uid.clone()),
        conditions: Some(EndpointConditions { ready: Some(true), serving: Some(true), terminating: Some(false) }),
        ..Default::default()
    }
}

fn endpoint_port(port: &ServicePort) -> Option<EndpointPort> {
    let map = route::port_map(port)?;
    Some(EndpointPort {
        name: Some(port.name.to_string()),
        protocol: Some(port.protocol.as_str().into()),
        port: Some(map.match_port),
        app_protocol: None,
    })
}

/// What a slice lists: ports of the front, and the replicas that forward them all.
struct Contents<'a> {
    ports: Vec<&'a ServicePort>,
    replicas: Vec<&'a EgressPod>,
}

fn contents<'a>(
    view: &View,
    route: &'a EgressRoute,
    family: AddressType,
    live: Option<&Cached<EndpointSlice>>,
) -> Contents<'a> {
    let mut ports: Vec<&ServicePort> = route.front.spec.ports.iter().collect();
    if route.is_key_taken() {
        return Contents { ports, replicas: Vec::new() };
    }

    let mut ready = Vec::new();
    let mut already_listed = Vec::new();
    for replica in route.replicas.iter().filter(|replica| replica.address(family).is_some()) {
        if is_ready_for_traffic(view, route, replica) {
            ready.push(replica);
        }
        if live.is_some_and(|live| replica.is_in(family, live)) {
            already_listed.push(replica);
        }
    }
    if !ready.is_empty() || already_listed.is_empty() {
        return Contents { ports, replicas: ready };
    }

    // Until a replica confirms an edit, those that are listed stay, on the ports that they all have rules for.
    ports.retain(|port| {
        port.name == Service::HEALTH_PORT_NAME || already_listed.iter().all(|replica| replica.has_rule_for(port))
    });
    Contents { ports, replicas: already_listed }
}

fn is_ready_for_traffic(view: &View, route: &EgressRoute, replica: &EgressPod) -> bool {
    route.is_confirmed_by(replica) && !route.excludes(replica) && WarmUp::pending(view, route, replica).is_none()
}
