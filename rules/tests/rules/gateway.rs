//! Gateways and routes at admission.

use serde_json::{Value, json};

use crate::support::{custom, judge, repository, service, summary};

fn object(kind: &str, namespace: &str, spec: Value) -> Value {
    let metadata = json!({"name": "web", "namespace": namespace});
    json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn with(mut object: Value, changes: &Value) -> Value {
    json_patch::merge(&mut object, changes);
    object
}

fn gateway() -> Value {
    let listeners =
        json!([{"name": "https", "protocol": "HTTPS", "port": 443}, {"name": "ssh", "protocol": "TCP", "port": 22}]);
    let gateway = object("Gateway", "shop", json!({"gatewayClassName": "tailscale", "listeners": listeners}));
    with(gateway, &json!({"metadata": {"annotations": {"tailscale.com/proxy-group": "in"}}}))
}

fn findings(others: &[Value], last: Value) -> String {
    let ports = json!([{"port": 80}, {"port": 81, "appProtocol": "kubernetes.io/h2c"}]);
    let base =
        [custom("ProxyGroup", "in", json!({"type": "ingress"})), service("shop", "app", &[], json!({"ports": ports}))];
    summary(&judge(&[&base, others, &[last]].concat())).join(", ")
}

#[test]
fn a_gateway_is_judged_only_if_its_class_is_ours() {
    let annotation =
        |key: &str, value: Value| json!({"metadata": {"annotations": {format!("tailscale.com/{key}"): value}}});
    let listener = |changes| json!({"spec": {"listeners": [with(json!({"name": "l", "protocol": "HTTPS", "port": 443}), &changes)]}});
    let theirs = [with(
        object("GatewayClass", "", json!({"controllerName": "them"})),
        &json!({"metadata": {"name": "tailscale"}}),
    )];
    for (changes, expected) in [
        (json!({}), ""),
        (annotation("proxy-group", Value::Null), ""),
        (annotation("hostname", "a.b".into()), "deny gateway-hostname-invalid"),
        (annotation("funnel", "true".into()), "warn annotation-ignored"),
        (json!({"spec": {"addresses": [{"value": "100.64.0.1"}]}}), "deny gateway-unsupported"),
        (json!({"spec": {"addresses": [{"type": "IPAddress"}]}}), ""),
        (json!({"spec": {"tls": {"frontend": {}}}}), "deny gateway-listener-unsupported"),
        (listener(json!({"hostname": "shop-web.tail1.ts.net"})), ""),
        (listener(json!({"hostname": "*.example.com"})), "deny gateway-listener-unsupported"),
        (listener(json!({"protocol": "TLS"})), "deny gateway-listener-unsupported"),
        (listener(json!({"allowedRoutes": {"kinds": [{"kind": "GRPCRoute"}]}})), "deny gateway-listener-unsupported"),
        (listener(json!({"tls": {"certificateRefs": [{"name": "own"}]}})), "warn gateway-setting-ignored"),
    ] {
        assert_eq!(findings(&[], with(gateway(), &changes)), expected, "{changes}");
        assert_eq!(findings(&theirs, with(gateway(), &changes)), "");
    }
    let exposed =
        service("shop", "web", &[("expose", "true"), ("proxy-group", "in")], json!({"ports": [{"port": 80}]}));
    assert_eq!(findings(&[gateway()], exposed.clone()), "warn ha-hostname-duplicate");
    assert_eq!(findings(&[theirs[0].clone(), gateway()], exposed), "");
}

#[test]
fn a_route_is_judged_only_if_a_parent_is_ours() {
    let base = json!({"backendRefs": [{"name": "app", "port": 80}]});
    let route = object("HTTPRoute", "shop", json!({"parentRefs": [{"name": "web"}], "rules": [base]}));
    let rule = |changes| json!({"spec": {"rules": [with(base.clone(), &changes)]}});
    let backend = |changes| rule(json!({"backendRefs": [with(base["backendRefs"][0].clone(), &changes)]}));
    let tcp =
        |version| json!({"kind": "TCPRoute", "metadata": {"annotations": {"tailscale.com/proxy-protocol": version}}});
    for (changes, expected) in [
        (json!({}), ""),
        (
            rule(json!({"matches": [{"method": "GET", "headers": [{}]}]})),
            "deny route-unsupported, deny route-unsupported",
        ),
        (rule(json!({"matches": [{"path": {"value": "/a/../b"}}]})), "deny route-unsupported"),
        (rule(json!({"filters": [{"type": "URLRewrite"}]})), "deny route-unsupported"),
        (json!({"kind": "GRPCRoute"}), "deny route-unsupported"),
        (tcp("2"), ""),
        (tcp("v2"), "deny route-unsupported"),
        (json!({"spec": {"parentRefs": [{"name": "web", "sectionName": "ssh"}]}}), "warn route-not-attached"),
        (json!({"spec": {"hostnames": ["shop.example.com"]}}), "warn route-not-attached"),
        (json!({"spec": {"hostnames": ["shop-web", "shop.example.com"]}}), "warn route-hostname-ignored"),
        (backend(json!({"name": "absent"})), "warn route-backend-missing"),
        (backend(json!({"name": "absent", "weight": 0})), "warn route-backend-missing"),
        (backend(json!({"port": 81, "weight": 0})), ""),
        (backend(json!({"port": 99})), "warn route-backend-unusable"),
        (backend(json!({"port": 81})), "warn route-backend-h2c"),
        (json!({"metadata": {"annotations": {"tailkeeper.dev/suspend": "true"}}}), "warn annotation-ignored"),
    ] {
        assert_eq!(findings(&[gateway()], with(route.clone(), &changes)), expected, "{changes}");
        assert_eq!(findings(&[], with(route.clone(), &changes)), "");
    }
}

#[test]
fn a_route_that_only_another_controller_takes_keeps_its_filters() {
    let parents = json!([{"name": "web", "sectionName": "ssh"}, {"name": "theirs"}]);
    let route =
        object("HTTPRoute", "shop", json!({"parentRefs": parents, "rules": [{"filters": [{"type": "URLRewrite"}]}]}));
    assert_eq!(findings(&[gateway()], route), "warn route-not-attached");
}

#[test]
fn a_tenant_policy_judges_a_gateways_name_and_group_and_a_routes_group() {
    let policy = |spec: Value| {
        let policy = custom("TenantPolicy", "all", with(spec, &json!({"namespaceSelector": {}})));
        with(policy, &json!({"apiVersion": "tailkeeper.dev/v1alpha1"}))
    };
    let route = object("HTTPRoute", "shop", json!({"parentRefs": [{"name": "web"}]}));
    for (spec, of_gateway, of_route) in [
        (json!({}), "deny tenant-policy, deny tenant-policy", "deny tenant-policy"),
        (json!({"proxyGroups": ["in"]}), "deny tenant-policy", ""),
        (json!({"proxyGroups": ["in"], "hostnames": ["*"], "limits": {"names": 0}}), "deny tenant-policy", ""),
        (json!({"proxyGroups": ["in"], "hostnames": ["{namespace}-*"]}), "", ""),
    ] {
        assert_eq!(findings(&[policy(spec.clone())], gateway()), of_gateway);
        assert_eq!(findings(&[policy(spec), gateway()], route.clone()), of_route);
    }
    let stranger = object("HTTPRoute", "team", json!({"parentRefs": [{"name": "web", "namespace": "shop"}]}));
    assert_eq!(findings(&[policy(json!({})), gateway()], stranger), "warn route-not-attached");
}

#[test]
fn a_custom_domain_on_an_ingress_leads_to_its_page() {
    let paths = json!([{"backend": {"service": {"name": "app", "port": {"number": 80}}}}]);
    let spec = json!({"ingressClassName": "tailscale", "tls": [{"hosts": ["shop.example.com"]}], "rules": [{"http": {"paths": paths}}]});
    let ingress =
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"}, "spec": spec});
    assert!(
        judge(&[ingress])[0].fix.ends_with("docs/own-domains.md") && repository().join("docs/own-domains.md").exists()
    );
}

#[test]
fn a_denied_guard_says_where_its_requests_go() {
    let rules = json!([{"filters": [{"type": "ExtensionRef"}]}]);
    let route = object("HTTPRoute", "shop", json!({"parentRefs": [{"name": "web"}], "rules": rules}));
    let fix = &judge(&[gateway(), route])[0].fix;
    assert!(fix.contains("any route with a shorter path gets this rule's requests"), "{fix}");
}
