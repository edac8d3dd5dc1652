//! Values written for the official chart, which has no schema and takes anything.

use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, parse_yaml};

use crate::chart::{of_kind, render, render_text, variables};

const API_PROXY: &str = "tailkeeper-api-proxy";

/// The objects, and the lines that NOTES would show about the values.
fn render_with_notes(values: Value) -> (Vec<Value>, Vec<String>) {
    let text = render_text(values);
    let notes = text.lines().filter_map(|line| line.strip_prefix("# - ")).map(str::to_owned).collect();
    (parse_yaml(&text).unwrap(), notes)
}

fn container(objects: &[Value]) -> &Value {
    &of_kind(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]
}

#[test]
fn the_api_server_proxy_gets_its_settings_and_an_account_of_its_own() {
    let mode = |mode: Value| json!({"apiServerProxyConfig": {"mode": mode}});
    let by_variable = json!({"operatorConfig": {"extraEnv": [{"name": "APISERVER_PROXY", "value": "noauth"}]}});
    for (values, expected) in [
        (mode(json!("true")), Some("true")),
        (mode(json!(true)), Some("true")),
        (mode(json!("noauth")), Some("noauth")),
        (by_variable, Some("noauth")),
        (mode(json!(false)), None),
        (json!({"profile": "webhook-only", "apiServerProxyConfig": {"mode": "true"}}), None),
    ] {
        let objects = render(values.clone());
        let variables = variables(of_kind(&objects, "Deployment"));
        let device = ["APISERVER_PROXY", "OPERATOR_HOSTNAME", "OPERATOR_INITIAL_TAGS"];
        let defaults = [expected, expected.and(Some("tailscale-operator")), Some("tag:k8s-operator")];
        assert_eq!(device.map(|name| variables.get(name).copied()), defaults, "{values}");
        assert_eq!(objects.iter().any(|object| object.name() == API_PROXY), expected.is_some(), "{values}");
        let bindings = objects.iter().filter(|object| object["roleRef"]["name"] == "tailscale-auth-proxy");
        let impersonating: Vec<_> = bindings.flat_map(|it| it["subjects"].items()).map(|it| &it["name"]).collect();
        let allowed: &[&str] = if expected == Some("true") { &["kube-apiserver-auth-proxy", API_PROXY] } else { &[] };
        assert_eq!(impersonating, allowed, "{values}");
    }
}

#[test]
fn the_operator_is_told_whether_its_user_chose_the_proxy_image() {
    for (values, is_default) in [
        (json!({"proxyConfig": {"image": {"repository": "mirror/tailscale"}}}), true),
        (json!({"proxyConfig": {"image": {"tag": "v1.90.0"}}}), false),
        (json!({"operatorConfig": {"extraEnv": [{"name": "PROXY_IMAGE", "value": "mine"}]}}), false),
    ] {
        let objects = render(values.clone());
        let variables = variables(of_kind(&objects, "Deployment"));
        assert_eq!(variables.contains_key("TAILKEEPER_PROXY_IMAGE_IS_DEFAULT"), is_default, "{values}");
    }
}

#[test]
fn ignored_keys_are_named_with_the_right_one_and_change_nothing() {
    let (objects, notes) = render_with_notes(json!({
        "resources": {"limits": {"memory": "300Mi"}},
        "replicaCount": 3,
        "extras": true,
        "oauth": {"clientID": "id"},
        "serviceAccount": {"create": true, "name": "", "annotations": {"a": "b"}},
        "serviceMonitor": {"namespace": "monitoring"},
        "operatorConfig": {"image": {"repo": "ghcr.io/tailscale/k8s-operator", "tag": "v1.90.0"}, "tolerations": "all"},
        "apiServerProxyConfig": {"mode": "auth"},
    }));
    let expected = [
        "apiServerProxyConfig.mode is ignored: it must be one of true, false, noauth.",
        "operatorConfig.tolerations is ignored: it must be a list.",
        "extras is ignored.",
        "replicaCount is ignored. Did you mean replicas?",
        "resources is ignored. Did you mean operatorConfig.resources?",
        "oauth.clientID is ignored. Did you mean oauth.clientId?",
        "serviceAccount.annotations is ignored. Did you mean operatorConfig.serviceAccountAnnotations?",
        "serviceAccount.create is ignored.",
        "serviceMonitor.namespace is ignored.",
        "operatorConfig.image.repo is ignored: it belongs to the official operator's image.",
        "operatorConfig.image.tag is ignored: it belongs to the official operator's image.",
    ];
    assert_eq!(notes, expected);
    assert_eq!((objects, vec![]), render_with_notes(json!({})));
}

#[test]
fn half_a_login_renders_and_is_named() {
    for (oauth, has_secret, note) in [
        (json!({"clientSecret": "my-secret"}), false, "oauth.clientSecret is ignored without oauth.clientId."),
        (json!({"clientId": "id"}), true, "oauth.clientId needs oauth.clientSecret"),
        (json!({"audience": "audience"}), false, "oauth.audience needs oauth.clientId"),
    ] {
        let (objects, notes) = render_with_notes(json!({"oauth": oauth}));
        assert_eq!(objects.iter().any(|object| object["kind"] == "Secret"), has_secret, "{oauth}");
        assert!(notes.len() == 1 && notes[0].starts_with(note), "{oauth}: {notes:?}");
    }
}

#[test]
fn loose_types_are_converted_and_our_defaults_give_way() {
    let (objects, notes) = render_with_notes(json!({
        "oauth": {"clientId": 12345678, "clientSecret": "secret"},
        "imagePullSecrets": ["pull"],
        "proxyConfig": {"defaultTags": ["tag:a", "tag:b"]},
        "operatorConfig": {
            "extraEnv": [{"name": "COUNT", "value": 1}],
            "podLabels": {"tier": 1},
            "resources": {"limits": {"memory": "48Mi"}},
            "securityContext": {"runAsUser": 0},
        },
    }));
    assert_eq!(notes, [""; 0]);
    assert_eq!(of_kind(&objects, "Secret").data("client_id").as_deref(), Some("12345678"));
    let deployment = of_kind(&objects, "Deployment");
    let (pod, variables) = (&deployment["spec"]["template"], variables(deployment));
    assert_eq!((variables["PROXY_TAGS"], variables["COUNT"]), ("tag:a,tag:b", "1"));
    assert_eq!(pod["metadata"]["labels"]["tier"], "1");
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "pull"}]));
    assert!(pod["spec"]["securityContext"]["runAsNonRoot"].is_null());
    assert_eq!(container(&objects)["resources"]["requests"]["memory"], "48Mi");
}

#[test]
fn aks_is_told_to_leave_both_webhook_configurations_alone() {
    const ENFORCER: &str = "admissions.enforcer/disabled";
    for (annotations, expected) in [
        (json!({}), json!({ENFORCER: "true"})),
        (json!({"a": "b"}), json!({ENFORCER: "true", "a": "b"})),
        (json!({ENFORCER: "false"}), json!({ENFORCER: "false"})),
    ] {
        let objects = render(json!({"webhook": {"annotations": annotations}}));
        for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
            assert_eq!(of_kind(&objects, kind)["metadata"]["annotations"], expected, "{kind}");
        }
    }
}

#[test]
fn every_account_of_the_chart_has_its_pull_secrets() {
    for hardened in [false, true] {
        let objects = render(json!({
            "imagePullSecrets": [{"name": "mirror"}],
            "apiServerProxyConfig": {"mode": "true"},
            "proxyConfig": {"hardened": hardened},
        }));
        let accounts: Vec<_> = objects.iter().filter(|object| object["kind"] == "ServiceAccount").collect();
        assert!(accounts.iter().any(|account| account.key().ends_with("proxies")));
        for account in accounts {
            assert_eq!(account["imagePullSecrets"], json!([{"name": "mirror"}]), "{}", account.key());
        }
    }
}
