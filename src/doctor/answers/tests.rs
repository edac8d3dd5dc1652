use serde_json::{Value, json};
use tailkeeper_tailscale::api::RawAnswer;

use super::{devices, services};
use crate::doctor::report::{Outcome, Verdict};

fn answer(status: u16, body: Value) -> RawAnswer {
    RawAnswer { status, body, size: 0 }
}

fn device() -> Value {
    json!({
        "nodeId": "nSECRET", "name": "secret.tail1.ts.net", "hostname": "secret", "addresses": ["100.64.0.9"],
        "machineKey": "mkey:secret", "authorized": true, "connectedToControl": true, "keyExpiryDisabled": true,
    })
}

#[track_caller]
fn assert_finds(outcome: &Outcome, verdict: Verdict, differences: usize) {
    assert_eq!((outcome.result, outcome.differences.len()), (verdict, differences), "{outcome:?}");
    let printed = json!(outcome).to_string().to_lowercase();
    assert!(!printed.contains("secret") && !printed.contains("100.64"), "{printed}");
}

#[test]
fn a_devices_field_fails_the_check_only_if_the_operator_cannot_do_without() {
    let with = |field: &str, value: Value| {
        let mut device = device();
        device[field] = value;
        devices::compare_fields(&answer(200, json!({ "devices": [device, { "isExternal": true }] })))
    };
    assert_finds(&with("os", json!("linux")), Verdict::Passed, 0);
    assert_finds(&with("connectedToControl", Value::Null), Verdict::Passed, 1);
    assert_finds(&with("name", json!("secret")), Verdict::Passed, 1);
    assert_finds(&with("nodeId", Value::Null), Verdict::Failed, 1);
    assert_finds(&with("addresses", json!("100.64.0.9")), Verdict::Failed, 1);
    assert_finds(&devices::compare_fields(&answer(200, json!(["secret"]))), Verdict::Failed, 1);
    assert_finds(&devices::compare_fields(&answer(200, json!({ "devices": null }))), Verdict::NotPossible, 0);
    assert_finds(&devices::compare_fields(&answer(403, Value::Null)), Verdict::NotPossible, 0);
}

#[test]
fn routes_that_are_all_empty_prove_nothing() {
    let with = |routes: Value| {
        let mut device = device();
        device["advertisedRoutes"] = routes;
        devices::compare_routes(&answer(200, json!({ "devices": [device] })))
    };
    assert_finds(&with(json!(["100.64.0.0/24"])), Verdict::Passed, 0);
    assert_finds(&with(json!([])), Verdict::NotPossible, 0);
    assert_finds(&with(Value::Null), Verdict::Passed, 1);
}

#[test]
fn each_reported_answer_for_a_machines_name_passes_and_no_other() {
    let unused = answer(404, Value::Null);
    let with =
        |status, message: &str| services::judge_names(&unused, Some(&answer(status, json!({ "message": message }))));
    assert_finds(&with(404, "not found"), Verdict::Passed, 0);
    assert_finds(&with(400, "name exists but is not a service"), Verdict::Passed, 0);
    assert_finds(&with(409, "name is in use but is not a service"), Verdict::Passed, 0);
    assert_finds(&with(400, "secret is a machine"), Verdict::Failed, 1);
    assert_finds(&services::judge_names(&answer(400, Value::Null), None), Verdict::Failed, 1);
}

#[test]
fn only_the_ports_of_an_operators_service_are_compared() {
    let with = |ports: Value| {
        let ours =
            json!({ "name": "svc:secret", "ports": ports, "annotations": { "tailscale.com/owner-references": "" } });
        let other = json!({ "name": "svc:other", "ports": ["udp:53"] });
        services::compare_ports(&answer(200, json!({ "vipServices": [ours, other] })))
    };
    assert_finds(&with(json!(["tcp:80", "do-not-validate"])), Verdict::Passed, 0);
    assert_finds(&with(json!(["tcp:80-81", "tcp:90-91", "443"])), Verdict::Passed, 2);
}

#[test]
fn a_host_may_have_either_name_for_its_id() {
    let with = |host: Value| services::judge_hosts(&answer(200, json!({ "hosts": [host] })));
    assert_finds(&with(json!({ "nodeId": "nSECRET", "approvalLevel": "approved:auto" })), Verdict::Passed, 0);
    assert_finds(&with(json!({ "stableNodeID": "nSECRET", "approvalLevel": "not-approved" })), Verdict::Passed, 0);
    assert_finds(&with(json!({ "id": "nSECRET", "approvalLevel": "secret" })), Verdict::Passed, 2);
    let unready = json!({ "nodeId": "nSECRET", "approvalLevel": "approved:auto", "configured": "secret" });
    assert_finds(&with(unready), Verdict::Passed, 1);
    assert_finds(&with(json!({ "nodeId": "nSECRET", "approvalLevel": 1 })), Verdict::Failed, 1);
}
