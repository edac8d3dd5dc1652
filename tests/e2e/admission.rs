//! Admission through the API server. `certificates` covers rotation under load, and `chart` the webhook-only profile
//! and which objects call the webhook.

use std::{fs, path::Path, time::Instant};

use serde_json::{Value, json};
use tailkeeper_sandbox::{ApiError, ObjectExt, Reply, Sandbox, gateway_crds, parse_yaml, patience};

use crate::certificates::{admit_soon, failing_closed, under_load, webhook};
use crate::harness::{World, dedicated_with, operator, shared, tailkeeper};

/// How the API server answered a write.
#[derive(Debug)]
struct Answer {
    verdict: &'static str,
    /// The causes of a denial, or else the warnings, each as `field: message`.
    lines: Vec<String>,
}

impl From<Result<Reply, ApiError>> for Answer {
    fn from(result: Result<Reply, ApiError>) -> Self {
        match result {
            Ok(Reply { warnings, .. }) => {
                // Kubernetes has warnings of its own, and only ours end in a rule id.
                let lines: Vec<_> = warnings.into_iter().filter(|line| line.ends_with(']')).collect();
                Self { verdict: if lines.is_empty() { "allow" } else { "warn" }, lines }
            }
            Err(ApiError { code: 422, status, .. }) => {
                let line = |cause: &Value| format!("{}: {}", cause["field"].text(), cause["message"].text());
                Self { verdict: "deny", lines: status["details"]["causes"].items().iter().map(line).collect() }
            }
            Err(error) => Self { verdict: "error", lines: vec![error.to_string()] },
        }
    }
}

impl Answer {
    fn names(&self, field: &str, rule: &str) -> bool {
        // The API server's own schema errors carry no id.
        let has_rule = |line: &str| rule == "schema-constraint" || line.ends_with(&format!("[{rule}]"));
        self.lines.iter().any(|line| line.starts_with(&format!("{field}: ")) && has_rule(line))
    }
}

/// Repeats a dry run until its answer passes `test`, as the webhook's cache may lag behind the last write.
fn dry_run_until(w: &World, object: &Value, test: impl Fn(&Answer) -> bool) -> Result<(), String> {
    let deadline = Instant::now() + patience();
    loop {
        let answer = w.cluster().dry_run(object).into();
        if test(&answer) {
            return Ok(());
        } else if Instant::now() > deadline {
            return Err(format!("got {answer:#?}"));
        }
    }
}

fn custom(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "tailscale.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn two_faults() -> Value {
    custom("ProxyGroup", "faulty", json!({"type": "egress", "replicas": 1000, "proxyClass": "Large"}))
}

#[test]
fn deleting_a_class_that_is_in_use_goes_through_with_a_warning() {
    let w = shared();
    w.apply_json(&custom("ProxyClass", "in-use", json!({})));
    w.apply_json(&custom("ProxyGroup", "in-use", json!({"type": "egress", "replicas": 0, "proxyClass": "in-use"})));
    w.wait_exists("StatefulSet", "in-use");
    let deletion = w.kubectl(&["delete", "proxyclass", "in-use"]);
    assert!(deletion.stderr.contains("is in use by 1 object") && deletion.code == Some(0), "{deletion:?}");
    assert_eq!(w.kubectl(&["delete", "proxygroup", "in-use"]).stderr, "");
}

#[test]
fn every_case_gets_its_verdict() {
    // Without the reconciler, nothing but a case's own objects exists.
    let w = failing_closed().with_operator(&webhook());
    let is_of_gateway_api = |text: &str| text.contains("gateway.networking.k8s.io");
    judge_cases(&w, |text| !is_of_gateway_api(text));

    // The webhook alone does not read those kinds.
    w.must("stop", w.operator().stop());
    w.must("install the Gateway API", w.cluster().install_crds(&gateway_crds().unwrap()));
    let _replica = w.add_operator(&operator().args(&["--components", "webhook,aggregator"]));
    judge_cases(&w, is_of_gateway_api);
}

fn judge_cases(w: &World, is_chosen: impl Fn(&str) -> bool) {
    admit_soon(w);
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let text = fs::read_to_string(&path).unwrap();
        if path.ends_with("README.md") || !is_chosen(&text) {
            continue;
        }
        let header = |key: &str| text.lines().find_map(|line| line.strip_prefix(&format!("# {key}: ")));
        let mut context = parse_yaml(&text).unwrap();
        let subject = context.pop().unwrap();
        for object in &context {
            w.apply_json(object);
        }
        // Or the subject could be allowed only because the webhook has yet to see its context.
        if !context.is_empty() {
            w.settle("");
        }
        let is_right = |answer: &Answer| {
            Some(answer.verdict) == header("expect")
                && header("field").zip(header("rule")).is_none_or(|(field, rule)| answer.names(field, rule))
        };
        w.must(path.display(), dry_run_until(w, &subject, is_right));
        for object in context.iter().filter(|object| object["kind"] != "Namespace") {
            w.delete(object["kind"].text(), &object.key());
        }
        // Or the next context could be refused for a conflict with this one.
        if !context.is_empty() {
            w.settle("");
        }
    }
}

#[test]
fn kubectl_shows_every_fault() {
    let w = shared();
    let file = w.must("write", w.write_file("faulty.json", two_faults().to_string()));
    let refusal = w.kubectl(&["apply", "-f", &file.display().to_string()]).stderr;
    for line in ["* spec.replicas: is 1000", "[replicas-limit]\n", "* spec.proxyClass: ", "[reference-invalid]\n"] {
        assert!(refusal.contains(line), "{refusal}");
    }

    // Of several denials, kubectl prints the messages and not the details.
    let mut second = two_faults();
    second["metadata"]["name"] = "faulty-too".into();
    let file = w.must("write", w.write_file("faulty.yaml", format!("{}\n{second}", two_faults())));
    let refusals = w.kubectl(&["apply", "-f", &file.display().to_string()]).stderr;
    for object in [r#"ProxyGroup "faulty" is invalid"#, r#"ProxyGroup "faulty-too" is invalid"#] {
        assert!(refusals.contains(object), "{refusals}");
    }
}

#[test]
fn a_dry_run_shows_defaults_and_changes_nothing() {
    let (w, name) = (shared(), "only-a-dry-run");
    for (kind, spec, pointer, default) in [
        ("ProxyGroup", json!({"type": "ingress"}), "/replicas", json!(2)),
        ("ProxyGroup", json!({"type": "kube-apiserver"}), "/kubeAPIServer/mode", json!("auth")),
        ("Connector", json!({"exitNode": true}), "/replicas", json!(1)),
        ("DNSConfig", json!({"nameserver": {}}), "/nameserver/replicas", json!(1)),
        ("Recorder", json!({"enableUI": true}), "/tags", json!(["tag:k8s"])),
    ] {
        let reply = w.must(kind, w.cluster().dry_run(&custom(kind, name, spec)));
        assert_eq!(reply.object["spec"].pointer(pointer), Some(&default));
        assert_eq!(w.try_get(kind, name), None);
    }
    w.must("wait for the operator to come to rest", w.wait_for_rest(|text| text.contains(name)));
    assert!(!w.operator_knows(name), "the operator wrote or was sent an object of a dry run");
}

#[test]
fn what_slipped_in_during_an_outage_can_be_labelled_repaired_and_deleted() {
    let routes = |routes: &[&str]| json!({"subnetRouter": {"advertiseRoutes": routes}});
    let w = dedicated_with(Sandbox::builder());
    let mut slipped = custom("Connector", "slipped", routes(&["10.0.0.1/8", "172.16.0.1/12"]));
    slipped["metadata"]["finalizers"] = json!(["example.com/hold"]);
    w.apply_json(&slipped);
    assert!(w.webhook_attempts() > 0);

    let w = w.with_operator(&webhook());
    w.must("wait for the webhook", dry_run_until(&w, &two_faults(), |answer| answer.verdict == "deny"));
    let verdict = |patch: Value| Answer::from(w.cluster().patch("Connector", "slipped", &patch)).verdict;
    assert_eq!(verdict(json!({"metadata": {"labels": {"team": "net"}}})), "warn");
    assert_eq!(w.get("Connector", "slipped")["metadata"]["generation"], 1);
    assert_eq!(verdict(json!({"spec": routes(&["10.0.0.1/8", "172.16.0.1/12", "192.168.0.1/16"])})), "deny");
    assert_eq!(verdict(json!({"spec": routes(&["172.16.0.1/12", "10.0.0.0/8"])})), "warn");
    w.delete("Connector", "slipped");
    assert_eq!(verdict(json!({"metadata": {"finalizers": null}})), "allow");
    w.wait_gone("Connector", "slipped");

    // An outage after the webhook has served blocks nothing either.
    w.operator().kill();
    w.apply_json(&two_faults());
}

#[test]
fn settings_soften_verdicts_and_a_reapplied_placeholder_is_ignored() {
    let softened =
        webhook().args(&["--admission-mode", "warn"]).env("TAILKEEPER_DISABLE_RULES", "reference-invalid,name-dot");
    let w = failing_closed().with_operator(&softened);
    admit_soon(&w);
    let answer = Answer::from(w.cluster().apply(&two_faults()));
    assert!(answer.names("would be denied: spec.replicas", "replicas-limit"), "{answer:?}");
    assert!(!answer.names("would be denied: spec.proxyClass", "reference-invalid"), "{answer:?}");

    const PROXY: &str = "ts-db-x7k2p.tailscale.svc.cluster.local";
    let manifest =
        "{apiVersion: v1, kind: Service, metadata: {name: db, annotations: {tailscale.com/tailnet-ip: 100.64.0.1}},
        spec: {type: ExternalName, externalName: placeholder}}";
    w.apply(manifest);
    w.patch("Service", "default/db", json!({"spec": {"externalName": PROXY}}));
    assert_eq!(w.apply(manifest)["spec"]["externalName"], PROXY);
    let with_cluster_ip = manifest.replace("ExternalName, externalName: placeholder", "ClusterIP, ports: [{port: 80}]");
    assert_eq!(w.apply(&with_cluster_ip)["spec"]["type"], "ExternalName");
}

#[test]
fn a_misspelt_rule_cannot_be_disabled() {
    let refusal = tailkeeper(&["run", "--disable-rule", "replica-limit"]);
    assert!(refusal.code == Some(2) && refusal.stderr.contains("replicas-limit"), "{refusal:?}");
}

#[test]
fn no_admission_fails_while_replicas_drain_on_sigterm() {
    let w = failing_closed();
    let replicas = [(); 2].map(|()| w.add_operator(&webhook()));
    admit_soon(&w);
    under_load(&w, || {
        for replica in &replicas {
            assert!(w.must("stop", replica.stop()).success());
            w.must("restart", replica.restart());
        }
    });
    assert!(replicas.iter().all(|replica| replica.webhook_connections() > 0));
}
