//! The entries of an egress group, when another release wrote them or the group is full.

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{ChildMeta, Kind};
use tailkeeper_tailscale::proxy::egress::KEY;

use super::cluster::{TestCluster, egress, group};
use crate::base::{Cause, labels};
use crate::cache::{Body, ConfigMap};

const MAP: &str = "pg-egress-config";

fn running_group() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("egress", 1));
    cluster.settle();
    cluster
}

fn member(cluster: &TestCluster, name: &str, ports: &[i32]) {
    let annotations = json!({ "tailscale.com/proxy-group": "pg", "tailscale.com/tailnet-ip": "100.64.9.9" });
    let ports = Value::from_iter(ports.iter().map(|port| json!({ "name": format!("p{port}"), "port": port })));
    let spec = json!({ "type": "ExternalName", "externalName": "placeholder", "ports": ports });
    cluster.apply(
        Kind::SERVICE,
        &format!("shop/{name}"),
        json!({ "metadata": { "annotations": annotations }, "spec": spec }),
    );
}

/// A front as a former operator left it. Without a [`member`] of that name, its entry is not ours to change.
fn front(cluster: &TestCluster, name: &str) {
    let mut all = labels::children_of("svc", name);
    all.extend(labels::from([
        (labels::PARENT_NAMESPACE, "shop"),
        (labels::PROXY_GROUP, "pg"),
        (labels::SERVICE_TYPE, "egress"),
    ]));
    let metadata = json!({ "labels": all });
    cluster.apply(Kind::SERVICE, &format!("ts-{name}"), json!({ "metadata": metadata, "spec": {} }));
}

/// Takes match ports and their target ports.
fn entry(name: &str, ports: impl IntoIterator<Item = (i32, i32)>) -> Value {
    let map = |(port, target)| json!({ "protocol": "TCP", "matchPort": port, "targetPort": target });
    json!({
        "healthCheckEndpoint": format!("http://ts-{name}.tailscale.svc.cluster.local:9002/healthz"),
        "tailnetTarget": { "ip": "100.64.9.9", "fqdn": "" }, "ports": Value::from_iter(ports.into_iter().map(map)),
    })
}

fn store(cluster: &TestCluster, config: &Value) {
    let map = ChildMeta::default().child(Kind::CONFIG_MAP, MAP).files([(KEY, config.to_string())]);
    cluster.apply(Kind::CONFIG_MAP, MAP, map.body);
}

fn settled(cluster: &TestCluster) -> Value {
    cluster.drain();
    let map = cluster.get(Kind::CONFIG_MAP, MAP).unwrap().body::<ConfigMap>().unwrap();
    serde_json::from_slice(map.binary_data.get(KEY).unwrap()).unwrap()
}

#[test]
fn stored_ports_stay_whatever_their_range_and_a_shared_one_stays_with_the_older() {
    let cluster = running_group();
    for name in ["older", "newer"] {
        member(&cluster, name, &[80, 443]);
        front(&cluster, name);
    }
    let older = entry("older", [(4000, 80), (27_000, 443)]);
    store(&cluster, &json!({ "shop-older": older, "shop-newer": entry("newer", [(27_000, 80), (61_000, 443)]) }));
    let newer = entry("newer", [(10_000, 80), (61_000, 443)]);
    assert_eq!(settled(&cluster), json!({ "shop-older": older, "shop-newer": newer }));
}

#[test]
fn entries_of_other_releases_outlast_a_rewrite() {
    let cluster = running_group();
    let mut stored = json!({
        "shop-quic": entry("quic", [(10_000, 443)]), "shop-old": entry("old", [(10_001, 80)]),
        "shop-db": entry("db", [(10_002, 5432)]), "shop-gone": entry("gone", [(10_003, 80)]),
    });
    stored["shop-quic"]["ports"][0]["protocol"] = json!("QUIC");
    stored["shop-old"]["healthCheckEndpoint"] = json!("");
    stored["shop-db"]["weight"] = json!(2);
    ["quic", "old", "db"].into_iter().for_each(|name| front(&cluster, name));
    store(&cluster, &stored);
    member(&cluster, "db", &[5432, 5433]);

    stored.as_object_mut().unwrap().remove("shop-gone");
    stored["shop-db"]["ports"] = entry("db", [(10_002, 5432), (10_004, 5433)])["ports"].take();
    assert_eq!(settled(&cluster), stored);
}

#[test]
fn a_full_group_names_its_limit_keeps_serving_and_takes_the_service_when_there_is_room() {
    let mut heavy = entry("big", [(10_001, 80)]);
    heavy["notes"] = json!("x".repeat(960 * 1024));
    let many = entry("big", (10_001..=29_999).map(|port| (port, port)));
    for (big, limit) in [(heavy, "960 KiB"), (many, "20000 ports")] {
        let cluster = running_group();
        ["big", "db"].into_iter().for_each(|name| front(&cluster, name));
        let mut stored = json!({ "shop-big": big, "shop-db": entry("db", [(10_000, 5432)]) });
        store(&cluster, &stored);
        member(&cluster, "db", &[5432, 5433]);
        member(&cluster, "late", &[80]);
        assert!(settled(&cluster) == stored, "{limit}");
        for service in ["shop/db", "shop/late"] {
            let status = cluster.get(Kind::SERVICE, service).unwrap().json()["status"].to_string();
            assert!(status.contains("ProxyGroup pg is full") && status.contains(limit), "{status}");
            assert_eq!(cluster.problem(Kind::SERVICE, service), Some(Cause::GroupFull));
        }

        // With no port left in the range, it reuses its own.
        member(&cluster, "db", &[5433]);
        stored["shop-db"] = entry("db", [(if limit == "960 KiB" { 10_002 } else { 10_000 }, 5433)]);
        assert!(settled(&cluster) == stored, "{limit}");

        cluster.delete(Kind::SERVICE, "ts-big");
        assert_eq!(settled(&cluster)["shop-late"]["ports"][0]["targetPort"], 80, "{limit}");
    }
}

#[test]
fn a_namespace_leaves_a_tenth_of_the_group_to_the_others_and_can_always_close_a_port() {
    for is_suspended in ["false", "true"] {
        let cluster = running_group();
        let mut big = entry("big", [(10_000, 80)]);
        big["notes"] = json!("x".repeat(900 * 1024));
        for (name, ports) in [("big", &[80][..]), ("small", &[80, 82, 83])] {
            front(&cluster, name);
            member(&cluster, name, ports);
        }
        let annotations = json!({ tailkeeper_api::annotations::SUSPEND: is_suspended });
        cluster.apply(Kind::SERVICE, "shop/big", json!({ "metadata": { "annotations": annotations } }));
        store(&cluster, &json!({ "shop-big": big, "shop-small": entry("small", [(10_001, 80), (10_002, 81)]) }));
        for service in ["shop/late", "other/late"] {
            cluster.apply(Kind::SERVICE, service, egress("db.tail1.ts.net", Some("pg")));
        }
        let config = settled(&cluster);
        assert_eq!(Vec::from_iter(config.as_object().unwrap().keys()), ["other-late", "shop-big", "shop-small"]);
        assert_eq!(config["shop-small"], entry("small", [(10_001, 80)]));
        assert_eq!(cluster.problem(Kind::SERVICE, "shop/late"), Some(Cause::GroupFull));
    }
}

/// Gives the only front these cluster IPs, has the group's replica confirm its entry, and returns the front's name.
fn connect(cluster: &TestCluster, cluster_ips: &[&str]) -> String {
    let services = settled(cluster);
    let front = cluster.names(Kind::SERVICE).into_iter().find(|name| name.starts_with("ts-")).unwrap();
    cluster.apply(Kind::SERVICE, &front, json!({ "spec": { "clusterIPs": cluster_ips } }));
    cluster.write_files("pg-0", &[(KEY, json!({ "podIPv4": "10.244.0.0", "services": services }).to_string())]);
    cluster.drain();
    front
}

#[test]
fn a_target_address_of_a_family_that_the_cluster_lacks_is_named() {
    for (target, is_missing) in [("100.64.9.9", false), ("fd7a:115c:a1e0::9", true)] {
        let cluster = running_group();
        member(&cluster, "db", &[80]);
        let annotations = json!({ "tailscale.com/tailnet-ip": target });
        cluster.apply(Kind::SERVICE, "shop/db", json!({ "metadata": { "annotations": annotations } }));
        connect(&cluster, &["10.96.0.7"]);

        let mut alone = egress("db.tail1.ts.net", None);
        alone["metadata"]["annotations"] = annotations;
        cluster.apply(Kind::SERVICE, "shop/alone", alone);
        cluster.settle();
        for service in ["shop/db", "shop/alone"] {
            let problem = cluster.problem(Kind::SERVICE, service);
            assert_eq!(problem == Some(Cause::TargetFamilyMissing), is_missing, "{service} to {target}: {problem:?}");
        }
    }
}

#[test]
fn a_pod_that_was_unready_leaves_the_slices_when_its_node_is_lost() {
    let cluster = running_group();
    member(&cluster, "db", &[80]);
    let slice = format!("{}-ipv4", connect(&cluster, &["10.96.0.7"]));
    let unready = json!({ "conditions": [{ "type": "Ready", "status": "False", "reason": "ContainersNotReady" }] });
    cluster.apply(Kind::POD, "pg-0", json!({ "spec": { "nodeName": "n" }, "status": unready }));
    for (node_ready, is_listed) in [("True", true), ("Unknown", false), ("True", true)] {
        let status = json!({ "conditions": [{ "type": "Ready", "status": node_ready }] });
        cluster.apply(Kind::NODE, "n", json!({ "status": status }));
        cluster.drain();
        let endpoints = cluster.get(Kind::ENDPOINT_SLICE, &slice).unwrap().json()["endpoints"].to_string();
        assert_eq!(endpoints.contains("10.244.0.0"), is_listed, "{node_ready}: {endpoints}");
    }
}
