//! `tailkeeper plan`, and what `run` does about the official operator and its leftovers.

use serde_json::{Value, json};

use crate::chart::default_image;
use crate::harness::{Run, World, dedicated, operator, tailkeeper};
use crate::proxy_group::{KIND, group, ready_group, wait_key_dropped};

const OFFICIAL: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: tailscale}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      containers:
        - name: operator
          image: mirror.example/renamed:v1
          env:
            - {name: OPERATOR_INITIAL_TAGS, value: 'tag:k8s-operator'}
            - {name: APISERVER_PROXY, value: noauth}
            - {name: PROXY_IMAGE, value: 'tailscale/tailscale:v1.2.3'}
";

fn plan(w: &World, extra: &[&str]) -> Run {
    w.tailkeeper(&[&["plan", "--login-server", w.tailnet().url(), "--proxy-firewall-mode", "auto"], extra].concat())
}

fn admission_policy(w: &World, name: &str, expression: &str) {
    let object = |kind, spec| json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": name }, "spec": spec });
    let rules =
        json!([{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["services"] }]);
    let policy =
        json!({ "matchConstraints": { "resourceRules": rules }, "validations": [{ "expression": expression }] });
    let selector = json!({ "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": "shop" } } });
    w.apply_json(&object("ValidatingAdmissionPolicy", policy));
    w.apply_json(&object(
        "ValidatingAdmissionPolicyBinding",
        json!({ "policyName": name, "validationActions": ["Deny"], "matchResources": selector }),
    ));
}

/// Gives the CRD a field that ours lacks, and waits until a group has its default.
fn set_newer_field(w: &World, group: &str) {
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/newer";
    let field = json!([{ "op": "add", "path": path, "value": { "type": "boolean", "default": true } }]);
    w.patch("CustomResourceDefinition", "proxygroups.tailscale.com", field);
    // No watch tells of a default, as the stored object stays the same.
    w.retry_until("the default shows", || w.get(KIND, group)["spec"]["newer"] == true);
}

#[test]
fn plan_foretells_and_run_waits_for_the_official_operator() {
    let w = dedicated();
    ready_group(&w, "steady", json!({ "replicas": 1 }));
    wait_key_dropped(&w, "steady-0");
    w.wait_condition(KIND, "steady", "Ready", "True");
    w.settle("");
    assert_eq!(plan(&w, &[]).success(), "Nothing to change.\n");

    let upgraded = plan(&w, &["--proxy-image", "tailscale/tailscale:v2", "-o", "json"]);
    let restart = &serde_json::from_str::<Value>(&upgraded.stdout).unwrap()["restarts"][0];
    assert_eq!((upgraded.code, &restart["pods"]), (Some(1), &json!(["steady-0"])));
    assert_eq!(
        restart["because"][0],
        format!(r#"spec.containers[tailscale].image ("{}" to "tailscale/tailscale:v2")"#, default_image("tailscale"))
    );

    // The log names whichever the operator sees first, the Deployment or its Pod. The Deployment alone must do.
    let hidden_pods = w.watches().pause(&["pods"]);
    w.apply(OFFICIAL);
    w.operator()
        .wait_for_log("not reconciling while the official operator runs as Deployment tailscale/operator")
        .unwrap();
    w.must("wait for the Deployment's Pod", hidden_pods.wait_for_hits(1));
    drop(hidden_pods);
    let stands_down = |metrics: &str| metrics.contains("tailkeeper_standing_down 1") && !metrics.contains("steady");
    w.operator().wait_http("/metrics", |_, metrics| stands_down(metrics)).unwrap();
    let mark = w.traffic().mark();
    group(&w, "later", json!({ "replicas": 1 }));
    admission_policy(&w, "ts-egress-shop", "!('tailscale.com/proxy-group' in object.metadata.annotations)");
    admission_policy(&w, "ts-ingress-shop", "object.metadata.name != 'not-generated'");
    set_newer_field(&w, "steady");
    let foretold = plan(&w, &[]);
    for line in [
        "ProxyGroup steady: spec.newer",
        "create StatefulSet tailscale/later",
        "mint an auth key into Secret tailscale/later-0-config",
        "delete ValidatingAdmissionPolicy ts-egress-shop",
        "APISERVER_PROXY=noauth but this plan does not",
        "has PROXY_IMAGE=tailscale/tailscale:v1.2.3",
        "Pods restarted: 0.",
    ] {
        assert!(foretold.stdout.contains(line), "no {line:?} in\n{}{}", foretold.stdout, foretold.stderr);
    }
    w.assert_no_changes(mark, "later");
    assert!(w.try_get("StatefulSet", "later").is_none());

    w.patch("Deployment", "operator", json!({ "spec": { "replicas": 0 } }));
    w.operator().wait_http("/metrics", |_, metrics| metrics.contains("tailkeeper_standing_down 0")).unwrap();
    w.wait_condition(KIND, "later", "Ready", "True");
    w.wait_gone("ValidatingAdmissionPolicy", "ts-egress-shop");
    w.wait_gone("ValidatingAdmissionPolicyBinding", "ts-egress-shop");
    assert!(w.try_get("ValidatingAdmissionPolicyBinding", "ts-ingress-shop").is_some());

    w.operator().stop().unwrap();
    admission_policy(&w, "ts-egress-shop", "!('tailscale.com/proxy-group' in object.metadata.annotations)");
    let warning_only = w.add_operator(&operator().args(&["--admission-mode", "warn"]));
    warning_only.wait_for_log("are kept until tailkeeper's webhook denies").unwrap();
    assert!(w.try_get("ValidatingAdmissionPolicy", "ts-egress-shop").is_some());
}

#[test]
fn plan_exits_2_without_a_cluster() {
    assert_eq!(tailkeeper(&["plan", "--kubeconfig", "/nonexistent"]).code, Some(2));
}
