//! What findings say, what they keep to themselves, and how settings change them.

use serde_json::json;
use tailkeeper_rules::{Finding, Kind, Resource, RuleId, Settings, World, validate};

use crate::support::{custom, judge, judge_with, resource, service, summary};

#[test]
fn a_finding_is_one_line_with_field_problem_fix_and_rule() {
    let connector = custom("Connector", "router", json!({"subnetRouter": {"advertiseRoutes": ["10.0.0.1/8"]}}));
    assert_eq!(
        judge(&[connector])[0].to_string(),
        "spec.subnetRouter.advertiseRoutes[0]: \"10.0.0.1/8\" is not a route: it has bits set beyond its length; \
         use 10.0.0.0/8 [connector-route-host-bits]"
    );
}

#[test]
fn an_unknown_key_or_rule_gets_the_nearest_known_one() {
    for (typo, key) in [
        ("exposed", "expose"),
        ("tag", "tags"),
        ("proxygroup", "proxy-group"),
        ("proxyClass", "proxy-class"),
        ("fqdn", "tailnet-fqdn"),
        ("https-redirect", "http-redirect"),
        ("tailnet-target-ip", "tailnet-ip"),
        ("tailnet-hostname", "hostname"),
    ] {
        let fix = &judge(&[service("shop", "db", &[(typo, "true")], json!({}))])[0].fix;
        assert!(fix.contains(&format!("tailscale.com/{key})")), "{typo}: {fix}");
    }
    for far in ["backend-timeout", "https", "service-name"] {
        assert_eq!(
            judge(&[service("shop", "db", &[(far, "true")], json!({}))])[0].fix,
            "correct the key, or remove it"
        );
    }
    assert!("replica-limit".parse::<RuleId>().unwrap_err().to_string().contains("replicas-limit"));
}

#[test]
fn a_rival_is_named_only_within_its_namespace() {
    let exposed = |namespace, name| service(namespace, name, &[("expose", "true"), ("hostname", "DB")], json!({}));
    let message = |namespace| judge(&[exposed("hidden", "classified"), exposed(namespace, "db")])[0].to_string();
    assert!(message("hidden").contains("Service \"classified\""));
    assert!(!message("shop").contains("classified") && !message("shop").contains("hidden"));
}

#[test]
fn secrets_and_accounts_that_cannot_be_read_cause_no_finding() {
    let mut world = World::default();
    world.hide_secrets_and_accounts();
    for manifest in [
        custom("Tailnet", "corp", json!({"credentials": {"secretName": "oauth"}})),
        custom("ProxyGroup", "kube", json!({"type": "kube-apiserver"})),
    ] {
        assert_eq!(validate(&resource(&manifest).unwrap(), None, &Settings::default(), &world), []);
        assert_eq!(judge(&[manifest]).len(), 1);
    }
}

#[test]
fn a_service_answers_to_the_policy_list_for_what_it_would_get() {
    let group = custom("ProxyGroup", "g", json!({"type": "ingress"}));
    let ingress_only = custom("ProxyGroupPolicy", "p", json!({"ingress": ["g"]}));
    let balancer = service("default", "db", &[("proxy-group", "g")], json!({"type": "LoadBalancer"}));
    let manifests = [group, ingress_only.clone(), balancer];
    assert_eq!(summary(&judge(&manifests))[0], "deny proxygroup-not-allowed");
    assert_eq!(judge_with(&Settings { default_load_balancer: true, ..Settings::default() }, &manifests), []);

    let both = [("proxy-group", "g"), ("expose", "true"), ("tailnet-ip", "100.64.0.1")];
    let egress = service("default", "db", &both, json!({"type": "ExternalName", "ports": [{"port": 80}]}));
    assert_eq!(summary(&judge(&[ingress_only, egress]))[0], "deny proxygroup-not-allowed");
}

#[test]
fn the_default_class_is_checked_where_it_applies() {
    let settings = Settings { default_proxy_class: Some("Base".into()), ..Settings::default() };
    let verdicts = |manifest| summary(&judge_with(&settings, &[manifest]));
    assert_eq!(verdicts(custom("ProxyGroup", "g", json!({"type": "egress"}))), ["warn proxyclass-missing"]);
    assert_eq!(verdicts(service("a", "b", &[("expose", "true")], json!({}))), ["warn proxyclass-missing"]);
    assert!(verdicts(service("a", "b", &[("expose", "true"), ("proxy-class", "")], json!({}))).is_empty());
    assert!(verdicts(custom("Connector", "c", json!({"exitNode": true}))).is_empty());
}

#[test]
fn a_generated_name_is_judged_at_its_full_length() {
    let group = |length| {
        let mut group = custom("ProxyGroup", "", json!({"type": "egress"}));
        group["metadata"] = json!({"generateName": "a".repeat(length)});
        summary(&judge(&[group]))
    };
    assert!(group(44).is_empty());
    assert_eq!(group(45), ["deny name-too-long"]);
}

#[test]
fn an_object_that_cannot_be_decoded_names_the_field() {
    let manifest = json!({"metadata": {"annotations": {"tailscale.com/expose": true}}});
    let finding = Finding::from(Resource::decode(Kind::Service, &manifest.to_string()).unwrap_err());
    assert_eq!(finding.field.to_string(), "metadata.annotations[tailscale.com/expose]");
    assert_eq!(finding.problem, "cannot be read: invalid type: boolean `true`, expected a string");
}

#[test]
fn a_misplaced_setting_is_told_where_it_belongs() {
    let annotated = |mut object: serde_json::Value, entries: &[(&str, &str)]| {
        object["metadata"] = service("home", "modem", entries, json!({}))["metadata"].take();
        object
    };
    let ingress =
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "spec": {"ingressClassName": "tailscale"}});
    let (plain, connector) = (service("", "", &[], json!({})), custom("Connector", "", json!({"exitNode": true})));
    let on_group = ("proxy-group", "edge");
    for (object, entries, advice) in [
        (&ingress, vec![("hostname", "modem")], r#"spec.tls[0].hosts[0], since it is now called "home-modem-ingress""#),
        (&ingress, vec![on_group, ("proxy-class", "a")], "set spec.proxyClass of the ProxyGroup"),
        (
            &ingress,
            vec![on_group, ("funnel", "true")],
            "remove tailscale.com/proxy-group to give this Ingress a proxy of its own",
        ),
        (&plain, vec![("expose", "true"), ("funnel", "true")], "put it on an Ingress"),
        (&plain, vec![on_group, ("tailnet-ip", "100.64.0.1"), ("tags", "tag:a")], "set spec.tags of the ProxyGroup"),
        (&plain, vec![("tailnet-ip", "db.tail1.ts.net")], "this is a MagicDNS name; use tailscale.com/tailnet-fqdn"),
        (&plain, vec![("tailnet-fqdn", "100.64.0.1")], "use tailscale.com/tailnet-ip"),
        (&plain, vec![("expose", "true"), ("accept-app-caps", "a.example/b")], "put it on an Ingress or an HTTPRoute"),
        (&connector, vec![("tags", "tag:a")], "set spec.tags instead"),
    ] {
        let findings = judge(&[annotated(object.clone(), &entries)]);
        assert!(findings.iter().any(|finding| finding.fix.contains(advice)), "{entries:?}: {findings:#?}");
    }
    let mut labelled = plain;
    labelled["metadata"]["labels"] = json!({"tailscale.com/expose": "true"});
    assert_eq!(judge(&[labelled])[0].fix, "move it to metadata.annotations");
}
