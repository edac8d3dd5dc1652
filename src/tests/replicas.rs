//! A replica's life: its key, its device and its Secrets.

use serde_json::json;
use tailkeeper_api::{Connector, PeerRelay, ProxyGroup, Recorder, Tailnet};
use tailkeeper_engine::Kind;
use tailkeeper_sandbox::KeyState;

use super::cluster::{TestCluster, exposed, group, ingress};
use crate::cache::Body;

fn devices(cluster: &TestCluster) -> Vec<String> {
    let mut devices = Vec::from_iter(cluster.tailnet.state().devices.into_values());
    devices.sort_by_key(|device| device.name.clone());
    devices
        .iter()
        .map(|device| format!("{} {}", device.name.split('.').next().unwrap(), device.tags.join(",")))
        .collect()
}

fn unspent_keys(cluster: &TestCluster) -> usize {
    cluster.tailnet.state().keys.iter().filter(|key| key.state == KeyState::Unused).count()
}

fn running_group() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 2));
    cluster.settle();
    cluster
}

#[test]
fn devices_and_keys_follow_what_happens_to_a_running_group() {
    let both: &[&str] = &["pg-0 tag:k8s", "pg-1 tag:k8s"];
    type Row = (&'static str, fn(&TestCluster), &'static [&'static str], usize);
    let rows: [Row; 9] = [
        ("nothing", |_| {}, both, 2),
        ("a Pod is replaced", |it| it.delete(Kind::POD, "pg-1"), both, 2),
        (
            "it grows",
            |it| it.apply(ProxyGroup::KIND, "pg", group("ingress", 3)),
            &["pg-0 tag:k8s", "pg-1 tag:k8s", "pg-2 tag:k8s"],
            3,
        ),
        ("it shrinks", |it| it.apply(ProxyGroup::KIND, "pg", group("ingress", 1)), &["pg-0 tag:k8s"], 2),
        (
            "it is retagged",
            |it| it.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "tags": ["tag:b"] } })),
            &["pg-0 tag:b", "pg-1 tag:b"],
            2,
        ),
        ("a proxy asks for a key", |it| it.expire("pg-1"), both, 3),
        ("a config Secret is lost", |it| it.delete(Kind::SECRET, "pg-1-config"), both, 3),
        ("it is deleted", |it| it.delete(ProxyGroup::KIND, "pg"), &[], 2),
        (
            "it is deleted after its state",
            |it| {
                [(Kind::SECRET, "pg-0"), (Kind::SECRET, "pg-1"), (ProxyGroup::KIND, "pg")]
                    .into_iter()
                    .for_each(|(kind, name)| it.delete(kind, name))
            },
            &[],
            2,
        ),
    ];
    for (event, change, expected, minted) in rows {
        let cluster = running_group();
        change(&cluster);
        cluster.settle();
        assert_eq!(devices(&cluster), expected, "{event}");
        assert_eq!((cluster.tailnet.state().keys.len(), unspent_keys(&cluster)), (minted, 0), "{event}");
        // The Pod that stays still mounts the removed replica's config Secret.
        let emptied = usize::from(event == "it shrinks");
        assert_eq!(cluster.names(Kind::SECRET).len(), 2 * expected.len() + 1 + emptied, "{event}");
    }
}

#[test]
fn a_device_and_its_secrets_stay_until_the_pod_has_stopped() {
    let cluster = running_group();
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    cluster.drain();
    let is_granted = || cluster.get(Kind::ROLE, "pg").unwrap().json()["rules"].to_string().contains("pg-1");
    assert!(devices(&cluster).len() == 2 && cluster.get(Kind::SECRET, "pg-1").is_some() && is_granted());
    cluster.settle();
    assert!(devices(&cluster).len() == 1 && cluster.get(Kind::SECRET, "pg-1").is_none() && !is_granted());
}

#[test]
fn a_key_that_no_pod_spent_is_revoked() {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("egress", 2));
    cluster.drain();
    assert_eq!(unspent_keys(&cluster), 2);
    cluster.delete(ProxyGroup::KIND, "pg");
    cluster.drain();
    assert_eq!((unspent_keys(&cluster), cluster.names(ProxyGroup::KIND).len()), (0, 0));
}

#[test]
fn every_kind_takes_its_devices_and_facts_with_it() {
    let cluster = TestCluster::new();
    let (tailnet, facts) = (cluster.tailnet.state(), || cluster.cache.read(|view| view.sizes().facts));
    cluster.write_files("login", &[("client_id", tailnet.client_id), ("client_secret", tailnet.client_secret)]);
    cluster.settle();
    let at_first = facts();
    let parents = [
        (
            Tailnet::KIND,
            "second",
            json!({ "spec": { "loginUrl": cluster.tailnet.url(), "credentials": { "secretName": "login" } } }),
        ),
        (ProxyGroup::KIND, "pg", json!({ "spec": { "type": "egress", "replicas": 1, "tailnet": "second" } })),
        (Connector::KIND, "exit", json!({ "spec": { "exitNode": true } })),
        (PeerRelay::KIND, "relay", json!({ "spec": {} })),
        (Recorder::KIND, "recorder", json!({ "spec": { "enableUI": true } })),
        (Kind::SERVICE, "shop/web", exposed("web", None)),
        (Kind::INGRESS, "shop/site", ingress("site", None)),
    ];
    parents.iter().for_each(|(kind, name, fields)| cluster.apply(*kind, name, fields.clone()));
    cluster.settle();
    assert!(devices(&cluster).len() == 6 && facts() > at_first + parents.len(), "{:?}", devices(&cluster));
    parents.iter().for_each(|(kind, name, _)| cluster.delete(*kind, name));
    cluster.settle();
    assert_eq!((devices(&cluster), facts()), (Vec::new(), at_first));
    assert_eq!(cluster.names(Kind::SECRET), ["login", "tailkeeper-seal"]);
}
