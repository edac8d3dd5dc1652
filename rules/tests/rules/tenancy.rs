//! TenantPolicies, as a tenant would try them.

use serde_json::{Value, json};
use tailkeeper_rules::{Finding, RuleId, Settings};

use crate::support::{judge, judge_with, service};

fn policy(name: &str, mut spec: Value) -> Value {
    json_patch::merge(&mut spec["namespaceSelector"], &json!({}));
    json!({"apiVersion": "tailkeeper.dev/v1alpha1", "kind": "TenantPolicy", "metadata": {"name": name}, "spec": spec})
}

fn teams() -> Value {
    policy(
        "teams",
        json!({
            "tags": ["tag:{namespace}"], "hostnames": ["{namespace}-*"], "proxyGroups": ["in", "out"],
            "proxyClasses": ["small"], "egressTargets": ["100.64.8.0/24", "*.tail1.ts.net"], "standalone": true,
            "limits": {"names": 2, "egressPorts": 3},
        }),
    )
}

fn exposed(name: &str, annotations: &[(&str, &str)]) -> Value {
    service("shop", name, &[&[("expose", "true")], annotations].concat(), json!({"ports": [{"port": 80}]}))
}

fn egress(name: &str, ports: u16, annotations: &[(&str, &str)]) -> Value {
    let ports = Value::from_iter((1..=ports).map(|port| json!({"port": port})));
    service("shop", name, annotations, json!({"type": "ExternalName", "externalName": "db.other.svc", "ports": ports}))
}

fn ingress(host: Option<&str>, annotations: &[(&str, &str)]) -> Value {
    let spec = json!({"ingressClassName": "tailscale", "tls": [{"hosts": host.as_slice()}]});
    with(service("shop", "web", annotations, spec), json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}))
}

fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn denials(settings: &Settings, manifests: &[Value]) -> Vec<Finding> {
    let mut findings = judge_with(settings, manifests);
    findings.retain(|finding| finding.rule == RuleId::TenantNotGranted && finding.is_denial());
    findings
}

/// What each denial says is not granted.
fn refused(manifests: &[Value]) -> String {
    let problems = denials(&Settings::default(), manifests).into_iter().map(|finding| finding.problem);
    Vec::from_iter(problems.map(|it| it.replace("no TenantPolicy grants this namespace ", ""))).join("; ")
}

#[test]
fn the_value_in_effect_is_judged_however_it_is_written() {
    let label = |labels| json!({"metadata": {"labels": labels}});
    let as_child = label(json!({"tailscale.com/managed": "true", "tailscale.com/parent-resource": "db"}));
    for (object, expected) in [
        (exposed("web", &[("tags", "tag:shop, tag:k8s"), ("proxy-class", "small")]), ""),
        (exposed("web", &[("tags", "tag:shop,tag:k8s-operator")]), r#"the tag "tag:k8s-operator""#),
        (exposed("web", &[("hostname", "SHOP-Web")]), ""),
        (exposed("web", &[("hostname", "bank-web")]), r#"the hostname "bank-web""#),
        (exposed("web", &[("proxy-group", "theirs")]), r#"the ProxyGroup "theirs""#),
        (
            with(exposed("web", &[("proxy-class", "small")]), label(json!({"tailscale.com/proxy-class": "big"}))),
            r#"the ProxyClass "big""#,
        ),
        (ingress(None, &[("proxy-group", "in")]), ""),
        (ingress(Some("bank.shop-x.ts.net"), &[]), r#"the hostname "bank""#),
        (ingress(None, &[("proxy-group", ""), ("funnel", "true")]), "Funnel"),
        (egress("db", 1, &[("tailnet-ip", "100.64.8.7"), ("proxy-group", "out")]), ""),
        (egress("db", 1, &[("tailnet-fqdn", "DB.tail1.ts.net.")]), ""),
        (egress("db", 1, &[("tailnet-fqdn", "100.64.8.0.example.com")]), r#"the target "100.64.8.0.example.com""#),
        (egress("db", 1, &[("tailnet-ip", "::ffff:100.64.9.7")]), r#"the target "::ffff:100.64.9.7""#),
        (
            egress("db", 1, &[("ts-tailnet-target-ip", "100.64.9.7"), ("tailnet-fqdn", "db.tail1.ts.net")]),
            r#"the target "100.64.9.7""#,
        ),
        (egress("db", 1, &[("expose", "true"), ("tailnet-ip", "100.64.8.7")]), r#"the target "db.other.svc""#),
        (with(egress("db", 1, &[("tailnet-ip", "100.64.9.7")]), as_child), r#"the target "100.64.9.7""#),
        (service("shop", "plain", &[], json!({})), ""),
    ] {
        assert_eq!(refused(&[teams(), object.clone()]), expected, "{object}");
    }
}

#[test]
fn an_empty_policy_grants_only_the_operators_defaults_and_names_no_way_round() {
    let settings = Settings { default_proxy_class: Some("base".into()), ..Settings::default() };
    let said = |annotations| {
        let findings = denials(&settings, &[policy("none", json!({})), exposed("web", annotations)]);
        Vec::from_iter(findings.into_iter().map(|finding| finding.fix))
    };
    let none = |what| format!("it has been granted no {what}, so ask the cluster's administrators");
    assert_eq!(said(&[("tags", "tag:k8s"), ("proxy-class", "base")]), [none("ProxyGroups"), none("hostnames")]);
    assert_eq!(said(&[("proxy-class", "")])[2], r#"it may use the ProxyClasses "base""#);
}

#[test]
fn only_the_policies_that_select_a_namespace_count_and_their_grants_add_up() {
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"team": "a"}}});
    let require = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    // Whether it selects the namespace, with its labels known and without.
    for (selector, expected) in [
        (json!({}), [true, true]),
        (json!({"matchLabels": {"team": "a"}}), [true, false]),
        (json!({"matchLabels": {"team": "a", "tier": "b"}}), [false, false]),
        (require("team", "NotIn", &["a"]), [false, false]),
        (require("team", "Exists", &[]), [true, false]),
        (require("free", "DoesNotExist", &[]), [true, false]),
        (require("kubernetes.io/metadata.name", "In", &["shop"]), [true, true]),
    ] {
        let all = [namespace.clone(), policy("none", json!({"namespaceSelector": selector})), exposed("web", &[])];
        assert_eq!([&all[..], &all[1..]].map(|it| !refused(it).is_empty()), expected, "{selector}");
    }
    let funnel = ingress(None, &[("funnel", "true")]);
    assert_eq!(refused(&[teams(), policy("public", json!({"funnel": true})), funnel]), "");
}

#[test]
fn a_limit_stops_growth_and_is_lifted_only_by_a_policy_that_grants_the_thing() {
    let ports = |name, count| egress(name, count, &[("tailnet-ip", "100.64.8.7"), ("proxy-group", "out")]);
    let over =
        |total, what, most| format!("brings this namespace to {total} {what}, and its TenantPolicy grants {most}");
    let names = || vec![exposed("b", &[]), ingress(None, &[]), exposed("a", &[])];
    for (objects, expected) in [
        (names()[1..].to_vec(), String::new()),
        (names(), over(3, "names", 2)),
        ([vec![service("shop", "a", &[], json!({}))], names()].concat(), over(3, "names", 2)),
        ([vec![policy("none", json!({}))], names()].concat(), over(3, "names", 2)),
        ([vec![policy("more", json!({"hostnames": ["*"]}))], names()].concat(), String::new()),
        (vec![ports("b", 2), ports("a", 1)], String::new()),
        (vec![ports("b", 2), ports("a", 1), ports("a", 2)], over(4, "egress ports", 3)),
        (vec![ports("a", 5), ports("a", 6)], over(6, "egress ports", 3)),
        (vec![ports("a", 5), ports("a", 4)], String::new()),
    ] {
        assert_eq!(refused(&[vec![teams()], objects.clone()].concat()), expected, "{objects:?}");
    }
}

#[test]
fn an_entry_that_can_match_nothing_is_refused() {
    for (spec, is_valid) in [
        (teams()["spec"].take(), true),
        (json!({"tags": ["*"], "proxyClasses": [""], "egressTargets": ["*", "fd7a::/16", "100.64.8.1"]}), true),
        (json!({"tags": ["shop"]}), false),
        (json!({"hostnames": ["{team}-*"]}), false),
        (json!({"hostnames": ["*.tail1.ts.net"]}), false),
        (json!({"egressTargets": ["100.64.8.*"]}), false),
        (json!({"egressTargets": ["100.64.8.0/33"]}), false),
        (json!({"namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "In"}]}}), false),
    ] {
        assert_eq!(judge(&[policy("p", spec.clone())]).is_empty(), is_valid, "{spec}");
    }
}
