//! An update is refused only for faults that it introduces.

use serde_json::{Value, json};

use crate::support::{custom, judge, resource, service, summary};

fn router(routes: &[&str]) -> Value {
    custom("Connector", "router", json!({"subnetRouter": {"advertiseRoutes": routes}}))
}

fn verdicts(manifests: &[Value]) -> Vec<String> {
    summary(&judge(manifests))
}

#[test]
fn a_fault_that_only_moves_is_a_warning() {
    let moved = [router(&["10.0.0.1/8"]), router(&["172.16.0.0/12", "10.0.0.1/8"])];
    assert_eq!(verdicts(&moved), ["warn connector-route-host-bits"]);
}

#[test]
fn another_fault_of_the_same_rule_is_refused() {
    for added in ["10.0.0.2/8", "10.0.0.1/8"] {
        let findings = judge(&[router(&["10.0.0.1/8"]), router(&["10.0.0.1/8", added])]);
        assert_eq!(summary(&findings), ["deny connector-route-host-bits", "warn connector-route-host-bits"]);
        assert_eq!(findings[0].field.to_string(), "spec.subnetRouter.advertiseRoutes[1]");
    }
}

#[test]
fn faults_can_be_repaired_one_at_a_time() {
    let tagged = |tags| service("shop", "db", &[("expose", "true"), ("tags", tags)], json!({}));
    assert_eq!(verdicts(&[tagged("a,b"), tagged("tag:a,b")]), ["warn tags-invalid", "warn update-not-applied"]);

    let class = |ports: &[u16]| {
        let ports: Vec<_> = ports.iter().map(|port| json!({"port": port})).collect();
        custom("ProxyClass", "direct", json!({"staticEndpoints": {"nodePort": {"ports": ports}}}))
    };
    let halfway = [class(&[30001, 30001, 30002, 30002]), class(&[30001, 30002, 30002])];
    assert_eq!(verdicts(&halfway), ["warn proxyclass-port-overlap"]);
}

#[test]
fn an_object_that_is_being_deleted_is_left_alone() {
    let mut manifests = [router(&["10.0.0.0/8"]), router(&["10.0.0.1/8"])];
    for manifest in &mut manifests {
        manifest["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    }
    assert_eq!(judge(&manifests), []);
    assert_eq!(verdicts(&manifests[1..]), ["deny connector-route-host-bits"]);
}

#[test]
fn a_narrowed_policy_blocks_only_a_change_of_group_or_direction() {
    let policy = custom("ProxyGroupPolicy", "none", json!({}));
    let on_group = |annotations: &[_]| service("default", "db", annotations, json!({}));
    let old = on_group(&[("proxy-group", "a"), ("expose", "true")]);
    let is_denied = |new| judge(&[policy.clone(), old.clone(), new]).iter().any(|finding| finding.is_denial());
    assert!(!is_denied(on_group(&[("proxy-group", "a"), ("expose", "true"), ("hostname", "db")])));
    assert!(is_denied(on_group(&[("proxy-group", "b"), ("expose", "true")])));
    assert!(is_denied(on_group(&[("proxy-group", "a")])));
}

#[test]
fn fields_that_are_read_only_at_creation_warn() {
    let dns = |ip| custom("DNSConfig", "dns", json!({"nameserver": {"service": {"clusterIP": ip}}}));
    let recorder =
        |team| custom("Recorder", "rec", json!({"enableUI": true, "statefulSet": {"pod": {"labels": {"team": team}}}}));
    assert_eq!(verdicts(&[dns("10.96.0.5"), dns("10.96.0.6")]), ["warn update-not-applied"]);
    assert_eq!(verdicts(&[recorder("a"), recorder("b")]), ["warn update-not-applied"]);
}

#[test]
fn deleting_what_is_in_use_is_a_warning_that_names_no_user() {
    use serde_json::json;
    use tailkeeper_rules::{Settings, World, validate_deletion};

    let settings = Settings { default_proxy_class: Some("base".into()), ..Settings::default() };
    let mut world = World::new(&settings);
    for user in [
        custom("ProxyGroup", "edge", json!({"type": "ingress"})),
        service("hidden", "a", &[("expose", "true")], json!({})),
        service("hidden", "b", &[("expose", "true"), ("proxy-group", "edge"), ("proxy-class", "idle")], json!({})),
        service("hidden", "c", &[("proxy-class", "idle")], json!({})),
    ] {
        world.insert(resource(&user).unwrap());
    }
    for (kind, name, problem) in [
        ("ProxyGroup", "edge", Some("is in use by 1 object, whose traffic stops")),
        ("ProxyGroup", "base", None),
        ("ProxyClass", "base", Some("is in use by 2 objects, whose proxies can no longer be changed")),
        ("ProxyClass", "idle", None),
    ] {
        let deleted = resource(&custom(kind, name, json!({"type": "ingress"}))).unwrap();
        let finding = validate_deletion(&deleted, &settings, &world).pop();
        assert_eq!(
            finding.as_ref().map(|it| (&*it.problem, it.is_denial())),
            problem.zip(Some(false)),
            "{kind} {name}"
        );
    }
}

#[test]
fn beside_a_dropped_login_funnel_can_be_turned_off_but_not_on() {
    let with_funnel = |funnel: &str| {
        let annotations =
            json!({"nginx.ingress.kubernetes.io/auth-url": "https://sso", "tailscale.com/funnel": funnel});
        let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
        json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
            "metadata": {"name": "app", "namespace": "shop", "annotations": annotations},
            "spec": {"ingressClassName": "tailscale", "defaultBackend": backend},
        })
    };
    for (before, after, verdict) in [("true", "false", "warn"), ("false", "true", "deny")] {
        let found = verdicts(&[with_funnel(before), with_funnel(after)]);
        assert!(found.contains(&format!("{verdict} access-control-ignored")), "{found:?}");
    }
}
