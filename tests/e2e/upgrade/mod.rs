//! Starting on what an earlier release stored. docs/contributing/sweep.md says how a fixture is recorded.

pub mod fixture;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};
use tailkeeper_sandbox::{AuthKey, Hold, ObjectExt, Operator, Sandbox};

use crate::harness::{World, broad_role, operator};
use crate::populated_cluster::{Handover, PopulatedCluster, Scenario};
use fixture::{FOLDER, Fixture, WAITING, stored_objects};

const OURS: &str = "tailkeeper.dev/";
const DEVICES: &str = "tailkeeper.dev/devices";
/// Annotations that each release works out anew, and that an earlier one may not have written.
const DERIVED: &[&str] =
    &["health", "health-message", "address", "tags", "public", "template", "parent", "follows-default-image"];
/// What the installation keeps for itself.
const KEPT: [(&str, &str); 2] = [("Secret", "tailkeeper-seal"), ("ConfigMap", "tailkeeper-owner")];

#[test]
fn what_format_1_stored_is_taken_over_in_place_and_can_be_deleted() {
    upgrade_from("format-1", Scenario::upgrade());
}

#[test]
fn what_format_2_stored_is_taken_over_in_place_and_can_be_deleted() {
    upgrade_from("format-2", Scenario::upgrade());
}

#[test]
fn what_format_2_stored_in_hardened_mode_is_taken_over_in_place_and_can_be_deleted() {
    upgrade_from("format-2-hardened", Scenario::upgrade_hardened());
}

fn upgrade_from(name: &str, scenario: Scenario) {
    let fixture = Fixture::read(&Path::new(FOLDER).join(format!("{name}.jsonl")));
    let w = Scenario::world(Sandbox::builder());
    scenario.install(&w);
    // Their charts gave the shared account every Secret.
    broad_role().iter().for_each(|object| drop(w.apply_json(object)));
    let installed: BTreeSet<_> = stored_objects(&w).iter().map(|object| object.uid().to_owned()).collect();
    let _held = w.kubelet().hold(&format!("{WAITING}-0"), Hold::Login);
    let mut cluster = fixture.restore(&w, &scenario);
    start_pods(&cluster, &fixture);

    let handover = Handover::begin(&cluster);
    let operator = w.add_operator(&scenario.configure(operator()));
    handover.assert_seamless();
    w.must("check the proxies' rights", w.cluster().check_confinement());
    assert_untouched(&w, &fixture);

    w.must("stop the operator", operator.stop());
    assert_records_are_acted_on(&mut cluster, &operator);

    w.delete_and_wait("ProxyGroup", WAITING);
    cluster.demolish();
    for (kind, name) in [("ProxyGroupPolicy", "default/allowed"), ("ProxyClass", "styled"), ("Tailnet", "second")] {
        w.delete_and_wait(kind, name);
    }
    let users = [("Secret", "second-credentials"), ("Pod", "forwarded")];
    let may_stay = |object: &Value| {
        installed.contains(object.uid())
            || KEPT.iter().chain(&users).any(|it| *it == (object["kind"].text(), object.name()))
    };
    for object in stored_objects(&w).iter().filter(|object| !may_stay(object)) {
        w.wait_gone(object["kind"].text(), &object.key());
    }
    assert!(cluster.tailnets().iter().all(|tailnet| !tailnet.state().keys.iter().any(AuthKey::is_valid)));
    w.assert_nothing_forbidden();
}

/// Waits until Kubernetes has made the Pods again and the proxies have resumed their logins. No operator runs yet, so
/// this opens the readiness gates that the earlier release had opened.
fn start_pods(cluster: &PopulatedCluster, fixture: &Fixture) {
    let w = cluster.w;
    let pods_of = |object: &Value| match object["kind"].text() {
        "StatefulSet" | "Deployment" => object["spec"]["replicas"].as_u64().unwrap() as usize,
        kind => usize::from(kind == "Pod"),
    };
    let count: usize = fixture.objects.iter().map(pods_of).sum();
    let closed_gate = |pod: &Value| {
        let gate = pod["spec"]["readinessGates"][0]["conditionType"].as_str()?;
        let is_closed = pod["status"]["phase"] == "Running" && pod.condition(gate).is_null();
        is_closed.then(|| (pod.key(), gate.to_owned()))
    };
    let all_ready =
        |pods: &[Value]| pods.iter().filter(|pod| pod.condition("Ready")["status"] == "True").count() == count;
    let next = || w.wait_list("Pod", "", |pods| all_ready(pods) || pods.iter().any(|pod| closed_gate(pod).is_some()));
    while let Some((pod, gate)) = next().iter().find_map(closed_gate) {
        let open = json!([{"op": "add", "path": "/status/conditions/-", "value": {"type": gate, "status": "True"}}]);
        w.patch("Pod", &format!("{pod}/status"), open);
    }
    for tailnet in cluster.tailnets() {
        w.must("wait for the proxies", tailnet.wait(|now| now.devices.values().all(|device| device.online)));
    }
}

/// Every object is still the stored one, with the same records and conditions, and no other record was so much as written.
fn assert_untouched(w: &World, fixture: &Fixture) {
    let records = |object: &Value| -> BTreeMap<String, Value> {
        let annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        let is_record = |key: &str| key.strip_prefix(OURS).is_some_and(|name| !DERIVED.contains(&name));
        annotations.into_iter().filter(|(key, _)| is_record(key)).map(without_machine_keys).collect()
    };
    for stored in &fixture.objects {
        let (kind, name) = (stored["kind"].text(), stored.key());
        let live = w.get(kind, &name);
        assert_eq!((live.uid(), records(&live)), (stored.uid(), records(stored)), "{kind} {name}");
        for condition in stored["status"]["conditions"].items() {
            assert_eq!(
                live.condition(condition["type"].text())["status"],
                condition["status"],
                "{kind} {name}: {condition}"
            );
        }
    }
    let found: BTreeSet<_> = fixture.objects.iter().flat_map(|object| records(object).into_keys()).collect();
    for record in ["devices", "tailscale-services", "auth-key", "original-spec"] {
        assert!(found.contains(&format!("{OURS}{record}")), "the fixture has no {record} record");
    }
    // The Pods were made again, perhaps with other IPs, which the nameserver must then hear of.
    let mut calls = w.traffic().changes_since(0);
    calls.retain(|call| call.name != "tailkeeper-ca");
    if calls.iter().any(|call| call.name == "dnsrecords") {
        calls.retain(|call| !(call.resource == "pods" && call.name.starts_with("nameserver-")));
    }
    for call in calls {
        let is_kept = KEPT.iter().any(|(_, name)| *name == call.name);
        let is_migration = records(&call.json()).keys().all(|key| key == DEVICES);
        assert!(!is_kept && is_migration, "a record was written again: {call} {}", call.json());
    }
}

/// The one migration: the record of a device gains its machine key, and so another seal.
fn without_machine_keys((key, mut record): (String, Value)) -> (String, Value) {
    if key == DEVICES {
        record = serde_json::from_str(record.text()).unwrap();
        record["seal"].take();
        for device in record["devices"].as_object_mut().unwrap().values_mut() {
            device.as_object_mut().unwrap().remove("machineKey");
        }
    }
    (key, record)
}

/// With the operator stopped, makes changes that it can only finish on the word of the stored records.
fn assert_records_are_acted_on(cluster: &mut PopulatedCluster, operator: &Operator) {
    let w = cluster.w;
    let orphans = [("Connector", "router"), ("Service", "default/balanced")];
    let mut devices = Vec::new();
    for (kind, name) in orphans {
        let parent = name.trim_start_matches("default/");
        let state = w.wait_child("Secret", parent);
        devices.push(state.data("device_id").unwrap());
        w.delete(kind, name);
        w.delete("StatefulSet", w.wait_child("StatefulSet", parent).name());
        w.wait_gone("Pod", state.name());
        w.delete_and_wait("Secret", state.name());
    }
    cluster.applied.retain(|(kind, name)| !orphans.contains(&(kind, name)));
    let annotate =
        |name: &str, annotations: Value| w.patch("Service", name, json!({"metadata": {"annotations": annotations}}));
    annotate("default/forwarded", json!({"tailscale.com/hostname": "renamed"}));
    annotate("default/printer", json!({"tailscale.com/proxy-group": null, "tailscale.com/tailnet-ip": null}));
    let exists = |id: &String| cluster.tailnets().iter().any(|tailnet| tailnet.state().devices.contains_key(id));
    assert!(devices.iter().all(exists));

    w.must("start the operator", operator.restart());
    orphans.iter().for_each(|(kind, name)| w.wait_gone(kind, name));
    assert!(!devices.iter().any(exists), "a device that only its record named was left behind");
    w.wait_tailnet(|now| now.services.contains_key("svc:renamed") && !now.services.contains_key("svc:forwarded"));
    w.wait("Service", "default/printer", |service| service["spec"]["externalName"] == "placeholder");
}
