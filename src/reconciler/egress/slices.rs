//! A front's EndpointSlices: the Pods that are known to forward its ports.
//!
//! Pod readiness plays no part, since the readiness gate waits for these very endpoints.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tailkeeper_api::{Service, ServicePort};

use super::ports::HEALTH_PORT_NAME;
use super::route::{self, AddressType, Replica, Route};
use super::{Task, front};
use crate::cache::{Cached, EndpointSlice, Index, View};
use crate::cluster::Kind;
use crate::labels::{SLICE_MANAGER, SLICE_SERVICE};
use crate::reconciler::{Child, Family, Plan, Step};
use crate::work::Subject;

/// How long a new front's slices wait for every replica to confirm, so that one write makes them whole.
const GRACE: Duration = Duration::from_secs(5);

pub fn plan(view: &View, front: &str) -> Option<Plan> {
    let subject = Subject::Egress(Task::Slices(front.into()));
    let existing = view.members(&Index::Children(subject.clone()));
    let route = view.local::<Service>(front).and_then(|front| Route::of(view, &front));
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
        plan.absorb(Step::apply(view, &subject, child).map_or_else(Plan::from, Plan::of));
    }
    Some(plan)
}

fn patience(route: &Route) -> Option<Duration> {
    let is_whole = |entry| !route.replicas.is_empty() && route.replicas.iter().all(|replica| replica.confirms(entry));
    // Our clock may be behind the API server's as well as ahead of it.
    let age = Timestamp::now().duration_since(route.front.meta().creation_timestamp?).unsigned_abs();
    GRACE.checked_sub(age).filter(|_| !route.entry().is_some_and(is_whole))
}

fn slice(view: &View, route: &Route, family: AddressType) -> Child {
    let name = family.slice_name(route.front.name());
    let live = view.local::<EndpointSlice>(&name);
    let (ports, mut replicas) = served(route, family, live.as_ref());
    // The official operator lists Pods in any order, and that is no reason to write.
    let place = |replica: &&Replica| {
        let address = replica.address(family)?.to_string();
        live.as_ref()?.endpoints.iter().position(|endpoint| endpoint.addresses.contains(&address))
    };
    replicas.sort_by_key(|replica| place(replica).unwrap_or(usize::MAX));
    let endpoint = |replica: &Replica| {
        let conditions = json!({ "ready": true, "serving": true, "terminating": false });
        json!({ "addresses": [replica.address(family)], "hostname": replica.uid, "conditions": conditions })
    };
    let port = |port: &ServicePort| {
        Some(json!({ "name": port.name, "protocol": port.protocol, "port": route::port_map(port)?.match_port }))
    };
    Family::labelled(front::child_labels(&route.parent.namespace, &route.parent.name, &route.group))
        .child(Kind::EndpointSlice, name)
        .label(SLICE_SERVICE, route.front.name())
        .label(SLICE_MANAGER, "tailscale.com")
        .adoptable()
        .with(json!({
            "addressType": family.name(),
            "ports": ports.into_iter().filter_map(port).collect::<Vec<Value>>(),
            "endpoints": replicas.into_iter().map(endpoint).collect::<Vec<Value>>(),
        }))
}

/// The ports to publish, and the replicas that forward them all.
///
/// An edit takes a kubelet up to a minute to deliver. Until a replica confirms it, those that are listed stay, on the
/// ports that they have rules for.
fn served<'a>(
    route: &'a Route,
    family: AddressType,
    live: Option<&Cached<EndpointSlice>>,
) -> (Vec<&'a ServicePort>, Vec<&'a Replica>) {
    let all = &route.front.spec.ports;
    let is_rivals = route.stored.as_ref().is_some_and(|entry| entry.front() != route.front.name());
    let reachable = || route.replicas.iter().filter(move |replica| !is_rivals && replica.address(family).is_some());
    let confirmed = reachable().filter(|replica| route.entry().is_some_and(|entry| replica.confirms(entry)));
    let confirmed: Vec<&Replica> = confirmed.filter(|replica| !route.passes_over(replica)).collect();
    let listed: Vec<&Replica> =
        reachable().filter(|replica| live.is_some_and(|live| replica.is_in(family, live))).collect();
    if !confirmed.is_empty() || listed.is_empty() {
        return (all.iter().collect(), confirmed);
    }
    let has_rule = |replica: &&Replica, port: &ServicePort| {
        replica.rules.as_ref().zip(route::port_map(port)).is_some_and(|(rules, map)| rules.ports.contains(&map))
    };
    let is_served =
        |port: &&ServicePort| port.name == HEALTH_PORT_NAME || listed.iter().all(|replica| has_rule(replica, port));
    (all.iter().filter(is_served).collect(), listed)
}
