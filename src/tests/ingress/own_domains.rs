//! Which own domains a group serves, and with which certificate. The lab shows that real proxies do.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tailkeeper_api::annotations::{CERTIFICATES, SUSPEND};
use tailkeeper_api::{ProxyGroup, TenantPolicy};
use tailkeeper_engine::Kind;
use tailkeeper_sandbox::Authority;

use crate::base::Cause;
use crate::cache::{Body, Secret};
use crate::tests::cluster::TestCluster;
use crate::tests::gateway::serve_config;
use crate::tests::paths::{GUARDED, INGRESS, serving};

const SOURCE: &str = "wildcard";
const DOMAIN: &str = "x.corp.example";

/// Stores a certificate for 90 days that has so many left.
fn issue(cluster: &TestCluster, authority: &Authority, days_left: i64) {
    let end = Timestamp::now() + SignedDuration::from_hours(24 * days_left);
    cluster.write_files(SOURCE, &authority.issue("*.corp.example", end).unwrap());
}

fn annotate_group(cluster: &TestCluster, key: &str, value: Option<&str>) {
    cluster.apply(ProxyGroup::KIND, "pg", json!({ "metadata": { "annotations": { key: value } } }));
    cluster.settle();
}

fn set_host(cluster: &TestCluster, host: &str) {
    cluster.apply(Kind::INGRESS, INGRESS, json!({ "spec": { "tls": [{ "hosts": [host] }] } }));
    cluster.settle();
}

/// A group of one that serves `DOMAIN`.
fn serving_domain(days_left: i64) -> (TestCluster, Authority) {
    let (cluster, authority) = (serving(Some("pg"), &GUARDED), Authority::new("first").unwrap());
    issue(&cluster, &authority, days_left);
    annotate_group(&cluster, CERTIFICATES, Some(SOURCE));
    // The Pod must start with the CA, and nothing rolls Pods out in memory.
    cluster.delete(Kind::POD, "pg-0");
    set_host(&cluster, DOMAIN);
    (cluster, authority)
}

/// The own domains that the group's config lists.
fn listed(cluster: &TestCluster) -> String {
    cluster.settle();
    let config = serve_config(cluster);
    let hosts = config["AllowFunnel"].as_object().into_iter().flat_map(|hosts| hosts.keys());
    Vec::from_iter(hosts.map(|host| host.split(':').next().unwrap())).join(" ")
}

fn certificate_in(cluster: &TestCluster, secret: &str) -> Option<String> {
    cluster.get(Kind::SECRET, secret)?.body::<Secret>()?.data.text("tls.crt").map(str::to_owned)
}

fn assert_nothing_left(cluster: &TestCluster) {
    assert_eq!(listed(cluster), "");
    assert_eq!(certificate_in(cluster, DOMAIN), None);
}

#[test]
fn a_covered_host_gets_a_copy_that_proxies_can_only_read_and_addresses_for_dns() {
    let (cluster, _) = serving_domain(80);
    assert_eq!(listed(&cluster), DOMAIN);
    assert_eq!(certificate_in(&cluster, DOMAIN), certificate_in(&cluster, SOURCE));
    let rules = cluster.get(Kind::ROLE, DOMAIN).unwrap().json()["rules"].take();
    assert_eq!((&rules[0]["verbs"], &rules[0]["resourceNames"]), (&json!(["get"]), &json!([DOMAIN])));
    assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), None);
    assert_eq!(cluster.fresh_writes(), [""; 0]);

    let published = cluster.get(Kind::INGRESS, INGRESS).unwrap().status::<Value>()["loadBalancer"]["ingress"].take();
    assert_eq!(published[0]["hostname"], "x.tail1.ts.net");
    assert_eq!(published[1]["ip"], cluster.tailnet.service("svc:x").unwrap()["addrs"][0]);
    // Funnel reaches only what a device serves under its own name.
    let config = serve_config(&cluster);
    assert_eq!((&config["TCP"], &config["Web"]), (&Value::Null, &Value::Null));
}

#[test]
fn without_the_annotation_a_domain_is_ignored_as_before() {
    let cluster = serving(Some("pg"), &GUARDED);
    issue(&cluster, &Authority::new("first").unwrap(), 80);
    set_host(&cluster, DOMAIN);
    assert_nothing_left(&cluster);
    assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), None);
}

#[test]
fn a_domain_goes_with_its_host_its_object_or_the_groups_annotation() {
    let changes: [fn(&TestCluster); 3] = [
        |cluster| set_host(cluster, "x"),
        |cluster| cluster.delete(Kind::INGRESS, INGRESS),
        |cluster| annotate_group(cluster, CERTIFICATES, None),
    ];
    for change in changes {
        let (cluster, _) = serving_domain(80);
        change(&cluster);
        assert_nothing_left(&cluster);
    }
}

#[test]
fn a_suspended_group_closes_a_domain_too() {
    let (cluster, _) = serving_domain(80);
    annotate_group(&cluster, SUSPEND, Some("true"));
    assert_eq!(listed(&cluster), DOMAIN);
    set_host(&cluster, "x");
    assert_eq!(listed(&cluster), "");
}

#[test]
fn a_host_that_no_certificate_covers_is_a_fault_and_keeps_its_tailnet_name() {
    let (cluster, _) = serving_domain(80);
    set_host(&cluster, "x.other.example");
    assert_nothing_left(&cluster);
    assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), Some(Cause::Invalid));
    assert!(serve_config(&cluster)["Services"]["svc:x"].is_object());
}

#[test]
fn a_renewal_reaches_the_copy_and_restarts_the_pod_once() {
    let (cluster, authority) = serving_domain(40);
    issue(&cluster, &authority, 88);
    cluster.drain();
    assert_eq!(certificate_in(&cluster, DOMAIN), certificate_in(&cluster, SOURCE));
    assert_eq!(cluster.names(Kind::POD), [""; 0]);

    cluster.run_pods();
    cluster.drain();
    assert_eq!(cluster.names(Kind::POD), ["pg-0"]);
}

#[test]
fn a_source_that_is_broken_or_missing_leaves_the_copy_served() {
    let faults: [fn(&TestCluster); 3] = [
        |cluster| cluster.delete(Kind::SECRET, SOURCE),
        |cluster| cluster.write_files(SOURCE, &[("tls.key", "no key")]),
        |cluster| cluster.write_files(SOURCE, &[("ca.crt", Authority::new("another").unwrap().pem())]),
    ];
    for fault in faults {
        let (cluster, _) = serving_domain(80);
        let served = certificate_in(&cluster, DOMAIN);
        fault(&cluster);
        assert_eq!(listed(&cluster), DOMAIN);
        assert_eq!(certificate_in(&cluster, DOMAIN), served);
    }
}

#[test]
fn an_overdue_certificate_is_a_fault_and_an_expired_one_is_not_served() {
    for (days_left, domains, cause) in [(10, DOMAIN, Cause::CertificateOverdue), (-1, "", Cause::CertificateExpired)] {
        let (cluster, _) = serving_domain(days_left);
        assert_eq!((listed(&cluster).as_str(), cluster.problem(Kind::INGRESS, INGRESS)), (domains, Some(cause)));
    }
}

#[test]
fn a_tenant_gets_only_a_domain_that_is_granted() {
    let (cluster, _) = serving_domain(80);
    set_host(&cluster, "x");
    cluster.apply(Kind::NAMESPACE, "shop", json!({}));
    let grant = |domain: &str| {
        let spec = json!({ "namespaceSelector": {}, "proxyGroups": ["pg"], "hostnames": ["x"], "domains": [domain] });
        cluster.apply(TenantPolicy::KIND, "teams", json!({ "spec": spec }));
        cluster.settle();
    };
    grant("{namespace}.corp.example");
    set_host(&cluster, DOMAIN);
    assert_nothing_left(&cluster);

    grant("*.corp.example");
    assert_eq!(listed(&cluster), DOMAIN);
}

#[test]
fn a_source_that_is_no_longer_named_is_not_served_while_another_is_missing() {
    let (cluster, _) = serving_domain(80);
    annotate_group(&cluster, CERTIFICATES, Some("absent"));
    assert_nothing_left(&cluster);
}

#[test]
fn a_source_with_the_name_of_its_host_is_a_fault_and_is_left_alone() {
    let cluster = serving(Some("pg"), &GUARDED);
    let files = Authority::new("first").unwrap().issue(DOMAIN, Timestamp::now() + SignedDuration::from_hours(2000));
    cluster.write_files(DOMAIN, &files.unwrap());
    let source = certificate_in(&cluster, DOMAIN);
    annotate_group(&cluster, CERTIFICATES, Some(DOMAIN));
    set_host(&cluster, DOMAIN);
    assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), Some(Cause::Invalid));
    assert_eq!((listed(&cluster).as_str(), certificate_in(&cluster, DOMAIN)), ("", source));
}
