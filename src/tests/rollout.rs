//! How long the rollout of an ingress group pauses.

use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Kind;
use tailkeeper_tailscale::proxy::config_secret_name;

use super::cluster::{TestCluster, group};
use crate::apply::Step;
use crate::base::labels::ORIGINAL_MIN_READY_SECONDS;
use crate::cache::{Body, Secret};
use crate::kinds::rollout::TASK;
use crate::workload::REVISION_LABEL;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// From the former template, and serving.
    Old,
    Serving,
    Starting,
    /// Starting, with a config that does not list the name yet.
    Added,
    Failed,
    Absent,
}
use Phase::*;

fn set_phase(cluster: &TestCluster, pod: &str, phase: Phase) {
    let mut labels =
        cluster.get(Kind::STATEFUL_SET, "pg").unwrap().json()["spec"]["template"]["metadata"]["labels"].take();
    labels[REVISION_LABEL] = json!(if phase == Old { "old" } else { "new" });
    let status = json!({
        "phase": if phase == Failed { "Failed" } else { "Running" },
        "conditions": [{ "type": "Ready", "status": "True" }], "containerStatuses": [{ "state": { "running": {} } }],
    });
    cluster.apply(Kind::POD, pod, json!({ "metadata": { "labels": labels }, "status": status }));

    let names = json!({ "AdvertiseServices": (phase != Added).then_some(["svc:x"]) }).to_string();
    let config = cluster.get(Kind::SECRET, &config_secret_name(pod)).unwrap().body::<Secret>().unwrap();
    cluster.write_files(&config_secret_name(pod), &Vec::from_iter(config.data.keys().map(|file| (file, &names))));
    if matches!(phase, Old | Serving) {
        let uid = cluster.get(Kind::POD, pod).unwrap().meta.uid.clone();
        let profile = json!({ "AdvertiseServices": ["svc:x"], "Config": { "NodeID": "n1" } }).to_string();
        cluster.write_files(pod, &[("pod_uid", uid), ("profile-1", profile), ("https_endpoint", "x".into())]);
    }
    if phase == Absent {
        cluster.delete(Kind::POD, pod);
    }
}

#[test]
fn the_pause_is_long_only_while_a_running_new_pod_lacks_what_an_old_one_serves() {
    const LONG: u64 = 30 * 86_400;
    // The replicas, the pause so far, and the pause that follows.
    for (phases, before, expected) in [
        ([Old, Old], 0, 5),
        ([Old, Absent], LONG, 5),
        ([Old, Starting], 5, LONG),
        ([Old, Added], 0, LONG),
        ([Old, Failed], LONG, 5),
        ([Old, Serving], LONG, 5),
        ([Absent, Serving], 5, 5),
        ([Starting, Serving], 5, 5),
        ([Serving, Serving], 5, 0),
        ([Starting, Serving], 0, 0),
    ] {
        let cluster = TestCluster::new();
        cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 2));
        cluster.settle();
        let metadata = json!({ "annotations": { ORIGINAL_MIN_READY_SECONDS: (before > 0).then_some("0") } });
        let (spec, status) = (json!({ "minReadySeconds": before }), json!({ "updateRevision": "new" }));
        cluster.apply(Kind::STATEFUL_SET, "pg", json!({ "metadata": metadata, "spec": spec, "status": status }));
        ["pg-0", "pg-1"].iter().zip(phases).for_each(|(pod, phase)| set_phase(&cluster, pod, phase));
        let plan = cluster.cache.read(|view| (TASK.plan)(view, "pg")).unwrap();
        let after = plan.steps().find_map(|step| match step {
            Step::Edit(_, _, patch) => patch["spec"]["minReadySeconds"].as_u64(),
            _ => None,
        });
        assert_eq!(after.unwrap_or(before), expected, "{phases:?} after {before}");
    }
}
