use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, Device, Fault, Hold, ObjectExt, faults};

use super::{custom, edit, ready, remove, replace_device, variables, wait_tag};
use crate::chart::default_image;
use crate::harness::{World, shared};
use crate::proxy_group::causes::expect_cause;
use crate::proxy_group::{pod_spec, row};

const KIND: &str = "Recorder";
const READY: &str = "RecorderReady";

pub fn wait_listed(w: &World, recorder: &str, device: &Device) {
    let url = format!("https://{}", device.name);
    let listed = json!({ "hostname": device.hostname, "tailnetIPs": device.addresses, "url": url });
    w.wait(KIND, recorder, |recorder| recorder["status"]["devices"].items().contains(&listed));
}

#[test]
fn the_example_with_a_ui_is_edited_and_deleted() {
    let w = shared();
    w.apply_file("examples/recorder.yaml");
    assert_eq!(row(&ready(w, KIND, "sessions"), READY), ["True", "RecorderCreated", "RecorderCreated"]);
    wait_listed(w, "sessions", &w.tailnet().device("sessions-0").unwrap());
    let pod = pod_spec(w, "sessions");
    assert_eq!(pod["containers"][0]["image"], default_image("tsrecorder"));
    assert_eq!(variables(&pod)[6..], ["TSRECORDER_DST=/data/recordings", "TSRECORDER_UI=true"]);

    wait_listed(w, "sessions", &replace_device(w, "sessions-0"));
    edit(w, KIND, "sessions", json!({ "tags": ["tag:recorder-eu"] }));
    wait_tag(w, "sessions-0", "tag:recorder-eu");

    let account = json!({ "name": "sessions-writer", "annotations": { "example.com/role": "writer" } });
    edit(w, KIND, "sessions", json!({ "statefulSet": { "pod": { "serviceAccount": account } } }));
    ready(w, KIND, "sessions");
    w.wait_gone("ServiceAccount", "sessions");
    assert_eq!(w.get("ServiceAccount", "sessions-writer")["metadata"]["annotations"], account["annotations"]);
    assert_eq!(w.get("Pod", "sessions-0")["spec"]["serviceAccountName"], "sessions-writer");

    let mark = w.settle("sessions");
    w.patch(KIND, "sessions", json!({ "metadata": { "labels": { "poked": "yes" } } }));
    w.assert_no_changes(mark, "sessions");
    remove(w, KIND, "sessions");
}

#[test]
fn the_example_with_s3_is_scaled_and_deleted() {
    let w = shared();
    w.apply_file("examples/recorder-s3.yaml");
    ready(w, KIND, "audit");
    let pod = pod_spec(w, "audit");
    assert_eq!(variables(&pod)[6..], ["TSRECORDER_DST=s3://s3.example.com", "TSRECORDER_BUCKET=recordings"]);
    assert_eq!(pod["containers"][0]["envFrom"], json!([{ "secretRef": { "name": "bucket-login" } }]));
    let readable = || w.get("Role", "audit")["rules"][0]["resourceNames"].take();
    assert_eq!(readable(), json!(["audit-0", "audit-auth-0", "audit-1", "audit-auth-1"]));

    let stopping = w.kubelet().hold("audit-1", Hold::Termination);
    edit(w, KIND, "audit", json!({ "replicas": 0 }));
    w.wait("Pod", "audit-1", Value::is_terminating);
    w.settle("audit");
    assert!(w.try_get("Secret", "audit-auth-1").is_some() && w.tailnet().device("audit-1").is_some());
    stopping.release();
    w.wait_list("Secret", "app.kubernetes.io/instance=audit", <[Value]>::is_empty);
    assert_eq!(
        (ready(w, KIND, "audit")["status"]["devices"].take(), w.tailnet().devices("audit-").len()),
        (json!(null), 0)
    );
    // A rule with no names would open every Secret of the namespace.
    w.wait("Role", "audit", |role| role["rules"].items().iter().all(|rule| rule["resources"] == json!(["events"])));

    // A replica that never logged in does not hide the ones after it.
    let _login = w.kubelet().hold("audit-0", Hold::Login);
    edit(w, KIND, "audit", json!({ "replicas": 2 }));
    w.wait(KIND, "audit", |recorder| recorder["status"]["devices"][0]["hostname"] == "audit-1");
    remove(w, KIND, "audit");
}

#[test]
fn pod_labels_can_be_edited_around_the_selector() {
    let w = shared();
    let labels = |labels| json!({ "enableUI": true, "statefulSet": { "pod": { "labels": labels } } });
    custom(w, KIND, "relabelled", labels(json!({ "team": "a" })));
    let selector = w.wait_exists("StatefulSet", "relabelled")["spec"]["selector"].take();
    custom(w, KIND, "relabelled", labels(json!({ "team": "b", "tier": "gold" })));
    ready(w, KIND, "relabelled");
    let pod = w.get("Pod", "relabelled-0");
    assert_eq!((pod.label("team"), pod.label("tier")), ("a", "gold"));
    assert_eq!(w.get("StatefulSet", "relabelled")["spec"]["selector"], selector);
    remove(w, KIND, "relabelled");
}

#[test]
fn a_name_that_is_taken_overwrites_nothing() {
    let w = shared();
    let account = w.get("ServiceAccount", "proxies");
    custom(w, KIND, "proxies", json!({ "enableUI": true }));
    expect_cause(w, KIND, "proxies", "NameTaken", "another name");
    w.wait_event(KIND, "proxies", "RecorderCreationFailed");
    w.delete_and_wait(KIND, "proxies");
    assert_eq!(w.get("ServiceAccount", "proxies"), account);
}

#[test]
fn a_key_that_could_not_be_minted_is_asked_for_again() {
    let w = shared();
    let minting = |call: &Call| call.json().to_string().contains("tag:reminted");
    let _fault = w.tailnet().traffic().inject(faults::first(2, Fault::Status(500), minting));
    custom(w, KIND, "reminted", json!({ "enableUI": true, "tags": ["tag:reminted"] }));
    ready(w, KIND, "reminted");
    assert_eq!((w.tailnet().keys_tagged("tag:reminted").len(), w.tailnet().devices("reminted-").len()), (1, 1));
    remove(w, KIND, "reminted");
}

#[test]
fn an_expired_key_is_replaced() {
    let w = shared();
    let login = w.kubelet().hold("expiring-0", Hold::Login);
    custom(w, KIND, "expiring", json!({ "enableUI": true, "tags": ["tag:expiring"] }));
    let key = w.wait_exists("Secret", "expiring-auth-0").data("authkey").unwrap();
    assert!(w.tailnet().expire_key(&key));
    login.release();
    ready(w, KIND, "expiring");
    assert_eq!((w.tailnet().keys_tagged("tag:expiring").len(), w.tailnet().devices("expiring-").len()), (2, 1));
    remove(w, KIND, "expiring");
}

#[test]
fn an_image_goes_when_the_spec_stops_naming_it() {
    let (w, name) = (shared(), "reimaged");
    let wait_image = |image: &str| {
        w.wait("StatefulSet", name, |workload| workload["spec"]["template"]["spec"]["containers"][0]["image"] == image)
    };
    custom(w, KIND, name, json!({ "enableUI": true }));
    wait_image(&default_image("tsrecorder"));
    edit(w, KIND, name, json!({ "statefulSet": { "pod": { "container": { "image": "typo" } } } }));
    wait_image("typo");
    edit(w, KIND, name, json!({ "statefulSet": null }));
    wait_image(&default_image("tsrecorder"));
    ready(w, KIND, name);
    remove(w, KIND, name);
}
