//! What an egress Service's own pass reconciles: its front, its finalizer and its `externalName`.

use std::collections::HashMap;

use serde_json::{Value, json};
use tailkeeper_api::{Protocol, Service, ServicePort};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Labels, Object};
use tailkeeper_tailscale::proxy::LOCAL_PORT;
use tailkeeper_tailscale::proxy::egress::Entry;

use super::EgressIndex;
use super::external_name::redirect_patch;
use super::member::Member;
use super::ports::health_port;
use super::route::{self, EgressRoute, StoredEntry};
use crate::apply::{Plan, Step};
use crate::base::labels::{self, FINALIZER};
use crate::base::{Problem, problem};
use crate::cache::{Index, ObjectExt, View};
use crate::converge::DesiredState;
use crate::policy::lifecycle;
use crate::workload::pod;

/// What an egress Service on a group should have. Fails while it must keep what it has.
pub fn desired_state(view: &View, service: &Cached<Service>) -> Result<DesiredState, Problem> {
    let Some(member) = Member::of(view, service) else { return Ok(DesiredState::default()) };
    member.admit(view)?;
    let entry = member.entry(view)?;
    let redirect = redirect_patch(view, service, &member.front_name);

    let children = view.members(&Index::Children(service.object.subject()));
    if children.is_empty() && !service.object.has_our_finalizer() {
        return Ok(first_write(service, redirect));
    }

    // A Service that comes from another group, or from a proxy of its own, waits for a replica of this group.
    let live_front = member.front_on_group();
    let is_moving_in = !children.is_empty() && live_front.is_none();
    if is_moving_in && !is_confirmed(view, &member, &entry) {
        return Err(keeping_old_route(&member));
    }

    // Until the front matches the entry it is being written, and nothing is pruned.
    let mut extra = Plan::default();
    if let Some(redirect) = redirect
        && let Some(front) = live_front
        && route::front_matches(front, &entry)
    {
        let has_old_route = children.len() > 1;
        if has_old_route && !has_endpoints(view, front) {
            return Err(keeping_old_route(&member));
        }
        extra.add([Step::edit(&service.object, redirect)]);
    }

    let children = vec![wanted_front(view, &member, &entry)];
    Ok(DesiredState { finalizers: vec![FINALIZER], children, extra, ..DesiredState::default() })
}

/// A new Service gets its finalizer and its redirect in one write.
fn first_write(service: &Cached<Service>, redirect: Option<Value>) -> DesiredState {
    let mut patch = redirect.unwrap_or_default();
    patch["metadata"]["finalizers"] = json!(service.meta().finalizers_with(FINALIZER, true));
    DesiredState { extra: Plan::of([Step::edit(&service.object, patch)]), ..DesiredState::default() }
}

fn keeping_old_route(member: &Member) -> Problem {
    problem!(Progressing, "keeping the old route until ProxyGroup {} forwards the Service", member.group)
}

/// Whether a running replica of the group has the entry.
fn is_confirmed(view: &View, member: &Member, entry: &Entry) -> bool {
    let replicas = route::replicas(view, &member.group, &member.service.egress_key());
    replicas.iter().any(|replica| replica.confirms(entry))
}

fn has_endpoints(view: &View, front: &Cached<Service>) -> bool {
    let Some(route) = EgressRoute::of(view, front) else { return false };
    let Some(slices) = route.slices(view) else { return false };
    slices.iter().any(|(_, slice)| !slice.endpoints.is_empty())
}

/// Whether the Service still has slices, or an entry whose front is gone.
pub fn has_leftovers(view: &View, service: &Object) -> bool {
    let slices = view.members(&EgressIndex::Slices(service.name()));
    !slices.is_empty() || has_entry_without_front(view, service)
}

fn has_entry_without_front(view: &View, service: &Object) -> bool {
    let Some(service) = service.body::<Service>() else { return false };
    let Some(group) = service.metadata.proxy_group() else { return false };
    let Some(entry) = StoredEntry::read(view, group, &service.egress_key()).found() else { return false };
    view.object(Kind::SERVICE, &view.local_name(entry.front())).is_none()
}

/// The labels of the front and the slices of the user's Service with this namespace and name.
pub fn child_labels(namespace: &str, name: &str, group: &str) -> Labels {
    let mut all = labels::children_of("svc", name);
    all.extend(labels::from([
        (labels::PARENT_NAMESPACE, namespace),
        (labels::PROXY_GROUP, group),
        (labels::SERVICE_TYPE, "egress"),
    ]));
    all
}

fn wanted_front(view: &View, member: &Member, entry: &Entry) -> Child {
    let match_ports = entry.by_target();
    let mut ports = Vec::new();
    for port in ports_in_live_order(member) {
        let name = if port.name.is_empty() { "tailscale-unnamed" } else { &port.name };
        let match_port = match_ports.get(&(port.protocol, port.port)).copied();
        ports.push(pod::service_port(name, port.protocol, port.port, match_port));
    }
    let health_port = health_port(&member.service.spec.ports);
    ports.push(pod::service_port(Service::HEALTH_PORT_NAME, Protocol::Tcp, health_port, Some(LOCAL_PORT.into())));

    let meta = member.service.meta();
    let mut front = ChildMeta::labelled(child_labels(&meta.namespace, &meta.name, &member.group))
        .child(Kind::SERVICE, &member.front_name)
        .spec(pod::service(Some("ClusterIP"), None, ports))
        .spec(json!({ "selector": null }))
        .initially(json!({ "spec": { "ipFamilyPolicy": "PreferDualStack" } }));
    lifecycle::parent_record(view, &member.service.object).put_on(&mut front);
    front
}

/// The user's ports in the order that the front has them, new ones last, so that reordering them changes nothing.
fn ports_in_live_order(member: &Member) -> Vec<&ServicePort> {
    let mut ports: Vec<&ServicePort> = member.service.spec.ports.iter().collect();
    let Some(front) = &member.front else { return ports };

    let mut positions = HashMap::new();
    for (position, port) in front.spec.ports.iter().enumerate() {
        positions.insert((port.protocol, port.port), position);
    }
    ports.sort_by_key(|port| positions.get(&(port.protocol, port.port)).copied().unwrap_or(usize::MAX));
    ports
}
