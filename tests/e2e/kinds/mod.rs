//! PeerRelay, Recorder, DNSConfig and Tailnet.

mod dns;
mod peer_relay;
mod recorder;
mod restart;
pub mod tailnet;

use serde_json::{Value, json};
use tailkeeper_sandbox::{Device, ObjectExt};

use crate::harness::World;

fn custom(w: &World, kind: &str, name: &str, spec: Value) -> Value {
    w.apply_json(
        &json!({ "apiVersion": "tailscale.com/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec }),
    )
}

#[track_caller]
fn ready(w: &World, kind: &str, name: &str) -> Value {
    w.wait_condition(kind, name, "Ready", "True")
}

fn edit(w: &World, kind: &str, name: &str, spec: Value) -> Value {
    w.patch(kind, name, json!({ "spec": spec }))
}

/// The main container's variables as `NAME=value`, in order. One that comes from the Pod has no value.
fn variables(pod: &Value) -> Vec<String> {
    let variables = pod["containers"][0]["env"].items().iter();
    variables.map(|variable| format!("{}={}", variable["name"].text(), variable["value"].text())).collect()
}

/// Deletes a replica's device as an administrator would, and waits for its successor.
#[track_caller]
fn replace_device(w: &World, hostname: &str) -> Device {
    let old = w.tailnet().device(hostname).unwrap().id;
    w.tailnet().delete_device(&old);
    let tailnet = w.wait_tailnet(|tailnet| tailnet.device(hostname).is_some_and(|device| device.online));
    tailnet.device(hostname).unwrap().clone()
}

#[track_caller]
fn wait_tag(w: &World, hostname: &str, tag: &str) {
    w.wait_tailnet(|tailnet| tailnet.device(hostname).is_some_and(|device| device.tags == [tag]));
}

#[track_caller]
fn remove(w: &World, kind: &str, name: &str) {
    w.delete_and_wait(kind, name);
    w.assert_nothing_left(name, name);
    w.assert_nothing_forbidden();
}
