//! Writes of status that fail.

use serde_json::json;
use tailkeeper_sandbox::{Call, Fault, Hold, faults};

use crate::harness::shared;
use crate::proxy_group::{KIND, group};

fn is_status_write(call: &Call, name: &str) -> bool {
    call.is_write() && call.name == name && call.subresource == "status"
}

#[test]
fn a_refused_write_of_progress_is_backed_off_logged_and_counted() {
    let w = shared();
    let name = "unwritable";
    let _held = w.kubelet().hold("unwritable-0", Hold::Start);
    group(w, name, json!({ "type": "ingress", "replicas": 1 }));
    w.apply("{apiVersion: v1, kind: Service, metadata: {name: unwritable-web, namespace: default}, spec: {ports: [{port: 80}]}}");
    let refusals = w.traffic().inject(|call| is_status_write(call, "unwritable-site").then_some(Fault::Status(422)));
    w.apply(
        "{apiVersion: networking.k8s.io/v1, kind: Ingress,
          metadata: {name: unwritable-site, namespace: default, annotations: {tailscale.com/proxy-group: unwritable}},
          spec: {ingressClassName: tailscale, tls: [{hosts: [unwritable-site]}],
                 defaultBackend: {service: {name: unwritable-web, port: {number: 80}}}}}",
    );

    // It is logged from the fourth failure in a row, so the deferral of progress has not reset the count.
    w.must("wait for the warning", w.operator().wait_for_log("cannot update Ingress default/unwritable-site"));
    let errors = r#"tailkeeper_status_writes_total{kind="Ingress",result="error"}"#;
    w.must("wait for the metric", w.operator().wait_http("/metrics", |_, text| text.contains(errors)));

    drop(refusals);
    w.wait_health("Ingress", "default/unwritable-site", "ProxyGroupUnavailable");
    w.delete_and_wait("Ingress", "default/unwritable-site");
    w.delete("Service", "default/unwritable-web");
    w.delete_and_wait(KIND, name);
}

#[test]
fn an_event_is_recorded_although_the_reply_to_its_status_is_lost() {
    let w = shared();
    let name = "lost-status";
    let _lost = w.traffic().inject(faults::first(1, Fault::LostReply, move |call| is_status_write(call, name)));
    w.apply_json(&json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyClass", "metadata": { "name": name },
        "spec": { "statefulSet": { "pod": { "tailscaleContainer": { "env": [{ "name": "TS_USERSPACE", "value": "true" }] } } } },
    }));
    w.wait_event("ProxyClass", name, "CustomTSEnvVar");
    w.delete_and_wait("ProxyClass", name);
}

#[test]
fn a_status_subresource_that_is_not_found_is_an_error_and_no_conflict() {
    let w = shared();
    let name = "no-subresource";
    let _absent = w.traffic().inject(move |call| is_status_write(call, name).then_some(Fault::Status(404)));
    w.apply(&format!(
        "{{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {{name: {name}}}, spec: {{}}}}"
    ));
    w.must("wait for the warning", w.operator().wait_for_log(&format!("cannot update ProxyClass {name}")));
    w.delete_and_wait("ProxyClass", name);
}
