//! What a Service keeps for itself: its front, its finalizer and its `externalName`.

use serde_json::{Value, json};
use tailkeeper_api::{Service, ServicePort};

use super::ports::{HEALTH_PORT_NAME, health_port};
use super::{Member, Route, route};
use crate::cache::{Cached, Index, Object, View};
use crate::cluster::Kind;
use crate::labels::{self, FINALIZER, Labels, PARENT_FINALIZERS};
use crate::problem::{Cause, Problem};
use crate::proxy::LOCAL_PORT;
use crate::proxy::egress::Entry;
use crate::reconciler::standalone::external_name::redirect_patch;
use crate::reconciler::{Blueprint, Child, Family, Plan, Step};

pub fn blueprint(view: &View, service: &Cached<Service>) -> Result<Blueprint, Problem> {
    let Some(member) = Member::of(view, service) else { return Ok(Blueprint::default()) };
    member.admit(view)?;
    let entry = member.entry(view)?;
    let redirect = redirect_patch(view, service, &member.front_name);

    let children = view.members(&Index::Children(service.object.subject()));
    if children.is_empty() && !PARENT_FINALIZERS.iter().any(|ours| service.meta().has_finalizer(ours)) {
        let mut patch = redirect.unwrap_or_default();
        // A new Service gets both changes in one write.
        let finalizers = service.meta().finalizers.iter().map(String::as_str).chain([FINALIZER]);
        patch["metadata"]["finalizers"] = finalizers.collect();
        return Ok(Blueprint { extra: Plan::of([Step::edit(&service.object, patch)]), ..Blueprint::default() });
    }

    let arrived = member.front.as_ref().filter(|front| member.is_on_group(front));
    let waiting = || {
        let message = format_args!("keeping the old route until ProxyGroup {} forwards the Service", member.group);
        Err(Problem::new(Cause::Progressing, message))
    };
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
    Ok(Blueprint {
        finalizers: vec![FINALIZER],
        children: vec![front(&member, &entry)],
        extra: Plan::of(redirect.map(|patch| Step::edit(&service.object, patch))),
        ..Blueprint::default()
    })
}

/// Whether a running replica of the group has the entry.
fn is_confirmed(view: &View, member: &Member, entry: &Entry) -> bool {
    route::replicas(view, &member.group, &member.service.egress_key()).iter().any(|replica| replica.confirms(entry))
}

fn has_endpoints(view: &View, front: &Cached<Service>) -> bool {
    let slices = Route::of(view, front).and_then(|route| route.slices(view));
    slices.is_some_and(|slices| slices.iter().any(|(_, slice)| !slice.endpoints.is_empty()))
}

/// Whether slices or an entry have yet to follow a deleted front.
pub fn has_leftovers(view: &View, service: &Object) -> bool {
    let has_stray_entry = || {
        let service = service.body::<Service>()?;
        let entry = route::entry(view, service.metadata.proxy_group()?, &service.egress_key())??;
        Some(view.object(Kind::Service, &view.local_name(entry.front())).is_none())
    };
    !view.members(&Index::EgressSlices(service.name())).is_empty() || has_stray_entry() == Some(true)
}

pub(super) fn child_labels(namespace: &str, name: &str, group: &str) -> Labels {
    let mut all = labels::children_of("svc", name);
    all.extend(labels::from([
        (labels::PARENT_NAMESPACE, namespace),
        (labels::PROXY_GROUP, group),
        (labels::SERVICE_TYPE, "egress"),
    ]));
    all
}

fn front(member: &Member, entry: &Entry) -> Child {
    let (meta, wanted) = (member.service.meta(), &member.service.spec.ports);
    // Ports keep their places, so that reordering the user's list changes nothing.
    let live = member.front.as_ref().map_or(&[][..], |front| &front.spec.ports[..]);
    let place = |port: &&ServicePort| {
        let is_same = |live: &ServicePort| (live.protocol, live.port) == (port.protocol, port.port);
        live.iter().position(is_same).unwrap_or(usize::MAX)
    };
    let mut ports: Vec<&ServicePort> = wanted.iter().collect();
    ports.sort_by_key(place);
    let forwarded = ports.into_iter().map(|port| {
        json!({
            "name": if port.name.is_empty() { "tailscale-unnamed" } else { &port.name },
            "protocol": port.protocol, "port": port.port, "targetPort": entry.match_port(port.protocol, port.port),
        })
    });
    let health =
        json!({ "name": HEALTH_PORT_NAME, "protocol": "TCP", "port": health_port(wanted), "targetPort": LOCAL_PORT });
    let ports: Vec<Value> = forwarded.chain([health]).collect();
    Family::labelled(child_labels(&meta.namespace, &meta.name, &member.group))
        .child(Kind::Service, &member.front_name)
        .with(json!({ "spec": { "type": "ClusterIP", "selector": null, "ports": ports } }))
        .initially(json!({ "spec": { "ipFamilyPolicy": "PreferDualStack" } }))
}
