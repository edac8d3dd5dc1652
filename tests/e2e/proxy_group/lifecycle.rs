//! Scaling, deletion, repair and rest.

use serde_json::{Value, json};
use tailkeeper_sandbox::{Fault, Hold, ObjectExt, faults};

use super::{AVAILABLE, KIND, READY, class, group, keys, ready_group, row, wait_devices_recorded, wait_key_dropped};
use crate::harness::{dedicated, shared};

#[test]
fn the_examples_become_ready_and_leave_nothing_behind() {
    let w = shared();
    w.apply_file("examples/proxy-group.yaml");
    for name in ["ingress-proxies", "egress-proxies"] {
        let group = w.wait_condition(KIND, name, "Ready", "True");
        assert_eq!(group["status"]["devices"].items().len(), 2);
        w.delete_and_wait(KIND, name);
        w.assert_nothing_left(name, name);
    }
    w.delete_and_wait("ProxyClass", "production");
    w.assert_nothing_forbidden();
}

#[test]
fn a_surplus_replica_keeps_its_device_and_rights_until_its_pod_has_stopped() {
    let w = shared();
    ready_group(w, "shrink", json!({}));
    let stopping = w.kubelet().hold("shrink-1", Hold::Termination);
    w.patch(KIND, "shrink", json!({ "spec": { "replicas": 1 } }));
    w.wait("Pod", "shrink-1", |pod| pod.is_terminating());
    w.settle("shrink");
    assert!(w.tailnet().device("shrink-1").is_some());
    assert!(w.get("Role", "shrink")["rules"][0]["resourceNames"].items().contains(&json!("shrink-1")));

    stopping.release();
    w.wait_gone("Secret", "shrink-1");
    // The Pod that stays still mounts it.
    assert!(w.get("Secret", "shrink-1-config")["data"].is_null());
    assert!(w.tailnet().device("shrink-1").is_none() && w.tailnet().device("shrink-0").is_some());
    w.wait("Role", "shrink", |role| role["rules"][0]["resourceNames"] == json!(["shrink-0-config", "shrink-0"]));
    w.wait_gone("PodDisruptionBudget", "shrink");
}

#[test]
fn a_deleted_group_keeps_its_devices_until_its_pods_have_stopped() {
    let w = shared();
    ready_group(w, "draining", json!({ "replicas": 1 }));
    let stopping = w.kubelet().hold("draining-0", Hold::Termination);
    w.delete(KIND, "draining");
    w.wait("Pod", "draining-0", |pod| pod.is_terminating());
    w.wait_reason(KIND, "draining", "Ready", "Terminating");
    w.settle("draining");
    assert!(w.tailnet().device("draining-0").is_some());
    stopping.release();
    w.wait_gone(KIND, "draining");
    w.assert_nothing_left("draining", "draining");
}

#[test]
fn foreground_deletion_leaks_no_device_although_the_secrets_go_first() {
    let w = shared();
    ready_group(w, "foreground", json!({ "replicas": 1 }));
    wait_key_dropped(w, "foreground-0");
    wait_devices_recorded(w, "foreground");
    let stopping = w.kubelet().hold("foreground-0", Hold::Termination);
    w.kubectl(&["delete", "proxygroup", "foreground", "--cascade=foreground", "--wait=false"]).success();
    w.wait_gone("Secret", "foreground-0-config");
    w.delete_and_wait("Secret", "foreground-0");
    stopping.release();
    w.wait_gone(KIND, "foreground");
    w.assert_nothing_left("foreground", "foreground");
}

#[test]
fn a_copy_of_a_group_never_deletes_the_devices_of_the_original() {
    let w = shared();
    ready_group(w, "original", json!({ "replicas": 1 }));
    wait_key_dropped(w, "original-0");
    let mut copy = wait_devices_recorded(w, "original");
    copy["metadata"] = json!({ "name": "the-copy", "annotations": copy["metadata"]["annotations"] });
    w.must("copy the group", w.cluster().create(&copy));
    w.wait_message(KIND, "the-copy", AVAILABLE, "1/1");
    w.delete_and_wait(KIND, "the-copy");
    assert!(w.tailnet().device("original-0").is_some());
}

#[test]
fn deleted_children_are_made_again() {
    let w = shared();
    ready_group(w, "repair", json!({ "type": "egress", "replicas": 1 }));
    for (kind, name) in [("Role", "repair"), ("RoleBinding", "repair"), ("ConfigMap", "repair-egress-config")] {
        let before = w.get(kind, name);
        w.delete(kind, name);
        w.wait(kind, name, |again| again.uid() != before.uid());
    }
}

#[test]
fn an_edited_child_is_repaired_but_a_rollout_restart_stays() {
    let w = shared();
    ready_group(w, "restarted", json!({ "type": "egress", "replicas": 1 }));
    w.kubectl(&["-n", "tailscale", "rollout", "restart", "statefulset/restarted"]).success();
    w.patch(
        "StatefulSet",
        "restarted",
        json!({ "metadata": { "labels": { "team": "net" } }, "spec": { "replicas": 3 } }),
    );
    let repaired = w.wait("StatefulSet", "restarted", |workload| workload["spec"]["replicas"] == 1);
    assert!(repaired["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
    assert_eq!(repaired.label("team"), "net");
}

#[test]
fn an_object_that_is_not_ours_is_never_overwritten() {
    let w = shared();
    let before = w.get("ServiceAccount", "proxies");
    group(w, "proxies", json!({}));
    let refused = w.wait_reason(KIND, "proxies", "Ready", "NameTaken");
    assert!(row(&refused, "Ready")[2].contains("ServiceAccount tailscale/proxies"));
    w.delete_and_wait(KIND, "proxies");
    assert_eq!(w.get("ServiceAccount", "proxies"), before);
    assert!(keys(w, "proxies").is_empty());
}

#[test]
fn a_template_that_cannot_start_can_be_rolled_back() {
    let w = shared();
    let image = |image| json!({ "statefulSet": { "pod": { "tailscaleContainer": { "image": image } } } });
    class(w, "rollback", image("example.com/tailscale:typo"));
    let stuck = w.kubelet().hold("rollback-0", Hold::ImagePull);
    group(w, "rollback", json!({ "replicas": 1, "proxyClass": "rollback" }));
    w.wait_reason(KIND, "rollback", "Ready", "ImagePullFailed");
    class(w, "rollback", image("example.com/tailscale:good"));
    w.wait("Pod", "rollback-0", |pod| pod["spec"]["containers"][0]["image"] == "example.com/tailscale:good");
    stuck.release();
    w.wait_condition(KIND, "rollback", "Ready", "True");
}

#[test]
fn write_conflicts_are_retried_without_a_word() {
    let w = shared();
    let conflicts = w
        .traffic()
        .inject(faults::first(4, Fault::Status(409), |call| call.is_write() && call.name.starts_with("contended")));
    let history = w.cluster().history(KIND, "", || drop(ready_group(w, "contended", json!({ "replicas": 1 }))));
    assert_eq!(conflicts.hits(), 4);
    let versions = history.unwrap().into_iter().flatten().filter(|group| group.name() == "contended");
    for version in versions {
        assert!(matches!(row(&version, READY)[1], "" | "ProxyGroupCreating" | READY), "{version}");
    }
    assert_eq!(w.events(KIND, "contended"), [] as [Value; 0]);
    assert!(!w.operator().log().lines().any(|line| line.contains("contended") && line.contains("WARN")));
}

#[test]
fn settled_groups_cause_no_writes_even_after_a_restart() {
    let w = dedicated();
    w.kubelet().add_node("public", &json!({}), &["203.0.113.9"]).unwrap();
    let container = json!({
        "env": [{ "name": "TS_LOCAL_ADDR_PORT", "value": "[::]:9002" }, { "name": "EMPTY", "value": "" }],
        "resources": { "requests": { "cpu": 1, "memory": "0.5Gi" } },
    });
    class(
        &w,
        "busy",
        json!({
            "metrics": { "enable": true },
            "staticEndpoints": { "nodePort": { "ports": [{ "port": 30100, "endPort": 30110 }] } },
            "statefulSet": { "labels": { "a": "" }, "pod": { "tolerations": [{ "operator": "Exists", "key": "" }], "tailscaleContainer": container } },
        }),
    );
    group(&w, "plain", json!({ "type": "egress" }));
    group(&w, "classy", json!({ "proxyClass": "busy" }));
    group(&w, "empty", json!({ "replicas": 0 }));
    group(&w, "waiting", json!({ "proxyClass": "absent" }));
    for name in ["plain", "classy", "empty"] {
        w.wait_condition(KIND, name, "Ready", "True");
    }
    ["plain-1", "classy-1"].into_iter().for_each(|replica| wait_key_dropped(&w, replica));
    let (mark, tailnet_mark) = (w.settle(""), w.tailnet().traffic().mark());
    w.operator().restart().unwrap();
    w.operator()
        .wait_http("/metrics", |_, metrics| {
            metrics.contains(r#"tailkeeper_replicas_ready{kind="ProxyGroup",name="plain"} 2"#)
        })
        .unwrap();
    w.assert_no_changes(mark, "");
    assert_eq!(w.tailnet().traffic().changes_since(tailnet_mark).len(), 0);
}
