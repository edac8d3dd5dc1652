//! Connectors, and Services and Ingresses with proxies of their own.

mod connector;
mod ingress;
mod recovery;
mod service;
mod tenants;

use serde_json::{Value, json};
use tailkeeper_sandbox::ObjectExt;

use crate::harness::World;

const CONNECTOR_READY: &str = "ConnectorReady";
const PROXY_READY: &str = "TailscaleProxyReady";

fn connector(w: &World, name: &str, spec: Value) -> Value {
    let mut connector = json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "Connector", "metadata": { "name": name },
        "spec": { "hostnamePrefix": name, "exitNode": true },
    });
    json_patch::merge(&mut connector["spec"], &spec);
    w.apply_json(&connector)
}

/// Applies a Service in `default` with port 80, and gives its key. `spec` is added.
fn service(w: &World, name: &str, annotations: Value, spec: Value) -> String {
    let mut service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": { "name": name, "annotations": annotations },
        "spec": { "ports": [{ "port": 80 }] },
    });
    json_patch::merge(&mut service["spec"], &spec);
    w.apply_json(&service).key()
}

/// Applies an Ingress in `default` whose backend is the Service of the same name, and gives its key.
fn ingress(w: &World, name: &str, annotations: Value) -> String {
    let spec =
        json!({ "ingressClassName": "tailscale", "tls": [{ "hosts": [name] }], "defaultBackend": backend(name) });
    let metadata = json!({ "name": name, "annotations": annotations });
    w.apply_json(
        &json!({ "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec }),
    )
    .key()
}

fn backend(service: &str) -> Value {
    json!({ "service": { "name": service, "port": { "number": 80 } } })
}

fn annotate(w: &World, kind: &str, key: &str, annotations: Value) {
    w.patch(kind, key, json!({ "metadata": { "annotations": annotations } }));
}

/// The name of a parent's first Pod and Secret.
fn replica(w: &World, parent: &str) -> String {
    format!("{}-0", w.wait_child("StatefulSet", parent).name())
}

fn pod_spec(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]
}

fn variable(workload: &Value, name: &str) -> Value {
    let env = pod_spec(workload)["containers"][0]["env"].items();
    env.iter().find(|entry| entry["name"] == name).map(|entry| entry["value"].clone()).unwrap_or_default()
}

fn wait_variable(w: &World, parent: &str, name: &str, value: &str) -> Value {
    w.wait("StatefulSet", w.wait_child("StatefulSet", parent).name(), |workload| variable(workload, name) == value)
}

fn addresses(object: &Value) -> &[Value] {
    object["status"]["loadBalancer"]["ingress"].items()
}

fn wait_address(w: &World, kind: &str, key: &str, hostname: &str) -> Value {
    let fqdn = format!("{hostname}.tail1234.ts.net");
    w.wait(kind, key, |object| addresses(object).first().is_some_and(|entry| entry["hostname"] == fqdn))
}

/// Waits until the proxy has applied a serve config that passes `test`, and gives that.
fn wait_served(w: &World, parent: &str, test: impl Fn(&Value) -> bool) -> Value {
    let applied = |secret: &Value| {
        secret.data_json(&secret.data("_current-profile").unwrap_or_default().replace("profile-", "_serve_"))
    };
    applied(&w.wait("Secret", &replica(w, parent), |secret| applied(secret).is_object() && test(&applied(secret))))
}

fn has_funnel(config: &Value) -> bool {
    config.get("AllowFunnel").is_some()
}

fn assert_at_rest(w: &World, fragment: &str) {
    w.assert_no_changes(w.settle(fragment), fragment);
}

/// Waits until the object bears no finalizer, annotation, condition or address of ours.
fn wait_untouched(w: &World, kind: &str, key: &str) -> Value {
    w.wait(kind, key, |object| {
        object["metadata"]["finalizers"].items().is_empty()
            && !object["metadata"]["annotations"].to_string().contains("tailkeeper.dev/")
            && object["status"]["conditions"].items().is_empty()
            && addresses(object).is_empty()
    })
}

fn remove(w: &World, kind: &str, key: &str, hostname: &str) {
    w.delete_and_wait(kind, key);
    w.assert_nothing_left(key.trim_start_matches("default/"), hostname);
}
