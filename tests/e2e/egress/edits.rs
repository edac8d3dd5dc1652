use serde_json::json;
use tailkeeper_sandbox::{Call, Fault, Hold, ObjectExt, Verb, faults};

use super::{
    READY, assert_never_empty, column, egress_group, front, manifest, ready_service, tcp, wait_entries, wait_listed,
    wait_ready, wait_slices,
};
use crate::harness::shared;

#[test]
fn an_edit_leaves_unchanged_ports_working_until_a_pod_confirms_it() {
    let (w, service) = (shared(), "default/eg-edit");
    egress_group(w, "eg-edit-pg", 2);
    ready_service(w, service, "eg-edit-pg");
    let [first, second] = ["eg-edit-pg-0", "eg-edit-pg-1"].map(|pod| w.kubelet().hold(pod, Hold::Reload));

    assert_never_empty(w, service, || {
        w.patch("Service", service, json!({ "spec": { "ports": tcp([9002, 80]) } }));
        w.wait_reason("Service", service, READY, "NotReadyToRouteTraffic");
        for slice in wait_listed(w, service, &["eg-edit-pg-0", "eg-edit-pg-1"]) {
            assert_eq!(column(&slice["ports"], "name"), ["p80", "tailscale-health-check"]);
        }
        first.release();
        for slice in wait_listed(w, service, &["eg-edit-pg-0"]) {
            assert_eq!(column(&slice["ports"], "name"), ["p80", "p9002", "tailscale-health-check"]);
        }
        w.wait_reason("Service", service, READY, "PartiallyReadyToRouteTraffic");
        second.release();
        wait_ready(w, service);
    });

    // The user's 9002 gets a match port of its own, and the health check steps aside.
    let front = w.wait("Service", front(w, service).name(), |front| front["spec"]["ports"].items().len() == 3);
    let ports = &front["spec"]["ports"];
    assert_eq!(column(ports, "port"), [80, 9002, 9003]);
    assert_eq!(column(ports, "targetPort"), [10_000, 10_001, 9002]);
}

#[test]
fn what_is_deleted_or_edited_comes_back() {
    let (w, service, key) = (shared(), "default/eg-repair", "default-eg-repair");
    egress_group(w, "eg-repair-pg", 1);
    w.apply_json(&manifest(service, "eg-repair-pg", tcp([80, 81])));
    wait_ready(w, service);
    // That leaves a match port which a fresh allocation would not pick.
    w.patch("Service", service, json!({ "spec": { "ports": tcp([81]) } }));
    let entries = wait_entries(w, "eg-repair-pg", |entries| entries[key]["ports"].items().len() == 1);
    let slice = wait_slices(w, service, |slice| slice["ports"].items().len() == 2).remove(1);
    // A slice drops a port as soon as the replicas do, which can be before the front does.
    let made = w.wait("Service", front(w, service).name(), |front| front["spec"]["ports"].items().len() == 2);

    let name = slice.name().to_owned();
    let is_creation = move |call: &Call| call.verb == Verb::Create && call.name == name;
    let blocked = w.traffic().inject(faults::first(usize::MAX, Fault::Status(503), is_creation));
    w.delete("EndpointSlice", slice.name());
    w.wait_reason("Service", service, READY, "ClusterResourcesNotReady");
    drop(blocked);
    assert_eq!(w.wait_exists("EndpointSlice", slice.name())["endpoints"], slice["endpoints"]);

    w.patch("Service", made.name(), json!([{ "op": "replace", "path": "/spec/ports/0/targetPort", "value": 10_500 }]));
    w.wait("Service", made.name(), |front| front["spec"]["ports"] == made["spec"]["ports"]);
    w.delete("Service", made.name());
    w.wait("Service", made.name(), |front| {
        front.uid() != made.uid() && front["spec"]["ports"] == made["spec"]["ports"]
    });

    w.patch("ConfigMap", "eg-repair-pg-egress-config", json!({ "binaryData": { "egress-services": "e30=" } }));
    wait_entries(w, "eg-repair-pg", |restored| *restored == entries);
    w.delete("ConfigMap", "eg-repair-pg-egress-config");
    wait_entries(w, "eg-repair-pg", |restored| *restored == entries);
    wait_listed(w, service, &["eg-repair-pg-0"]);
    wait_ready(w, service);
}

#[test]
fn services_come_and_go_while_the_groups_own_spec_is_blocked() {
    let (w, service) = (shared(), "default/eg-blocked");
    egress_group(w, "eg-blocked-pg", 1);
    w.patch("ProxyGroup", "eg-blocked-pg", json!({ "spec": { "proxyClass": "eg-absent" } }));
    w.wait_reason("ProxyGroup", "eg-blocked-pg", "Ready", "ProxyClassMissing");
    ready_service(w, service, "eg-blocked-pg");
    w.replace_pod("eg-blocked-pg-0");
    w.wait_condition("Pod", "eg-blocked-pg-0", "Ready", "True");
    w.delete_and_wait("Service", service);
    assert_eq!(wait_entries(w, "eg-blocked-pg", |_| true), json!({}));
}
