//! What admission writes into an object.

use serde_json::{Value, json};
use tailkeeper_rules::{Settings, defaults};

use crate::support::{custom, kind_of, service};

fn mutated(manifest: &Value, old: Option<&Value>) -> Value {
    let mut result = manifest.clone();
    json_patch::patch(&mut result, &defaults(kind_of(manifest).unwrap(), manifest, old, &Settings::default())).unwrap();
    result
}

#[test]
fn absent_fields_are_filled_and_all_others_kept() {
    for (kind, given, expected) in [
        ("ProxyGroup", json!({"type": "egress", "new": [1]}), json!({"type": "egress", "new": [1], "replicas": 2})),
        ("ProxyGroup", json!({"type": "egress", "replicas": 0}), json!({"type": "egress", "replicas": 0})),
        (
            "ProxyGroup",
            json!({"type": "kube-apiserver"}),
            json!({"type": "kube-apiserver", "replicas": 2, "kubeAPIServer": {"mode": "auth"}}),
        ),
        (
            "ProxyGroup",
            json!({"type": "kube-apiserver", "kubeAPIServer": {"hostname": "k"}}),
            json!({"type": "kube-apiserver", "replicas": 2, "kubeAPIServer": {"hostname": "k", "mode": "auth"}}),
        ),
        ("Connector", json!({"replicas": null}), json!({"replicas": 1})),
        ("DNSConfig", json!({"nameserver": {}}), json!({"nameserver": {"replicas": 1}})),
        ("DNSConfig", json!({}), json!({})),
        ("Recorder", json!({}), json!({"tags": ["tag:k8s"]})),
        ("Recorder", json!({"tags": []}), json!({"tags": []})),
    ] {
        assert_eq!(mutated(&custom(kind, "x", given), None), custom(kind, "x", expected));
    }
}

#[test]
fn an_update_that_leaves_the_spec_alone_gets_no_defaults() {
    let stored = custom("Connector", "x", json!({"exitNode": true}));
    assert_eq!(mutated(&stored, Some(&stored)), stored);
    assert_eq!(mutated(&custom("Connector", "x", json!({"appConnector": {}})), Some(&stored))["spec"]["replicas"], 1);
}

#[test]
fn only_a_placeholder_gives_way_to_the_operators_external_name() {
    const OURS: &str = "ts-db-x7k2p.tailscale.svc.cluster.local";
    const NEXT: &str = "ts-db-m4n8q.tailscale.svc.cluster.local";
    let egress = &[("tailnet-ip", "100.64.0.1")][..];
    let on_group = &[("tailnet-ip", "100.64.0.1"), ("proxy-group", "g")][..];
    let named =
        |annotations, name| service("a", "db", annotations, json!({"type": "ExternalName", "externalName": name}));
    for (old, new, expected) in [
        (named(egress, OURS), named(egress, "placeholder"), OURS),
        (named(on_group, OURS), named(on_group, "unused"), OURS),
        (named(egress, OURS), named(egress, NEXT), NEXT),
        (named(egress, "placeholder"), named(egress, "unused"), "unused"),
        (named(egress, OURS), named(&[], "db.example.com"), "db.example.com"),
        (named(&[], OURS), named(egress, "placeholder"), "placeholder"),
    ] {
        assert_eq!(mutated(&new, Some(&old))["spec"]["externalName"], expected);
    }
}

#[test]
fn a_standalone_egress_service_that_was_written_with_a_cluster_ip_stays_on_its_proxy() {
    let egress = &[("tailnet-ip", "100.64.0.1")][..];
    let redirected = json!({"type": "ExternalName", "externalName": "ts-db-x7k2p.tailscale.svc.cluster.local"});
    let stored = service("a", "db", egress, redirected);
    let written = json!({"type": "ClusterIP", "selector": {"app": "db"}});
    assert_eq!(mutated(&service("a", "db", egress, written.clone()), Some(&stored)), stored);
    assert_eq!(mutated(&service("a", "db", egress, json!({"type": "ClusterIP"})), Some(&stored)), stored);

    for left_alone in [
        service("a", "db", &[], written.clone()),
        service("a", "db", &[("tailnet-ip", "100.64.0.1"), ("proxy-group", "g")], written),
        service("a", "db", egress, json!({"type": "ClusterIP", "clusterIP": "None"})),
        service("a", "db", egress, json!({"type": "ClusterIP", "ipFamilyPolicy": "SingleStack"})),
        service("a", "db", egress, json!({"type": "NodePort"})),
    ] {
        assert_eq!(mutated(&left_alone, Some(&stored)), left_alone);
    }
}
