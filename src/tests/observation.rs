//! What dependants and status make of a group whose replicas fail in different ways.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Kind;

use super::cluster::{TestCluster, exposed, group};
use crate::base::Cause;
use crate::cache::Body;

fn running_group(type_: &str) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group(type_, 2));
    cluster.settle();
    cluster
}

#[test]
fn a_member_gets_its_name_when_a_probation_ends_beside_a_replica_that_stays_down() {
    let cluster = running_group("ingress");
    let ago = |seconds| Timestamp::now() - SignedDuration::from_secs(seconds);
    let crashed = json!({ "name": "tailscale", "state": { "waiting": { "reason": "CrashLoopBackOff" } } });
    let on_probation = json!({
        "state": { "running": { "startedAt": ago(68) } },
        "lastState": { "terminated": { "exitCode": 1, "startedAt": ago(130), "finishedAt": ago(70) } },
    });
    for (pod, container) in [("pg-0", crashed), ("pg-1", on_probation)] {
        cluster.apply(Kind::POD, pod, json!({ "status": { "phase": "Running", "containerStatuses": [container] } }));
    }
    cluster.apply(Kind::SERVICE, "shop/s", exposed("x", Some("pg")));
    cluster.drain();
    assert!(cluster.tailnet.service("svc:x").is_some(), "left to write: {:?}", cluster.fresh_writes());
}

#[test]
fn a_stored_probe_failure_stays_with_its_pod_while_an_earlier_one_logs_in() {
    let cluster = running_group("egress");
    let gates = json!([{ "conditionType": "tailscale.com/egress-services" }]);
    let unready = json!([{ "type": "Ready", "status": "False", "reason": "ReadinessGatesNotReady" }]);
    let status =
        json!({ "phase": "Running", "conditions": unready, "containerStatuses": [{ "state": { "running": {} } }] });
    for pod in ["pg-0", "pg-1"] {
        cluster.apply(Kind::POD, pod, json!({ "spec": { "readinessGates": gates }, "status": status }));
    }
    cluster.write_files("pg-0", &[("pod_uid", "a Pod that is gone")]);
    let ready = json!({ "type": "Ready", "status": "False", "reason": "ProbeFailed", "message": "", "lastTransitionTime": Timestamp::now() });
    cluster.apply(ProxyGroup::KIND, "pg", json!({ "status": { "conditions": [ready] } }));
    assert_eq!(cluster.problem(ProxyGroup::KIND, "pg"), Some(Cause::ProbeFailed));
}
