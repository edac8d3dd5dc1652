//! What the owner of a Service or Ingress can and cannot make the operator do, and what they are told.

use serde_json::{Value, json};
use tailkeeper_sandbox::ObjectExt;

use super::{annotate, ingress, service, wait_address};
use crate::harness::shared;

#[test]
fn a_forged_device_record_is_replaced_and_deletes_nothing() {
    let w = shared();
    let victim = w.tailnet().add_device("somebodys-laptop");
    let key = service(w, "forger", json!({ "tailscale.com/expose": "true" }), json!({}));
    let record = |service: &Value| service["metadata"]["annotations"]["tailkeeper.dev/devices"].text().to_owned();
    let genuine = record(&w.wait("Service", &key, |service| !record(service).is_empty()));

    let mut forged: Value = serde_json::from_str(&genuine).unwrap();
    forged["devices"]["zz-0"] = json!({ "id": victim.id, "tags": [] });
    forged["tailnet"] = json!("somebody-elses");
    annotate(w, "Service", &key, json!({ "tailkeeper.dev/devices": forged.to_string() }));
    w.wait("Service", &key, |service| record(service) == genuine);
    w.delete_and_wait("Service", &key);
    assert!(w.tailnet().device("somebodys-laptop").is_some());
}

#[test]
fn status_tells_why_a_pass_over_an_ingress_fails() {
    let w = shared();
    w.tailnet().edit(|tailnet| tailnet.forbidden_tags.insert("tag:not-for-ingress".into()));
    service(w, "mistagged", json!({}), json!({}));
    // Or the first failure could be the missing backend.
    w.settle("mistagged");
    let key = ingress(w, "mistagged", json!({ "tailscale.com/tags": "tag:not-for-ingress" }));
    let has_failure = |ingress: &Value| ingress["metadata"]["annotations"]["tailkeeper.dev/failure"].is_string();
    w.wait("Ingress", &key, has_failure);
    assert!(w.tailkeeper(&["status", &format!("ingress/{key}")]).success().contains("TagNotPermitted"));

    annotate(w, "Ingress", &key, json!({ "tailscale.com/tags": "tag:k8s" }));
    wait_address(w, "Ingress", &key, "mistagged");
    w.wait("Ingress", &key, |ingress| !has_failure(ingress));
}
