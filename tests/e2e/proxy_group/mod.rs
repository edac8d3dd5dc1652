//! ProxyGroups, from creation to deletion.

mod lifecycle;

use crate::harness::*;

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
    w.apply_json(&json!({ "apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyClass", "metadata": { "name": name }, "spec": spec }))
}

pub fn config(w: &World, replica: &str) -> Value {
    w.get("Secret", &format!("{replica}-config")).data_json("cap-106.hujson")
}
