//! The property that guards the design: no kind declares what wakes it, so no read may go unnoticed.

use fastrand::Rng;
use serde_json::json;
use tailkeeper_api::{Connector, DnsConfig, PeerRelay, ProxyClass, ProxyGroup, Recorder};
use tailkeeper_engine::Kind;

use super::cluster::{TestCluster, egress, exposed, group, ingress};
use crate::cache::{Body, ObjectExt};
use crate::records::template::Inherited;

const CHANGES_PER_CASE: usize = 40;

/// Applies or deletes a user's object, deletes a child, or lets Pods run. Returns what it did.
fn change(cluster: &TestCluster, random: &mut Rng) -> String {
    let (hostname, replicas) = (random.choice(["x", "y", "z"]).unwrap(), random.u32(..3));
    let (class, on_group) = (random.bool().then_some("class"), random.u8(..4) > 0);
    let member = random.choice(["shop/a", "shop/b"]).unwrap();
    let candidates = [
        (ProxyGroup::KIND, "in", group("ingress", replicas.max(1))),
        (ProxyGroup::KIND, "in", json!({ "spec": { "type": "ingress", "proxyClass": class } })),
        (ProxyGroup::KIND, "out", group("egress", replicas)),
        (
            ProxyGroup::KIND,
            "api",
            json!({ "spec": { "type": "kube-apiserver", "kubeAPIServer": { "mode": "noauth", "hostname": hostname } } }),
        ),
        (ProxyClass::KIND, "class", json!({ "spec": { "metrics": { "enable": random.bool() } } })),
        (
            Connector::KIND,
            "exit",
            json!({ "spec": { "exitNode": true, "proxyClass": class, "tags": [format!("tag:{hostname}")] } }),
        ),
        (PeerRelay::KIND, "relay", json!({ "spec": { "replicas": replicas } })),
        (Recorder::KIND, "recorder", json!({ "spec": { "enableUI": true } })),
        (DnsConfig::KIND, hostname, json!({ "spec": { "nameserver": { "replicas": replicas } } })),
        (Kind::SERVICE, member, exposed(hostname, on_group.then_some("in"))),
        (Kind::INGRESS, member, ingress(hostname, on_group.then_some("in"))),
        (Kind::SERVICE, "shop/db", egress(&format!("{hostname}.tail1.ts.net"), on_group.then_some("out"))),
        (Kind::SERVICE, "shop/web", json!({ "spec": { "clusterIP": format!("10.96.1.{replicas}") } })),
    ];
    let (kind, name, fields) = random.choice(candidates).unwrap();
    let mut children =
        cluster.cache.read(|view| Vec::from_iter(view.everything().filter(|it| it.owner().is_some()).cloned()));
    children.sort_by_key(|child| (child.kind, child.name()));
    let (kind, name) = match (random.u8(..10), random.choice(&children)) {
        (0, _) => (kind, name),
        (1, Some(child)) => (child.kind, child.meta.name.as_str()),
        (2 | 3, _) => return format!("run Pods: {}", cluster.run_pods()),
        _ => {
            cluster.apply(kind, name, fields.clone());
            return format!("apply {kind} {name} {fields}");
        }
    };
    cluster.delete(kind, name);
    format!("delete {kind} {name}")
}

#[test]
fn once_the_queues_are_empty_planning_everything_afresh_writes_nothing() {
    let (mut random, cases) = super::property(8);
    let (mut devices, mut names) = (0, 0);
    for case in 0..cases {
        let (cluster, mut history) = (TestCluster::new(), Vec::new());
        for _ in 0..CHANGES_PER_CASE {
            history.push(change(&cluster, &mut random));
            // Some changes come while the last is still being worked on.
            if random.u8(..3) == 0 {
                (0..random.u8(..8)).for_each(|_| _ = cluster.step());
                continue;
            }
            cluster.drain();
            assert_eq!(cluster.fresh_writes(), [""; 0], "case {case}, after:\n{}", history.join("\n"));
            // Only another release leaves something to inherit, unless a kind has forgotten an input of its template.
            let inherited = cluster.cache.read(|view| Inherited::all(view).len());
            assert_eq!(inherited, 0, "case {case}, after:\n{}", history.join("\n"));
        }
        devices += cluster.tailnet.state().devices.len();
        names += cluster.tailnet.state().services.len();
    }
    assert!(devices > cases && names > 0, "the cases came to only {devices} devices and {names} names");
}
