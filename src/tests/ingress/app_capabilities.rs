//! Which paths pass on the caller's app capabilities. The lab shows that the header arrives.

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_api::annotations::{ACCEPT_APP_CAPS, SUSPEND};
use tailkeeper_api::gateway::{Gateway, HttpRoute};
use tailkeeper_engine::Kind;

use crate::base::{Cause, Settings};
use crate::cache::Body;
use crate::tests::cluster::TestCluster;
use crate::tests::gateway::{self, GATEWAY, http, rule, with};
use crate::tests::paths::{GUARDED, INGRESS, PLACES, handlers, serving, site};

fn annotate(cluster: &TestCluster, kind: Kind, object: &str, key: &str, value: Option<&str>) {
    cluster.apply(kind, object, json!({ "metadata": { "annotations": { key: value } } }));
    cluster.settle();
}

fn accept(cluster: &TestCluster, names: Option<&str>) {
    annotate(cluster, Kind::INGRESS, INGRESS, ACCEPT_APP_CAPS, names);
}

/// Each path that passes any on, as `mount=name,name`.
fn accepted_in(site: &Value) -> String {
    let mut described = Vec::new();
    for host in site["Web"].as_object().unwrap().values() {
        for (mount, handler) in host["Handlers"].as_object().into_iter().flatten() {
            if let Some(names) = handler.get("AcceptAppCaps") {
                let names: Vec<String> = serde_json::from_value(names.clone()).unwrap();
                described.push(format!("{mount}={}", names.join(",")));
            }
        }
    }
    described.join(" ")
}

fn accepted(cluster: &TestCluster) -> String {
    accepted_in(&site(cluster))
}

fn accepted_on_gateway(cluster: &TestCluster) -> String {
    accepted_in(&gateway::serve_config(cluster)["Services"]["svc:git"])
}

#[test]
fn every_path_of_an_ingress_passes_them_on_until_the_annotation_goes() {
    for on in PLACES {
        let cluster = serving(on, &[GUARDED[0], ("/hook", "Exact", "login")]);
        let before = site(&cluster);
        accept(&cluster, Some("b.example/y, a.example/x"));
        let both = "a.example/x,b.example/y";
        assert_eq!(accepted(&cluster), format!("/={both} /hook={both} /hook/={both}"), "{on:?}");
        assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), None);
        assert_eq!(cluster.fresh_writes(), [""; 0]);

        accept(&cluster, None);
        assert_eq!(site(&cluster), before, "{on:?}");
    }
}

#[test]
fn a_suspension_lets_a_capability_go_and_none_come_and_fails_no_path() {
    let suspended =
        [(None, Kind::INGRESS, INGRESS), (Some("pg"), Kind::INGRESS, INGRESS), (Some("pg"), ProxyGroup::KIND, "pg")];
    for (on, kind, object) in suspended {
        let cluster = serving(on, &GUARDED);
        accept(&cluster, Some("a.example/kept,a.example/old"));
        annotate(&cluster, kind, object, SUSPEND, Some("true"));

        accept(&cluster, Some("a.example/kept,a.example/new"));
        assert_eq!(accepted(&cluster), "/=a.example/kept /admin=a.example/kept", "{object} on {on:?}");
        accept(&cluster, None);
        assert_eq!(accepted(&cluster), "", "{object} on {on:?}");
        assert_eq!(handlers(&cluster), "/=app /admin=login", "{object} on {on:?}");
    }
}

#[test]
fn an_ingress_with_a_malformed_list_is_invalid_and_passes_none_on() {
    for on in PLACES {
        let cluster = serving(on, &GUARDED);
        accept(&cluster, Some("a.example/x"));
        accept(&cluster, Some("a.example/x,typo"));
        assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), Some(Cause::Invalid), "{on:?}");
        assert_eq!((accepted(&cluster).as_str(), handlers(&cluster).as_str()), ("", "/=app /admin=login"), "{on:?}");
    }
}

/// The same cluster once its proxies run the last release that lets a caller's own header through.
fn on_old_proxies(cluster: &TestCluster) -> TestCluster {
    let proxy_image = "tailscale/tailscale:v1.90.9".into();
    let next = cluster.reopen(Settings { proxy_image, proxy_image_is_default: false, ..Settings::default() });
    next.settle();
    next
}

#[test]
fn a_path_fails_rather_than_let_an_old_proxy_pass_on_a_forged_header() {
    for on in PLACES {
        let cluster = on_old_proxies(&serving(on, &GUARDED));
        for (name, address) in [("shop/app", "10.96.0.1"), ("shop/login", "10.96.0.2")] {
            let spec = json!({ "clusterIP": address, "ports": [{ "port": 80 }] });
            cluster.apply(Kind::SERVICE, name, json!({ "spec": spec }));
            cluster.set_endpoint(name, true);
        }
        assert_eq!(handlers(&cluster), "/=app /admin=login", "{on:?}");

        accept(&cluster, Some("a.example/x"));
        assert_eq!(handlers(&cluster), "/=500 /admin=500", "{on:?}");
        assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), Some(Cause::ProxyImageTooOld), "{on:?}");
        assert_eq!(cluster.fresh_writes(), [""; 0]);
    }
}

#[test]
fn a_route_passes_them_on_for_its_own_paths_alone() {
    let cluster = gateway::plain();
    http(&cluster, "shop/r", [rule("/", "a")]);
    http(&cluster, "team/r", [rule("/wiki", "c"), exact("/hook", "c")]);
    let accept = |route, names| annotate(&cluster, HttpRoute::KIND, route, ACCEPT_APP_CAPS, names);

    accept("team/r", Some("a.example/team"));
    assert_eq!(accepted_on_gateway(&cluster), "/hook=a.example/team /wiki=a.example/team");
    accept("shop/r", Some("a.example/shop"));
    accept("team/r", None);
    assert_eq!(accepted_on_gateway(&cluster), "/=a.example/shop /hook/=a.example/shop");

    annotate(&cluster, Gateway::KIND, GATEWAY, SUSPEND, Some("true"));
    accept("shop/r", None);
    assert_eq!(accepted_on_gateway(&cluster), "");

    accept("team/r", Some("typo"));
    assert_eq!(gateway::handlers(&cluster), "/=1 /hook=500 /hook/=1 /wiki=500");
    assert_eq!(cluster.problem(HttpRoute::KIND, "team/r"), Some(Cause::Invalid));
}

fn exact(path: &str, service: &str) -> Value {
    with(rule(path, service), json!({ "matches": [{ "path": { "type": "Exact", "value": path } }] }))
}

#[test]
fn a_long_list_is_copied_below_an_exact_path_only_if_that_route_is_charged_for_it() {
    let cluster = gateway::plain();
    http(&cluster, "shop/r", [rule("/", "a"), exact("/own", "b")]);
    http(&cluster, "team/r", [exact("/other", "c")]);
    annotate(&cluster, HttpRoute::KIND, "shop/r", ACCEPT_APP_CAPS, Some(&format!("a.example/{}", "x".repeat(500))));
    assert_eq!(gateway::handlers(&cluster), "/=1 /other=3 /other/=500 /own=2 /own/=1");
}

#[test]
fn a_gateway_says_that_its_route_fails_while_any_pod_is_too_old() {
    let cluster = gateway::plain();
    http(&cluster, "shop/r", [rule("/", "a")]);
    annotate(&cluster, HttpRoute::KIND, "shop/r", ACCEPT_APP_CAPS, Some("a.example/x"));
    let pod = cluster.names(Kind::POD).remove(0);
    let old = json!([{ "name": "tailscale", "image": "tailscale/tailscale:v1.90.9" }]);
    cluster.apply(Kind::POD, &pod, json!({ "spec": { "containers": old } }));
    cluster.settle();
    assert_eq!(gateway::handlers(&cluster), "/=500");
    assert_eq!(cluster.problem(Gateway::KIND, GATEWAY), Some(Cause::ProxyImageTooOld));
}
