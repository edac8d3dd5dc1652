//! Egress Services on a ProxyGroup, and the readiness gate of its Pods.

mod edits;
mod gate;
mod lifecycle;
mod refusals;
mod rollout;
mod scale;
mod takeover;

use serde_json::{Value, json};
use tailkeeper_sandbox::ObjectExt;

use crate::harness::World;
use crate::proxy_group::ready_group;

const VALID: &str = "TailscaleEgressSvcValid";
const CONFIGURED: &str = "TailscaleEgressSvcConfigured";
const READY: &str = "TailscaleEgressSvcReady";
const GROUP: &str = "tailscale.com/proxy-group";
const TARGET: &str = "tailscale.com/tailnet-ip";

/// Waits for a new group. The target that [`manifest`] names is on the tailnet by then.
fn egress_group(w: &World, name: &str, replicas: u32) {
    w.add_target("100.64.9.9");
    ready_group(w, name, json!({ "type": "egress", "replicas": replicas }));
}

fn tcp(ports: impl IntoIterator<Item = u16>) -> Value {
    ports.into_iter().map(|port| json!({ "name": format!("p{port}"), "port": port, "protocol": "TCP" })).collect()
}

/// Here and below, a Service is named `namespace/name`.
fn manifest(service: &str, group: &str, ports: Value) -> Value {
    let (namespace, name) = service.split_once('/').unwrap();
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": { "namespace": namespace, "name": name, "annotations": { GROUP: group, TARGET: "100.64.9.9" } },
        "spec": { "type": "ExternalName", "externalName": "placeholder", "ports": ports },
    })
}

#[track_caller]
fn ready_service(w: &World, service: &str, group: &str) -> Value {
    w.apply_json(&manifest(service, group, tcp([80])));
    wait_ready(w, service)
}

#[track_caller]
fn wait_ready(w: &World, service: &str) -> Value {
    w.wait_reason("Service", service, READY, "ReadyToRouteTraffic")
}

fn annotate(w: &World, service: &str, annotations: Value) {
    w.patch("Service", service, json!({ "metadata": { "annotations": annotations } }));
}

/// The selector of a Service's ClusterIP Service and slices.
fn children(service: &str) -> String {
    let (namespace, name) = service.split_once('/').unwrap();
    format!(
        "tailscale.com/parent-resource-ns={namespace},tailscale.com/parent-resource={name},tailscale.com/svc-type=egress"
    )
}

#[track_caller]
fn front(w: &World, service: &str) -> Value {
    w.wait_list("Service", &children(service), |fronts| fronts.len() == 1).remove(0)
}

#[track_caller]
fn wait_slices(w: &World, service: &str, test: impl Fn(&Value) -> bool) -> Vec<Value> {
    w.wait_list("EndpointSlice", &children(service), |slices| !slices.is_empty() && slices.iter().all(&test))
}

/// Waits until every slice lists exactly the present Pods of these names.
#[track_caller]
fn wait_listed(w: &World, service: &str, pods: &[&str]) -> Vec<Value> {
    let uids: Vec<String> = pods.iter().map(|pod| w.get("Pod", pod).uid().to_owned()).collect();
    wait_slices(w, service, |slice| {
        let listed = column(&slice["endpoints"], "hostname");
        listed.len() == uids.len() && uids.iter().all(|uid| listed.contains(&json!(uid)))
    })
}

fn column(list: &Value, field: &str) -> Vec<Value> {
    list.items().iter().map(|item| item[field].clone()).collect()
}

#[track_caller]
fn wait_entries(w: &World, group: &str, test: impl Fn(&Value) -> bool) -> Value {
    let entries = |map: &Value| map.data_json("egress-services");
    entries(&w.wait("ConfigMap", &format!("{group}-egress-config"), |map| test(&entries(map))))
}

#[track_caller]
fn assert_never_empty(w: &World, service: &str, action: impl FnOnce()) {
    let history = w.must("follow the slices", w.cluster().history("EndpointSlice", &children(service), action));
    assert!(history.len() > 1, "the slices never changed");
    for slices in &history {
        assert_eq!(slices.len(), history[0].len());
        assert!(slices.iter().all(|slice| !slice["endpoints"].items().is_empty()), "an empty slice: {slices:?}");
    }
}

/// Restarts a group's Pods as `kubectl rollout restart` does, and waits until all are ready again.
#[track_caller]
fn roll(w: &World, group: &str, pods: &[&str]) {
    let before: Vec<Value> = pods.iter().map(|pod| w.get("Pod", pod)).collect();
    let annotations = json!({ "kubectl.kubernetes.io/restartedAt": before[0].uid() });
    w.patch("StatefulSet", group, json!({ "spec": { "template": { "metadata": { "annotations": annotations } } } }));
    for old in before {
        w.wait("Pod", old.name(), |pod| pod.uid() != old.uid() && pod.condition("Ready")["status"] == "True");
    }
}

#[track_caller]
fn assert_no_children(w: &World, service: &str) {
    for kind in ["Service", "EndpointSlice"] {
        assert_eq!(w.list(kind, &children(service)), Vec::<Value>::new());
    }
}
