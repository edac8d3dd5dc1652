//! What the cluster's side says of an object: its backends, its certificate, its Pods' Nodes and what it waits for.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tailkeeper_api::{Connector, ProxyClass, ProxyGroup};
use tailkeeper_engine::Kind;
use tailkeeper_sandbox::certificate;

use super::cluster::{TestCluster, exposed, group, ingress};
use crate::base::Cause;
use crate::cache::Body;
use crate::records::health::{self, HEALTH};
use crate::records::stored;

const DOMAIN: &str = "x.tail1.ts.net";

#[track_caller]
fn assert_health(cluster: &TestCluster, kind: Kind, name: &str, expected: &str) {
    cluster.settle();
    assert_eq!(cluster.get(kind, name).unwrap().meta.annotation(HEALTH), Some(expected));
}

/// A certificate for 90 days that has so many left.
fn with_days_left(days: i64) -> [String; 2] {
    let end = Timestamp::now() + SignedDuration::from_hours(24 * days);
    certificate(DOMAIN, end - SignedDuration::from_hours(24 * 90)..end).unwrap()
}

/// The Ingress `shop/i`, which is served and has a backend without endpoints.
fn with_ingress(on: Option<&str>) -> TestCluster {
    let cluster = TestCluster::new();
    on.inspect(|name| cluster.apply(ProxyGroup::KIND, name, group("ingress", 1)));
    cluster.apply(
        Kind::SERVICE,
        "shop/web",
        json!({ "spec": { "clusterIP": "10.96.0.1", "ports": [{ "port": 80 }] } }),
    );
    cluster.apply(Kind::INGRESS, "shop/i", ingress("x", on));
    cluster.settle();
    if on.is_some() {
        cluster.write_files(DOMAIN, &["tls.crt", "tls.key"].into_iter().zip(with_days_left(80)).collect::<Vec<_>>());
    }
    cluster
}

#[test]
fn an_ingress_is_ready_only_while_each_path_has_a_ready_endpoint_and_keeps_its_address() {
    for on in [None, Some("pg")] {
        let cluster = with_ingress(on);
        assert_health(&cluster, Kind::INGRESS, "shop/i", "NoBackends");
        assert_eq!(stored::addresses(&cluster.get(Kind::INGRESS, "shop/i").unwrap()).len(), 1);
        for (is_ready, expected) in [(true, "Ready"), (false, "NoBackends"), (true, "Ready")] {
            cluster.set_endpoint("shop/web", is_ready);
            assert_health(&cluster, Kind::INGRESS, "shop/i", expected);
        }
        let backend = json!({ "service": { "name": "absent", "port": { "number": 80 } } });
        let rule = json!({ "http": { "paths": [{ "path": "/api", "pathType": "Prefix", "backend": backend }] } });
        cluster.apply(Kind::INGRESS, "shop/i", json!({ "spec": { "rules": [rule] } }));
        assert_health(&cluster, Kind::INGRESS, "shop/i", "NoBackends");
        let problem = health::problem(&cluster.get(Kind::INGRESS, "shop/i").unwrap()).unwrap();
        assert!(problem.message().contains("/api") && problem.message().contains("absent"), "{problem}");
    }
}

#[test]
fn an_exposed_service_has_health_for_as_long_as_it_is_ours() {
    let cluster = TestCluster::new();
    cluster.apply(Kind::SERVICE, "shop/s", exposed("x", None));
    assert_health(&cluster, Kind::SERVICE, "shop/s", "NoBackends");
    let service = || cluster.get(Kind::SERVICE, "shop/s").unwrap();
    assert!(stored::condition(&service(), "TailscaleProxyReady").unwrap().is_true());
    cluster.set_endpoint("shop/s", true);
    assert_health(&cluster, Kind::SERVICE, "shop/s", "Ready");
    let shown = crate::status::health::summary(&service());
    assert_eq!((shown.problem, shown.addresses, shown.tags), (None, vec![DOMAIN.into()], vec!["tag:k8s".into()]));

    let versions = cluster.versions();
    cluster.restart();
    assert_eq!(cluster.versions(), versions);
    let mark = cluster.get(Kind::SERVICE, "shop/s").unwrap().meta.uid.clone();
    cluster.apply(Kind::SERVICE, "shop/s", json!({ "metadata": { "annotations": { "tailscale.com/expose": null } } }));
    cluster.settle();
    // The cache keeps an object's JSON while it has any trace of ours.
    assert_eq!((service().has_json(), &service().meta.uid), (false, &mark));
}

#[test]
fn a_certificate_is_overdue_in_the_last_sixth_of_its_life_unless_only_a_request_renews_it() {
    // The group, or the capability version of a standalone proxy; the days left; and the health.
    for (on, version, days, expected) in [
        (Some("pg"), "", 16, "Ready"),
        (Some("pg"), "", 14, "CertificateOverdue"),
        (Some("pg"), "", -1, "CertificateExpired"),
        (None, "142", 16, "Ready"),
        (None, "142", 14, "CertificateOverdue"),
        (None, "141", 14, "Ready"),
        (None, "141", -1, "CertificateExpired"),
    ] {
        let (cluster, [chain, _]) = (with_ingress(on), with_days_left(days));
        cluster.set_endpoint("shop/web", true);
        match on {
            Some(_) => cluster.write_files(DOMAIN, &[("tls.crt", chain)]),
            None => cluster.write_files(
                &cluster.names(Kind::POD)[0],
                &[(&*format!("{DOMAIN}.crt"), &*chain), ("tailscale_capver", version), ("https_endpoint", DOMAIN)],
            ),
        }
        assert_health(&cluster, Kind::INGRESS, "shop/i", expected);
        // A fault that stops traffic comes first.
        cluster.set_endpoint("shop/web", false);
        assert_health(&cluster, Kind::INGRESS, "shop/i", if days < 0 { expected } else { "NoBackends" });
    }
}

#[test]
fn a_pod_on_a_lost_node_says_so_also_once_it_is_evicted_or_surplus() {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 2));
    cluster.settle();
    let unready = json!({ "conditions": [{ "type": "Ready", "status": "False", "reason": "ContainersNotReady" }] });
    let evicted = json!({ "deletionTimestamp": Timestamp::now(), "deletionGracePeriodSeconds": 30 });
    cluster.apply(Kind::POD, "pg-1", json!({ "metadata": evicted, "spec": { "nodeName": "n" }, "status": unready }));
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), Some(Cause::RollingOut));
    cluster.apply(Kind::NODE, "n", json!({ "status": { "conditions": [{ "type": "Ready", "status": "Unknown" }] } }));
    for replicas in [2, 1] {
        cluster.apply(ProxyGroup::KIND, "pg", group("ingress", replicas));
        cluster.drain();
        assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), Some(Cause::NodeLost));
    }
}

#[test]
fn a_proxy_whose_new_key_is_stored_says_that_it_waits_for_the_mount() {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    cluster.settle();
    cluster.expire("pg-0");
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), Some(Cause::KeyRejected));
    cluster.drain();
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), Some(Cause::WaitingForKey));
    cluster.settle();
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), None);
}

#[test]
fn what_must_be_corrected_is_stalled_and_what_may_yet_come_is_not() {
    let cluster = TestCluster::new();
    cluster.tailnet.edit(|tailnet| tailnet.forbidden_tags.insert("tag:no".into()));
    cluster.apply(ProxyClass::KIND, "bad", json!({ "spec": { "statefulSet": { "labels": { "a b": "c" } } } }));
    cluster.apply(Kind::STATEFUL_SET, "taken", json!({ "spec": {} }));
    for (name, mut spec, cause, condition) in [
        ("mistagged", json!({ "tags": ["tag:no"] }), Cause::TagNotPermitted, "Stalled"),
        ("taken", json!({}), Cause::NameTaken, "Stalled"),
        ("misclassed", json!({ "proxyClass": "bad" }), Cause::ProxyClassInvalid, "Stalled"),
        ("early", json!({ "proxyClass": "absent" }), Cause::ProxyClassMissing, "Reconciling"),
    ] {
        spec["type"] = "ingress".into();
        cluster.apply(ProxyGroup::KIND, name, json!({ "spec": spec }));
        cluster.drain();
        let abnormal = stored::conditions(&cluster.get(ProxyGroup::KIND, name).unwrap());
        let abnormal =
            abnormal.iter().filter(|it| it.is_true()).map(|it| (it.name.as_str(), Cause::from_reason(&it.reason)));
        assert_eq!(Vec::from_iter(abnormal), [(condition, Some(cause))]);
    }
}

#[test]
fn a_deletion_that_waits_for_credentials_says_so_also_before_its_next_pass() {
    for (kind, name, fields) in [
        (Connector::KIND, "c", json!({ "spec": { "exitNode": true } })),
        (Kind::INGRESS, "shop/other", ingress("y", None)),
        (Kind::INGRESS, "shop/other", ingress("y", Some("pg"))),
        (Kind::SERVICE, "shop/other", exposed("y", None)),
        (Kind::SERVICE, "shop/other", exposed("y", Some("pg"))),
    ] {
        let cluster = with_ingress(Some("pg"));
        cluster.apply(kind, name, fields.clone());
        cluster.settle();
        cluster.tailnet.edit(|tailnet| tailnet.refuse_credentials = true);
        cluster.delete(kind, name);
        cluster.settle();
        cluster.cache.engine.forget_all_facts();
        assert_eq!(cluster.problem(kind, name), Some(Cause::CredentialsRefused), "{kind} {fields}");
    }
}
