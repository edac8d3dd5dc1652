//! What a Gateway and its routes cost, and whose room they take.

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_api::annotations::SUSPEND;
use tailkeeper_api::gateway::{Gateway, HttpRoute, ReferenceGrant};
use tailkeeper_engine::{Kind, Name};

use super::{GATEWAY, handlers, http, listener, login, plain, rule, serve_config, with, with_listeners};
use crate::base::{Cause, Subject};
use crate::cache::{Body, ObjectExt};
use crate::group::capacity::MAX_KIB;
use crate::tailscale_service::registry;
use crate::tests::cluster::{TestCluster, ingress};

/// A rule with 128 paths of 1,000 characters.
fn large_rule(prefix: &str, service: &str) -> Value {
    let path = |index| json!({ "path": { "value": format!("{prefix}/{index}/{}", "x".repeat(1000)) } });
    with(rule("/", service), json!({ "matches": Value::from_iter((0..128).map(path)) }))
}

fn long_redirect() -> Value {
    let path = json!({ "type": "ReplaceFullPath", "replaceFullPath": format!("/{}", "r".repeat(1000)) });
    json!({ "backendRefs": null, "filters": [{ "type": "RequestRedirect", "requestRedirect": { "path": path } }] })
}

/// Has `team` ask for more than the group holds.
fn fill(cluster: &TestCluster, changes: &Value) {
    for index in 0..9 {
        http(cluster, &format!("team/big{index}"), [with(large_rule(&format!("/big{index}"), "c"), changes.clone())]);
    }
}

fn has_handler(cluster: &TestCluster, handler: &str) -> bool {
    handlers(cluster).split(' ').any(|served| served == handler)
}

fn problem(cluster: &TestCluster, route: &str) -> Option<Cause> {
    cluster.problem(HttpRoute::KIND, route)
}

fn with_all_listeners() -> TestCluster {
    with_listeners(Value::from_iter((80..144).map(|port| listener("HTTP", port))))
}

#[test]
fn no_handler_is_built_for_a_route_that_has_no_room_on_its_listeners() {
    let cluster = with_all_listeners();
    http(&cluster, "team/big", [large_rule("/big", "c")]);
    http(&cluster, "shop/r", [rule("/a", "a")]);

    let gateway = cluster.get(Gateway::KIND, GATEWAY).unwrap();
    cluster.cache.read(|view| {
        let exposure = registry::grant(view, &gateway).unwrap();
        assert!(exposure.listeners.iter().all(|listener| listener.routes().is_empty()));
        let listeners = gateway.exposer().unwrap().listeners_while_on_hold;
        let listeners = listeners(view, &gateway, &exposure.entry.name, &exposure.tailnet_domain).unwrap();
        assert_eq!(listeners.iter().map(|listener| listener.routes().len()).sum::<usize>(), 64);
    });
    assert_eq!(handlers(&cluster), "/a=1");
    assert_eq!([problem(&cluster, "team/big"), problem(&cluster, "shop/r")], [Some(Cause::GroupFull), None]);
    assert_eq!(cluster.problem(Gateway::KIND, GATEWAY), None);
}

#[test]
fn a_full_namespace_keeps_out_no_other_and_what_is_withdrawn_closes() {
    let cluster = plain();
    let from = json!([{ "group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": "team" }]);
    let grant = json!({ "spec": { "from": from, "to": [{ "group": "", "kind": "Service" }] } });
    cluster.apply(ReferenceGrant::KIND, "shop/grant", grant);
    let granted = with(rule("/b", ""), json!({ "backendRefs": [{ "namespace": "shop", "name": "b", "port": 80 }] }));
    http(&cluster, "team/r", [granted.clone(), rule("/c", "c")]);
    http(&cluster, "team/gone", [rule("/gone", "c")]);
    http(&cluster, "shop/wide", [rule("/", "a")]);
    fill(&cluster, &json!({}));
    http(&cluster, "team/r", [granted, with(rule("/c", "c"), long_redirect())]);
    assert!(has_handler(&cluster, "/b=2") && has_handler(&cluster, "/=1"));

    cluster.delete(ReferenceGrant::KIND, "shop/grant");
    cluster.delete(HttpRoute::KIND, "team/gone");
    http(&cluster, "shop/new", [rule("/new", "a")]);
    assert!(has_handler(&cluster, "/b=500") && has_handler(&cluster, "/new=1") && !has_handler(&cluster, "/gone=3"));
    let problems = ["team/big0", "team/big8", "shop/new"].map(|route| problem(&cluster, route));
    assert_eq!(problems, [None, Some(Cause::GroupFull), None]);
    let status = cluster.get(HttpRoute::KIND, "team/big8").unwrap().json()["status"].take();
    let accepted = &status["parents"][0]["conditions"][0];
    assert_eq!([&accepted["type"], &accepted["status"], &accepted["reason"]], ["Accepted", "False", "GroupFull"]);

    let before = cluster.versions();
    cluster.restart();
    assert_eq!(cluster.versions(), before);
}

#[test]
fn what_is_served_keeps_its_room_when_another_namespace_grows() {
    let cluster = plain();
    http(&cluster, "shop/early", [rule("/early", "a")]);
    fill(&cluster, &json!({}));
    let before = handlers(&cluster).matches("=3").count();

    http(&cluster, "shop/early", (0..3).map(|index| large_rule(&format!("/early{index}"), "a")));
    cluster.apply(Kind::INGRESS, "shop/site", ingress("site", Some("pg")));
    cluster.settle();
    assert_eq!(handlers(&cluster).matches("=3").count(), before);
    assert_eq!(problem(&cluster, "shop/early"), Some(Cause::GroupFull));
    assert!(serve_config(&cluster)["Services"]["svc:site"].is_object());
    assert!(serve_config(&cluster).to_string().len() <= MAX_KIB * 1024);
}

#[test]
fn a_route_with_no_room_keeps_its_guards_and_closes_only_its_own_namespaces_wider_paths() {
    let cluster = plain();
    http(&cluster, "shop/wide", [rule("/", "a")]);
    http(&cluster, "team/wide", [rule("/big8", "c"), rule("/other", "c")]);
    fill(&cluster, &long_redirect());
    let mut rules = Vec::from_iter((0..8).map(|index| large_rule(&format!("/huge{index}"), "c")));
    rules.push(with(rule("/admin", "c"), login()));
    http(&cluster, "team/huge", rules);
    for expected in ["/=1", "/admin=500", "/big8=500", "/other=3"] {
        assert!(has_handler(&cluster, expected), "{expected}");
    }
}

#[test]
fn a_long_redirect_is_not_copied_below_each_exact_path() {
    let cluster = plain();
    let exact = json!({ "matches": [{ "path": { "type": "Exact", "value": "/hook" } }] });
    http(&cluster, "shop/hook", [with(rule("/", "b"), exact)]);
    http(&cluster, "team/wide", [with(rule("/", "c"), long_redirect())]);
    assert!(has_handler(&cluster, "/hook=2") && has_handler(&cluster, "/hook/=500"));
}

#[test]
fn a_change_to_one_route_wakes_none_of_its_rivals() {
    let cluster = plain();
    for index in 0..30 {
        http(&cluster, &format!("team/r{index}"), [rule("/", "c")]);
    }
    cluster.apply(HttpRoute::KIND, "team/r0", json!({ "metadata": { "labels": { "a": "b" } } }));
    let mut woken = cluster.drain_and_list();
    woken.retain(|subject| matches!(subject, Subject::Parent(kind, _) if *kind == HttpRoute::KIND));
    assert_eq!(woken, [Subject::Parent(HttpRoute::KIND, Name::new("team", "r0"))].into());
    assert_eq!(problem(&cluster, "team/r1"), Some(Cause::Superseded));

    let before = cluster.versions();
    cluster.restart();
    assert_eq!(cluster.versions(), before);

    cluster.delete(HttpRoute::KIND, "team/r0");
    cluster.settle();
    assert_eq!([problem(&cluster, "team/r1"), problem(&cluster, "team/r2")], [None, Some(Cause::Superseded)]);
}

#[test]
fn a_route_that_a_suspended_group_has_not_taken_up_is_not_ready() {
    let cluster = plain();
    http(&cluster, "shop/old", [rule("/old", "a")]);
    cluster.apply(ProxyGroup::KIND, "pg", json!({ "metadata": { "annotations": { SUSPEND: "true" } } }));
    http(&cluster, "shop/new", [rule("/new", "a")]);
    assert_eq!(handlers(&cluster), "/old=1");
    assert_eq!([problem(&cluster, "shop/old"), problem(&cluster, "shop/new")], [None, Some(Cause::Progressing)]);
}
