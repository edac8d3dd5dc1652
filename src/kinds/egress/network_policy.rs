//! The NetworkPolicies that keep an egress route to its Service's namespace, and to those that it shares with.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_api::{NamespaceSelector, Protocol, ProxyGroup, ProxyGroupType, Service};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Object};
use tailkeeper_tailscale::proxy::LOCAL_PORT;

use super::isolation::{Isolation, Sharing};
use super::{EgressIndex, config_name, route};
use crate::apply::{Step, apply};
use crate::base::labels;
use crate::cache::{ConfigMap, Index, ObjectExt, View};
use crate::policy::Hold;

/// A port on a Pod.
type Port = (Protocol, i32);
type Ports = BTreeSet<Port>;

/// The policy for an egress group's Pods, which opens each Service's match ports to that Service's namespace.
pub fn of_group(view: &View, group: &Cached<ProxyGroup>, meta: &ChildMeta) -> Option<Child> {
    if group.spec.type_ != ProxyGroupType::Egress {
        return None;
    }
    policy(view, &group.object, meta, group.name(), |sharing| group_rules(view, group, sharing))
}

/// The policy for a standalone egress proxy, which opens every port to the Service's namespace.
pub fn of_proxy(view: &View, service: &Object, meta: &ChildMeta, name: &str) -> Option<Child> {
    policy(view, service, meta, name, |sharing| {
        let mut peers = peers_of(view, &service.meta.namespace);
        if sharing.includes(view, &service.meta.namespace) {
            peers.extend(sharing_peers(sharing));
        }
        vec![json!({ "from": peers })]
    })
}

/// The write that keeps up the policy of a parent whose other children are left as they are.
///
/// A tenant can bring about a refusal or a hold, so neither may keep a route open. A hold stops only the deletion.
pub fn keep_current(view: &View, parent: &Object, wanted: Option<Child>) -> Vec<Step> {
    if let Some(wanted) = wanted {
        // The parent reports a name that is taken once nothing else blocks it.
        return apply(view, &parent.subject(), [wanted]).unwrap_or_default();
    }
    match live_policy(view, parent) {
        Some(live) if Hold::on(view, parent).is_none() => vec![Step::Delete(live.clone())],
        _ => Vec::new(),
    }
}

/// The policy for the Pods that have the labels of the parent's children, if they need one.
fn policy(
    view: &View,
    parent: &Object,
    meta: &ChildMeta,
    name: &str,
    rules: impl FnOnce(&Sharing) -> Vec<Value>,
) -> Option<Child> {
    let spec = match Isolation::of(view) {
        Isolation::Off => return None,
        // What we cannot read opens nothing, and closes nothing.
        Isolation::Unknown => live_policy(view, parent)?.field(&["spec"]),
        Isolation::On(sharing) => {
            let pods = json!({ "matchLabels": meta.labels });
            json!({ "podSelector": pods, "policyTypes": ["Ingress"], "ingress": rules(&sharing) })
        }
    };
    Some(meta.child(Kind::NETWORK_POLICY, name).spec(spec))
}

fn live_policy<'a>(view: &View<'a>, parent: &Object) -> Option<&'a Arc<Object>> {
    let children = view.members(&Index::Children(parent.subject()));
    children.iter().find(|child| child.kind == Kind::NETWORK_POLICY && !child.meta.is_deleting())
}

/// A rule that lists no port would open all of them, and one that lists no peer is open to anyone.
fn group_rules(view: &View, group: &Cached<ProxyGroup>, sharing: &Sharing) -> Vec<Value> {
    let forwarded = forwarded_ports(view, group.name());
    let public = public_ports(view, group, &forwarded);
    let mut operator = in_namespace(&view.settings.own_namespace);
    operator["podSelector"] = json!({ "matchLabels": { "app.kubernetes.io/name": "tailkeeper" } });
    let mut rules = vec![json!({ "ports": port_list(&public) }), json!({ "from": [operator] })];

    // One that shares has its own rule too, so that it keeps its routes at the moment that a policy selects it.
    let mut shared = Ports::new();
    for (namespace, ports) in match_ports_by_namespace(view, group.name(), &forwarded) {
        rules.push(json!({ "from": peers_of(view, &namespace), "ports": port_list(&ports) }));
        if sharing.includes(view, &namespace) {
            shared.extend(ports);
        }
    }
    if !shared.is_empty() {
        rules.push(json!({ "from": sharing_peers(sharing), "ports": port_list(&shared) }));
    }
    rules
}

/// The match ports in the group's config, each with the name of the front that it is for.
fn forwarded_ports(view: &View, group: &str) -> HashMap<Port, String> {
    let mut forwarded = HashMap::new();
    let config_map = view.batched(|| view.local::<ConfigMap>(&config_name(group)));
    let Some(config) = config_map.as_ref().and_then(|config_map| config_map.egress()) else { return forwarded };
    for entry in config.0.values() {
        for map in &entry.ports {
            forwarded.insert((map.protocol, map.match_port), entry.front().to_owned());
        }
    }
    forwarded
}

/// The ports that anyone may reach: that of the health check and the metrics, and those of the static endpoints.
fn public_ports(view: &View, group: &Cached<ProxyGroup>, forwarded: &HashMap<Port, String>) -> Ports {
    let mut ports = Ports::from([(Protocol::Tcp, LOCAL_PORT.into())]);
    // The group's own Services lead to its static endpoints.
    for service in view.members_of_kind::<Service>(&Index::Children(group.object.subject())) {
        for map in route::port_maps(&service) {
            let port = (map.protocol, map.match_port);
            // Where a match port has the same number, it leads to that Service's target.
            if map.protocol == Protocol::Udp && !forwarded.contains_key(&port) {
                ports.insert(port);
            }
        }
    }
    ports
}

/// The match ports of each namespace that has any.
fn match_ports_by_namespace(view: &View, group: &str, forwarded: &HashMap<Port, String>) -> BTreeMap<String, Ports> {
    let mut by_namespace = BTreeMap::<String, Ports>::new();
    for front in view.batched(|| view.members_of_kind::<Service>(&EgressIndex::Fronts(group.into()))) {
        let Some(parent) = front.object.parent(Kind::SERVICE) else { continue };
        for map in route::port_maps(&front) {
            let port = (map.protocol, map.match_port);
            // A suspended Service's front may still have a port that has gone to another. Older entries name no front.
            let is_anothers = forwarded.get(&port).is_some_and(|owner| !owner.is_empty() && owner != front.name());
            if !is_anothers {
                by_namespace.entry(parent.namespace.to_string()).or_default().insert(port);
            }
        }
    }
    by_namespace
}

fn port_list(ports: &Ports) -> Value {
    ports.iter().map(|(protocol, port)| json!({ "protocol": protocol, "port": port })).collect()
}

/// A namespace's Pods and its standalone proxies, one of which may have its egress Service as a backend.
fn peers_of(view: &View, namespace: &str) -> Vec<Value> {
    let mut proxies = in_namespace(&view.settings.namespace);
    proxies["podSelector"] = json!({ "matchLabels": { labels::PARENT_NAMESPACE: namespace } });
    vec![in_namespace(namespace), proxies]
}

fn in_namespace(name: &str) -> Value {
    json!({ "namespaceSelector": { "matchLabels": { NamespaceSelector::NAME_LABEL: name } } })
}

fn sharing_peers(sharing: &Sharing) -> Vec<Value> {
    sharing.selectors.iter().map(|selector| json!({ "namespaceSelector": selector })).collect()
}
