//! What a group serves and advertises, and what that costs.

use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, Hold, ObjectExt};

use super::{
    CONFIGURED, HEALTH, SERVE, address, annotate, domain, ingress, lone_group, service, tailscale_service,
    wait_address, wait_advertisers, wait_released,
};
use crate::harness::shared;
use crate::proxy_group::{KIND as GROUP, class, config, group, ready_group};

#[test]
fn port_80_serves_or_redirects_even_before_there_is_a_certificate() {
    let w = shared();
    let unissued = w.kubelet().hold("plain-0", Hold::Certificate);
    lone_group(w, "plain");
    let key = ingress(w, "plain-site", "plain", "plain-site");
    assert!(w.wait_event("Ingress", &key, "CertificatePending")["message"].text().contains("logs plain-0"));
    assert!(config(w, "plain-0")["AdvertiseServices"].is_null());

    let ports =
        |ingress: &Value| Vec::from_iter(address(ingress)["ports"].items().iter().map(|port| port["port"].clone()));
    let handler = |map: &Value, port| {
        map.data_json(SERVE)["Services"]["svc:plain-site"]["Web"][format!("{}:{port}", domain("plain-site"))]["Handlers"]["/"].clone()
    };
    annotate(
        w,
        "Ingress",
        &key,
        json!({ "tailscale.com/http-endpoint": "enabled", "tailscale.com/tags": "tag:a, tag:b" }),
    );
    w.wait("Ingress", &key, |ingress| ports(ingress) == [80]);
    let map = w.get("ConfigMap", "plain-ingress-config");
    assert!(
        handler(&map, 80) == handler(&map, 443) && handler(&map, 80)["Proxy"].text().starts_with("https+insecure://")
    );
    // The group's config does not wait for the tailnet.
    w.wait_tailnet(|tailnet| tailnet.services["svc:plain-site"]["ports"] != json!(["tcp:443"]));
    let site = tailscale_service(w, "plain-site");
    assert_eq!((&site["ports"], &site["tags"]), (&json!(["do-not-validate"]), &json!(["tag:a", "tag:b"])));

    unissued.release();
    annotate(w, "Ingress", &key, json!({ "tailscale.com/http-endpoint": null, "tailscale.com/http-redirect": "true" }));
    w.wait("Ingress", &key, |ingress| ports(ingress) == [443, 80]);
    w.wait("ConfigMap", "plain-ingress-config", |map| {
        handler(map, 80)["Redirect"] == "301:https://${HOST}${REQUEST_URI}"
    });
    assert_eq!(w.events("Ingress", &key).iter().filter(|event| event["reason"] != "NoBackends").count(), 1);
}

#[test]
fn a_replica_advertises_a_service_once_it_has_the_rule_and_while_there_is_a_backend() {
    let w = shared();
    ready_group(w, "careful", json!({}));
    let blind = w.kubelet().hold("careful-1", Hold::Reload);
    let key = service(w, "careful-db", "careful", "careful-db");
    w.wait_message("Service", &key, CONFIGURED, "1/2");
    assert!(config(w, "careful-1")["AdvertiseServices"].is_null());
    blind.release();
    w.wait_message("Service", &key, CONFIGURED, "2/2");

    w.patch(
        "EndpointSlice",
        &key,
        json!({ "endpoints": [{ "addresses": ["192.0.2.1"], "conditions": { "ready": false } }] }),
    );
    let idle = w.wait_reason("Service", &key, CONFIGURED, "IngressSvcNoBackendsConfigured");
    assert!(idle.condition(CONFIGURED)["message"].text().contains("no ready endpoint"));
    wait_advertisers(w, "careful-db", &[]);
}

#[test]
fn a_crashed_replica_does_not_count_as_advertising() {
    let w = shared();
    lone_group(w, "fragile");
    let key = ingress(w, "fragile-site", "fragile", "fragile-site");
    wait_address(w, "Ingress", &key, "fragile-site");
    let crashing = w.kubelet().hold("fragile-0", Hold::CrashLoop);
    w.wait("Ingress", &key, |ingress| address(ingress).is_null());
    assert!(w.wait_event("Ingress", &key, "ProxyGroupFailing")["message"].text().contains("CrashLoop"));
    assert_eq!(config(w, "fragile-0")["AdvertiseServices"], json!(["svc:fragile-site"]));
    crashing.release();
    wait_address(w, "Ingress", &key, "fragile-site");
}

#[test]
fn traffic_changes_go_through_while_the_group_is_blocked() {
    let w = shared();
    class(w, "vanishing", json!({}));
    ready_group(w, "blocked", json!({ "replicas": 1, "proxyClass": "vanishing" }));
    let old = ingress(w, "blocked-old", "blocked", "blocked-old");
    wait_address(w, "Ingress", &old, "blocked-old");
    w.delete_and_wait("ProxyClass", "vanishing");
    w.wait_reason(GROUP, "blocked", "Ready", "ProxyClassMissing");

    w.delete_and_wait("Ingress", &old);
    wait_released(w, "blocked-old");
    service(w, "blocked-new", "blocked", "blocked-new");
    wait_advertisers(w, "blocked-new", &["blocked-0"]);
}

#[test]
fn an_equal_config_in_another_order_is_not_rewritten() {
    let w = shared();
    lone_group(w, "orderly");
    for name in ["orderly-a", "orderly-b"] {
        wait_address(w, "Ingress", &ingress(w, name, "orderly", name), name);
    }
    let file = w.get("Secret", "orderly-0-config").data("cap-106.hujson").unwrap();
    let reversed = file.replace(r#""svc:orderly-a","svc:orderly-b""#, r#""svc:orderly-b","svc:orderly-a""#);
    assert_ne!(file, reversed);
    let mark = w.settle("orderly");
    w.set_secret_key("orderly-0-config", "cap-106.hujson", Some(&reversed));
    w.settle("orderly");
    // The Pod hears of the edited file, as of any other.
    let written = w.traffic().changes_since(mark).into_iter().filter(|call| call.name.contains("orderly"));
    assert_eq!(Vec::from_iter(written.map(|call| call.resource)), ["pods"]);

    w.delete("ConfigMap", "orderly-ingress-config");
    w.wait("ConfigMap", "orderly-ingress-config", |map| !map.data_json(SERVE)["Services"]["svc:orderly-b"].is_null());
}

#[test]
fn a_burst_of_ingresses_costs_five_writes_each_and_few_to_the_group() {
    const COUNT: usize = 30;
    let w = shared();
    let offline = w.kubelet().hold("crowd-0", Hold::Login);
    group(w, "crowd", json!({ "replicas": 1 }));
    w.wait_exists("Pod", "crowd-0");
    let names: Vec<String> = (0..COUNT).map(|i| format!("throng-{i}")).collect();
    let keys: Vec<String> = names.iter().map(|name| ingress(w, name, "crowd", name)).collect();
    keys.iter().for_each(|key| drop(w.wait("Ingress", key, |it| it["metadata"]["annotations"][HEALTH].is_string())));
    let (mark, started) = (w.traffic().mark(), std::time::Instant::now());
    offline.release();
    keys.iter().zip(&names).for_each(|(key, name)| drop(wait_address(w, "Ingress", key, name)));
    let changes = w.traffic().changes_since(mark);
    let writes = |prefix: &str| {
        let is_counted =
            |call: &&Call| call.name.starts_with(prefix) && call.resource != "events" && call.status.is_some();
        Vec::from_iter(changes.iter().filter(is_counted).map(Call::to_string))
    };
    // A slow machine adds the health of an Ingress that has waited for 2.5 s, and then perhaps a conflict with that.
    let allowed = COUNT * (5 + (started.elapsed().as_millis() / 2500).min(2) as usize);
    assert!(writes("throng-").len() <= allowed, "{:#?}", writes("throng-"));
    // A group of this size pauses for 0.6 s after each rewrite, however slow the machine.
    let rewrites = writes("crowd-ingress-config").len() as u128;
    assert!(rewrites <= 1 + started.elapsed().as_millis() / 600, "{rewrites} writes to the ConfigMap");
}
