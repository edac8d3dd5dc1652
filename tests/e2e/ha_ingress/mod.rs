//! Tailscale Services: Ingresses and Services on a ProxyGroup, and the API server proxy.

mod api_server;
mod lifecycle;
mod names;
mod own_domain;
mod recovery;
mod rollout;
mod traffic;

use serde_json::{Value, json};
use tailkeeper_sandbox::{Hold, ObjectExt};

use crate::harness::World;
use crate::proxy_group::{KIND as GROUP, READY, ready_group};

const ON_GROUP: &str = "tailscale.com/proxy-group";
const HOSTNAME: &str = "tailscale.com/hostname";
const OWNERS: &str = "tailscale.com/owner-references";
const RECORD: &str = "tailkeeper.dev/tailscale-services";
const HEALTH: &str = "tailkeeper.dev/health";
const VALID: &str = "TailscaleIngressSvcValid";
const CONFIGURED: &str = "TailscaleIngressSvcConfigured";
const SERVE: &str = "serve-config.json";
const FORWARD: &str = "ingress-config.json";

fn domain(hostname: &str) -> String {
    format!("{hostname}.tail1234.ts.net")
}

fn lone_group(w: &World, name: &str) {
    ready_group(w, name, json!({ "replicas": 1 }));
}

/// Applies an Ingress whose backend is the cluster's own `kubernetes` Service. Gives its key.
fn ingress(w: &World, name: &str, group: &str, hostname: &str) -> String {
    w.apply_json(&json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": { "name": name, "namespace": "default", "annotations": { ON_GROUP: group } },
        "spec": {
            "ingressClassName": "tailscale", "tls": [{ "hosts": [hostname] }],
            "defaultBackend": { "service": { "name": "kubernetes", "port": { "number": 443 } } },
        },
    }))
    .key()
}

/// Applies an exposed ClusterIP Service with one endpoint that does not say whether it is ready. Gives its key.
fn service(w: &World, key: &str, group: &str, hostname: &str) -> String {
    let (namespace, name) = key.split_once('/').unwrap_or(("default", key));
    w.apply_json(&json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": { "name": name, "namespace": namespace, "labels": { "kubernetes.io/service-name": name } },
        "endpoints": [{ "addresses": ["192.0.2.1"] }],
    }));
    let annotations = json!({ ON_GROUP: group, HOSTNAME: hostname, "tailscale.com/expose": "true" });
    w.apply_json(&json!({
        "apiVersion": "v1", "kind": "Service", "spec": { "ports": [{ "port": 80 }] },
        "metadata": { "name": name, "namespace": namespace, "annotations": annotations },
    }))
    .key()
}

fn annotate(w: &World, kind: &str, key: &str, annotations: Value) {
    w.patch(kind, key, json!({ "metadata": { "annotations": annotations } }));
}

fn rename_ingress(w: &World, key: &str, hostname: &str) {
    w.patch("Ingress", key, json!({ "spec": { "tls": [{ "hosts": [hostname] }] } }));
}

fn address(object: &Value) -> &Value {
    &object["status"]["loadBalancer"]["ingress"][0]
}

#[track_caller]
fn wait_address(w: &World, kind: &str, key: &str, hostname: &str) -> Value {
    w.wait(kind, key, |object| address(object)["hostname"] == domain(hostname))
}

fn shared_config(w: &World, group: &str, file: &str) -> Value {
    w.get("ConfigMap", &format!("{group}-ingress-config")).data_json(file)
}

/// Waits until exactly these devices advertise the name.
#[track_caller]
fn wait_advertisers(w: &World, hostname: &str, devices: &[&str]) {
    let name = format!("svc:{hostname}");
    w.wait_tailnet(|tailnet| {
        let advertising = tailnet.devices.values().filter(|device| device.advertised_services.contains(&name));
        let mut found: Vec<&str> = advertising.map(|device| device.hostname.as_str()).collect();
        found.sort();
        found == devices
    });
}

/// Waits until nothing is left of the name: on the tailnet, among the certificate objects and the records, or in any
/// group's config.
#[track_caller]
fn wait_released(w: &World, hostname: &str) {
    let name = format!("svc:{hostname}");
    w.wait_tailnet(|tailnet| !tailnet.services.contains_key(&name));
    wait_advertisers(w, hostname, &[]);
    for kind in ["Secret", "Role", "RoleBinding"] {
        w.wait_gone(kind, &domain(hostname));
    }
    w.wait_list("ConfigMap", "tailkeeper.dev/record=name", |records| {
        records.iter().all(|record| record.data_json("name.json")["name"] != hostname)
    });
    let mentions =
        |map: &Value| !(map.data_json(SERVE)["Services"][&name].is_null() && map.data_json(FORWARD)[&name].is_null());
    w.wait_list("ConfigMap", "tailscale.com/managed=true", |maps| !maps.iter().any(mentions));
}

#[track_caller]
fn tailscale_service(w: &World, hostname: &str) -> Value {
    w.tailnet().service(&format!("svc:{hostname}")).expect("the Tailscale Service exists")
}

fn owners(service: &Value) -> Vec<Value> {
    let annotation: Value = serde_json::from_str(service["annotations"][OWNERS].text()).unwrap_or_default();
    annotation["ownerRefs"].items().to_vec()
}

/// Puts a Tailscale Service on the tailnet that these operators own.
fn plant(w: &World, hostname: &str, owners: Value) -> Value {
    let name = format!("svc:{hostname}");
    let annotations = json!({ OWNERS: json!({ "ownerRefs": owners }).to_string() });
    let addrs = ["100.100.9.9", "fd7a:115c:a1e0::9:9"];
    let service =
        json!({ "name": name, "addrs": addrs, "ports": ["tcp:443"], "tags": ["tag:k8s"], "annotations": annotations });
    w.tailnet().edit(|tailnet| tailnet.services.insert(name, service.clone()));
    service
}

/// Replaces the Pods of a group of two, one by one. All the while the other one advertises these names.
#[track_caller]
fn roll(w: &World, group: &str, hostnames: &[&str], while_one_is_down: impl Fn()) {
    let pods = [format!("{group}-0"), format!("{group}-1")];
    for (pod, other) in [(&pods[1], &pods[0]), (&pods[0], &pods[1])] {
        let starting = w.kubelet().hold(pod, Hold::Start);
        w.replace_pod(pod);
        w.wait_message(GROUP, group, "ProxyGroupAvailable", "1/2");
        hostnames.iter().for_each(|hostname| wait_advertisers(w, hostname, &[other]));
        while_one_is_down();
        starting.release();
        w.wait_condition(GROUP, group, READY, "True");
        hostnames.iter().for_each(|hostname| wait_advertisers(w, hostname, &[&pods[0], &pods[1]]));
    }
}
