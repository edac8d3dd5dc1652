//! What a Service keeps for itself: its front, its finalizer and its `externalName`.

use std::collections::HashMap;

use serde_json::json;
use tailkeeper_api::{Protocol, Service, ServicePort};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Labels, Object};
use tailkeeper_tailscale::proxy::LOCAL_PORT;
use tailkeeper_tailscale::proxy::egress::Entry;

use super::EgressIndex;
use super::external_name::redirect_patch;
use super::member::Member;
use super::ports::health_port;
use super::route::{self, EgressRoute};
use crate::apply::{Plan, Step};
use crate::base::labels::{self, FINALIZER};
use crate::base::{Problem, problem};
use crate::cache::{Index, ObjectExt, View};
use crate::converge::DesiredState;
use crate::policy::lifecycle;
use crate::workload::pod;

pub fn desired_state(view: &View, service: &Cached<Service>) -> Result<DesiredState, Problem> {
    let Some(member) = Member::of(view, service) else { return Ok(DesiredState::default()) };
    member.admit(view)?;
    let entry = member.entry(view)?;
    let redirect = redirect_patch(view, service, &member.front_name);

    let children = view.members(&Index::Children(service.object.subject()));
    if children.is_empty() && !service.object.has_our_finalizer() {
        let mut patch = redirect.unwrap_or_default();
        // A new Service gets both changes in one write.
        patch["metadata"]["finalizers"] = json!(service.meta().finalizers_with(FINALIZER, true));
        return Ok(DesiredState { extra: Plan::of([Step::edit(&service.object, patch)]), ..DesiredState::default() });
    }

    let arrived = member.front.as_ref().filter(|front| member.is_on_group(front));
    let waiting =
        || Err(problem!(Progressing, "keeping the old route until ProxyGroup {} forwards the Service", member.group));
    if !children.is_empty() && arrived.is_none() && !is_confirmed(view, &member, &entry) {
        return waiting();
    }
    // Until the front follows the entry it is being written, and nothing is pruned.
    let current = arrived.filter(|front| route::leads_to(front, &entry));
    let has_other_route = redirect.is_some() && children.len() > 1;
    if has_other_route && current.is_some_and(|front| !has_endpoints(view, front)) {
        return waiting();
    }
    let redirect = redirect.filter(|_| current.is_some());
    Ok(DesiredState {
        finalizers: vec![FINALIZER],
        children: vec![front(view, &member, &entry)],
        extra: Plan::of(redirect.map(|patch| Step::edit(&service.object, patch))),
        ..DesiredState::default()
    })
}

/// Whether a running replica of the group has the entry.
fn is_confirmed(view: &View, member: &Member, entry: &Entry) -> bool {
    route::replicas(view, &member.group, &member.service.egress_key()).iter().any(|replica| replica.confirms(entry))
}

fn has_endpoints(view: &View, front: &Cached<Service>) -> bool {
    let slices = EgressRoute::of(view, front).and_then(|route| route.slices(view));
    slices.is_some_and(|slices| slices.iter().any(|(_, slice)| !slice.endpoints.is_empty()))
}

/// Whether slices or an entry have yet to follow a deleted front.
pub fn has_leftovers(view: &View, service: &Object) -> bool {
    let has_stray_entry = || {
        let service = service.body::<Service>()?;
        let entry = route::entry(view, service.metadata.proxy_group()?, &service.egress_key())??;
        Some(view.object(Kind::SERVICE, &view.local_name(entry.front())).is_none())
    };
    !view.members(&EgressIndex::Slices(service.name())).is_empty() || has_stray_entry() == Some(true)
}

pub fn child_labels(namespace: &str, name: &str, group: &str) -> Labels {
    let mut all = labels::children_of("svc", name);
    all.extend(labels::from([
        (labels::PARENT_NAMESPACE, namespace),
        (labels::PROXY_GROUP, group),
        (labels::SERVICE_TYPE, "egress"),
    ]));
    all
}

fn front(view: &View, member: &Member, entry: &Entry) -> Child {
    let (meta, wanted) = (member.service.meta(), &member.service.spec.ports);
    // Ports keep their places, so that reordering the user's list changes nothing.
    let live = member.front.as_ref().map_or(&[][..], |front| &front.spec.ports[..]);
    let places: HashMap<_, _> = live.iter().map(|port| (port.protocol, port.port)).zip(0..).collect();
    let place = |port: &&ServicePort| places.get(&(port.protocol, port.port)).copied().unwrap_or(usize::MAX);
    let mut ports: Vec<&ServicePort> = wanted.iter().collect();
    ports.sort_by_key(place);
    let match_ports = entry.by_target();
    let forwarded = ports.into_iter().map(|port| {
        let name = if port.name.is_empty() { "tailscale-unnamed" } else { &port.name };
        pod::service_port(name, port.protocol, port.port, match_ports.get(&(port.protocol, port.port)).copied())
    });
    let health =
        pod::service_port(Service::HEALTH_PORT_NAME, Protocol::Tcp, health_port(wanted), Some(LOCAL_PORT.into()));
    let mut front = ChildMeta::labelled(child_labels(&meta.namespace, &meta.name, &member.group))
        .child(Kind::SERVICE, &member.front_name)
        .spec(pod::service(Some("ClusterIP"), None, forwarded.chain([health]).collect()))
        .spec(json!({ "selector": null }))
        .initially(json!({ "spec": { "ipFamilyPolicy": "PreferDualStack" } }));
    lifecycle::parent_record(view, &member.service.object).put_on(&mut front);
    front
}
