//! `tailkeeper doctor`. Every run names the simulated tailnet as its login server.

use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, Fault, Hold, ObjectExt, Sandbox, Scope, Tailnet, Verb};

use crate::harness::{self, BINARY, Run, World, run};

/// What a run with `-o json` found.
struct Findings {
    run: Run,
    checks: Vec<Value>,
}

impl Findings {
    #[track_caller]
    fn of(command: &mut Command) -> Self {
        let run = run(command.args(["-o", "json"]));
        assert!(!run.stdout.contains("tskey-") && !run.stderr.contains("tskey-"), "{run:#?}");
        let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:#?}"));
        Self { checks: report["checks"].items().to_vec(), run }
    }

    /// The first check with this id.
    #[track_caller]
    fn check(&self, id: &str) -> &Value {
        self.checks.iter().find(|check| check["id"] == id).unwrap_or_else(|| panic!("no {id} in {}", self.run.stdout))
    }

    #[track_caller]
    fn assert_says(&self, id: &str, result: &str, fragment: &str) -> &Self {
        let check = self.check(id);
        assert!(check["result"] == result && check.to_string().contains(fragment), "{check:#}");
        self
    }

    /// Exactly these checks failed, each with a fix.
    #[track_caller]
    fn assert_fails(&self, ids: &[&str]) -> &Self {
        let failed: Vec<&Value> = self.checks.iter().filter(|check| check["result"] == "failed").collect();
        assert_eq!(failed.iter().map(|check| check["id"].text()).collect::<Vec<_>>(), ids, "{failed:#?}");
        assert!(failed.iter().all(|check| !check["fix"].text().is_empty()), "{failed:#?}");
        assert_eq!(self.run.code, Some(if ids.is_empty() { 0 } else { 1 }));
        self
    }
}

/// A tailnet with one machine, and no cluster.
struct Newcomer {
    tailnet: Tailnet,
    files: tempfile::TempDir,
}

impl Newcomer {
    fn new() -> Self {
        let (tailnet, files) = (Tailnet::start("tail1234.ts.net").unwrap(), tempfile::tempdir().unwrap());
        tailnet.add_device("private-laptop");
        std::fs::write(files.path().join("id"), tailnet.state().client_id).unwrap();
        std::fs::write(files.path().join("secret"), tailnet.state().client_secret).unwrap();
        Self { tailnet, files }
    }

    fn doctor(&self) -> Command {
        let mut command = Command::new(BINARY);
        command.env_clear().env("KUBECONFIG", "/nonexistent");
        command.args(["doctor", "--pre", "--login-server", self.tailnet.url()]);
        command.arg("--client-id-file").arg(self.files.path().join("id"));
        command.arg("--client-secret-file").arg(self.files.path().join("secret"));
        command
    }

    fn findings(&self) -> Findings {
        Findings::of(&mut self.doctor())
    }
}

fn is_mint(call: &Call) -> bool {
    call.resource == "keys" && call.verb == Verb::Create
}

/// Whether each key that `doctor` has minted is still valid.
fn trial_keys(tailnet: &Tailnet) -> Vec<bool> {
    let keys = tailnet.state().keys.into_iter();
    keys.filter(|key| key.description.starts_with("tailkeeper doctor")).map(|key| key.is_valid()).collect()
}

#[test]
fn good_credentials_pass_without_a_cluster_and_only_a_brief_key_is_written() {
    let newcomer = Newcomer::new();
    newcomer
        .findings()
        .assert_fails(&[])
        .assert_says("kubernetes-version", "notPossible", "cannot find a cluster")
        .assert_says("tags", "passed", "tag:k8s")
        .assert_says("https", "notPossible", "networking_settings:read")
        .assert_says("api-service-names", "passed", "404")
        .assert_says("api-keys", "passed", "description");

    let key = &newcomer.tailnet.state().keys[0];
    assert!(!key.is_valid() && key.expires.duration_since(key.created).as_secs() == 300);
    let calls = newcomer.tailnet.traffic().calls();
    let writes = calls.iter().filter(|call| call.is_write() && call.resource != "oauth");
    assert_eq!(writes.map(|call| &call.resource).collect::<Vec<_>>(), ["keys", "keys"]);

    let text = run(&mut newcomer.doctor()).success();
    assert!(text.contains(" 0 failed") && !text.contains("bug report") && !text.contains("private-laptop"), "{text}");
}

#[test]
fn one_mistake_on_the_tailnet_hides_no_other() {
    let newcomer = Newcomer::new();
    newcomer.tailnet.edit(|state| {
        state.scopes = [Scope::AuthKeys, Scope::Settings].into();
        state.forbidden_tags.insert("tag:k8s".into());
        state.https = false;
    });
    let findings = newcomer.findings();
    findings.assert_fails(&["scopes", "tags", "https"]).assert_says("scopes", "failed", "scope devices:core\"");
    findings.assert_says("tags", "failed", "tagOwners").assert_says("magic-dns", "passed", "is on");

    newcomer.tailnet.edit(|state| state.scopes = [Scope::AuthKeys, Scope::Devices].into());
    Findings::of(newcomer.doctor().args(["--proxy-tags", "tag:other"]))
        .assert_fails(&[])
        .assert_says("scopes", "passed", "lack only services")
        .assert_says("api-services", "notPossible", "scope services");

    newcomer.tailnet.edit(|state| state.refuse_credentials = true);
    newcomer.findings().assert_fails(&["login"]).assert_says("tags", "notPossible", "needs a login");
}

#[test]
fn a_difference_is_printed_without_names_and_fails_only_if_it_breaks_something() {
    let newcomer = Newcomer::new();
    let annotations = json!({"tailscale.com/owner-references": "{}"});
    let service =
        json!({"name": "svc:private", "addrs": ["100.1.2.3"], "ports": ["tcp:80-81"], "annotations": annotations});
    newcomer.tailnet.edit(|state| state.services.insert("svc:private".into(), service));
    let text = run(&mut newcomer.doctor()).success();
    assert!(text.contains("For a bug report") && text.contains("found a range"), "{text}");
    assert!(!text.contains("private") && !text.contains("100."), "{text}");

    let is_get = |call: &Call| call.resource == "services" && call.verb == Verb::Get;
    let _odd = newcomer.tailnet.traffic().inject(move |call| is_get(call).then_some(Fault::Status(422)));
    newcomer.findings().assert_fails(&["api-service-names"]).assert_says("api-service-names", "failed", "HTTP 422");
}

#[test]
fn a_key_is_revoked_after_a_lost_answer_and_after_ctrl_c_and_is_named_if_it_cannot_be() {
    let newcomer = Newcomer::new();
    let traffic = newcomer.tailnet.traffic();
    let lost = traffic.inject(|call| is_mint(call).then_some(Fault::LostReply));
    newcomer.findings().assert_fails(&["tags"]);
    assert_eq!(trial_keys(&newcomer.tailnet), [false]);
    drop(lost);

    let pid = Arc::new(OnceLock::new());
    let doctor = pid.clone();
    let interrupt = Fault::BeforeApplying(Arc::new(move || kill_process(*doctor.wait(), Signal::INT).unwrap()));
    let interrupting = traffic.inject(move |call| is_mint(call).then(|| interrupt.clone()));
    let child = newcomer.doctor().stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    pid.set(Pid::from_child(&child)).unwrap();
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(2));
    assert_eq!(trial_keys(&newcomer.tailnet), [false, false]);
    drop(interrupting);

    let _stuck = traffic.inject(|call| (call.verb == Verb::Delete).then_some(Fault::Status(500)));
    newcomer.findings().assert_fails(&["cleanup"]).assert_says("cleanup", "failed", "tailkeeper doctor ");
}

#[test]
fn calls_that_hang_fail_their_own_checks_in_time() {
    let newcomer = Newcomer::new();
    let hang = |call: &Call| (call.resource == "services").then_some(Fault::Delay(Duration::from_secs(60)));
    let _hanging = newcomer.tailnet.traffic().inject(hang);
    let started = Instant::now();
    let findings = newcomer.findings();
    assert!(started.elapsed() < Duration::from_secs(30));
    findings.assert_says("api-services", "failed", "in time").assert_says("tags", "passed", "");
    assert_eq!(trial_keys(&newcomer.tailnet), [false]);
}

#[test]
fn with_nothing_to_check_it_cannot_run_and_its_help_is_short() {
    let tailnet = Tailnet::start("tail1234.ts.net").unwrap();
    assert_eq!(harness::tailkeeper(&["doctor", "--pre", "--login-server", tailnet.url()]).code, Some(2));
    assert_eq!(harness::tailkeeper(&["doctor", "--login-server", tailnet.url()]).code, Some(2));
    let help = harness::tailkeeper(&["doctor", "--help"]).success();
    assert!(
        help.contains("--proxy-tags") && help.contains("--login-server") && !help.contains("--proxy-image"),
        "{help}"
    );
}

fn doctor_in(world: &World, args: &[&str]) -> Findings {
    Findings::of(world.command(BINARY).args(["doctor", "--login-server", world.tailnet().url()]).args(args))
}

#[test]
fn pod_security_is_judged_before_an_installation() {
    let world = harness::unmanaged();
    let doctor = || doctor_in(world, &["--pre", "-n", "doctor"]);
    doctor().assert_fails(&[]).assert_says("pod-security", "notPossible", "does not exist");
    world.namespace("doctor");
    world.wait_exists("ServiceAccount", "doctor/default");
    doctor().assert_says("pod-security", "passed", "admits privileged");
    world.patch(
        "Namespace",
        "doctor",
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}),
    );
    world.retry_until("the label counts", || doctor().check("pod-security")["result"] == "failed");
    assert_eq!(world.list("Pod", "").iter().filter(|pod| pod.name().contains("doctor")).count(), 0);
}

fn store_credentials(world: &World, name: &str, tailnet: &Tailnet) {
    let state = tailnet.state();
    world.apply_json(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": "tailscale"},
        "stringData": {"client_id": state.client_id, "client_secret": state.client_secret},
    }));
}

fn group(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroup", "metadata": {"name": name}, "spec": spec})
}

#[test]
fn an_installation_passes_and_each_mistake_in_it_is_named() {
    let mut world = harness::dedicated();
    doctor_in(&world, &[]).assert_fails(&["login"]).assert_says("login", "failed", "tailscale/operator-oauth");

    store_credentials(&world, "operator-oauth", world.tailnet());
    let other = Tailnet::start("other.ts.net").unwrap();
    other.add_device("stranger");
    store_credentials(&world, "other", &other);
    world.apply_json(&json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "Tailnet", "metadata": {"name": "other"},
        "spec": {"loginUrl": other.url(), "credentials": {"secretName": "other"}},
    }));
    world.apply_json(&group("in", json!({"type": "ingress", "replicas": 1, "tags": ["tag:in"]})));
    world.wait_condition("ProxyGroup", "in", "ProxyGroupReady", "True");
    let findings = doctor_in(&world, &[]);
    findings.assert_fails(&[]).assert_says("tags", "passed", "tag:in").assert_says("objects", "passed", "2 tailnets");
    for id in ["leader", "validating-webhook", "mutating-webhook", "crds", "rbac", "images"] {
        findings.assert_says(id, "passed", "");
    }
    assert_eq!(trial_keys(world.tailnet()), [false, false]);
    assert_eq!(world.list("ProxyGroup", "").len(), 1);

    // What a user has no right to check is no failure.
    let mut limited = world.command(BINARY);
    limited.args(["doctor", "--login-server", world.tailnet().url()]);
    Findings::of(limited.env("KUBECONFIG", world.operator().file("KUBECONFIG")))
        .assert_fails(&[])
        .assert_says("rbac", "notPossible", "forbidden")
        .assert_says("validating-webhook", "notPossible", "forbidden");

    // Another tailnet's credentials get no key.
    let [id, secret] = [other.state().client_id, other.state().client_secret];
    let mut doctor = world.command(BINARY);
    doctor.args(["doctor", "--login-server", other.url()]);
    doctor.env("CLIENT_ID_FILE", world.write_file("id", id).unwrap());
    doctor.env("CLIENT_SECRET_FILE", world.write_file("secret", secret).unwrap());
    Findings::of(&mut doctor).assert_says("same-tailnet", "failed", "for another tailnet");
    assert_eq!(trial_keys(&other), [false; 0]);

    // Workload identity, and a webhook that only warns.
    world.tailnet().edit(|state| state.audience = Some("ours".into()));
    let token = json!({"serviceAccountToken": {"audience": "ours", "path": "token"}});
    let mount = json!({"name": "credentials", "mountPath": "/var/run/secrets/tailscale/serviceaccount"});
    let client_id = json!({"name": "CLIENT_ID", "value": world.tailnet().state().client_id});
    let edits = json!([
        {"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": client_id},
        {"op": "replace", "path": "/spec/template/spec/containers/0/volumeMounts", "value": [mount]},
        {"op": "replace", "path": "/spec/template/spec/volumes",
         "value": [{"name": "credentials", "projected": {"sources": [token]}}]},
    ]);
    world.patch("Deployment", "tailkeeper", edits);
    world.delete("Secret", "operator-oauth");
    world.operator().stop().unwrap();
    world.replace_operator(&harness::operator().env("TAILKEEPER_ADMISSION_MODE", "warn"));
    doctor_in(&world, &[]).assert_fails(&[]).assert_says("login", "passed", "");

    let _no_pull = world.kubelet().hold("out-0", Hold::ImagePull);
    world.apply_json(&group("out", json!({"type": "egress", "replicas": 1})));
    world.wait_reason("ProxyGroup", "out", "Ready", "ImagePullFailed");
    world.tailnet().edit(|state| {
        state.scopes.remove(&Scope::Services);
        state.forbidden_tags.insert("tag:in".into());
    });
    other.edit(|state| state.refuse_credentials = true);
    let schema = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    let older = json!([{"op": "remove", "path": format!("{schema}/proxyClass")}]);
    world.patch("CustomResourceDefinition", "connectors.tailscale.com", older);
    let mut rules = world.get("Role", "tailkeeper")["rules"].items().to_vec();
    rules.retain(|rule| rule["resources"] != json!(["pods/status"]));
    world.patch("Role", "tailkeeper", json!({"rules": rules}));
    world.patch(
        "Namespace",
        "tailscale",
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}),
    );
    world.operator().stop().unwrap();

    let findings = doctor_in(&world, &[]);
    for (id, fragment) in [
        ("pod-security", "enforce=privileged"),
        ("leader", "no operator leads"),
        ("validating-webhook", "without the webhook's answer"),
        ("mutating-webhook", "without the webhook's answer"),
        ("crds", "connectors.tailscale.com is older, and lacks spec.proxyClass"),
        ("rbac", "may not patch pods/status in namespace tailscale\""),
        ("images", "Pod tailscale/out-0 cannot pull"),
        ("scopes", "services, which ProxyGroup in needs"),
        ("tags", "tag:in (ProxyGroup in)"),
    ] {
        findings.assert_says(id, "failed", fragment);
    }
    let is_refused =
        |check: &Value| check["tailnet"] == "other" && check["id"] == "login" && check["result"] == "failed";
    assert!(findings.checks.iter().any(is_refused), "{}", findings.run.stdout);
}

#[test]
fn the_rights_that_are_asked_for_follow_the_charts_profile() {
    let world = harness::dedicated_with(Sandbox::builder().bare());
    world.namespace("tailscale");
    let profiles = [
        "profile=webhook-only",
        "proxyConfig.hardened=true,serviceAccount.name=other,webhook.tls.secretName=tls,\
         webhook.tls.caBundle=-----BEGIN CERTIFICATE-----",
    ];
    for values in profiles {
        let values = format!("{values},replicas=0,loginServer={}", world.tailnet().url());
        world
            .helm(&["upgrade", "--install", "tailkeeper", "deploy/chart", "-n", "tailscale", "--set", &values])
            .success();
        world.wait_list("CustomResourceDefinition", "", |crds| {
            crds.iter().all(|crd| crd.condition("Established")["status"] == "True")
        });
        doctor_in(&world, &[]).assert_says("rbac", "passed", "").assert_says("crds", "passed", "");
    }
}
