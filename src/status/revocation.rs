//! What status says of an object that a TenantPolicy revokes. It is `Revoked` only once nothing may still serve it.

use tailkeeper_api::{ProxyGroup, ProxyGroupType, Service};
use tailkeeper_engine::{Cached, Kind, Name, Object};

use super::diagnosis;
use crate::base::names::group_config_name;
use crate::base::{Problem, Subject, labels, problem};
use crate::cache::{Body, ConfigMap, Index, ObjectExt, Pod, Secret, View};
use crate::policy::{served, tenancy};
use crate::records::registration::Registration;
use crate::records::{NameEntry, names};

/// `None` unless the object is revoked.
pub fn problem(view: &View, object: &Object) -> Option<Problem> {
    let revocation = tenancy::revocation(view, object)?;
    match view.batched(|| still_serving(view, object)) {
        Some(obstacle) => {
            Some(Problem::new(obstacle.cause, format!("it may still be served, as {obstacle}. Meanwhile {revocation}")))
        }
        None => Some(revocation),
    }
}

/// The first thing that may still carry the object's traffic.
fn still_serving(view: &View, object: &Object) -> Option<Problem> {
    if let Some(pod) = live_pods(view, object.subject()).next() {
        return Some(waiting_for(view, &pod, "has yet to stop"));
    }
    let children = view.members(&Index::Children(object.subject()));
    if let Some(child) = children.iter().find(|child| child.kind.is_workload() || is_egress_front(child)) {
        return Some(problem!(Invalid, "{} {} has yet to be deleted", child.kind.name, child.meta.name));
    }
    for entry in held_names(view, object) {
        if let Some(obstacle) = group_serving(view, &entry) {
            return Some(obstacle);
        }
    }
    group_forwarding(view, object)
}

fn is_egress_front(child: &Object) -> bool {
    child.kind == Kind::SERVICE && child.meta.label(labels::PROXY_GROUP).is_some()
}

fn live_pods<'a>(view: &View<'a>, owner: Subject) -> impl Iterator<Item = Cached<Pod>> + use<'a> {
    view.members(&Index::Pods(owner)).iter().filter_map(Cached::<Pod>::of).filter(|pod| !pod.has_ended())
}

/// What a Pod has yet to do, and the loss of its Node if that is why.
fn waiting_for(view: &View, pod: &Cached<Pod>, what: &str) -> Problem {
    match diagnosis::lost_node(view, pod) {
        Some(lost) => problem!(NodeLost, "Pod {} {what}: {lost}", pod.name()),
        None => problem!(Invalid, "Pod {} {what}", pod.name()),
    }
}

/// The names that are registered to the object, and one that it has taken over and that is not registered yet.
fn held_names(view: &View, object: &Object) -> Vec<NameEntry> {
    let mut entries: Vec<NameEntry> =
        served::registrations(view, object).map(|registration| registration.entry.clone()).collect();
    if names::is_finalized(object)
        && let Some(entry) = served::requested_entry(view, object)
        && Registration::of(view, &entry.name, &entry.tailnet).is_none()
    {
        entries.push(entry);
    }
    entries
}

fn group_serving(view: &View, entry: &NameEntry) -> Option<Problem> {
    let NameEntry { name, group, .. } = entry;
    if served::is_in_config(view, entry) {
        return Some(problem!(Invalid, "the config of ProxyGroup {group:?} still has {name}"));
    }
    for pod in live_pods(view, Subject::Parent(ProxyGroup::KIND, Name::global(group))) {
        let Some(secret) = view.local::<Secret>(pod.name()) else { continue };
        let state = secret.state();
        let advertises = state.profile.as_ref().is_some_and(|it| it.advertised_services.contains(&name.to_string()));
        if advertises && state.is_from(&pod.meta().uid) {
            return Some(waiting_for(view, &pod, &format!("still advertises {name}")));
        }
    }
    None
}

/// An egress Service's entry outlasts its front, and may be on a group that the spec no longer names.
fn group_forwarding(view: &View, object: &Object) -> Option<Problem> {
    let key = object.body::<Service>()?.egress_key();
    for group in view.objects(ProxyGroup::KIND) {
        let group = &group.meta.name;
        let config_name = group_config_name(group, ProxyGroupType::Egress);
        let Some(config_map) = view.local::<ConfigMap>(&config_name) else { continue };
        if config_map.egress().is_some_and(|config| config.0.contains_key(&key)) {
            return Some(problem!(Invalid, "the config of ProxyGroup {group:?} still has its entry"));
        }
        for pod in live_pods(view, Subject::Parent(ProxyGroup::KIND, Name::global(group))) {
            let Some(secret) = view.local::<Secret>(pod.name()) else { continue };
            if secret.egress().confirmation(&key).is_some() && secret.state().is_from(&pod.meta().uid) {
                return Some(waiting_for(view, &pod, "still forwards to its target"));
            }
        }
    }
    None
}
