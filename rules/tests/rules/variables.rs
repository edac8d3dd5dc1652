//! Which variables of a ProxyClass stop which proxies.

use serde_json::{Value, json};
use tailkeeper_rules::{RuleId, Settings};

use crate::support::{custom, judge, judge_with, service, summary};

const FATAL: &str = "deny proxyclass-env-fatal";
const OVERRIDE: &str = "warn proxyclass-env-override";
const OFFLOADING: &str = "TS_EXPERIMENTAL_ENABLE_FORWARDING_OPTIMIZATIONS";
const CLUSTER_TRAFFIC: &str = "EXPERIMENTAL_ALLOW_PROXYING_CLUSTER_TRAFFIC_VIA_INGRESS";

fn class(image: &str, env: &[(&str, &str)]) -> Value {
    let env: Value = env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    custom("ProxyClass", "c", json!({"statefulSet": {"pod": {"tailscaleContainer": {"image": image, "env": env}}}}))
}

/// An object of each sort that runs a proxy, with the class `c`.
fn users() -> Vec<(&'static str, Value)> {
    let named = ("proxy-class", "c");
    let exposed = service("a", "b", &[named, ("expose", "true")], json!({}));
    let ingress = |annotations: &[(&str, &str)]| {
        let spec = json!({"ingressClassName": "tailscale", "defaultBackend": {"service": {"name": "b"}}});
        let mut ingress = service("a", "b", annotations, spec);
        ingress["apiVersion"] = "networking.k8s.io/v1".into();
        ingress["kind"] = "Ingress".into();
        ingress
    };
    let group = |type_| custom("ProxyGroup", "g", json!({"type": type_, "proxyClass": "c"}));
    let in_userspace = |mut object: Value| {
        object["metadata"]["annotations"]["tailkeeper.dev/userspace"] = "true".into();
        object
    };
    vec![
        ("exposed", exposed.clone()),
        ("userspace-exposed", in_userspace(exposed)),
        ("egress", service("a", "b", &[named, ("tailnet-ip", "100.64.0.1")], json!({"type": "ExternalName"}))),
        ("member", service("a", "b", &[named, ("expose", "true"), ("proxy-group", "g")], json!({}))),
        ("ingress", ingress(&[named])),
        ("cluster-ingress", ingress(&[named, ("experimental-forward-cluster-traffic-via-ingress", "true")])),
        ("connector", custom("Connector", "c", json!({"exitNode": true, "proxyClass": "c"}))),
        ("relay", custom("PeerRelay", "r", json!({"proxyClass": "c"}))),
        ("ingress-group", group("ingress")),
        ("userspace-group", in_userspace(group("ingress"))),
        ("egress-group", group("egress")),
        ("api-group", group("kube-apiserver")),
    ]
}

fn user(sort: &str) -> Value {
    users().into_iter().find(|(name, _)| *name == sort).unwrap().1
}

#[test]
fn only_a_value_that_stops_every_proxy_is_denied_in_the_class() {
    for (name, value, verdict) in [
        ("TS_ACCEPT_DNS", "true", FATAL),
        ("TS_ACCEPT_DNS", "0", FATAL),
        ("TS_ACCEPT_DNS", "yes", OVERRIDE),
        ("TS_ACCEPT_DNS", "$(OTHER)", OVERRIDE),
        ("TS_EXTRA_ARGS", "--accept-routes", FATAL),
        ("TS_EXTRA_ARGS", "--accept-dns", FATAL),
        ("TS_EXTRA_ARGS", "--accept-dns=false --ssh", FATAL),
        ("TS_EXTRA_ARGS", "--accept-dns=false", OVERRIDE),
        ("TS_EXTRA_ARGS", "", OVERRIDE),
        ("TS_HOSTNAME", "$(POD_NAME)", FATAL),
        ("TS_HOSTNAME", "", OVERRIDE),
        ("TS_ROUTES", "", FATAL),
        ("TS_AUTHKEY", "hunter2", FATAL),
        ("TS_AUTH_KEY", "hunter2", FATAL),
        ("TS_CLIENT_ID", "hunter2", FATAL),
        ("TS_CLIENT_SECRET", "hunter2", FATAL),
        ("TS_ID_TOKEN", "hunter2", FATAL),
        ("TS_AUDIENCE", "hunter2", FATAL),
        ("TS_DEBUG_ADDR_PORT", ":9001", FATAL),
        ("TS_DEBUG_ADDR_PORT", "[::]:9001", OVERRIDE),
        ("TS_DEBUG_ADDR_PORT", "$(POD_IP):9001", OVERRIDE),
        ("TS_HEALTHCHECK_ADDR_PORT", "localhost:9002", FATAL),
        ("TS_TAILSCALED_EXTRA_ARGS", "--verbose=1", OVERRIDE),
        ("TS_USERSPACE", "true", OVERRIDE),
    ] {
        let findings = judge(&[class("", &[(name, value)])]);
        assert_eq!(summary(&findings), [verdict], "{name}={value}");
        let message = findings[0].to_string();
        assert!(message.contains(name) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_class_that_may_work_is_not_denied() {
    let (hostname, client) = (("TS_HOSTNAME", "a"), ("TS_CLIENT_ID", "a"));
    for (image, env, is_denied) in [
        ("", vec![hostname, ("TS_HOSTNAME", "")], false),
        ("", vec![("TS_HOSTNAME", ""), hostname], true),
        ("", vec![hostname, ("TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR", "")], false),
        ("example.com/wrapped/tailscale:v1", vec![hostname], false),
        ("tailscale/tailscale-wrapped", vec![hostname], false),
        ("tailscale/k8s-proxy", vec![hostname], false),
        ("ghcr.io/tailscale/tailscale:v1.92.3", vec![hostname], true),
        ("ghcr.io/tailscale/tailscale:v1.92.3", vec![client], false),
        ("tailscale/tailscale:v1.94", vec![client], true),
        ("tailscale/tailscale:stable", vec![client], true),
    ] {
        assert_eq!(judge(&[class(image, &env)])[0].is_denial(), is_denied, "{image} {env:?}");
    }
}

#[test]
fn a_variable_that_stops_some_proxies_is_denied_on_those_alone() {
    let need_the_kernel = "exposed egress cluster-ingress";
    for (env, expected) in [
        (vec![("TS_USERSPACE", "true")], need_the_kernel),
        (vec![("TS_USERSPACE", "no")], need_the_kernel),
        (vec![("TS_USERSPACE", "false")], "userspace-exposed userspace-group"),
        (vec![("TS_USERSPACE", "$(MODE)")], ""),
        (vec![(OFFLOADING, "true")], "userspace-exposed ingress relay userspace-group"),
        (vec![(OFFLOADING, "false")], ""),
        (vec![(OFFLOADING, "true"), ("TS_USERSPACE", "false")], "userspace-exposed userspace-group"),
        (
            vec![(CLUSTER_TRAFFIC, "true"), ("TS_USERSPACE", "false")],
            "exposed userspace-exposed egress connector relay userspace-group egress-group",
        ),
        (vec![("TS_LOCAL_ADDR_PORT", ":9002")], "relay egress-group"),
        (vec![("TS_HEALTHCHECK_ADDR_PORT", "[::]:9003")], "relay egress-group"),
        (vec![("TS_HEALTHCHECK_ADDR_PORT", "[::]:9003"), ("TS_ENABLE_HEALTH_CHECK", "false")], ""),
        (vec![("TS_DEBUG_MTU", "1200")], ""),
    ] {
        let mut stopped = Vec::new();
        for (sort, user) in users() {
            if judge(&[class("", &env), user]).iter().any(|finding| finding.rule == RuleId::ProxyClassStopsProxy) {
                stopped.push(sort);
            }
        }
        assert_eq!(stopped.join(" "), expected, "{env:?}");
    }
}

#[test]
fn the_default_class_is_judged_too() {
    let settings = Settings { default_proxy_class: Some("c".into()), ..Settings::default() };
    let manifests = [class("", &[("TS_USERSPACE", "true")]), service("a", "b", &[("expose", "true")], json!({}))];
    assert_eq!(summary(&judge_with(&settings, &manifests)), ["deny proxyclass-stops-proxy"]);
}

#[test]
fn the_userspace_annotation_is_suggested_where_it_works() {
    let annotation = r#"tailkeeper.dev/userspace: "true""#;
    let class = class("", &[("TS_USERSPACE", "true")]);
    assert!(judge(std::slice::from_ref(&class))[0].fix.contains(annotation));
    for (sort, helps) in [("exposed", true), ("egress", false), ("cluster-ingress", false), ("egress-group", false)] {
        let finding = judge(&[class.clone(), user(sort)]).remove(0);
        assert!(finding.problem.contains("TS_USERSPACE"), "{finding}");
        assert_eq!(finding.fix.contains(annotation), helps, "{finding}");
    }
    let udp = json!({"ports": [{"port": 53, "protocol": "UDP"}]});
    for spec in [udp, json!({"type": "ExternalName", "externalName": "db.example.com"})] {
        let findings = judge(&[class.clone(), service("a", "b", &[("proxy-class", "c"), ("expose", "true")], spec)]);
        assert_eq!(summary(&findings), ["deny proxyclass-stops-proxy"]);
        assert_eq!(findings[0].fix, "use a ProxyClass without TS_USERSPACE");
    }
}

#[test]
fn the_init_container_reads_no_variable_of_a_proxy() {
    let init = json!({"env": [{"name": "TS_ACCEPT_DNS", "value": "true"}, {"name": "TZ", "value": "UTC"}]});
    let class = custom("ProxyClass", "c", json!({"statefulSet": {"pod": {"tailscaleInitContainer": init}}}));
    assert_eq!(summary(&judge(&[class])), ["warn setting-ignored"]);
}

#[test]
fn the_operators_own_image_counts_where_the_class_names_none() {
    let class = [class("", &[("TS_EXTRA_ARGS", "--ssh")])];
    for (image, is_denied) in [("tailscale/tailscale:v1.102.5", true), ("corp.example/wrapper:1", false)] {
        let findings = judge_with(&Settings { proxy_image: image.into(), ..Settings::default() }, &class);
        assert_eq!(findings.iter().any(|finding| finding.is_denial()), is_denied, "{image}");
    }
}
