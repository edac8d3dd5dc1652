//! Gateways and routes with no webhook in the way: what the group serves, and what status says.

mod cost;

use serde_json::{Value, json};
use tailkeeper_api::gateway::{
    BackendTlsPolicy, CONTROLLER, Gateway, GatewayClass, GrpcRoute, HttpRoute, ReferenceGrant, TcpRoute,
};
use tailkeeper_api::{ProxyGroup, TenantPolicy};
use tailkeeper_engine::Kind;

use super::cluster::{TestCluster, exposed, group};
use crate::base::Cause;
use crate::cache::{Body, ConfigMap};
use crate::tailscale_service;

pub const GATEWAY: &str = "shop/gw";
const HOST: &str = "git.tail1.ts.net";

/// The Services `shop/a`, `shop/b` and `team/c` have the addresses 10.96.0.1 to 3.
pub fn with_listeners(listeners: Value) -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    set_class(&cluster, "ours", CONTROLLER);
    for (name, number) in ["shop/a", "shop/b", "team/c"].into_iter().zip(1..) {
        let ports =
            json!([{ "port": 80 }, { "port": 81, "appProtocol": "https" }, { "port": 82, "appProtocol": "mysql" }]);
        cluster.apply(
            Kind::SERVICE,
            name,
            json!({ "spec": { "clusterIP": format!("10.96.0.{number}"), "ports": ports } }),
        );
        cluster.set_endpoint(name, true);
    }
    ["shop", "team"].into_iter().for_each(|name| cluster.apply(Kind::NAMESPACE, name, json!({})));
    let annotations = json!({ "tailscale.com/proxy-group": "pg", "tailscale.com/hostname": "git" });
    let spec = json!({ "gatewayClassName": "ours", "listeners": listeners });
    cluster.apply(Gateway::KIND, GATEWAY, json!({ "metadata": { "annotations": annotations }, "spec": spec }));
    cluster.settle();
    cluster
}

pub fn listener(protocol: &str, port: u16) -> Value {
    json!({ "name": format!("l{port}"), "protocol": protocol, "port": port, "allowedRoutes": { "namespaces": { "from": "All" } } })
}

pub fn plain() -> TestCluster {
    with_listeners(json!([listener("HTTP", 80)]))
}

fn set_class(cluster: &TestCluster, name: &str, controller: &str) {
    cluster.apply(GatewayClass::KIND, name, json!({ "spec": { "controllerName": controller } }));
}

fn edit(cluster: &TestCluster, spec: Value) {
    cluster.apply(Gateway::KIND, GATEWAY, json!({ "spec": spec }));
    cluster.settle();
}

fn route(cluster: &TestCluster, kind: Kind, name: &str, mut spec: Value) {
    if spec["parentRefs"].is_null() {
        spec["parentRefs"] = json!([{ "name": "gw", "namespace": "shop" }]);
    }
    cluster.apply(kind, name, json!({ "spec": spec }));
    cluster.settle();
}

pub fn http(cluster: &TestCluster, name: &str, rules: impl IntoIterator<Item = Value>) {
    route(cluster, HttpRoute::KIND, name, json!({ "rules": Value::from_iter(rules) }));
}

pub fn rule(path: &str, service: &str) -> Value {
    json!({ "matches": [{ "path": { "value": path } }], "backendRefs": [{ "name": service, "port": 80 }] })
}

pub fn with(mut value: Value, changes: Value) -> Value {
    json_patch::merge(&mut value, &changes);
    value
}

pub fn login() -> Value {
    json!({ "filters": [{ "type": "ExtensionRef" }] })
}

pub fn serve_config(cluster: &TestCluster) -> Value {
    let config = cluster.get(Kind::CONFIG_MAP, "pg-ingress-config").unwrap().body::<ConfigMap>().unwrap();
    serde_json::from_slice(config.binary_data.get("serve-config.json").unwrap_or(b"{}")).unwrap()
}

fn site(cluster: &TestCluster) -> Value {
    serve_config(cluster)["Services"]["svc:git"].take()
}

/// Each as `mount=target`, where `500` fails and a Service is the last digit of its address.
fn handlers_on(cluster: &TestCluster, port: u16) -> String {
    let all = site(cluster)["Web"][format!("{HOST}:{port}")]["Handlers"].take();
    let describe = |(mount, handler): (&String, &Value)| {
        let target = handler["Proxy"].as_str().or(handler["Redirect"].as_str()).unwrap_or("500");
        format!("{mount}={}", target.replace("http://10.96.0.", "").replace(&format!(":80{mount}"), ""))
    };
    Vec::from_iter(all.as_object().into_iter().flatten().map(describe)).join(" ")
}

pub fn handlers(cluster: &TestCluster) -> String {
    handlers_on(cluster, 80)
}

fn status(cluster: &TestCluster, kind: Kind, name: &str) -> Value {
    cluster.get(kind, name).unwrap().status()
}

/// Each as `Type=reason`, with `!` before one that is not true.
fn conditions(holder: &Value) -> String {
    let describe = |it: &Value| {
        let mark = if it["status"] == "True" { "" } else { "!" };
        format!("{mark}{}={}", it["type"].as_str().unwrap(), it["reason"].as_str().unwrap())
    };
    Vec::from_iter(holder["conditions"].as_array().into_iter().flatten().map(describe)).join(" ")
}

fn verdict(cluster: &TestCluster, name: &str) -> String {
    conditions(&status(cluster, HttpRoute::KIND, name)["parents"][0])
}

const SERVED: &str = "Accepted=Accepted ResolvedRefs=ResolvedRefs";

#[test]
fn one_name_has_https_from_two_namespaces_and_tcp_and_a_restart_writes_nothing() {
    let cluster = with_listeners(json!([listener("HTTPS", 8443), listener("TCP", 22), listener("TCP", 23)]));
    cluster.write_files(HOST, &[("tls.crt", "c"), ("tls.key", "k")]);
    http(&cluster, "shop/r", [rule("/", "a")]);
    http(&cluster, "team/r", [rule("/my%20wiki/", "c")]);
    let parents = json!([{ "name": "gw", "port": 22 }]);
    let annotations = json!({ "tailscale.com/proxy-protocol": "2" });
    let spec = json!({ "parentRefs": parents, "rules": [{ "backendRefs": [{ "name": "b", "port": 82 }] }] });
    cluster.apply(TcpRoute::KIND, "shop/ssh", json!({ "metadata": { "annotations": annotations }, "spec": spec }));
    cluster.settle();

    let handlers =
        json!({ "/": { "Proxy": "http://10.96.0.1:80/" }, "/my wiki": { "Proxy": "http://10.96.0.3:80/my%20wiki" } });
    let expected = json!({
        "TCP": {
            "8443": { "HTTPS": true },
            "22": { "TCPForward": "10.96.0.2:82", "ProxyProtocol": 2 }, "23": { "TCPForward": "127.0.0.1:0" },
        },
        "Web": { format!("{HOST}:8443"): { "Handlers": handlers }, format!("{HOST}:443"): { "Handlers": null } },
    });
    assert_eq!(site(&cluster), expected);
    assert_eq!(cluster.tailnet.state().services["svc:git"]["ports"], json!(["do-not-validate"]));
    let gateway = status(&cluster, Gateway::KIND, GATEWAY);
    assert_eq!(conditions(&gateway), "Accepted=Accepted Programmed=Programmed");
    assert_eq!([0, 1, 2].map(|i| gateway["listeners"][i]["attachedRoutes"].clone()), [2, 1, 0]);
    assert_eq!([0, 1, 2].map(|i| gateway["addresses"][i]["type"].clone()), ["IPAddress", "IPAddress", "Hostname"]);
    assert_eq!((verdict(&cluster, "team/r"), cluster.problem(HttpRoute::KIND, "team/r")), (SERVED.into(), None));

    let before = cluster.versions();
    cluster.restart();
    assert_eq!(cluster.versions(), before);

    cluster.delete(Gateway::KIND, GATEWAY);
    cluster.settle();
    assert!(cluster.tailnet.state().services.is_empty() && cluster.get(Gateway::KIND, GATEWAY).is_none());
    let left = cluster.get(HttpRoute::KIND, "team/r").unwrap();
    assert_eq!(
        (left.status::<Value>(), left.meta.annotation(crate::records::health::HEALTH)),
        (json!({ "parents": [] }), None)
    );
}

#[test]
fn a_refused_rule_fails_its_paths_and_hands_nothing_to_a_wider_route() {
    let matching = |path: &str, extra: Value| json!({ "matches": [with(json!({ "path": { "value": path } }), extra)] });
    let pattern = matching("", json!({ "path": { "type": "RegularExpression", "value": ".*/admin" } }));
    let two = json!({ "backendRefs": [{ "name": "a", "port": 80 }, { "name": "b", "port": 80 }] });
    let on_backend = json!({ "backendRefs": [with(json!({ "name": "a", "port": 80 }), login())] });
    let (header, post) = (matching("/", json!({ "headers": [{}] })), matching("/", json!({ "method": "POST" })));
    let cluster = plain();
    http(&cluster, "shop/wide", [rule("/", "a"), rule("/admin/help", "b")]);
    http(&cluster, "team/other", [rule("/c", "c")]);
    let closed = "/=1 /admin=500 /admin/help=2 /c=3";
    for (changes, expected) in [
        (login(), closed),
        (on_backend, closed),
        (two, closed),
        (json!({ "timeouts": { "request": "1s" } }), closed),
        (json!({ "newInTheNextRelease": true }), closed),
        (matching("/admin/", json!({ "path": { "type": "Exact" } })), closed),
        (matching("/admin/*", json!({})), closed),
        (with(matching("/admin/*", json!({})), login()), closed),
        (matching("^/admin(/.*)?$", json!({ "path": { "type": "RegularExpression" } })), closed),
        (header, "/=1 /admin/help=2 /c=3"),
        (with(post.clone(), login()), "/=500 /admin/help=2 /c=3"),
        (with(post, json!({ "backendRefs": [] })), "/=500 /admin/help=2 /c=3"),
        (pattern.clone(), "/=1 /admin/help=2 /c=3"),
        (with(pattern.clone(), login()), "/=500 /admin/help=500 /c=500"),
    ] {
        http(&cluster, "shop/narrow", [with(rule("/admin", "a"), changes.clone())]);
        assert_eq!(handlers(&cluster), expected, "{changes}");
        assert_eq!(verdict(&cluster, "shop/narrow"), "!Accepted=UnsupportedValue ResolvedRefs=ResolvedRefs");
        let wide = cluster.problem(HttpRoute::KIND, "shop/wide");
        assert_eq!(wide, expected.starts_with("/=500").then_some(Cause::Superseded), "{changes}");
    }
    http(&cluster, "shop/narrow", [with(rule("/admin", "a"), login()), rule("/open", "b")]);
    assert_eq!(verdict(&cluster, "shop/narrow"), format!("{SERVED} PartiallyInvalid=UnsupportedValue"));
    http(&cluster, "shop/narrow", [rule("/open", "b")]);
    assert_eq!(verdict(&cluster, "shop/narrow"), SERVED);
    // Outside the Gateway's namespace, a pattern closes only its own.
    http(&cluster, "team/narrow", [with(pattern, login())]);
    assert_eq!(handlers(&cluster), "/=1 /admin/help=2 /c=500 /open=2");
}

#[test]
fn a_suspended_gateway_opens_no_port_and_holds_no_other_namespace_to_its_route() {
    let cluster = plain();
    http(&cluster, "shop/r", [rule("/", "a")]);
    http(&cluster, "team/r", [rule("/c", "c")]);
    cluster.apply(
        Gateway::KIND,
        GATEWAY,
        json!({ "metadata": { "annotations": { "tailkeeper.dev/suspend": "true" } } }),
    );
    edit(&cluster, json!({ "listeners": [listener("HTTP", 80), listener("HTTP", 81)] }));
    assert_eq!([80, 81].map(|port| handlers_on(&cluster, port)), ["/=1 /c=3", ""]);
    cluster.delete(HttpRoute::KIND, "team/r");
    http(&cluster, "shop/guard", [with(rule("/admin", "a"), login())]);
    assert_eq!(
        (handlers(&cluster), &site(&cluster)["TCP"]),
        ("/=1 /admin=500".into(), &json!({ "80": { "HTTP": true } }))
    );
}

#[test]
fn a_guard_holds_in_a_group_that_has_no_room_for_it() {
    let cluster = plain();
    let long = |index| rule(&format!("/{index}/{}", "x".repeat(2000)), "b");
    http(&cluster, "shop/wide", [rule("/", "a")]);
    http(&cluster, "shop/big", (0..230).map(long).chain([with(rule("/admin", "a"), login())]));
    let served = Vec::from_iter(handlers(&cluster).split(' ').filter(|it| !it.ends_with("=500")).map(str::to_owned));
    assert_eq!((served, cluster.problem(HttpRoute::KIND, "shop/big")), (vec!["/=1".into()], Some(Cause::GroupFull)));
    assert!(handlers(&cluster).ends_with(" /admin=500"));
    // With no room even to fail each path, the wider one fails.
    http(&cluster, "shop/big", []);
    http(&cluster, "shop/big", (0..460).map(long).chain([with(rule("/admin", "a"), login())]));
    assert_eq!(
        (handlers(&cluster), cluster.problem(HttpRoute::KIND, "shop/big")),
        ("/=500 /admin=500".into(), Some(Cause::GroupFull))
    );
    http(&cluster, "shop/big", [with(rule("/admin", "a"), login())]);
    assert_eq!(handlers(&cluster), "/=1 /admin=500");
}

#[test]
fn a_closer_hostname_wins_then_the_longer_path_then_the_older_route_then_the_first_rule() {
    let cluster = plain();
    http(&cluster, "team/old", [rule("/x", "c")]);
    http(&cluster, "shop/new", [rule("/x/", "a"), rule("/y", "b"), rule("/y", "a"), rule("/z/deep", "a")]);
    assert_eq!(handlers(&cluster), "/x=3 /y=2 /z/deep=1");
    assert_eq!(cluster.problem(HttpRoute::KIND, "shop/new"), Some(Cause::Superseded));
    for (hostname, expected) in [
        (HOST, "/x=3 /y=2 /z=3"),
        ("*.ts.net", "/x=3 /y=2 /z=3"),
        ("git", "/x=3 /y=2 /z=3"),
        ("git.other.ts.net", "/x=3 /y=2 /z/deep=1"),
    ] {
        route(&cluster, HttpRoute::KIND, "team/named", json!({ "hostnames": [hostname], "rules": [rule("/z", "c")] }));
        assert_eq!(handlers(&cluster), expected, "{hostname}");
    }
    assert!(verdict(&cluster, "team/named").starts_with("!Accepted=NoMatchingListenerHostname"));
}

#[test]
fn a_redirect_has_the_port_that_the_specification_gives() {
    let cluster = with_listeners(json!([listener("HTTP", 80), listener("HTTP", 8080)]));
    let full_path = json!({ "path": { "type": "ReplaceFullPath", "replaceFullPath": "/new" } });
    for (redirect, on_80, on_8080) in [
        (
            json!({ "scheme": "https", "statusCode": 301 }),
            "301:https://${HOST}${REQUEST_URI}",
            "301:https://@${REQUEST_URI}",
        ),
        (
            json!({ "hostname": "a.example" }),
            "302:http://a.example${REQUEST_URI}",
            "302:http://a.example:8080${REQUEST_URI}",
        ),
        (json!({ "port": 81 }), "302:http://@:81${REQUEST_URI}", "302:http://@:81${REQUEST_URI}"),
        (full_path, "302:http://${HOST}/new", "302:http://@:8080/new"),
        (json!({ "hostname": "${REQUEST_URI}" }), "500", "500"),
        (json!({ "path": { "type": "ReplacePrefixMatch" } }), "500", "500"),
    ] {
        http(&cluster, "shop/r", [json!({ "filters": [{ "type": "RequestRedirect", "requestRedirect": redirect }] })]);
        let expected = [on_80, on_8080].map(|it| format!("/={}", it.replace('@', HOST)));
        assert_eq!([80, 8080].map(|port| handlers_on(&cluster, port)), expected);
    }
}

#[test]
fn a_backend_that_cannot_be_used_fails_its_own_path() {
    let cluster = plain();
    http(&cluster, "shop/wide", [rule("/", "a")]);
    let to = |backend: Value| {
        let backend = with(json!({ "name": "b", "port": 80 }), backend);
        http(&cluster, "shop/r", [with(rule("/b", ""), json!({ "backendRefs": [backend] }))]);
    };
    let state =
        || (handlers(&cluster).replace("/=1 /b=", ""), verdict(&cluster, "shop/r").replace("Accepted=Accepted ", ""));
    for (backend, target, resolved) in [
        (json!({ "port": 81 }), "https+insecure://10.96.0.2:81/b", "ResolvedRefs=ResolvedRefs"),
        (json!({ "weight": 0 }), "500", "ResolvedRefs=ResolvedRefs"),
        (json!({ "port": 82 }), "500", "!ResolvedRefs=UnsupportedProtocol"),
        (json!({ "name": "absent" }), "500", "!ResolvedRefs=BackendNotFound"),
        (json!({ "kind": "Bucket" }), "500", "!ResolvedRefs=InvalidKind"),
        (json!({ "namespace": "team", "name": "absent" }), "500", "!ResolvedRefs=RefNotPermitted"),
        (json!({ "namespace": "team", "name": "c" }), "500", "!ResolvedRefs=RefNotPermitted"),
    ] {
        to(backend);
        assert_eq!(state(), (target.into(), resolved.into()));
    }
    for (kind, name, target) in [("HTTPRoute", "c", "3"), ("TCPRoute", "c", "500"), ("HTTPRoute", "d", "500")] {
        let from = json!([{ "group": "gateway.networking.k8s.io", "kind": kind, "namespace": "shop" }]);
        let spec = json!({ "from": from, "to": [{ "group": "", "kind": "Service", "name": name }] });
        cluster.apply(ReferenceGrant::KIND, "team/grant", json!({ "spec": spec }));
        cluster.settle();
        assert_eq!(state().0, target);
    }
    cluster.set_endpoint("shop/a", false);
    cluster.settle();
    let problems = [cluster.problem(HttpRoute::KIND, "shop/wide"), cluster.problem(Gateway::KIND, GATEWAY)];
    assert_eq!(problems, [Some(Cause::NoBackends), None]);
}

#[test]
fn a_route_attaches_only_where_it_is_admitted_and_other_controllers_entries_stay() {
    let selector = json!({ "from": "Selector", "selector": { "matchLabels": { "web": "yes" } } });
    let cluster =
        with_listeners(json!([with(listener("HTTP", 80), json!({ "allowedRoutes": { "namespaces": selector } }))]));
    let theirs =
        json!({ "parentRef": { "name": "gw", "namespace": "shop" }, "controllerName": "them", "conditions": [] });
    let spec = json!({ "parentRefs": [{ "name": "gw", "namespace": "shop" }, { "name": "absent" }], "rules": [rule("/", "c")] });
    cluster.apply(HttpRoute::KIND, "team/r", json!({ "spec": spec, "status": { "parents": [theirs] } }));
    for (label, served, accepted) in
        [("no", "", "!Accepted=NotAllowedByListeners"), ("yes", "/=3", "Accepted=Accepted")]
    {
        cluster.apply(Kind::NAMESPACE, "team", json!({ "metadata": { "labels": { "web": label } } }));
        cluster.settle();
        let parents = status(&cluster, HttpRoute::KIND, "team/r")["parents"].take();
        assert_eq!((handlers(&cluster), &parents[0], &parents[2]), (served.into(), &theirs, &Value::Null));
        assert!(conditions(&parents[1]).starts_with(accepted));
    }
    route(&cluster, GrpcRoute::KIND, "team/grpc", json!({}));
    assert_eq!(cluster.problem(GrpcRoute::KIND, "team/grpc"), Some(Cause::RouteNotAttached));
    route(&cluster, HttpRoute::KIND, "team/r", json!({ "parentRefs": [{ "name": "absent" }] }));
    assert_eq!(
        (handlers(&cluster), status(&cluster, HttpRoute::KIND, "team/r")),
        ("".into(), json!({ "parents": [theirs] }))
    );
}

#[test]
fn a_listener_that_cannot_be_served_is_closed_and_the_others_go_on() {
    let cluster = plain();
    let named = |name: &str, listener: Value| with(listener, json!({ "name": name }));
    for (second, reason) in [
        (listener("UDP", 53), "!Accepted=UnsupportedProtocol"),
        (listener("HTTP", 443), "!Accepted=PortUnavailable"),
        (with(listener("HTTP", 81), json!({ "hostname": "shop.example.com" })), "!Accepted=UnsupportedValue"),
        (named("wider", listener("HTTP", 80)), "!Accepted=UnsupportedValue !Conflicted=NoConflicts"),
    ] {
        edit(&cluster, json!({ "listeners": [with(listener("HTTP", 80), json!({ "hostname": HOST })), second] }));
        let gateway = status(&cluster, Gateway::KIND, GATEWAY);
        assert_eq!(conditions(&gateway), "Accepted=ListenersNotValid Programmed=Programmed");
        assert!(conditions(&gateway["listeners"][1]).starts_with(reason), "{gateway:#}");
        assert_eq!(
            (&site(&cluster)["TCP"], cluster.problem(Gateway::KIND, GATEWAY)),
            (&json!({ "80": { "HTTP": true } }), Some(Cause::Invalid))
        );
    }
    edit(&cluster, json!({ "listeners": [listener("HTTPS", 443)] }));
    edit(&cluster, json!({ "tls": { "frontend": {} } }));
    assert_eq!(
        conditions(&status(&cluster, Gateway::KIND, GATEWAY)),
        "!Accepted=ListenersNotValid !Programmed=Invalid"
    );
    assert!(site(&cluster) == json!({}) && cluster.tailnet.state().services.contains_key("svc:git"));
}

#[test]
fn a_port_gets_another_protocol_only_once_every_proxy_has_closed_it() {
    let cluster = plain();
    let confirm = || {
        cluster.write_files("pg-0", &[("_serve_1", serve_config(&cluster).to_string())]);
        cluster.settle();
    };
    confirm();
    cluster.write_files("pg-0", &[("_serve_0", serve_config(&cluster).to_string())]);
    edit(&cluster, json!({ "listeners": [listener("TCP", 80), listener("TCP", 22)] }));
    let ports = || Vec::from_iter(site(&cluster)["TCP"].as_object().unwrap().keys().cloned());
    let programmed = || {
        let gateway = status(&cluster, Gateway::KIND, GATEWAY);
        [&gateway, &gateway["listeners"][0], &gateway["listeners"][1]].map(|it| !conditions(it).contains("!Programmed"))
    };
    assert_eq!(ports(), ["22"]);
    assert_eq!(programmed(), [true, false, true]);
    confirm();
    assert_eq!(ports(), ["22", "80"]);
    assert_eq!(programmed(), [true; 3]);
}

#[test]
fn a_lost_class_costs_no_name_and_another_controllers_gateway_has_none() {
    let cluster = plain();
    http(&cluster, "shop/r", [rule("/", "a")]);
    cluster.delete(GatewayClass::KIND, "ours");
    cluster.settle();
    assert_eq!(
        (handlers(&cluster), cluster.problem(Gateway::KIND, GATEWAY)),
        ("/=1".into(), Some(Cause::GatewayClassMissing))
    );

    // Some controllers copy a Gateway's annotations to the Service that they make for it.
    set_class(&cluster, "theirs", "example.com/gateway");
    edit(&cluster, json!({ "gatewayClassName": "theirs" }));
    let gateway = cluster.get(Gateway::KIND, GATEWAY).unwrap();
    assert!(cluster.tailnet.state().services.is_empty() && gateway.meta.finalizers.is_empty());
    assert_eq!(conditions(&gateway.status()), "!Accepted=Pending !Programmed=Pending");
    cluster.apply(Kind::SERVICE, "shop/a", exposed("git", Some("pg")));
    cluster.settle();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/a"), None);
    assert_eq!(cluster.get(Gateway::KIND, GATEWAY).unwrap().meta.resource_version, gateway.meta.resource_version);
}

#[test]
fn a_retained_name_comes_back_with_its_addresses() {
    let cluster = plain();
    let retain = json!({ "metadata": { "annotations": { "tailkeeper.dev/deletion-policy": "Retain" } } });
    cluster.apply(Gateway::KIND, GATEWAY, retain);
    cluster.settle();
    let before = cluster.get(Gateway::KIND, GATEWAY).unwrap().json();
    cluster.delete(Gateway::KIND, GATEWAY);
    cluster.settle();
    assert_eq!(site(&cluster), Value::Null);
    let metadata = json!({ "annotations": { "tailscale.com/proxy-group": "pg", "tailscale.com/hostname": "git" } });
    for name in ["team/thief", "shop/next"] {
        cluster.apply(Gateway::KIND, name, json!({ "metadata": metadata, "spec": before["spec"] }));
        cluster.settle();
        assert_eq!(cluster.problem(Gateway::KIND, name), Some(Cause::Invalid).filter(|_| name == "team/thief"));
        cluster.delete(Gateway::KIND, "team/thief");
    }
    assert_eq!(status(&cluster, Gateway::KIND, "shop/next")["addresses"], before["status"]["addresses"]);
}

#[test]
fn a_tenant_policy_keeps_new_routes_off_a_group_and_cuts_off_old_ones_only_if_it_revokes() {
    let cluster = plain();
    let set = |namespace: &str, spec: Value| {
        let selector = json!({ "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": namespace } } });
        cluster.apply(TenantPolicy::KIND, namespace, json!({ "spec": with(spec, selector) }));
        cluster.settle();
    };
    http(&cluster, "team/old", [rule("/old", "c")]);
    set("team", json!({}));
    http(&cluster, "team/new", [rule("/new", "c")]);
    assert_eq!(
        (handlers(&cluster), cluster.problem(HttpRoute::KIND, "team/old")),
        ("/old=3".into(), Some(Cause::Invalid))
    );
    assert_eq!(status(&cluster, TenantPolicy::KIND, "team")["violations"], 2);
    set("team", json!({ "revoke": true }));
    assert_eq!((handlers(&cluster), cluster.problem(HttpRoute::KIND, "team/old")), ("".into(), Some(Cause::Revoked)));
    set("team", json!({ "proxyGroups": ["pg"] }));
    assert_eq!(handlers(&cluster), "/new=3 /old=3");

    set("shop", json!({ "proxyGroups": ["pg"], "hostnames": ["shop-*"], "revoke": true }));
    assert_eq!((site(&cluster), cluster.problem(Gateway::KIND, GATEWAY)), (Value::Null, Some(Cause::Revoked)));
    assert_eq!(cluster.problem(HttpRoute::KIND, "team/new"), Some(Cause::GatewayFailing));
}

#[test]
fn an_exact_match_opens_nothing_below_it() {
    let cluster = plain();
    let exact = json!({ "matches": [{ "path": { "type": "Exact", "value": "/hook" } }] });
    http(&cluster, "shop/hook", [with(rule("/", "b"), exact)]);
    assert_eq!((handlers(&cluster).as_str(), verdict(&cluster, "shop/hook").as_str()), ("/hook=2 /hook/=500", SERVED));
    http(&cluster, "shop/wide", [rule("/", "a")]);
    assert_eq!(handlers(&cluster), "/=1 /hook=2 /hook/=1");
}

#[test]
fn a_deleted_route_closes_while_anothers_finalizer_holds_it() {
    let cluster = plain();
    http(&cluster, "shop/r", [rule("/a", "a")]);
    http(&cluster, "team/r", [rule("/c", "c")]);
    cluster.apply(HttpRoute::KIND, "team/r", json!({ "metadata": { "finalizers": ["example.com/hold"] } }));
    cluster.delete(HttpRoute::KIND, "team/r");
    cluster.settle();
    assert_eq!((handlers(&cluster).as_str(), cluster.get(HttpRoute::KIND, "team/r").is_some()), ("/a=1", true));
}

#[test]
fn a_backend_that_is_to_be_verified_gets_no_requests() {
    let cluster = plain();
    http(&cluster, "shop/r", [rule("/", "a"), rule("/pay", "b")]);
    let target = json!({ "group": "", "kind": "Service", "name": "b" });
    cluster.apply(BackendTlsPolicy::KIND, "shop/verify", json!({ "spec": { "targetRefs": [target] } }));
    let gateway = cluster.get(Gateway::KIND, GATEWAY).unwrap();
    let losses = cluster
        .cache
        .read(|view| tailscale_service::group_config::GroupConfig::diverted_requests(view, &gateway))
        .unwrap();
    assert!(matches!(&losses[..], [loss] if loss.contains(r#"for "/pay" would get 500"#)), "{losses:?}");
    cluster.settle();
    assert_eq!(handlers(&cluster), "/=1 /pay=500");
    assert_eq!(verdict(&cluster, "shop/r"), "Accepted=Accepted !ResolvedRefs=UnsupportedProtocol");
    cluster.delete(BackendTlsPolicy::KIND, "shop/verify");
    cluster.settle();
    assert_eq!(handlers(&cluster), "/=1 /pay=2");
}

#[test]
fn a_broken_backend_of_weight_0_is_unresolved_and_takes_no_request() {
    let cluster = plain();
    cluster.set_endpoint("shop/b", false);
    for (canary, expected) in [("absent", "Accepted=Accepted !ResolvedRefs=BackendNotFound"), ("b", SERVED)] {
        let backends = json!([{ "name": canary, "port": 80, "weight": 0 }, { "name": "a", "port": 80 }]);
        http(&cluster, "shop/r", [json!({ "backendRefs": backends })]);
        assert_eq!(verdict(&cluster, "shop/r"), expected);
        assert_eq!((handlers(&cluster).as_str(), cluster.problem(HttpRoute::KIND, "shop/r")), ("/=1", None));
    }
}

#[test]
fn a_route_attaches_to_a_refused_listener_and_is_not_served_there() {
    let foreign = with(listener("HTTP", 81), json!({ "hostname": "shop.example.com" }));
    let cluster = plain();
    edit(&cluster, json!({ "listeners": [listener("HTTP", 80), foreign] }));
    let on_81 = json!({ "parentRefs": [{ "name": "gw", "port": 81 }], "rules": [rule("/only", "b")] });
    http(&cluster, "shop/both", [rule("/", "a")]);
    route(&cluster, HttpRoute::KIND, "shop/only", on_81.clone());
    route(&cluster, HttpRoute::KIND, "shop/named", with(on_81, json!({ "hostnames": [HOST] })));

    let gateway = status(&cluster, Gateway::KIND, GATEWAY);
    assert_eq!([0, 1].map(|i| gateway["listeners"][i]["attachedRoutes"].clone()), [1, 2]);
    assert_eq!(verdict(&cluster, "shop/only"), "Accepted=ListenerNotServed ResolvedRefs=ResolvedRefs");
    assert!(verdict(&cluster, "shop/named").starts_with("!Accepted=NoMatchingListenerHostname"));
    let problems = ["shop/both", "shop/only"].map(|name| cluster.problem(HttpRoute::KIND, name));
    assert_eq!(problems, [None, Some(Cause::GatewayFailing)]);
    assert_eq!((handlers(&cluster).as_str(), &site(&cluster)["TCP"]), ("/=1", &json!({ "80": { "HTTP": true } })));
}

#[test]
fn a_route_that_waited_on_a_refused_listener_is_new_to_a_tenant_policy() {
    let foreign = with(listener("HTTP", 81), json!({ "hostname": "shop.example.com" }));
    let cluster = plain();
    edit(&cluster, json!({ "listeners": [listener("HTTP", 80), foreign] }));
    http(&cluster, "team/old", [rule("/old", "c")]);
    let parents = json!([{ "name": "gw", "namespace": "shop", "port": 81 }]);
    route(&cluster, HttpRoute::KIND, "team/waiting", json!({ "parentRefs": parents, "rules": [rule("/new", "c")] }));

    let selector = json!({ "matchLabels": { "kubernetes.io/metadata.name": "team" } });
    cluster.apply(TenantPolicy::KIND, "team", json!({ "spec": { "namespaceSelector": selector } }));
    edit(&cluster, json!({ "listeners": [listener("HTTP", 80), listener("HTTP", 81)] }));
    assert_eq!(handlers_on(&cluster, 81), "/old=3");
}

#[test]
fn listeners_on_one_port_conflict_only_if_their_hostnames_are_the_same() {
    let cluster = plain();
    let named = |name: &str, hostname: &str| with(listener("HTTP", 81), json!({ "name": name, "hostname": hostname }));
    for (hostname, expected) in [
        (HOST, "!Accepted=PortUnavailable Conflicted=HostnameConflict"),
        ("git", "!Accepted=UnsupportedValue !Conflicted=NoConflicts"),
    ] {
        edit(&cluster, json!({ "listeners": [listener("HTTP", 80), named("one", HOST), named("two", hostname)] }));
        let gateway = status(&cluster, Gateway::KIND, GATEWAY);
        for index in [1, 2] {
            assert!(conditions(&gateway["listeners"][index]).starts_with(expected), "{gateway:#}");
        }
        assert_eq!(site(&cluster)["TCP"], json!({ "80": { "HTTP": true } }));
    }
}

#[test]
fn a_route_to_a_port_that_the_service_lacks_fails_and_is_not_ready() {
    let cluster = plain();
    http(&cluster, "shop/r", [rule("/", "a"), rule("/admin", "b")]);
    cluster.apply(Kind::SERVICE, "shop/b", json!({ "spec": { "clusterIP": "10.96.0.2", "ports": [{ "port": 81 }] } }));
    cluster.settle();
    assert_eq!(handlers(&cluster), "/=1 /admin=500");
    assert_eq!(cluster.problem(HttpRoute::KIND, "shop/r"), Some(Cause::NoBackends));
}
