use serde_json::{Value, json};
use tailkeeper_sandbox::{Hold, ObjectExt};

use super::{ingress, service, wait_advertisers};
use crate::harness::{World, shared};
use crate::proxy_group::{KIND as GROUP, ready_group};

/// Restarts a group of two whose new Pod cannot log in at first. Its owner had set `minReadySeconds` to `own`.
fn assert_old_pod_waits(w: &World, name: &str, hostnames: &[&str], own: u64) {
    let (first, second) = (format!("{name}-0"), format!("{name}-1"));
    let pause = |workload: &Value| workload["spec"]["minReadySeconds"].as_u64().unwrap_or_default();
    hostnames.iter().for_each(|hostname| wait_advertisers(w, hostname, &[&first, &second]));
    w.settle(name);
    let old = w.get("Pod", &first);
    let (stopping, login) = (w.kubelet().hold(&second, Hold::Termination), w.kubelet().hold(&second, Hold::Login));
    let template = json!({ "metadata": { "annotations": { "kubectl.kubernetes.io/restartedAt": "now" } } });
    w.patch("StatefulSet", name, json!({ "spec": { "template": template, "minReadySeconds": own } }));
    w.wait("StatefulSet", name, |workload| pause(workload) > own);
    stopping.release();

    // The controller has seen the pause and the ready Pod, and counts neither Pod as available.
    w.wait("StatefulSet", name, |workload| {
        let status = &workload["status"];
        pause(workload) > 86_400
            && status["observedGeneration"] == workload["metadata"]["generation"]
            && status["readyReplicas"] == 2
            && status["availableReplicas"] == 0
    });
    w.settle(name);
    let kept = w.get("Pod", &first);
    assert!(kept.uid() == old.uid() && !kept.is_terminating(), "the old Pod was stopped");
    assert!(pause(&w.get("StatefulSet", name)) > 86_400);

    login.release();
    w.wait("Pod", &first, |pod| pod.uid() != old.uid());
    hostnames.iter().for_each(|hostname| wait_advertisers(w, hostname, &[&first, &second]));
    let workload = w.wait("StatefulSet", name, |workload| pause(workload) == own);
    assert!(!workload["metadata"]["annotations"].to_string().contains("min-ready-seconds"));
    w.wait_condition(GROUP, name, "Ready", "True");
}

#[test]
fn an_old_ingress_pod_stays_until_the_new_one_serves() {
    let (w, name) = (shared(), "paced-in");
    let _no_periodic_sync = w.kubelet().hold("paced-in-*", Hold::Sync);
    ready_group(w, name, json!({ "replicas": 2 }));
    ingress(w, "paced-site", name, "paced-site");
    service(w, "paced-direct", name, "paced-direct");
    assert_old_pod_waits(w, name, &["paced-site", "paced-direct"], 1);
}

#[test]
fn an_old_api_server_pod_stays_until_the_new_one_serves() {
    let (w, name) = (shared(), "paced-api");
    ready_group(w, name, json!({ "type": "kube-apiserver", "replicas": 2, "kubeAPIServer": { "mode": "noauth" } }));
    assert_old_pod_waits(w, name, &[name], 0);
}
