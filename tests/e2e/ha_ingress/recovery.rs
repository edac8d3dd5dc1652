//! Restarts, crashes, take-over, and objects that slip past admission.

use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, Fault, ObjectExt, Sandbox, Verb, faults};

use super::{
    CONFIGURED, ON_GROUP, RECORD, SERVE, VALID, annotate, domain, ingress, lone_group, owners, plant, rename_ingress,
    service, shared_config, tailscale_service, wait_address, wait_advertisers, wait_released,
};
use crate::harness::{World, dedicated_with, operator, shared};
use crate::proxy_group::{KIND as GROUP, READY, group};

/// A world whose operator has no webhook, and finds the state of the official operator.
fn inherited() -> World {
    let w = dedicated_with(Sandbox::builder());
    w.apply_json(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "operator", "namespace": "tailscale" },
        "stringData": { "_current-profile": "profile-1", "profile-1": r#"{"Config":{"NodeID":"nOfficial"}}"# },
    }));
    w.with_operator(&operator().args(&["--components", "reconciler,aggregator"]))
}

#[test]
fn a_restart_writes_nothing_and_what_the_official_operator_owned_stays_ours() {
    let w = &inherited();
    w.apply_json(&json!({
        "apiVersion": "v1", "kind": "ServiceAccount",
        "metadata": { "name": "kube-apiserver-auth-proxy", "namespace": "tailscale" },
    }));
    let legacy = plant(w, "legacy", json!([{ "operatorID": "nOfficial" }]));
    plant(w, "foreign", json!([]));
    group(w, "pg", json!({ "replicas": 1 }));
    group(w, "api", json!({ "type": "kube-apiserver", "replicas": 1 }));
    let (site, db) = (ingress(w, "legacy", "pg", "legacy"), service(w, "db", "pg", "db"));
    w.patch("Service", &db, json!({ "spec": { "type": "LoadBalancer", "loadBalancerClass": "tailscale" } }));
    wait_address(w, "Ingress", &site, "legacy");
    wait_address(w, "Service", &db, "db");
    w.wait_condition("Service", &service(w, "refused", "pg", "foreign"), VALID, "False");
    w.wait_condition(GROUP, "api", "Ready", "True");
    w.tailnet().edit(|tailnet| tailnet.forbidden_tags.insert("tag:secret".into()));
    annotate(w, "Service", &service(w, "failing", "pg", "failing"), json!({ "tailscale.com/tags": "tag:secret" }));
    w.wait_message("Service", "default/failing", CONFIGURED, "tagOwners");
    w.wait("Service", "default/failing", |it| it["metadata"]["annotations"]["tailkeeper.dev/failure"].is_string());
    assert!(w.tailkeeper(&["status", "service/default/failing"]).success().contains("TagNotPermitted"));
    assert_eq!(w.get("RoleBinding", &domain("api"))["subjects"][0]["name"], "kube-apiserver-auth-proxy");
    assert_eq!(tailscale_service(w, "legacy"), legacy);

    // The ID outlives the Secret that it came from.
    w.delete_and_wait("Secret", "operator");
    let (mark, calls) = (w.settle(""), w.tailnet().traffic());
    let tailnet_mark = calls.mark();
    w.must("restart", w.operator().restart());
    for name in ["legacy", "db", "api", "foreign"] {
        w.must(
            "look again",
            calls.wait_for(tailnet_mark, |call| call.resource == "services" && call.uri.ends_with(name)),
        );
    }
    w.assert_no_changes(mark, "");
    assert!(calls.changes_since(tailnet_mark).iter().all(|call| call.uri.ends_with("failing")));

    // The official operator leaves a finalizer and no record.
    w.must("stop", w.operator().stop());
    annotate(w, "Ingress", &site, json!({ RECORD: null }));
    w.delete("Ingress", &site);
    w.must("restart", w.operator().restart());
    w.wait_gone("Ingress", &site);
    wait_released(w, "legacy");
}

#[test]
fn a_refused_member_keeps_what_it_has_and_gets_nothing_new() {
    let w = &inherited();
    ["open", "closed"].into_iter().for_each(|name| drop(group(w, name, json!({ "replicas": 1 }))));
    w.apply_json(&json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroupPolicy",
        "metadata": { "name": "limits", "namespace": "default" }, "spec": { "ingress": ["open"] },
    }));
    w.settle("limits");
    let site = ingress(w, "site", "open", "site");
    wait_address(w, "Ingress", &site, "site");
    w.wait_condition(GROUP, "closed", READY, "True");
    let served = shared_config(w, "open", SERVE);

    let intruder = service(w, "intruder", "closed", "intruder");
    annotate(w, "Ingress", &site, json!({ ON_GROUP: "closed", "tailscale.com/http-endpoint": "enabled" }));
    assert!(w.wait_message("Service", &intruder, VALID, "proxygroup-not-allowed")["metadata"]["finalizers"].is_null());
    w.wait_event("Ingress", &site, "InvalidIngressConfiguration");
    w.settle("");
    assert_eq!((shared_config(w, "open", SERVE), shared_config(w, "closed", SERVE)), (served, Value::Null));
    assert_eq!(Vec::from_iter(w.tailnet().state().services.into_keys()), ["svc:site"]);
    wait_address(w, "Ingress", &site, "site");

    w.delete("ProxyGroupPolicy", "default/limits");
    wait_advertisers(w, "site", &["closed-0"]);
    wait_advertisers(w, "intruder", &["closed-0"]);

    annotate(w, "Service", &intruder, json!({ ON_GROUP: "" }));
    w.wait_reason("Service", &intruder, "TailscaleProxyReady", "ProxyInvalid");
    w.settle("");
    assert_eq!(owners(&tailscale_service(w, "intruder")).len(), 1);
    annotate(w, "Service", &intruder, json!({ ON_GROUP: "closed" }));

    w.tailnet().edit(|tailnet| (tailnet.https, tailnet.forbidden_tags) = (false, ["tag:secret".into()].into()));
    let unsecured = ingress(w, "unsecured", "open", "unsecured");
    assert!(w.wait_event("Ingress", &unsecured, "HTTPSNotEnabled")["message"].text().contains("turn on HTTPS"));
    annotate(w, "Service", &intruder, json!({ "tailscale.com/tags": "tag:secret" }));
    assert_eq!(w.wait_message("Service", &intruder, CONFIGURED, "tagOwners").condition(CONFIGURED)["status"], "True");

    w.delete_and_wait("IngressClass", "tailscale");
    w.settle("");
    let classless = ingress(w, "classless", "open", "classless");
    assert!(
        w.wait_event("Ingress", &classless, "InvalidIngressConfiguration")["message"].text().contains("IngressClass")
    );
}

#[test]
fn the_record_outlasts_a_release_that_fails() {
    let w = shared();
    lone_group(w, "stubborn");
    let key = ingress(w, "stubborn-site", "stubborn", "stubborn-old");
    wait_address(w, "Ingress", &key, "stubborn-old");
    let is_release = |call: &Call| call.verb == Verb::Delete && call.uri.ends_with("stubborn-old");
    let outage = w.tailnet().traffic().inject(faults::first(usize::MAX, Fault::Status(500), is_release));
    rename_ingress(w, &key, "stubborn-new");
    wait_address(w, "Ingress", &key, "stubborn-new");
    w.delete("Ingress", &key);
    wait_released(w, "stubborn-new");
    assert!(outage.hits() > 0 && w.get("Ingress", &key).is_terminating());
    drop(outage);
    w.wait_gone("Ingress", &key);
    wait_released(w, "stubborn-old");
}

#[test]
fn a_member_that_cannot_be_written_says_so() {
    let w = shared();
    lone_group(w, "unwritable");
    let is_edit =
        |call: &Call| call.name == "unwritable-site" && call.verb == Verb::Patch && call.subresource.is_empty();
    let policy = w.traffic().inject(faults::first(usize::MAX, Fault::Status(422), is_edit));
    let key = ingress(w, "unwritable-site", "unwritable", "unwritable-site");
    w.wait_event("Ingress", &key, "WriteFailed");
    drop(policy);
    wait_address(w, "Ingress", &key, "unwritable-site");
    w.delete_and_wait("Ingress", &key);
}
