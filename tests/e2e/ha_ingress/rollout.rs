use serde_json::json;
use tailkeeper_sandbox::{Hold, ObjectExt};

use super::{ingress, service, wait_advertisers};
use crate::harness::{World, shared};
use crate::proxy_group::{KIND as GROUP, ready_group};

/// Restarts a group of two whose first new Pod cannot log in for a while.
fn assert_old_pod_waits(w: &World, name: &str, hostnames: &[&str]) {
    let (first, second) = (format!("{name}-0"), format!("{name}-1"));
    hostnames.iter().for_each(|hostname| wait_advertisers(w, hostname, &[&first, &second]));
    w.settle(name);
    let (oldest, youngest) = (w.get("Pod", &first), w.get("Pod", &second));
    let login = w.kubelet().hold(&second, Hold::Login);
    w.kubectl(&["-n", "tailscale", "rollout", "restart", "statefulset", name]).success();

    w.wait("Pod", &second, |pod| pod.uid() != youngest.uid() && pod["status"]["phase"] == "Running");
    w.settle(name);
    assert_eq!(w.get("Pod", &second).condition("Ready")["reason"], "ReadinessGatesNotReady");
    let kept = w.get("Pod", &first);
    assert!(kept.uid() == oldest.uid() && !kept.is_terminating(), "the old Pod was stopped");

    login.release();
    w.wait("Pod", &first, |pod| pod.uid() != oldest.uid());
    hostnames.iter().for_each(|hostname| wait_advertisers(w, hostname, &[&first, &second]));
    w.wait_condition(GROUP, name, "Ready", "True");
}

#[test]
fn an_old_ingress_pod_stays_until_the_new_one_serves() {
    let (w, name) = (shared(), "paced-in");
    let _no_periodic_sync = w.kubelet().hold("paced-in-*", Hold::Sync);
    ready_group(w, name, json!({ "replicas": 2 }));
    ingress(w, "paced-site", name, "paced-site");
    service(w, "paced-direct", name, "paced-direct");
    assert_old_pod_waits(w, name, &["paced-site", "paced-direct"]);

    let uids = || ["paced-in-0", "paced-in-1"].map(|pod| w.get("Pod", pod).uid().to_owned());
    let before = uids();
    for replicas in [3, 2] {
        w.patch(GROUP, name, json!({ "spec": { "replicas": replicas } }));
        w.wait("StatefulSet", name, |workload| {
            ["replicas", "readyReplicas", "updatedReplicas"].iter().all(|count| workload["status"][count] == replicas)
        });
    }
    assert_eq!(uids(), before, "scaling replaced a Pod");
}

#[test]
fn an_old_api_server_pod_stays_until_the_new_one_serves() {
    let (w, name) = (shared(), "paced-api");
    ready_group(w, name, json!({ "type": "kube-apiserver", "replicas": 2, "kubeAPIServer": { "mode": "noauth" } }));
    assert_old_pod_waits(w, name, &[name]);
}
