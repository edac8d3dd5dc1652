//! The NetworkPolicies that let only a Service's own namespace use its egress route.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tailkeeper_api::{Protocol, ProxyGroup, ProxyGroupType, Service};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Object};
use tailkeeper_tailscale::proxy::LOCAL_PORT;

use super::{EgressIndex, route};
use crate::cache::{Index, ObjectExt, View};

/// Ports on a Pod.
type Ports = BTreeSet<(Protocol, i32)>;

/// The policy for an egress group's Pods, which opens each Service's match ports to that Service's namespace.
pub fn of_group(view: &View, group: &Cached<ProxyGroup>, meta: &ChildMeta) -> Option<Child> {
    if !view.settings.egress_network_policies || group.spec.type_ != ProxyGroupType::Egress {
        return None;
    }

    let mut operator = in_namespace(&view.settings.own_namespace);
    operator["podSelector"] = json!({ "matchLabels": { "app.kubernetes.io/name": "tailkeeper" } });
    let mut rules = vec![json!({ "ports": port_list(&public_ports(view, group)) }), json!({ "from": [operator] })];

    for (namespace, ports) in match_ports_by_namespace(view, group.name()) {
        // A rule that lists no port would open all of them.
        if !ports.is_empty() {
            rules.push(json!({ "from": [in_namespace(&namespace)], "ports": port_list(&ports) }));
        }
    }
    Some(policy(meta, group.name(), rules))
}

/// The policy for a standalone egress proxy, which opens every port to the Service's namespace.
pub fn of_proxy(view: &View, service: &Object, meta: &ChildMeta, name: &str) -> Option<Child> {
    if !view.settings.egress_network_policies {
        return None;
    }
    let rule = json!({ "from": [in_namespace(&service.meta.namespace)] });
    Some(policy(meta, name, vec![rule]))
}

/// The ports that anyone may reach: that of the health check, and those of the static endpoints.
fn public_ports(view: &View, group: &Cached<ProxyGroup>) -> Ports {
    let mut ports = Ports::from([(Protocol::Tcp, LOCAL_PORT.into())]);
    // The group's own Services lead to its static endpoints.
    for service in view.members_of_kind::<Service>(&Index::Children(group.object.subject())) {
        let udp = route::port_maps(&service).filter(|map| map.protocol == Protocol::Udp);
        ports.extend(udp.map(|map| (map.protocol, map.match_port)));
    }
    ports
}

fn match_ports_by_namespace(view: &View, group: &str) -> BTreeMap<String, Ports> {
    let mut by_namespace = BTreeMap::<String, Ports>::new();
    for front in view.batched(|| view.members_of_kind::<Service>(&EgressIndex::Fronts(group.into()))) {
        let Some(parent) = front.object.parent(Kind::SERVICE) else { continue };
        let ports = by_namespace.entry(parent.namespace.to_string()).or_default();
        ports.extend(route::port_maps(&front).map(|map| (map.protocol, map.match_port)));
    }
    by_namespace
}

fn port_list(ports: &Ports) -> Value {
    ports.iter().map(|(protocol, port)| json!({ "protocol": protocol, "port": port })).collect()
}

fn in_namespace(name: &str) -> Value {
    json!({ "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": name } } })
}

fn policy(meta: &ChildMeta, name: &str, rules: Vec<Value>) -> Child {
    let spec = json!({ "podSelector": { "matchLabels": meta.labels }, "policyTypes": ["Ingress"], "ingress": rules });
    meta.child(Kind::NETWORK_POLICY, name).spec(spec)
}
