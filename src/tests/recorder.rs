//! Where a Recorder keeps its recordings, and how it gets a new auth key.

use serde_json::{Value, json};
use tailkeeper_api::Recorder;
use tailkeeper_engine::Kind;

use super::cluster::TestCluster;
use crate::apply::{Plan, Step};
use crate::base::Settings;
use crate::cache::{Body, Secret};

fn workload(cluster: &TestCluster) -> Value {
    cluster.settle();
    cluster.get(Kind::STATEFUL_SET, "rec").unwrap().json()
}

fn s3() -> Value {
    json!({ "s3": { "endpoint": "s3.example.com", "bucket": "b" } })
}

fn as_user() -> Value {
    json!({ "pod": { "securityContext": { "runAsUser": 1000 } } })
}

#[test]
fn recordings_go_to_s3_or_to_a_claim() {
    let cluster = TestCluster::new();
    cluster.apply(Recorder::KIND, "rec", json!({ "spec": { "enableUI": true, "storage": s3() } }));
    assert!(workload(&cluster)["spec"]["volumeClaimTemplates"].is_null());
    cluster.apply(Recorder::KIND, "rec", json!({ "spec": { "storage": null, "statefulSet": as_user() } }));
    let spec = workload(&cluster)["spec"].take();
    assert_eq!(spec["volumeClaimTemplates"][0]["metadata"]["name"], "data");
    assert!(!spec["template"]["spec"]["volumes"].to_string().contains(r#""name":"data""#), "{spec}");
    assert_eq!(spec["template"]["spec"]["securityContext"]["fsGroup"], 1000);
    assert_eq!(cluster.tailnet.state().devices.len(), 1);
}

#[test]
fn a_recorder_that_came_with_an_empty_dir_keeps_its_pod_and_says_so() {
    let cluster = TestCluster::new();
    cluster.apply(Recorder::KIND, "rec", json!({ "spec": { "enableUI": true } }));
    cluster.settle();
    let volumes = json!([{ "name": "data", "emptyDir": {} }]);
    let spec = json!({ "volumeClaimTemplates": null, "template": { "spec": { "volumes": volumes } } });
    let metadata = json!({ "annotations": { crate::records::template::ANNOTATION: null } });
    cluster.apply(Kind::STATEFUL_SET, "rec", json!({ "metadata": metadata, "spec": spec }));
    let before = cluster.get(Kind::STATEFUL_SET, "rec").unwrap().json();
    cluster.settle();
    cluster.apply(Recorder::KIND, "rec", json!({ "spec": { "statefulSet": as_user() } }));
    let cluster = cluster.reopen(Settings { recorder_image: Some("other:1".into()), ..Settings::default() });
    let after = workload(&cluster);
    assert_eq!((&after["metadata"]["uid"], &after["spec"]), (&before["metadata"]["uid"], &before["spec"]));
    let is_told = |step: &Step| matches!(step, Step::Warn(_, event) if event.reason == "RecordingsNotKept");
    assert!(cluster.plan_everything().0.iter().flat_map(Plan::steps).any(is_told));
}

fn auth_key(cluster: &TestCluster) -> String {
    let secret = cluster.get(Kind::SECRET, "rec-auth-0").unwrap().body::<Secret>().unwrap();
    secret.data.text("authkey").unwrap().to_owned()
}

#[test]
fn a_recorder_that_asks_for_a_key_gets_one_and_has_one_device() {
    for has_logged_in in [false, true] {
        let cluster = TestCluster::new();
        cluster.apply(Recorder::KIND, "rec", json!({ "spec": { "enableUI": true } }));
        cluster.drain();
        if has_logged_in {
            cluster.settle();
            // A recorder stores only its profile.
            cluster.apply(Kind::SECRET, "rec-0", json!({ "data": { "device_id": null, "device_fqdn": null } }));
            cluster.tailnet.edit(|tailnet| tailnet.devices.values_mut().for_each(|device| device.expired = true));
        }

        let rejected = auth_key(&cluster);
        cluster.write_files("rec-0", &[("reissue_authkey", &rejected)]);
        cluster.drain();
        let answer = auth_key(&cluster);
        assert!(answer != rejected && cluster.tailnet.state().devices.is_empty(), "{has_logged_in}");

        cluster.restart();
        cluster.settle();
        assert_eq!((auth_key(&cluster), cluster.tailnet.state().devices.len()), (answer, 1));
        assert_eq!(cluster.problem(Recorder::KIND, "rec"), None);
    }
}
