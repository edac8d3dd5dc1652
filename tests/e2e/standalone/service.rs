use serde_json::{Value, json};
use tailkeeper_sandbox::{Generation, Hold, ObjectExt};

use super::{
    PROXY_READY, addresses, annotate, assert_at_rest, remove, replica, service, variable, wait_address, wait_untouched,
    wait_variable,
};
use crate::harness::{World, shared};
use crate::proxy_group::class;

const KIND: &str = "Service";

fn wait_ready(w: &World, key: &str) -> Value {
    w.wait_reason(KIND, key, PROXY_READY, "ProxyCreated")
}

#[test]
fn a_load_balancer_keeps_its_address_through_restarts_of_both_generations() {
    let (w, name, key) = (shared(), "time-series", "default/time-series");
    w.apply_file("examples/service-load-balancer.yaml");
    let ready = wait_ready(w, key);
    let [name_entry, ip_entry] = addresses(&ready) else { panic!("not a name and one address: {ready}") };
    assert_eq!(name_entry["hostname"], "time-series.tail1234.ts.net");
    assert_eq!(ip_entry["ip"], json!(w.tailnet().device(name).unwrap().addresses[0]));
    assert_eq!(variable(&w.wait_child("StatefulSet", name), "TS_DEST_IP"), ready["spec"]["clusterIP"]);
    assert_at_rest(w, name);

    let pod = replica(w, name);
    for generation in [Generation::Current, Generation::Clearing] {
        w.kubelet().set_generation(&pod, generation);
        let crash = w.kubelet().hold(&pod, Hold::CrashLoop);
        assert_eq!(addresses(&w.wait_message(KIND, key, PROXY_READY, "keeps crashing")), addresses(&ready));
        crash.release();
        assert_eq!(addresses(&wait_ready(w, key)), addresses(&ready));
    }
    let login = w.kubelet().hold(&pod, Hold::Login);
    w.replace_pod(&pod);
    w.wait("Secret", &pod, |secret| secret.data("device_fqdn").is_none());
    assert_eq!(addresses(&w.wait_reason(KIND, key, PROXY_READY, "ProxyPending")), addresses(&ready));
    login.release();

    annotate(w, KIND, key, json!({ "tailscale.com/hostname": "time-series-eu" }));
    wait_address(w, KIND, key, "time-series-eu");
    remove(w, KIND, key, "time-series-eu");
}

#[test]
fn an_annotated_service_is_retagged_and_unexposed_without_a_trace() {
    let (w, name, key) = (shared(), "session-store", "default/session-store");
    let has_tags = |tags: &[&str]| {
        w.wait_tailnet(|tailnet| tailnet.device("default-session-store").is_some_and(|device| device.tags == tags));
    };
    w.apply_file("examples/service-annotated.yaml");
    assert!(addresses(&wait_ready(w, key)).is_empty());

    w.tailnet().edit(|tailnet| tailnet.forbidden_tags.insert("tag:sa-refused".into()));
    annotate(w, KIND, key, json!({ "tailscale.com/tags": "tag:sa-refused" }));
    assert_eq!(
        w.wait_message(KIND, key, PROXY_READY, "tag:sa-refused").condition(PROXY_READY)["reason"],
        "ProxyFailed"
    );
    annotate(w, KIND, key, json!({ "tailscale.com/tags": "tag:sa-a, tag:sa-b", "tailscale.com/proxy-class": name }));
    w.wait_message(KIND, key, PROXY_READY, "ProxyClass \"session-store\" does not exist");
    class(w, name, json!({ "metrics": { "enable": true } }));
    has_tags(&["tag:sa-a", "tag:sa-b"]);
    w.wait_list(KIND, "ts_proxy_parent_name=session-store", |found| found.len() == 1);

    annotate(w, KIND, key, json!({ "tailscale.com/expose": null }));
    wait_untouched(w, KIND, key);
    w.assert_nothing_left(name, "default-session-store");
}

#[test]
fn an_external_name_is_exposed_and_follows_edits() {
    let (w, name, key) = (shared(), "reports-rds", "default/reports-rds");
    w.apply_file("examples/service-external-name.yaml");
    assert_eq!(wait_ready(w, key)["spec"]["externalName"], "reports.rds.example.com");
    w.patch(KIND, key, json!({ "spec": { "externalName": "replica.rds.example.com" } }));
    let workload = wait_variable(w, name, "TS_EXPERIMENTAL_DEST_DNS_NAME", "replica.rds.example.com");
    assert_eq!(
        workload["spec"]["template"]["metadata"]["annotations"],
        json!({ "tailscale.com/operator-last-set-cluster-dns-name": "replica.rds.example.com" })
    );
    remove(w, KIND, key, name);
}

#[test]
fn an_egress_service_leads_to_its_proxy_and_gets_its_own_name_back() {
    let (w, name, key) = (shared(), "build-cache", "default/build-cache");
    w.tailnet().add_device("cache");
    w.add_target("100.64.9.9");
    w.apply_file("examples/egress-standalone.yaml");
    let workload = wait_variable(w, name, "TS_TAILNET_TARGET_FQDN", "cache.tail1234.ts.net.");
    assert_eq!(wait_ready(w, key)["spec"]["externalName"], format!("{}.tailscale.svc.cluster.local", workload.name()));
    assert_at_rest(w, name);

    annotate(w, KIND, key, json!({ "tailscale.com/tailnet-fqdn": null, "tailscale.com/tailnet-ip": "100.64.9.9" }));
    assert_eq!(
        variable(&wait_variable(w, name, "TS_TAILNET_TARGET_IP", "100.64.9.9"), "TS_TAILNET_TARGET_FQDN"),
        Value::Null
    );

    annotate(w, KIND, key, json!({ "tailscale.com/tailnet-ip": null }));
    assert_eq!(wait_untouched(w, KIND, key)["spec"]["externalName"], "placeholder");
    w.assert_nothing_left(name, "default-build-cache");
}

#[test]
fn a_rewritten_cluster_ip_service_is_restored_even_when_it_turns_to_being_exposed() {
    let (w, name) = (shared(), "sa-rewritten");
    w.add_target("100.64.9.8");
    let key =
        service(w, name, json!({ "tailscale.com/tailnet-ip": "100.64.9.8" }), json!({ "selector": { "app": "x" } }));
    let spec = wait_ready(w, &key)["spec"].take();
    assert_eq!((&spec["type"], &spec["selector"]), (&json!("ExternalName"), &Value::Null));

    annotate(w, KIND, &key, json!({ "tailscale.com/tailnet-ip": null, "tailscale.com/expose": "true" }));
    let restored = w.wait(KIND, &key, |service| service["spec"]["type"] == "ClusterIP");
    assert_eq!(restored["spec"]["selector"], json!({ "app": "x" }));
    wait_variable(w, name, "TS_DEST_IP", restored["spec"]["clusterIP"].text());
    remove(w, KIND, &key, "default-sa-rewritten");
}
