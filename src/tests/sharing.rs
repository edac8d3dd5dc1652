//! Living beside other controllers and other namespaces.

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Kind;

use super::cluster::{TestCluster, group, ingress};
use crate::base::{Cause, managers};
use crate::cache::{Body, ConfigMap};
use crate::records::stored;

fn with_group() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    cluster.settle();
    cluster
}

#[test]
fn a_field_that_keeps_being_changed_is_left_until_the_contest_is_over() {
    type End = fn(&TestCluster);
    let ends: [End; 3] = [
        |it| it.apply(Kind::STATEFUL_SET, "pg", json!({ "spec": { "replicas": 1 } })),
        |it| it.apply(ProxyGroup::KIND, "pg", group("ingress", 2)),
        |it| {
            it.delete(
                Kind::CONFIG_MAP,
                it.names(Kind::CONFIG_MAP).iter().find(|name| name.contains("deviations")).unwrap(),
            )
        },
    ];
    for end in ends {
        let cluster = with_group();
        let replicas = || cluster.get(Kind::STATEFUL_SET, "pg").unwrap().json()["spec"]["replicas"].as_u64().unwrap();
        let scaled = (0..5).map(|_| {
            let metadata = json!({ "managedFields": [{ "manager": "scaler" }] });
            cluster.apply(Kind::STATEFUL_SET, "pg", json!({ "metadata": metadata, "spec": { "replicas": 5 } }));
            cluster.drain();
            replicas()
        });
        assert_eq!(Vec::from_iter(scaled), [1, 1, 1, 5, 5]);
        cluster.restart();
        let group = cluster.get(ProxyGroup::KIND, "pg").unwrap();
        let problem = stored::problem(&group).unwrap();
        assert!(
            problem
                .message()
                .starts_with(r#"the field manager "scaler" keeps changing spec.replicas of StatefulSet pg"#),
            "{problem}"
        );
        end(&cluster);
        cluster.settle();
        assert!(replicas() < 5 && cluster.problem(ProxyGroup::KIND, "pg").is_none());
    }
}

#[test]
fn only_the_official_operators_own_field_managers_count_as_ours() {
    let managers = ["operator", "peerrelay-reconciler", "vault-reconciler"];
    assert_eq!(managers.map(managers::is_our_manager), [true, true, false]);
}

/// Each path takes about 4 KiB of the group's config.
fn site(cluster: &TestCluster, namespace: &str, paths: std::ops::Range<u32>) {
    let backend = json!({ "service": { "name": "web", "port": { "number": 80 } } });
    let path =
        |index| json!({ "path": format!("/{index}/{}", "x".repeat(2000)), "pathType": "Prefix", "backend": backend });
    let mut site = ingress(namespace, Some("pg"));
    (site["spec"]["defaultBackend"], site["spec"]["rules"]) =
        (Value::Null, json!([{ "http": { "paths": Value::from_iter(paths.map(path)) } }]));
    let service = json!({ "spec": { "clusterIP": "10.96.0.8", "ports": [{ "port": 80 }] } });
    cluster.apply(Kind::SERVICE, &format!("{namespace}/web"), service);
    cluster.apply(Kind::INGRESS, &format!("{namespace}/site"), site);
    cluster.settle();
}

#[test]
fn one_namespace_cannot_fill_an_ingress_group_and_a_removal_always_goes_through() {
    let cluster = with_group();
    let state = |namespace: &str| {
        let config = cluster.get(Kind::CONFIG_MAP, "pg-ingress-config").unwrap().body::<ConfigMap>().unwrap();
        let sites: Value =
            serde_json::from_slice(config.binary_data.get("serve-config.json").unwrap_or(b"{}")).unwrap();
        let paths = sites["Services"][format!("svc:{namespace}")].to_string().matches("Proxy").count();
        (paths, cluster.problem(Kind::INGRESS, &format!("{namespace}/site")) == Some(Cause::GroupFull))
    };
    site(&cluster, "big", 0..230);
    assert_eq!(state("big"), (0, true));
    site(&cluster, "big", 0..210);
    site(&cluster, "small", 0..20);
    assert_eq!([state("big"), state("small")], [(210, false), (20, false)]);
    site(&cluster, "big", 1..220);
    site(&cluster, "small", 0..19);
    assert_eq!([state("big"), state("small")], [(209, true), (19, false)]);
    site(&cluster, "big", 1..100);
    assert_eq!(state("big"), (99, false));
}
