//! Each reason of a false `Ready`, in the condition and in `tailkeeper status`.

use serde_json::json;
use tailkeeper_sandbox::{Hold, ObjectExt};

use super::{KIND, group, keys, row};
use crate::harness::{World, dedicated, shared};

/// Waits for the cause, checks that both places name the fix, and that `status` fails.
pub fn expect_cause(w: &World, kind: &str, name: &str, cause: &str, fix: &str) {
    let object = w.wait_reason(kind, name, "Ready", cause);
    let [status, _, message] = row(&object, "Ready");
    assert!(status == "False" && message.contains(fix), "{message}");
    let shown = w.tailkeeper(&["status", &format!("{kind}/{name}")]).success();
    assert!(shown.contains(cause) && shown.contains(fix), "{shown}");
}

#[test]
fn a_pod_that_cannot_run_names_its_cause_and_heals() {
    let w = shared();
    let cases = [
        ("no-room", Hold::Unschedulable, "Unschedulable", "add capacity"),
        ("no-image", Hold::ImagePull, "ImagePullFailed", "imagePullSecrets"),
        ("no-luck", Hold::CrashLoop, "CrashLoop", "logs no-luck-0 -c tailscale --previous"),
        ("no-login", Hold::Login, "WaitingForLogin", "device approval"),
    ];
    let holds = cases.map(|(name, hold, ..)| {
        let held = w.kubelet().hold(&format!("{name}-0"), hold);
        group(w, name, json!({ "replicas": 1 }));
        held
    });
    for (name, _, cause, fix) in cases {
        expect_cause(w, KIND, name, cause, fix);
    }
    drop(holds);
    for (name, ..) in cases {
        assert!(w.wait_condition(KIND, name, "Ready", "True").condition("Reconciling").is_null());
        w.kubectl(&["wait", "--for=condition=Ready", "--timeout=30s", &format!("proxygroup/{name}")]).success();
    }
}

#[test]
fn a_rejected_key_is_named_while_its_successor_is_on_the_way() {
    let w = shared();
    let (login, _blind) = (w.kubelet().hold("expired-0", Hold::Login), w.kubelet().hold("expired-0", Hold::Reload));
    group(w, "expired", json!({ "replicas": 1 }));
    w.wait_reason(KIND, "expired", "Ready", "WaitingForLogin");
    w.tailnet().expire_key(&keys(w, "expired")[0].secret);
    login.release();
    expect_cause(w, KIND, "expired", "WaitingForKey", "waits for the kubelet to mount it");
}

#[test]
fn a_forbidden_tag_is_named() {
    let w = shared();
    w.tailnet().edit(|tailnet| tailnet.forbidden_tags.insert("tag:not-ours".into()));
    group(w, "bad-tag", json!({ "replicas": 1, "tags": ["tag:not-ours"] }));
    expect_cause(w, KIND, "bad-tag", "TagNotPermitted", "tagOwners");
}

#[test]
fn a_taken_hostname_is_named() {
    let w = shared();
    w.tailnet().add_device("twin-0");
    group(w, "twin", json!({ "replicas": 1 }));
    expect_cause(w, KIND, "twin", "HostnameTaken", "became twin-0-1");
}

#[test]
fn a_missing_class_is_named() {
    let w = shared();
    group(w, "classless", json!({ "proxyClass": "never-made" }));
    expect_cause(w, KIND, "classless", "ProxyClassMissing", "create it");
    assert!(!w.tailkeeper(&["status", "pg/classless"]).success().contains("classless-0"));
}

#[test]
fn a_missing_tailnet_is_named() {
    let w = shared();
    group(w, "netless", json!({ "tailnet": "never-made" }));
    expect_cause(w, KIND, "netless", "TailnetUnavailable", "create it");
}

#[test]
fn refusals_by_the_tailnet_and_by_the_cluster_are_named() {
    let w = dedicated();
    let pod_security = |level| json!({ "metadata": { "labels": { "pod-security.kubernetes.io/enforce": level } } });
    w.patch("Namespace", "tailscale", pod_security("baseline"));
    w.tailnet().edit(|tailnet| (tailnet.refuse_credentials, tailnet.tokens) = (true, Default::default()));
    group(&w, "unwelcome", json!({ "replicas": 1 }));
    expect_cause(&w, KIND, "unwelcome", "CredentialsRefused", "client");

    let mark = w.settle("");
    w.operator().restart().unwrap();
    w.operator().wait_for_log("CredentialsRefused").unwrap();
    w.assert_no_changes(mark, "");

    w.tailnet().edit(|tailnet| tailnet.refuse_credentials = false);
    expect_cause(&w, KIND, "unwelcome", "PodRefused", "enforce=privileged");

    w.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: none, namespace: tailscale}, spec: {hard: {pods: '0'}}}");
    let full = json!({ "hard": { "pods": "0" }, "used": { "pods": "0" } });
    w.cluster().patch_status("ResourceQuota", "none", &full).unwrap();
    w.patch("Namespace", "tailscale", pod_security("privileged"));
    group(&w, "over-quota", json!({ "replicas": 1 }));
    expect_cause(&w, KIND, "over-quota", "PodRefused", "raise the namespace's ResourceQuota");
}
