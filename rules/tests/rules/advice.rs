//! A setting with no effect is warned of, and the message suggests only what would help.

use serde_json::{Value, json};
use tailkeeper_api::annotations::{ALL, Switch};
use tailkeeper_rules::{Finding, RuleId};

use crate::support::{custom, judge, service};

fn ingress(class: &str, annotations: &[(&str, &str)]) -> Value {
    let mut ingress = service("a", "b", annotations, json!({"ingressClassName": class}));
    ingress["apiVersion"] = "networking.k8s.io/v1".into();
    ingress["kind"] = "Ingress".into();
    ingress
}

/// The warning that `key` has no effect, once the object has it.
fn ignored(mut object: Value, key: &str) -> Option<Finding> {
    let value = Switch::ALL.iter().find(|switch| switch.key == key).map_or("x", |switch| switch.on);
    object["metadata"]["annotations"][key] = value.into();
    let is_about_key = |finding: &Finding| finding.field.to_string().ends_with(&format!("[{key}]"));
    judge(&[object]).into_iter().find(|finding| finding.rule == RuleId::AnnotationIgnored && is_about_key(finding))
}

#[test]
fn a_sort_of_object_is_blamed_only_if_another_sort_reads_the_annotation() {
    let (group, exposed, target) = (("proxy-group", "g"), ("expose", "true"), ("tailnet-ip", "100.64.0.1"));
    let services = [&[][..], &[exposed], &[exposed, group], &[target], &[target, group]];
    let groups = ["ingress", "egress"].map(|type_| custom("ProxyGroup", "g", json!({"type": type_})));
    for (kind, sorts) in [
        ("an Ingress", vec![ingress("tailscale", &[]), ingress("tailscale", &[group]), ingress("nginx", &[])]),
        ("a Service", services.map(|annotations| service("a", "b", annotations, json!({}))).to_vec()),
        ("a ProxyGroup", groups.to_vec()),
    ] {
        for key in ALL {
            let findings: Vec<Finding> = sorts.iter().filter_map(|sort| ignored(sort.clone(), key)).collect();
            let is_never_read = findings.len() == sorts.len();
            for finding in findings {
                assert_eq!(finding.problem == format!("has no effect on {kind}"), is_never_read, "{finding}");
            }
        }
    }
}

#[test]
fn the_fix_is_one_that_would_work() {
    let exposed = service("a", "b", &[("expose", "true")], json!({}));
    let pair = custom("Connector", "c", json!({"exitNode": true, "replicas": 2}));
    let api_group = custom("ProxyGroup", "g", json!({"type": "kube-apiserver"}));
    for (object, key, fix) in [
        (ingress("nginx", &[]), "expose", "remove it; an Ingress is exposed by spec.ingressClassName: tailscale"),
        (ingress("nginx", &[]), "tailnet-ip", "remove it"),
        (ingress("nginx", &[]), "funnel", "set spec.ingressClassName, or remove it"),
        (ingress("tailscale", &[]), "share-acme-account", "remove it"),
        (ingress("tailscale", &[("proxy-group", "g")]), "share-acme-account", "put it on the ProxyGroup"),
        (exposed, "http-endpoint", "put it on an Ingress on a ProxyGroup that leads to this Service"),
        (pair, "hostname", "set spec.hostnamePrefix instead"),
        (api_group, "hostname", "set spec.kubeAPIServer.hostname instead"),
        (custom("ProxyClass", "c", json!({})), "tags", "set that on each object that uses this ProxyClass"),
        (custom("Recorder", "r", json!({})), "tags", "set spec.tags instead"),
        (custom("PeerRelay", "r", json!({})), "proxy-class", "set spec.proxyClass instead"),
        (custom("DNSConfig", "d", json!({"nameserver": {}})), "proxy-class", "remove it"),
    ] {
        assert_eq!(ignored(object, &format!("tailscale.com/{key}")).unwrap().fix, fix);
    }
}

#[test]
fn nobody_is_told_to_repair_what_would_still_be_ignored() {
    let mut labelled = ingress("tailscale", &[]);
    labelled["metadata"]["labels"] = json!({"tailscale.com/hostname": "web"});
    for (object, useless) in [
        (labelled, "metadata.annotations"),
        (ingress("tailscale", &[("host-name", "web")]), "correct it"),
        (ingress("tailscale", &[("expose", "yes")]), "\"true\""),
        (ingress("tailscale", &[("http-endpoint", "disabled")]), "name a ProxyGroup"),
    ] {
        let findings = judge(&[object]);
        assert!(findings.iter().any(|finding| finding.field.to_string().contains("tailscale.com/")), "{findings:#?}");
        assert!(!findings.iter().any(|finding| finding.fix.contains(useless)), "{findings:#?}");
    }
}

#[test]
fn a_second_family_is_warned_of_where_it_is_not_served() {
    let (exposed, both) = (("expose", "true"), json!({"ipFamilies": ["IPv4", "IPv6"]}));
    for (annotations, spec, fields) in [
        (vec![exposed], both.clone(), vec!["spec.ipFamilies"]),
        (vec![exposed], json!({"ipFamilyPolicy": "RequireDualStack"}), vec!["spec.ipFamilyPolicy"]),
        (vec![exposed], json!({"ipFamilyPolicy": "PreferDualStack", "ipFamilies": ["IPv6"]}), vec![]),
        (vec![exposed, ("proxy-group", "g")], both.clone(), vec![]),
        (vec![], both, vec![]),
        // This address is for another load balancer.
        (vec![exposed], json!({"type": "LoadBalancer", "loadBalancerIP": "192.0.2.1"}), vec![]),
    ] {
        let mut findings = judge(&[service("a", "b", &annotations, spec)]);
        findings.retain(|finding| finding.rule == RuleId::SettingIgnored);
        assert_eq!(Vec::from_iter(findings.iter().map(|finding| finding.field.to_string())), fields);
    }
}
