use serde_json::{Value, json};
use tailkeeper_sandbox::{Hold, ObjectExt};

use super::{
    CONFIGURED, GROUP, READY, TARGET, VALID, annotate, assert_never_empty, assert_no_children, children, column,
    egress_group, front, manifest, ready_service, roll, tcp, wait_entries, wait_listed, wait_ready, wait_slices,
};
use crate::harness::{World, shared, shared_ipv4, shared_ipv6};

#[test]
fn a_service_lives_its_life_on_ipv4() {
    live(shared_ipv4(), &["IPv4"]);
}

#[test]
fn a_service_lives_its_life_on_ipv6() {
    live(shared_ipv6(), &["IPv6"]);
}

#[test]
fn a_service_lives_its_life_on_dual_stack() {
    live(shared(), &["IPv4", "IPv6"]);
}

fn live(w: &World, families: &[&str]) {
    let (service, key, pods) = ("default/eg-life-db", "default-eg-life-db", ["eg-life-a-0", "eg-life-a-1"]);
    crate::proxy_group::group(w, "eg-life-b", json!({ "type": "egress", "replicas": 0 }));
    egress_group(w, "eg-life-a", 2);

    // Create.
    w.apply_json(&manifest(service, "eg-life-a", json!([{ "port": 5432 }])));
    let ready = wait_ready(w, service);
    let made = front(w, service);
    let host = format!("{}.tailscale.svc.cluster.local", made.name());
    assert_eq!(ready["spec"]["externalName"], host);
    assert_eq!(ready["metadata"]["finalizers"], json!(["tailscale.com/finalizer"]));
    assert_eq!(ready.condition(VALID)["reason"], "EgressSvcValid");
    assert!(ready.condition(CONFIGURED)["reason"].text().starts_with("ConfiguredFor:ProxyGroup:eg-life-a:Config:"));
    let match_port = &made["spec"]["ports"][0]["targetPort"];
    assert_eq!(
        wait_entries(w, "eg-life-a", |_| true)[key],
        json!({
            "healthCheckEndpoint": format!("http://{host}:9002/healthz"),
            "tailnetTarget": { "ip": "100.64.9.9", "fqdn": "" },
            "ports": [{ "protocol": "TCP", "matchPort": match_port, "targetPort": 5432 }],
        })
    );
    let slices = wait_listed(w, service, &pods);
    assert_eq!(column(&json!(slices), "addressType"), families);
    for slice in &slices {
        assert_eq!(slice.name(), format!("{}-{}", made.name(), slice["addressType"].text().to_lowercase()));
        assert_eq!(column(&slice["ports"], "name"), ["tailscale-unnamed", "tailscale-health-check"]);
        assert_eq!(column(&slice["ports"], "port"), [match_port.clone(), json!(9002)]);
    }
    let mark = w.settle("eg-life");
    w.assert_no_changes(mark, "eg-life");

    assert_never_empty(w, service, || {
        roll(w, "eg-life-a", &pods);
        wait_listed(w, service, &pods);
    });

    // Rename the port and the target.
    w.patch("Service", service, json!({ "spec": { "ports": [{ "name": "sql", "port": 5432 }] } }));
    w.add_target("100.64.9.10");
    annotate(w, service, json!({ TARGET: "100.64.9.10" }));
    wait_entries(w, "eg-life-a", |entries| entries[key]["tailnetTarget"]["ip"] == "100.64.9.10");
    wait_slices(w, service, |slice| slice["ports"][0]["name"] == "sql" && slice["ports"][0]["port"] == *match_port);
    wait_listed(w, service, &pods);

    // Move, to a group that has no Pod at first.
    assert_never_empty(w, service, || {
        annotate(w, service, json!({ GROUP: "eg-life-b" }));
        wait_entries(w, "eg-life-b", |entries| entries[key].is_object());
        w.settle("eg-life");
        wait_listed(w, service, &pods);
        w.patch("ProxyGroup", "eg-life-b", json!({ "spec": { "replicas": 1 } }));
        w.wait_exists("Pod", "eg-life-b-0");
        wait_listed(w, service, &["eg-life-b-0"]);
    });
    wait_entries(w, "eg-life-a", |entries| *entries == json!({}));
    w.wait_message("Service", service, CONFIGURED, "ConfiguredFor:ProxyGroup:eg-life-b:");
    assert_eq!(front(w, service)["spec"]["clusterIPs"], made["spec"]["clusterIPs"]);

    w.delete_and_wait("Service", service);
    assert_no_children(w, service);
    assert_eq!(wait_entries(w, "eg-life-b", |_| true), json!({}));
    for group in ["eg-life-a", "eg-life-b"] {
        w.delete_and_wait("ProxyGroup", group);
        w.assert_nothing_left(group, group);
    }
    w.assert_nothing_forbidden();
}

#[test]
fn the_example_is_ready_once_its_name_resolves() {
    let (w, service) = (shared_ipv4(), "default/orders-db");
    w.apply_file("examples/egress-ha.yaml");
    let lost = w.wait_message("Service", service, READY, "2 cannot find orders-db.tail1234.ts.net");
    assert_eq!(lost.condition(READY)["status"], "False");
    w.wait_event("Service", service, "TargetUnresolved");

    // A poll that finds the name has the proxies look again through their config. Without that, only a new Pod looks
    // again, and then gets all the traffic.
    let _no_reload = w.kubelet().hold("outbound-*", Hold::Reload);
    let restart = |pod| {
        w.replace_pod(pod);
        w.wait_condition("Pod", pod, "Ready", "True");
    };
    w.tailnet().add_device("orders-db");
    restart("outbound-1");
    wait_listed(w, service, &["outbound-1"]);
    let partly = w.wait_message("Service", service, READY, "1 out of 2 replicas forward this Service; 1 cannot find");
    assert_eq!(partly.condition(READY)["status"], "True");

    // A target that has left holds up no rollout.
    w.tailnet().edit(|tailnet| tailnet.devices.retain(|_, device| device.hostname != "orders-db"));
    restart("outbound-0");
    wait_listed(w, service, &["outbound-1"]);

    w.tailnet().add_device("orders-db");
    roll(w, "outbound", &["outbound-0", "outbound-1"]);
    wait_ready(w, service);
}

#[test]
fn a_service_waits_for_its_group_and_outlives_it() {
    let (w, service) = (shared(), &format!("default/eg-orphan-{}", "x".repeat(53)));
    let mut longest_name = manifest(service, "eg-orphan", tcp([80]));
    longest_name["metadata"]["annotations"]["tailscale.com/hostname"] = json!("unused");
    w.add_target("100.64.9.9");
    w.apply_json(&longest_name);
    let waiting = w.wait_reason("Service", service, VALID, "ProxyGroupNotReady");
    assert_eq!(waiting.condition(VALID)["status"], "Unknown");
    egress_group(w, "eg-orphan", 1);
    wait_ready(w, service);

    w.delete_and_wait("ProxyGroup", "eg-orphan");
    wait_listed(w, service, &[]);
    w.wait_reason("Service", service, READY, "ClusterResourcesNotReady");
    w.delete_and_wait("Service", service);
    assert_no_children(w, service);
}

#[test]
fn a_service_that_loses_its_annotations_is_let_go() {
    let (w, service) = (shared(), "default/eg-leave");
    egress_group(w, "eg-leave-pg", 1);
    ready_service(w, service, "eg-leave-pg");
    annotate(w, service, json!({ GROUP: null, TARGET: null }));
    w.wait("Service", service, |left| {
        left["spec"]["externalName"] == "placeholder"
            && left["metadata"]["finalizers"].is_null()
            && left["status"]["conditions"].items().is_empty()
    });
    assert_no_children(w, service);
    wait_entries(w, "eg-leave-pg", |entries| *entries == json!({}));
}

#[test]
fn a_service_moves_between_a_proxy_of_its_own_and_a_group() {
    let (w, service) = (shared(), "default/eg-swap");
    let conditions = |service: &Value| column(&service["status"]["conditions"], "type");
    let wait_standalone = || {
        let proxy = w.wait_child("StatefulSet", "eg-swap");
        w.wait("Service", service, |service| {
            service["spec"]["externalName"].text().starts_with(&format!("{}.", proxy.name()))
                && conditions(service) == ["TailscaleProxyReady"]
        });
        assert_eq!(w.wait_child("Service", "eg-swap")["spec"]["clusterIP"], "None");
        w.wait_tailnet(|tailnet| tailnet.device("default-eg-swap").is_some());
    };
    egress_group(w, "eg-swap-pg", 2);
    let mut standalone = manifest(service, "", tcp([80]));
    standalone["metadata"]["annotations"] = json!({ TARGET: "100.64.9.9" });
    w.apply_json(&standalone);
    wait_standalone();

    // The old proxy stays until the group forwards the Service.
    let [blind, slow] = ["eg-swap-pg-0", "eg-swap-pg-1"].map(|pod| w.kubelet().hold(pod, Hold::Reload));
    annotate(w, service, json!({ GROUP: "eg-swap-pg" }));
    wait_entries(w, "eg-swap-pg", |entries| entries["default-eg-swap"].is_object());
    w.settle("eg-swap");
    assert!(!w.wait_child("StatefulSet", "eg-swap").is_terminating());
    blind.release();
    let front = front(w, service);
    w.wait("Service", service, |service| service["spec"]["externalName"].text().starts_with(front.name()));
    let slices = w.list("EndpointSlice", &children(service));
    assert!(slices.iter().any(|slice| slice["endpoints"].items().len() == 1), "{slices:?}");
    slow.release();
    assert!(wait_ready(w, service).condition("TailscaleProxyReady").is_null());
    w.wait_list("Service", "tailscale.com/parent-resource=eg-swap", |all| all.len() == 1);
    for kind in ["StatefulSet", "Secret"] {
        w.wait_list(kind, "tailscale.com/parent-resource=eg-swap", <[Value]>::is_empty);
    }
    w.wait_tailnet(|tailnet| tailnet.device("default-eg-swap").is_none());

    annotate(w, service, json!({ GROUP: null }));
    wait_standalone();
    wait_entries(w, "eg-swap-pg", |entries| *entries == json!({}));
    w.wait_list("EndpointSlice", &children(service), <[Value]>::is_empty);
    w.delete_and_wait("Service", service);
    w.assert_nothing_left("eg-swap", "default-eg-swap");
}
