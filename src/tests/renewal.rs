//! When a group's later replicas are replaced for a renewed certificate. The lab shows that real ones need it.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Kind;
use tailkeeper_sandbox::certificate;

use super::cluster::{TestCluster, group, ingress};
use crate::base::Cause;
use crate::cache::Body;
use crate::records::certificates::HeldCertificates;

const DOMAIN: &str = "x.tail1.ts.net";

/// Stores a certificate for 90 days that has so many left.
fn issue(cluster: &TestCluster, days_left: i64) {
    let end = Timestamp::now() + SignedDuration::from_hours(24 * days_left);
    let [chain, key] = certificate(DOMAIN, end - SignedDuration::from_hours(24 * 90)..end).unwrap();
    cluster.write_files(DOMAIN, &[("tls.crt", chain), ("tls.key", key)]);
}

/// Three replicas that may each hold a certificate with so many days left.
fn serving(days_left: i64) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 3));
    cluster.apply(
        Kind::SERVICE,
        "shop/web",
        json!({ "spec": { "clusterIP": "10.96.0.1", "ports": [{ "port": 80 }] } }),
    );
    cluster.set_endpoint("shop/web", true);
    cluster.apply(Kind::INGRESS, "shop/i", ingress("x", Some("pg")));
    cluster.settle();
    issue(&cluster, days_left);
    cluster.settle();
    cluster
}

fn running(cluster: &TestCluster) -> String {
    cluster.drain();
    cluster.names(Kind::POD).join(" ")
}

#[test]
fn later_replicas_are_replaced_one_by_one_in_the_last_week_of_what_they_may_hold() {
    let cluster = serving(5);
    assert_eq!(running(&cluster), "pg-0 pg-1 pg-2", "a new Pod would get the same certificate");
    issue(&cluster, 88);
    for expected in ["pg-0 pg-2", "pg-0 pg-1", "pg-0 pg-1 pg-2"] {
        assert_eq!(running(&cluster), expected);
        cluster.restart();
        assert_eq!(running(&cluster), expected);
        cluster.run_pods();
    }
    assert_eq!(cluster.problem(Kind::INGRESS, "shop/i"), None);
}

#[test]
fn a_renewal_on_time_restarts_nothing_yet() {
    let cluster = serving(29);
    issue(&cluster, 88);
    assert_eq!((running(&cluster).as_str(), cluster.problem(Kind::INGRESS, "shop/i")), ("pg-0 pg-1 pg-2", None));
}

#[test]
fn while_replica_0_is_down_none_is_replaced_and_ready_goes_by_what_they_may_hold() {
    for (days_left, expected) in
        [(5, None), (2, Some(Cause::CertificateOverdue)), (-1, Some(Cause::CertificateExpired))]
    {
        let cluster = serving(days_left);
        let unready = json!({ "status": { "conditions": [{ "type": "Ready", "status": "False" }] } });
        cluster.apply(Kind::POD, "pg-0", unready);
        issue(&cluster, 88);
        assert_eq!(
            (running(&cluster).as_str(), cluster.problem(Kind::INGRESS, "shop/i")),
            ("pg-0 pg-1 pg-2", expected)
        );
    }
}

#[test]
fn a_lost_record_costs_a_restart_and_a_take_over_does_not() {
    for (is_take_over, expected) in [(true, "pg-0 pg-1 pg-2"), (false, "pg-0 pg-2")] {
        let cluster = serving(70);
        let long_ago = json!({ "metadata": { "creationTimestamp": Timestamp::UNIX_EPOCH } });
        cluster.apply(Kind::SECRET, DOMAIN, long_ago);
        cluster.delete(Kind::CONFIG_MAP, &HeldCertificates::config_map_name("pg"));
        for pod in ["pg-1", "pg-2"].into_iter().filter(|_| is_take_over) {
            cluster.apply(Kind::POD, pod, json!({ "metadata": { "annotations": null } }));
        }
        assert_eq!(running(&cluster), expected);
    }
}
