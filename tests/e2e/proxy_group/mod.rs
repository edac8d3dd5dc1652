//! ProxyGroups, from creation to deletion.

pub mod causes;
mod children;
mod keys;
mod lifecycle;
mod status;

use serde_json::{Value, json};
use tailkeeper_sandbox::{AuthKey, ObjectExt};

use crate::harness::World;

pub const KIND: &str = "ProxyGroup";
pub const READY: &str = "ProxyGroupReady";
pub const AVAILABLE: &str = "ProxyGroupAvailable";

/// Applies a group. `spec` is added to `type: ingress`.
pub fn group(w: &World, name: &str, spec: Value) -> Value {
    let mut group = json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": KIND, "metadata": { "name": name }, "spec": { "type": "ingress" },
    });
    json_patch::merge(&mut group["spec"], &spec);
    w.apply_json(&group)
}

pub fn ready_group(w: &World, name: &str, spec: Value) -> Value {
    group(w, name, spec);
    w.wait_condition(KIND, name, READY, "True")
}

pub fn class(w: &World, name: &str, spec: Value) -> Value {
    // Server-side apply turns a spec that becomes empty into null.
    if w.try_get("ProxyClass", name).is_some() {
        return w.patch("ProxyClass", name, json!([{ "op": "replace", "path": "/spec", "value": spec }]));
    }
    w.apply_json(&json!({ "apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyClass", "metadata": { "name": name }, "spec": spec }))
}

pub fn config(w: &World, replica: &str) -> Value {
    w.get("Secret", &format!("{replica}-config")).data_json("cap-106.hujson")
}

/// A condition's status, reason and message.
pub fn row<'a>(object: &'a Value, condition: &str) -> [&'a str; 3] {
    ["status", "reason", "message"].map(|field| object.condition(condition)[field].text())
}

/// The keys that were minted for a group's replicas, oldest first.
pub fn keys(w: &World, group: &str) -> Vec<AuthKey> {
    let is_for_group =
        |key: &AuthKey| key.description.rsplit_once('-').is_some_and(|(rest, _)| rest.ends_with(&format!(" {group}")));
    w.tailnet().state().keys.into_iter().filter(is_for_group).collect()
}

pub fn wait_key_dropped(w: &World, replica: &str) {
    w.wait("Secret", &format!("{replica}-config"), |secret| secret.data_json("cap-106.hujson")["AuthKey"].is_null());
}

/// Waits until the group's annotation has its devices, so that they are known without their state Secrets.
pub fn wait_devices_recorded(w: &World, group: &str) -> Value {
    w.wait(KIND, group, |group| group["metadata"]["annotations"]["tailkeeper.dev/devices"].is_string())
}

pub fn pod_spec(w: &World, group: &str) -> Value {
    w.get("StatefulSet", group)["spec"]["template"]["spec"].clone()
}

pub fn env(pod: &Value) -> Vec<String> {
    pod["containers"][0]["env"]
        .items()
        .iter()
        .map(|var| format!("{}={}", var["name"].text(), var["value"].text()))
        .collect()
}
