//! Who gets a name: within the cluster, and among the clusters of a tailnet.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tailkeeper_sandbox::{Call, Fault, ObjectExt, Sandbox, Tailnet, faults};

use super::api_server::api_server;
use super::{
    CONFIGURED, FORWARD, RECORD, VALID, address, annotate, domain, ingress, lone_group, owners, plant, rename_ingress,
    service, shared_config, tailscale_service, wait_address, wait_advertisers, wait_released,
};
use crate::harness::{operator, shared, shared_ipv4};
use crate::proxy_group::{KIND as GROUP, READY, group};

#[test]
fn the_first_claim_keeps_working_and_the_next_takes_over_when_it_goes() {
    let w = shared();
    lone_group(w, "arena");
    let first = ingress(w, "prize-a", "arena", "prize");
    wait_address(w, "Ingress", &first, "prize");
    let original = tailscale_service(w, "prize");

    let (second, third) = (service(w, "prize-b", "arena", "prize"), ingress(w, "prize-c", "arena", "prize"));
    w.wait_message("Service", &second, VALID, "ha-hostname-duplicate");
    w.wait_event("Ingress", &third, "InvalidIngressConfiguration");
    w.delete_and_wait("Ingress", &third);
    annotate(w, "Ingress", &first, json!({ "tailscale.com/http-redirect": "true" }));
    w.wait("Ingress", &first, |ingress| address(ingress)["ports"].items().len() == 2);

    w.delete_and_wait("Ingress", &first);
    let heir = w.wait_condition("Service", &second, CONFIGURED, "True");
    assert!(heir.condition(VALID).is_null() && address(&heir).is_null());
    w.wait_tailnet(|tailnet| tailnet.services["svc:prize"]["ports"] == json!(["do-not-validate"]));
    w.wait_gone("Secret", &domain("prize"));

    api_server(w, "prize-d", "prize");
    w.wait_reason(GROUP, "prize-d", READY, "ProxyGroupInvalid");
    w.wait_condition(GROUP, "prize-d", "ProxyGroupAvailable", "True");
    // A successor that is blocked holds up no deletion.
    w.patch(GROUP, "prize-d", json!({ "spec": { "proxyClass": "prize-class" } }));
    w.wait_reason(GROUP, "prize-d", "Ready", "ProxyClassMissing");
    w.delete_and_wait("Service", &second);
    w.patch(GROUP, "prize-d", json!({ "spec": { "proxyClass": null } }));
    w.wait_condition(GROUP, "prize-d", READY, "True");
    wait_advertisers(w, "prize", &["prize-d-0"]);
    assert_eq!(tailscale_service(w, "prize")["addrs"], original["addrs"]);
}

#[test]
fn an_older_object_cannot_rename_itself_onto_a_name_in_use_but_two_can_swap() {
    let w = shared();
    lone_group(w, "swappers");
    let (a, b) = (ingress(w, "swap-a", "swappers", "heads"), ingress(w, "swap-b", "swappers", "tails"));
    wait_address(w, "Ingress", &a, "heads");
    wait_address(w, "Ingress", &b, "tails");
    rename_ingress(w, &a, "tails");
    w.wait_event("Ingress", &a, "InvalidIngressConfiguration");
    w.settle("swap");
    assert_eq!([&a, &b].map(|key| address(&w.get("Ingress", key))["hostname"].clone()), ["heads", "tails"].map(domain));

    rename_ingress(w, &b, "heads");
    wait_address(w, "Ingress", &a, "tails");
    wait_address(w, "Ingress", &b, "heads");
}

#[test]
fn a_name_is_served_until_the_tailnet_grants_the_next() {
    let w = shared();
    lone_group(w, "movers");
    let key = ingress(w, "mover", "movers", "mover-old");
    wait_address(w, "Ingress", &key, "mover-old");
    let state = || (tailscale_service(w, "mover-old"), w.get("Secret", &domain("mover-old"))["data"].take());
    let before = state();
    plant(w, "mover-new", json!([]));
    rename_ingress(w, &key, "mover-new");
    w.wait_event("Ingress", &key, "InvalidTailscaleService");
    w.settle("mover");
    assert_eq!(state(), before);
    assert_eq!(address(&w.get("Ingress", &key))["hostname"], domain("mover-old"));
    wait_advertisers(w, "mover-old", &["movers-0"]);

    w.tailnet().edit(|tailnet| tailnet.services.remove("svc:mover-new"));
    wait_address(w, "Ingress", &key, "mover-new");
    wait_released(w, "mover-old");
    assert!(w.events(GROUP, "movers").iter().all(|event| event["reason"] != "TailscaleServiceLeftBehind"));
}

#[test]
fn a_record_that_we_did_not_write_takes_and_releases_nothing() {
    let w = shared();
    lone_group(w, "forgers");
    let (elder, owner) = (ingress(w, "forge-a", "forgers", "forge-own"), ingress(w, "forge-b", "forgers", "forge"));
    let uid = wait_address(w, "Ingress", &elder, "forge-own").uid().to_owned();
    wait_address(w, "Ingress", &owner, "forge");
    let unheld = plant(w, "forge-unheld", json!(owners(&tailscale_service(w, "forge"))));

    let entry = |name| json!({ "name": name, "tailnet": "", "group": "forgers" });
    let record = json!({ "uid": uid, "current": entry("forge"), "former": [entry("forge-unheld")] }).to_string();
    let spec = json!({ "tls": [{ "hosts": ["forge"] }] });
    w.patch("Ingress", &elder, json!({ "metadata": { "annotations": { RECORD: record } }, "spec": spec }));
    w.wait_event("Ingress", &elder, "InvalidIngressConfiguration");
    w.settle("forge");
    tailscale_service(w, "forge-own");
    w.delete_and_wait("Ingress", &elder);
    assert_eq!(tailscale_service(w, "forge-unheld"), unheld);
    assert_eq!(w.get("Secret", &domain("forge")).label("tailscale.com/parent-resource"), "forge-b");
    assert!(w.events("Ingress", &owner).iter().all(|event| event["reason"] != "InvalidIngressConfiguration"));
    // Its real name is still registered to it.
    wait_released(w, "forge-own");
}

#[test]
fn a_name_that_no_operator_made_is_never_served_or_touched() {
    let w = shared();
    lone_group(w, "squatters");
    let manual = plant(w, "manual", json!([]));
    let key = service(w, "squatter", "squatters", "manual");
    w.wait_message("Service", &key, VALID, "no operator made it");
    w.wait_event("Service", &key, "InvalidTailscaleService");
    assert!(shared_config(w, "squatters", FORWARD).is_null());
    w.delete_and_wait("Service", &key);
    assert_eq!(tailscale_service(w, "manual"), manual);

    let key = service(w, "squatter", "squatters", "manual");
    w.wait_condition("Service", &key, VALID, "False");
    w.tailnet().edit(|tailnet| tailnet.services.remove("svc:manual"));
    assert!(w.wait_condition("Service", &key, CONFIGURED, "True").condition(VALID).is_null());
}

#[test]
fn one_name_can_be_on_two_tailnets() {
    let (w, other) = (shared(), Tailnet::start("tail5678.ts.net").unwrap());
    let credentials = other.state();
    w.apply_json(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "twin-net", "namespace": "tailscale" },
        "stringData": { "client_id": credentials.client_id, "client_secret": credentials.client_secret },
    }));
    w.apply_json(&json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "Tailnet", "metadata": { "name": "twin-net" },
        "spec": { "loginUrl": other.url(), "credentials": { "secretName": "twin-net" } },
    }));
    group(w, "twins-here", json!({ "replicas": 1 }));
    group(w, "twins-there", json!({ "replicas": 1, "tailnet": "twin-net" }));
    let (here, there) = (ingress(w, "twin-a", "twins-here", "twin"), ingress(w, "twin-b", "twins-there", "twin"));
    wait_address(w, "Ingress", &here, "twin");
    w.wait("Ingress", &there, |ingress| address(ingress)["hostname"] == "twin.tail5678.ts.net");

    // The Tailnet stays for as long as its name needs releasing.
    w.delete_and_wait(GROUP, "twins-there");
    w.delete("Tailnet", "twin-net");
    w.wait_message("Tailnet", "twin-net", "TailnetInUse", "twin-b");
    w.delete_and_wait("Ingress", &there);
    w.wait_gone("Tailnet", "twin-net");
    w.wait_gone("Secret", "twin.tail5678.ts.net");
    assert!(other.service("svc:twin").is_none() && w.get("Secret", &domain("twin")).data("tls.crt").is_some());
    wait_advertisers(w, "twin", &["twins-here-0"]);
}

#[test]
fn two_clusters_share_a_name_and_either_can_leave() {
    let east = shared_ipv4();
    let west = east.sibling(Sandbox::builder()).with_operator(&operator());
    group(east, "east", json!({ "replicas": 1 }));
    group(&west, "west", json!({ "replicas": 1 }));
    let key = ingress(east, "global", "east", "global");
    wait_address(east, "Ingress", &key, "global");
    let alone = tailscale_service(east, "global");

    // The first write of the second cluster is undone before it reads it back.
    let (tailnet, undone) = (east.tailnet().clone(), alone.clone());
    let undo = move || drop(tailnet.edit(|state| state.services.insert("svc:global".into(), undone.clone())));
    let has_written = Arc::new(AtomicBool::new(false));
    let follows_write =
        move |call: &Call| call.uri.ends_with("global") && has_written.fetch_or(call.is_write(), Ordering::Relaxed);
    let _race = east.tailnet().traffic().inject(faults::first(1, Fault::BeforeApplying(Arc::new(undo)), follows_write));
    ingress(&west, "global", "west", "global");
    wait_address(&west, "Ingress", &key, "global");
    wait_advertisers(east, "global", &["east-0", "west-0"]);
    let both = owners(&tailscale_service(east, "global"));
    assert!(both.len() == 2 && both[0] != both[1], "{both:?}");

    east.delete_and_wait("Ingress", &key);
    wait_advertisers(east, "global", &["west-0"]);
    let left = tailscale_service(east, "global");
    assert_eq!((owners(&left), &left["addrs"]), (both[1..].to_vec(), &alone["addrs"]));
    assert_eq!(address(&west.get("Ingress", &key))["hostname"], domain("global"));
    west.delete_and_wait("Ingress", &key);
    wait_released(&west, "global");
}
