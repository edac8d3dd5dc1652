use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, Fault, NAMESPACE, ObjectExt, Scope, Tailnet, TailnetState, faults, parse_yaml};

use super::{custom, ready, recorder, remove};
use crate::harness::{World, shared};
use crate::proxy_group::causes::expect_cause;
use crate::proxy_group::row;

const KIND: &str = "Tailnet";
const READY: &str = "TailnetReady";

fn credentials(w: &World, name: &str, keys: Value) {
    let metadata = json!({ "name": format!("{name}-login"), "namespace": NAMESPACE });
    w.apply_json(&json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys }));
}

/// Starts a simulated tailnet, and applies a Tailnet for it that has no Secret yet.
fn declare(w: &World, name: &str) -> Tailnet {
    let tailnet = Tailnet::start(&format!("{name}.ts.net")).unwrap();
    let spec =
        json!({ "loginUrl": format!("{}/", tailnet.url()), "credentials": { "secretName": format!("{name}-login") } });
    custom(w, KIND, name, spec);
    tailnet
}

fn log_in(w: &World, name: &str, tailnet: &Tailnet) {
    let TailnetState { client_id, client_secret, .. } = tailnet.state();
    credentials(w, name, json!({ "client_id": client_id, "client_secret": format!("{client_secret}\n") }));
}

pub fn join(w: &World, name: &str) -> Tailnet {
    let tailnet = declare(w, name);
    log_in(w, name, &tailnet);
    ready(w, KIND, name);
    tailnet
}

#[test]
fn the_example_waits_for_its_secret_and_outlives_what_needs_it() {
    let w = shared();
    let partner = Tailnet::start("partner.ts.net").unwrap();
    let mut objects = parse_yaml(include_str!("../../../examples/tailnet.yaml")).unwrap();
    objects[0]["spec"]["loginUrl"] = json!(partner.url());
    objects.iter().for_each(|object| drop(w.apply_json(object)));
    expect_cause(w, KIND, "partner", "CredentialsMissing", "does not exist; create it");
    w.wait_reason(KIND, "partner", READY, "InvalidSecret");
    w.wait_reason("ProxyGroup", "partner-egress", "Ready", "TailnetUnavailable");
    credentials(w, "partner", json!({ "client_id": "id" }));
    w.wait_message(KIND, "partner", READY, "neither client_secret nor audience");

    log_in(w, "partner", &partner);
    assert_eq!(row(&ready(w, KIND, "partner"), READY), ["True", "TailnetValid", "TailnetValid"]);
    ready(w, "ProxyGroup", "partner-egress");
    assert_eq!((partner.devices("partner-").len(), w.tailnet().devices("partner-").len()), (2, 0));

    w.delete(KIND, "partner");
    expect_cause(w, KIND, "partner", "InUse", "ProxyGroup partner-egress");
    w.set_secret_key("partner-login", "client_secret", Some("revoked"));
    w.wait_reason(KIND, "partner", READY, "InvalidOAuth");
    log_in(w, "partner", &partner);
    w.wait_reason(KIND, "partner", READY, "TailnetValid");
    w.delete_and_wait("ProxyGroup", "partner-egress");
    w.wait_gone(KIND, "partner");
    assert!(partner.state().devices.is_empty());
    w.assert_nothing_left("partner-egress", "partner-egress");
}

#[test]
fn every_kind_waits_for_its_tailnet_and_joins_it() {
    let w = shared();
    let kinds = [
        ("Connector", "abroad-c", json!({ "exitNode": true, "hostname": "abroad-c" }), "ConnectorCreationFailed"),
        ("PeerRelay", "abroad-p", json!({}), "TailnetUnavailable"),
        ("ProxyGroup", "abroad-g", json!({ "type": "ingress", "replicas": 1 }), "ProxyGroupTailnetUnavailable"),
        ("Recorder", "abroad-r", json!({ "enableUI": true }), "RecorderTailnetUnavailable"),
    ];
    for (kind, name, mut spec, reason) in kinds.clone() {
        spec["tailnet"] = json!("abroad");
        custom(w, kind, name, spec);
        w.wait_reason(kind, name, &format!("{kind}Ready"), reason);
        w.wait_message(kind, name, "Ready", "does not exist; create it");
    }
    let abroad = join(w, "abroad");
    kinds.iter().for_each(|(kind, name, ..)| drop(ready(w, kind, name)));
    assert_eq!((abroad.devices("abroad-").len(), w.tailnet().devices("abroad-").len()), (4, 0));
    recorder::wait_listed(w, "abroad-r", &abroad.device("abroad-r-0").unwrap());

    // As when a whole release is uninstalled: the Tailnet first.
    w.delete(KIND, "abroad");
    kinds.iter().for_each(|(kind, name, ..)| w.delete(kind, name));
    w.wait_gone(KIND, "abroad");
    assert!(abroad.state().devices.is_empty());
}

#[test]
fn refused_credentials_show_and_rotated_ones_are_used() {
    let w = shared();
    let tailnet = join(w, "rotating");
    w.set_secret_key("rotating-login", "client_secret", Some("not-yet-valid"));
    expect_cause(w, KIND, "rotating", "CredentialsRefused", "401");
    assert!(!w.wait_reason(KIND, "rotating", READY, "InvalidOAuth").to_string().contains("not-yet-valid"));
    custom(w, "PeerRelay", "rotating", json!({ "tailnet": "rotating" }));
    w.wait_reason("PeerRelay", "rotating", "PeerRelayReady", "TailnetUnavailable");

    tailnet.edit(|state| (state.client_secret, state.tokens) = ("rotated".into(), Default::default()));
    w.set_secret_key("rotating-login", "client_secret", Some("rotated"));
    ready(w, "PeerRelay", "rotating");
    w.delete_and_wait("PeerRelay", "rotating");
    w.delete_and_wait(KIND, "rotating");
}

#[test]
fn workload_identity_logs_in_and_the_services_scope_is_optional() {
    let w = shared();
    let tailnet = declare(w, "federated");
    tailnet
        .edit(|state| (state.audience, state.scopes) = (Some("ours".into()), [Scope::Devices, Scope::AuthKeys].into()));
    credentials(w, "federated", json!({ "client_id": tailnet.state().client_id, "audience": "theirs" }));
    w.wait_reason(KIND, "federated", READY, "InvalidOAuth");
    // A fault of the API server says nothing of the credentials.
    let is_for_ours = |call: &Call| call.subresource == "token" && call.json()["spec"]["audiences"][0] == "ours";
    let outage = w.traffic().inject(faults::first(usize::MAX, Fault::Status(500), is_for_ours));
    w.set_secret_key("federated-login", "audience", Some("ours"));
    w.wait_reason(KIND, "federated", READY, "TailnetUnreachable");
    drop(outage);
    ready(w, KIND, "federated");
    w.assert_nothing_forbidden();
    w.delete_and_wait(KIND, "federated");
}

#[test]
fn a_probe_that_gets_no_answer_halts_nothing() {
    let w = shared();
    let tailnet = declare(w, "flaky");
    let probes = |call: &Call| call.uri.contains("tailkeeper-probe").then_some(Fault::LostRequest);
    let fault = tailnet.traffic().inject(probes);
    log_in(w, "flaky", &tailnet);
    custom(w, "PeerRelay", "flaky", json!({ "tailnet": "flaky" }));
    assert_eq!(row(&w.wait_reason(KIND, "flaky", READY, "TailnetUnreachable"), READY)[0], "Unknown");
    ready(w, "PeerRelay", "flaky");
    drop(fault);
    ready(w, KIND, "flaky");
    w.delete_and_wait("PeerRelay", "flaky");
    w.delete_and_wait(KIND, "flaky");
}

#[test]
fn a_deletion_finishes_when_the_tailnet_is_gone_and_names_what_it_leaves() {
    let w = shared();
    let tailnet = join(w, "vanished");
    custom(w, "Recorder", "vanished", json!({ "enableUI": true, "tailnet": "vanished" }));
    ready(w, "Recorder", "vanished");
    w.delete(KIND, "vanished");
    w.patch(KIND, "vanished", json!({ "metadata": { "finalizers": null } }));
    w.wait_reason("Recorder", "vanished", "Ready", "TailnetUnavailable");
    remove(w, "Recorder", "vanished");
    let event = w.wait_event("Recorder", "vanished", "DeviceLeftBehind");
    assert!(event["message"].text().contains(&tailnet.device("vanished-0").unwrap().id));
}
