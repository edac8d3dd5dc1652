//! The NetworkPolicies that let only a Service's own namespace use its egress route.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tailkeeper_api::{Protocol, ProxyGroup, ProxyGroupType, Service};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Object};
use tailkeeper_tailscale::proxy::LOCAL_PORT;

use super::{EgressIndex, route};
use crate::cache::{Index, ObjectExt, View};

/// A group's Pods forward each Service at its own match ports.
pub fn of_group(view: &View, group: &Cached<ProxyGroup>, meta: &ChildMeta) -> Option<Child> {
    let is_egress = group.spec.type_ == ProxyGroupType::Egress;
    let settings = Some(view.settings).filter(|settings| settings.egress_network_policies && is_egress)?;
    let mut ports = BTreeMap::<String, BTreeSet<_>>::new();
    for front in view.batched(|| view.members_of_kind::<Service>(&EgressIndex::Fronts(group.name().into()))) {
        let Some(parent) = front.object.parent(Kind::SERVICE) else { continue };
        let forwarded = route::port_maps(&front).map(|map| (map.protocol, map.match_port));
        ports.entry(parent.namespace.to_string()).or_default().extend(forwarded);
    }
    // A rule that lists no port would open all of them.
    let routes = ports
        .iter()
        .filter(|(_, ports)| !ports.is_empty())
        .map(|(namespace, ports)| json!({ "from": [in_namespace(namespace)], "ports": listed(ports) }));
    let mut operator = in_namespace(&settings.own_namespace);
    operator["podSelector"] = json!({ "matchLabels": { "app.kubernetes.io/name": "tailkeeper" } });
    // The group's own Services lead to its static endpoints.
    let services = view.members_of_kind::<Service>(&Index::Children(group.object.subject()));
    let direct = BTreeSet::from_iter(services.flat_map(|it| Vec::from_iter(route::port_maps(&it))));
    let direct = direct.iter().filter(|map| map.protocol == Protocol::Udp).map(|map| (map.protocol, map.match_port));
    let open = listed(&direct.chain([(Protocol::Tcp, LOCAL_PORT.into())]).collect());
    let rules = [json!({ "ports": open }), json!({ "from": [operator] })].into_iter().chain(routes);
    Some(policy(meta, group.name(), rules.collect()))
}

/// A standalone proxy forwards every port.
pub fn of_proxy(view: &View, service: &Object, meta: &ChildMeta, name: &str) -> Option<Child> {
    let rule = json!({ "from": [in_namespace(&service.meta.namespace)] });
    view.settings.egress_network_policies.then(|| policy(meta, name, vec![rule]))
}

fn listed(ports: &BTreeSet<(Protocol, i32)>) -> Value {
    ports.iter().map(|(protocol, port)| json!({ "protocol": protocol, "port": port })).collect()
}

fn in_namespace(name: &str) -> Value {
    json!({ "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": name } } })
}

fn policy(meta: &ChildMeta, name: &str, rules: Vec<Value>) -> Child {
    let spec = json!({ "podSelector": { "matchLabels": meta.labels }, "policyTypes": ["Ingress"], "ingress": rules });
    meta.child(Kind::NETWORK_POLICY, name).spec(spec)
}
