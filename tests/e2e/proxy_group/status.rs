//! Every row of the ProxyGroupAvailable and ProxyGroupReady tables, but for those of API server proxies.

use serde_json::json;
use tailkeeper_sandbox::{Call, Fault, Generation, Hold, ObjectExt, faults, patience};

use super::{AVAILABLE, KIND, READY, class, group, keys, pod_spec, ready_group, row};
use crate::harness::shared;

const CREATING: &str = "ProxyGroupCreating";

#[test]
fn a_group_goes_from_no_replica_to_some_to_all() {
    for (name, generation) in [("rising", Generation::Current), ("rising-old", Generation::Clearing)] {
        let w = shared();
        let [first, second] = [0, 1].map(|ordinal| format!("{name}-{ordinal}"));
        let [hold_first, hold_second] = [&first, &second].map(|pod| {
            w.kubelet().set_generation(pod, generation);
            w.kubelet().hold(pod, Hold::Login)
        });
        group(w, name, json!({}));
        let none = w.wait_message(KIND, name, READY, "0/2");
        assert_eq!(row(&none, AVAILABLE), ["False", CREATING, "0/2 ProxyGroup pods running"]);
        assert_eq!(row(&none, READY), ["False", CREATING, "0/2 ProxyGroup pods running"]);

        hold_first.release();
        let some = w.wait_message(KIND, name, READY, "1/2");
        assert_eq!(row(&some, AVAILABLE), ["True", CREATING, "1/2 ProxyGroup pods running"]);

        hold_second.release();
        let all = w.wait_condition(KIND, name, READY, "True");
        assert_eq!(row(&all, AVAILABLE), ["True", AVAILABLE, "2/2 ProxyGroup pods running"]);
        assert_eq!(row(&all, READY), ["True", READY, READY]);
        assert_eq!(all.condition(READY)["observedGeneration"], 1);
        assert!(all.condition(AVAILABLE)["observedGeneration"].is_null());
        let addresses = w.tailnet().device(&second).unwrap().addresses;
        assert_eq!(all["status"]["devices"][1], json!({ "hostname": second, "tailnetIPs": addresses }));

        // The successor has not started, so the state Secret still describes its predecessor.
        let starting = w.kubelet().hold(&second, Hold::Start);
        w.replace_pod(&second);
        let degraded = w.wait_message(KIND, name, READY, "1/2");
        assert_eq!(
            degraded.condition(AVAILABLE)["lastTransitionTime"],
            some.condition(AVAILABLE)["lastTransitionTime"]
        );
        assert_eq!(degraded["status"]["devices"].items().len(), 1);
        starting.release();
        w.wait_condition(KIND, name, READY, "True");
        assert_eq!(keys(w, name).len(), 2);
    }
}

#[test]
fn a_group_without_replicas_is_ready_but_not_available() {
    let w = shared();
    let group = ready_group(w, "zero", json!({ "replicas": 0 }));
    assert_eq!(row(&group, AVAILABLE), ["False", CREATING, "0/0 ProxyGroup pods running"]);
    assert!(
        w.get("Role", "zero")["rules"].items().iter().all(|rule| !rule["verbs"].items().contains(&json!("update")))
    );
}

#[test]
fn a_shrinking_group_waits_for_its_surplus_pod() {
    let w = shared();
    ready_group(w, "surplus", json!({}));
    let _stopping = w.kubelet().hold("surplus-1", Hold::Termination);
    w.patch(KIND, "surplus", json!({ "spec": { "replicas": 1 } }));
    let group = w.wait_message(KIND, "surplus", READY, "1 surplus");
    assert_eq!(row(&group, READY)[..2], ["False", CREATING]);
    assert_eq!(row(&group, AVAILABLE), ["True", CREATING, "2/1 ProxyGroup pods running"]);
}

#[test]
fn a_missing_tailnet_is_named_and_does_not_block_deletion() {
    let w = shared();
    group(w, "adrift", json!({ "tailnet": "nowhere" }));
    let group = w.wait_reason(KIND, "adrift", READY, "ProxyGroupTailnetUnavailable");
    assert!(row(&group, READY)[2].contains(r#""nowhere" does not exist"#));
    w.delete_and_wait(KIND, "adrift");
}

#[test]
fn a_group_waits_for_its_class_to_exist_and_to_be_valid() {
    let w = shared();
    let ports = |port| json!({ "staticEndpoints": { "nodePort": { "ports": [{ "port": port }] } } });
    group(w, "patient", json!({ "replicas": 1, "proxyClass": "patient" }));
    let waiting = w.wait_message(KIND, "patient", READY, r#"ProxyClass "patient" does not exist"#);
    assert_eq!(row(&waiting, READY)[1], CREATING);

    class(w, "patient", ports(80));
    let waiting = w.wait_message(KIND, "patient", READY, "30000-32767");
    assert_eq!(row(&waiting, READY)[1], CREATING);
    w.wait_reason("ProxyClass", "patient", "ProxyClassReady", "ProxyClassInvalid");
    w.wait_event("ProxyClass", "patient", "ProxyClassInvalid");
    let shown = w.tailkeeper(&["status", "proxyclass/patient"]).success();
    assert!(shown.contains("30000-32767"), "{shown}");
    assert!(w.try_get("StatefulSet", "patient").is_none());

    class(w, "patient", json!({}));
    let valid = w.wait_condition("ProxyClass", "patient", "ProxyClassReady", "True");
    assert_eq!(row(&valid, "ProxyClassReady"), ["True", "ProxyClassValid", "ProxyClassValid"]);
    w.wait_condition(KIND, "patient", READY, "True");
}

#[test]
fn an_invalid_group_keeps_running_as_it_was() {
    let w = shared();
    class(w, "mismatch", json!({}));
    ready_group(w, "mismatch", json!({ "replicas": 1, "proxyClass": "mismatch" }));
    let before = pod_spec(w, "mismatch");
    class(
        w,
        "mismatch",
        json!({ "statefulSet": { "pod": { "tailscaleContainer": { "image": "tailscale/k8s-proxy:v1" } } } }),
    );
    let group = w.wait_reason(KIND, "mismatch", READY, "ProxyGroupInvalid");
    assert!(row(&group, READY)[2].contains("[proxygroup-class-mismatch]"));
    assert_eq!((row(&group, AVAILABLE)[0], row(&group, "Stalled")[0]), ("True", "True"));
    assert_eq!(pod_spec(w, "mismatch"), before);
}

#[test]
fn a_refused_write_is_reported_once_and_retried() {
    let w = shared();
    let refusal =
        w.traffic().inject(|call| (call.resource == "roles" && call.name == "refused").then_some(Fault::Status(422)));
    group(w, "refused", json!({ "replicas": 1 }));
    let group = w.wait_reason(KIND, "refused", READY, "ProxyGroupCreationFailed");
    assert!(row(&group, READY)[2].starts_with("cannot create Role tailscale/refused"));
    refusal.wait_for_hits(3).unwrap();
    w.wait_event(KIND, "refused", "ProxyGroupCreationFailed");
    drop(refusal);
    w.wait_condition(KIND, "refused", READY, "True");
    assert_eq!(w.events(KIND, "refused").len(), 1);
}

#[test]
fn a_corrupt_state_secret_costs_only_its_replica() {
    let w = shared();
    ready_group(w, "corrupt", json!({}));
    let profile = w.get("Secret", "corrupt-0").data("_current-profile").unwrap();
    w.set_secret_key("corrupt-0", &profile, Some(r#"{"Config":{"PrivateNodeKey":"privkey:abc"#));
    w.set_secret_key("corrupt-0", "device_ips", Some("[oops"));
    let group = w.wait_message(KIND, "corrupt", READY, "state Secret corrupt-0 is corrupt at device_ips");
    assert_eq!(row(&group, AVAILABLE), ["True", CREATING, "1/2 ProxyGroup pods running"]);
    assert_eq!(group["status"]["devices"][0]["hostname"], "corrupt-1");
    assert!(!group.to_string().contains("privkey"));
    w.delete_and_wait(KIND, "corrupt");
    w.assert_nothing_left("corrupt", "corrupt");
}

#[test]
fn status_does_not_wait_for_the_tailscale_api() {
    let w = shared();
    ready_group(w, "impatient", json!({ "replicas": 1 }));
    let is_ours = |call: &Call| call.json()["description"].text().contains("impatient-1");
    let slow = w.tailnet().traffic().inject(faults::first(1, Fault::Delay(patience()), is_ours));
    w.patch(KIND, "impatient", json!({ "spec": { "replicas": 2 } }));
    slow.wait_for_hits(1).unwrap();
    let _crashing = w.kubelet().hold("impatient-0", Hold::CrashLoop);
    w.wait_message(KIND, "impatient", AVAILABLE, "0/2");
    assert!(w.try_get("Secret", "impatient-1-config").is_none());
}
