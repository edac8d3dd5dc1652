//! The commands take their settings from the operator's Deployment, and tell whether it runs.

use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, Sandbox};

use crate::harness::{BINARY, World, dedicated_with, operator, tailkeeper, unmanaged};
use crate::proxy_group::{KIND, ready_group, wait_key_dropped};

const IMAGE: &str = "mirror.example/tailscale:v1.200.0";

/// It has no replicas: the test's own operator stands in for them, with the same settings.
fn apply_deployment(w: &World, namespace: &str, proxy_namespace: &str, image: &str) {
    let env = json!([
        { "name": "OPERATOR_NAMESPACE", "value": proxy_namespace },
        { "name": "OPERATOR_LOGIN_SERVER", "value": w.tailnet().url() },
        { "name": "OPERATOR_INGRESS_CLASS_NAME", "value": "edge" },
        { "name": "PROXY_FIREWALL_MODE", "value": "auto" },
        { "name": "PROXY_IMAGE", "value": image },
    ]);
    let labels = json!({ "app.kubernetes.io/name": "tailkeeper" });
    let container = json!({ "name": "tailkeeper", "image": "tailkeeper", "args": ["run", "--newer=1"], "env": env });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
    w.apply_json(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": { "name": "tailkeeper", "namespace": namespace, "labels": labels },
        "spec": { "replicas": 0, "selector": { "matchLabels": labels }, "template": template },
    }));
}

fn code_on_closed_pipe(w: &World, args: &[&str]) -> Option<i32> {
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    w.command(BINARY).args(args).stdout(closed).status().unwrap().code()
}

/// One world serves all of it, since starting one costs more than any part.
#[test]
fn commands_go_by_the_deployment_and_the_lease() {
    let spec = operator().env("PROXY_IMAGE", IMAGE).env("OPERATOR_INGRESS_CLASS_NAME", "edge");
    let w = dedicated_with(Sandbox::builder()).with_operator(&spec);
    w.delete_and_wait("Deployment", "tailkeeper");
    w.namespace("app");
    apply_deployment(&w, "app", "app", "not.ours/tailscale:v1");
    w.namespace("ops");
    apply_deployment(&w, "ops", "tailscale", IMAGE);
    ready_group(&w, "steady", json!({ "replicas": 1 }));
    wait_key_dropped(&w, "steady-0");
    w.wait_condition(KIND, "steady", "Ready", "True");
    // Only this tells the operator's Deployment from the tenant's.
    let moved = json!([{ "op": "replace", "path": "/webhooks/0/clientConfig/service/namespace", "value": "ops" }]);
    w.patch("ValidatingWebhookConfiguration", "tailkeeper", moved);
    w.settle("");

    let tenants = w.tailkeeper(&["doctor", "-n", "app"]);
    assert!(tenants.stderr.contains("no operator is installed for namespace app"), "{tenants:?}");
    plan_has_the_operators_settings(&w);
    check_has_the_operators_settings(&w);
    status_tells_whether_it_runs(&w);
}

fn plan_has_the_operators_settings(w: &World) {
    assert_eq!(w.tailkeeper(&["plan"]).success(), "Nothing to change.\n");
    let upgrade = ["plan", "--proxy-image", "mirror.example/tailscale:v1.202.0"];
    assert!(w.tailkeeper(&upgrade).stdout.contains("Pods restarted: 1."));
    assert_eq!(code_on_closed_pipe(w, &["plan"]), Some(0));
    assert_eq!(code_on_closed_pipe(w, &upgrade), Some(1));
}

fn check_has_the_operators_settings(w: &World) {
    let ingress = "{apiVersion: networking.k8s.io/v1, kind: Ingress,
      metadata: {name: web, annotations: {tailscale.com/tags: 'no tag'}},
      spec: {ingressClassName: edge, defaultBackend: {service: {name: web, port: {number: 80}}}}}";
    let file = w.write_file("edge.yaml", ingress).unwrap();
    let check = ["check", "--cluster", file.to_str().unwrap()];
    let denied = w.tailkeeper(&check);
    assert_eq!(denied.code, Some(1), "{denied:?}");
    w.tailkeeper(&[&check[..], &["--ingress-class", "other"]].concat()).success();
}

fn status_tells_whether_it_runs(w: &World) {
    let status = ["status", "--exit-code", "-o", "json"];
    let running: Value = serde_json::from_str(&w.tailkeeper(&status).success()).unwrap();
    assert_eq!(running["operator"], json!({ "state": "Running" }));
    assert_eq!(code_on_closed_pipe(w, &status), Some(0));

    // Its name stays in the Lease.
    w.operator().kill();
    let mut shown = w.tailkeeper(&status);
    w.retry_until("status sees that the operator is gone", || {
        if shown.code == Some(0) {
            shown = w.tailkeeper(&status);
        }
        shown.code == Some(1)
    });
    let stopped: Value = serde_json::from_str(&shown.stdout).unwrap();
    assert_eq!((stopped["operator"]["state"].text(), &stopped["items"][0]["stale"]), ("NotRunning", &json!(true)));
    assert!(stopped["operator"]["message"].text().contains("Deployment ops/tailkeeper has no replicas"));
}

#[test]
fn status_fails_for_want_of_an_operator_or_a_namespace() {
    let w = unmanaged();
    let idle = w.tailkeeper(&["status", "--in", "kube-public", "--unhealthy", "--exit-code"]);
    assert!(idle.code == Some(1) && idle.stdout.starts_with("no operator runs"), "{idle:?}");
    let absent = w.tailkeeper(&["status", "--in", "nosuch", "--exit-code"]);
    assert!(absent.code == Some(2) && absent.stderr.contains("no namespace nosuch"), "{absent:?}");
}

#[test]
fn orphans_without_credentials_claims_nothing() {
    let shown = unmanaged().tailkeeper(&["orphans"]).success();
    assert!(shown.contains("is not known") && !shown.contains("Nothing is"), "{shown}");
}

#[test]
fn help_shows_only_the_settings_that_matter() {
    for command in ["status", "refresh", "orphans", "release", "plan"] {
        let help = tailkeeper(&[command, "--probe-proxy", "http://unused", "--help"]).success();
        assert!(help.contains("--namespace") && !help.contains("--probe-proxy"), "{help}");
        assert_eq!(help.contains("--proxy-image"), command == "plan", "{help}");
    }
}
