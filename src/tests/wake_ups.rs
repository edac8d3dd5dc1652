//! The property that guards the design: no kind declares what wakes it, so no read may go unnoticed.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use tailkeeper_api::gateway::{
    BackendTlsPolicy, CONTROLLER, Gateway, GatewayClass, GrpcRoute, HttpRoute, ReferenceGrant, TcpRoute, TlsRoute,
    UdpRoute,
};
use tailkeeper_api::{
    Connector, DnsConfig, PeerRelay, ProxyClass, ProxyGroup, ProxyGroupPolicy, Recorder, Tailnet, TenantPolicy,
};
use tailkeeper_engine::Kind;

use super::cluster::{TestCluster, egress, exposed, group, ingress};
use crate::cache::{Body, ObjectExt};
use crate::kinds;
use crate::records::health::HEALTH;
use crate::records::template::Inherited;

const CHANGES_PER_CASE: usize = 50;

/// An object's kind and name, and the fields to merge into it.
type Manifest = (Kind, &'static str, Value);

/// Mostly true, so that most objects can be served.
fn usually(random: &mut Rng) -> bool {
    random.u8(..4) > 0
}

fn hostname(random: &mut Rng) -> &'static str {
    random.choice(["x", "y", "z"]).unwrap()
}

/// One way to write each of the administrator's objects.
fn platform(cluster: &TestCluster, random: &mut Rng) -> Vec<Manifest> {
    let replicas = random.u32(..3);
    let class = random.bool().then_some("class");
    let api_server = json!({ "mode": "noauth", "hostname": hostname(random) });
    let tags = [format!("tag:{}", hostname(random))];
    let login = json!({ "secretName": if usually(random) { "login" } else { "absent" } });
    let controller = if usually(random) { CONTROLLER } else { "example.com/other" };
    let grants = json!({
        "namespaceSelector": { "matchLabels": { "team": "yes" } },
        "hostnames": [if usually(random) { "*" } else { "x" }],
        "egressTargets": [if usually(random) { "*" } else { "x.*" }],
        "proxyGroups": ["*"], "standalone": usually(random), "revoke": random.bool(),
    });
    let team = json!({ "metadata": { "labels": { "team": random.bool().then_some("yes") } } });
    vec![
        (Kind::NAMESPACE, "shop", team.clone()),
        (Kind::NAMESPACE, "team", team),
        (ProxyClass::KIND, "class", json!({ "spec": { "metrics": { "enable": random.bool() } } })),
        (Tailnet::KIND, "second", json!({ "spec": { "loginUrl": cluster.tailnet.url(), "credentials": login } })),
        (ProxyGroup::KIND, "in", group("ingress", replicas.max(1))),
        (ProxyGroup::KIND, "in", json!({ "spec": { "type": "ingress", "proxyClass": class } })),
        (ProxyGroup::KIND, "out", group("egress", replicas)),
        (ProxyGroup::KIND, "api", json!({ "spec": { "type": "kube-apiserver", "kubeAPIServer": api_server } })),
        (Connector::KIND, "exit", json!({ "spec": { "exitNode": true, "proxyClass": class, "tags": tags } })),
        (PeerRelay::KIND, "relay", json!({ "spec": { "replicas": replicas, "tailnet": "second" } })),
        (Recorder::KIND, "recorder", json!({ "spec": { "enableUI": true } })),
        (DnsConfig::KIND, hostname(random), json!({ "spec": { "nameserver": { "replicas": replicas } } })),
        (GatewayClass::KIND, "ours", json!({ "spec": { "controllerName": controller } })),
        (TenantPolicy::KIND, "teams", json!({ "spec": grants })),
    ]
}

/// One way to write each of a team's objects.
fn apps(random: &mut Rng) -> Vec<Manifest> {
    let on_group = usually(random);
    let member = random.choice(["shop/a", "shop/b"]).unwrap();
    let target = format!("{}.tail1.ts.net", hostname(random));
    let backend = json!({ "clusterIP": format!("10.96.1.{}", random.u8(1..4)), "ports": [{ "port": 80 }] });
    let groups =
        if usually(random) { json!({ "ingress": ["in"], "egress": ["out"] }) } else { json!({ "ingress": [] }) };
    vec![
        (Kind::SERVICE, "shop/web", json!({ "spec": backend })),
        (Kind::SERVICE, "team/api", json!({ "spec": { "clusterIP": "10.96.2.1", "ports": [{ "port": 80 }] } })),
        (Kind::SERVICE, member, exposed(hostname(random), on_group.then_some("in"))),
        (Kind::INGRESS, member, ingress(hostname(random), on_group.then_some("in"))),
        (Kind::SERVICE, "shop/db", egress(&target, on_group.then_some("out"))),
        (ProxyGroupPolicy::KIND, "shop/groups", json!({ "spec": groups })),
    ]
}

/// One way to write a Gateway, a route of each kind, and what those refer to.
fn gateway_api(random: &mut Rng) -> Vec<Manifest> {
    let name = if usually(random) { "gw" } else { hostname(random) };
    let gateway = json!({
        "metadata": { "annotations": { "tailscale.com/proxy-group": "in", "tailscale.com/hostname": name } },
        "spec": { "gatewayClassName": "ours", "listeners": [
            { "name": "http", "protocol": "HTTP", "port": random.choice([80, 8080]) },
            { "name": "tcp", "protocol": "TCP", "port": 22 },
        ] },
    });
    let backend = if random.bool() {
        json!({ "name": "web", "port": 80 })
    } else {
        json!({ "name": "api", "namespace": "team", "port": 80 })
    };
    let route = |rule: Value| json!({ "spec": { "parentRefs": [{ "name": "gw" }], "rules": [rule] } });
    let to_backend = route(json!({ "backendRefs": [backend] }));
    let by_path =
        route(json!({ "matches": [{ "path": { "value": random.choice(["/", "/a"]) } }], "backendRefs": [backend] }));
    let from = json!({ "group": "gateway.networking.k8s.io", "kind": random.choice(["HTTPRoute", "TCPRoute"]), "namespace": "shop" });
    let grant = json!({ "from": [from], "to": [{ "group": "", "kind": "Service" }] });
    let verified = json!({ "group": "", "kind": "Service", "name": if usually(random) { "other" } else { "web" } });
    vec![
        (Gateway::KIND, "shop/gw", gateway),
        (HttpRoute::KIND, random.choice(["shop/r1", "shop/r2"]).unwrap(), by_path),
        (TcpRoute::KIND, "shop/r", to_backend.clone()),
        (GrpcRoute::KIND, "shop/r", to_backend.clone()),
        (TlsRoute::KIND, "shop/r", to_backend.clone()),
        (UdpRoute::KIND, "shop/r", to_backend),
        (ReferenceGrant::KIND, "team/grant", json!({ "spec": grant })),
        (BackendTlsPolicy::KIND, "shop/verify", json!({ "spec": { "targetRefs": [verified] } })),
    ]
}

fn manifests(cluster: &TestCluster, random: &mut Rng) -> Vec<Manifest> {
    [platform(cluster, random), apps(random), gateway_api(random)].concat()
}

fn apply(cluster: &TestCluster, (kind, name, fields): Manifest) -> String {
    let description = format!("apply {kind} {name} {fields}");
    cluster.apply(kind, name, fields);
    description
}

fn delete(cluster: &TestCluster, kind: Kind, name: &str) -> String {
    cluster.delete(kind, name);
    format!("delete {kind} {name}")
}

/// Applies or deletes a user's object, deletes a child, or lets the rest of the world act. Returns what it did.
fn change(cluster: &TestCluster, random: &mut Rng) -> String {
    let manifests = manifests(cluster, random);
    let manifest = random.choice(manifests).unwrap();
    let mut children =
        cluster.cache.read(|view| Vec::from_iter(view.everything().filter(|it| it.owner().is_some()).cloned()));
    children.sort_by_key(|child| (child.kind, child.name()));
    match (random.u8(..12), random.choice(&children)) {
        (0, _) => delete(cluster, manifest.0, manifest.1),
        (1, Some(child)) => delete(cluster, child.kind, &child.meta.name),
        (2 | 3, _) => format!("run Pods: {}", cluster.run_pods()),
        (4, _) => {
            let is_ready = usually(random);
            cluster.set_endpoint("shop/web", is_ready);
            format!("shop/web has a ready endpoint: {is_ready}")
        }
        (5, _) => {
            cluster.poll();
            "poll the tailnet".into()
        }
        _ => apply(cluster, manifest),
    }
}

#[test]
fn the_property_writes_objects_of_every_kind() {
    let manifests = manifests(&TestCluster::new(), &mut Rng::with_seed(1));
    let written = BTreeSet::from_iter(manifests.into_iter().map(|(kind, ..)| kind));
    let left_out = Vec::from_iter(kinds::ALL.descriptors().map(|it| it.kind).filter(|kind| !written.contains(kind)));
    assert_eq!(left_out, []);
}

#[test]
fn once_the_queues_are_empty_planning_everything_afresh_writes_nothing() {
    let (mut random, cases) = super::property(8);
    let mut devices = 0;
    let mut names = 0;
    let mut healths = BTreeSet::new();
    for case in 0..cases {
        let cluster = TestCluster::polling();
        let login = cluster.tailnet.state();
        cluster.write_files("login", &[("client_id", login.client_id), ("client_secret", login.client_secret)]);
        let mut history = Vec::new();
        // A route is served only once much else is in place, which single changes would seldom bring about.
        if case % 2 == 0 {
            history.extend(manifests(&cluster, &mut random).into_iter().map(|manifest| apply(&cluster, manifest)));
            cluster.settle();
        }

        for _ in 0..CHANGES_PER_CASE {
            history.push(change(&cluster, &mut random));
            // Some changes come while the last is still being worked on.
            if random.u8(..3) == 0 {
                for _ in 0..random.u8(..8) {
                    cluster.step();
                }
                continue;
            }
            cluster.drain();
            assert_eq!(cluster.fresh_writes(), [""; 0], "case {case}, after:\n{}", history.join("\n"));
            // Only another release leaves something to inherit, unless a kind has forgotten an input of its template.
            let inherited = cluster.cache.read(|view| Inherited::all(view).len());
            assert_eq!(inherited, 0, "case {case}, after:\n{}", history.join("\n"));
            for object in [Gateway::KIND, HttpRoute::KIND].into_iter().flat_map(|kind| cluster.all(kind)) {
                healths.extend(object.meta.annotation(HEALTH).map(|health| format!("{} {health}", object.kind)));
            }
        }
        devices += cluster.tailnet.state().devices.len();
        names += cluster.tailnet.state().services.len();
    }
    assert!(devices > cases && names > 0, "the cases came to only {devices} devices and {names} names");
    assert!(healths.contains("Gateway Ready") && healths.len() > 4, "the Gateway API came only to {healths:?}");
}
