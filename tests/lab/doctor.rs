//! `tailkeeper doctor`, run from the laptop as a user would.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt, Scope,
    lab::{LOGIN_HOST, Setup, run},
};

use crate::{objects::resource, trial::Trial};

const LIMIT: Duration = Duration::from_secs(30);
const WEBHOOK_PORT: &str = "10250";

const INSTALLED: &str = "tailkeeper doctor";
const BEFORE_INSTALLING: &str = r#"
    printf %s "$OAUTH_ID" > "$HOME/client_id"
    printf %s "$OAUTH_SECRET" > "$HOME/client_secret"
    tailkeeper doctor --pre --login-server "$SERVER" \
        --client-id-file "$HOME/client_id" --client-secret-file "$HOME/client_secret""#;
const LIST_KEYS: &str = r#"
    token=$(curl -fsS "$SERVER/api/v2/oauth/token" -d grant_type=client_credentials -d "client_id=$OAUTH_ID" \
        -d "client_secret=$OAUTH_SECRET" | sed 's/.*"access_token":"\([^"]*\)".*/\1/')
    curl -fsS -H "Authorization: Bearer $token" "$SERVER/api/v2/tailnet/-/keys?all=true""#;

fn shell(t: &Trial, script: &str) -> Result<std::process::Command> {
    let mut shell = t.as_newcomer(script)?;
    shell.env("SERVER", format!("https://{LOGIN_HOST}"));
    Ok(shell)
}

/// Runs the command, and checks that it ends in time with exactly these checks failed. Gives all checks.
fn examine(t: &Trial, subject: &str, command: &str, expected: &[&str]) -> Result<Vec<Value>> {
    let mut shell = shell(t, &format!("{command} -o json"))?;
    let started = Instant::now();
    let output = shell.output()?;
    let elapsed = started.elapsed();

    let complaint = String::from_utf8_lossy(&output.stderr);
    let report: Value = serde_json::from_slice(&output.stdout).with_context(|| format!("{subject}: {complaint}"))?;
    let failed: Vec<&Value> = report["checks"].items().iter().filter(|check| check["result"] == "failed").collect();
    let ids: Vec<&str> = failed.iter().map(|check| check["id"].text()).collect();
    ensure!(ids == expected, "{subject}: {expected:?} should fail, and these did: {:#}", json!(failed));
    ensure!(output.status.code() == Some(i32::from(!ids.is_empty())), "{subject}: {}", output.status);

    let said = failed.first().map_or("nothing fails", |check| check["message"].text());
    t.say(&format!("{subject}, after {elapsed:.1?}: {said}"));
    ensure!(elapsed < LIMIT, "that is over {LIMIT:?}");
    Ok(report["checks"].items().to_vec())
}

fn ensure_passed(checks: &[Value], ids: &str) -> Result<()> {
    for id in ids.split(' ') {
        let check = checks.iter().find(|check| check["id"] == id).with_context(|| format!("no check {id}"))?;
        ensure!(check["result"] == "passed", "{check:#}");
    }
    Ok(())
}

/// The objects of every kind that `doctor` sends to the API server, or could.
fn objects(t: &Trial) -> Result<BTreeSet<String>> {
    let kinds = "pods,secrets,configmaps,proxygroups";
    let names = run(t.command("kubectl").args(["get", kinds, "--all-namespaces", "--output=name"]))?;
    Ok(names.lines().map(str::to_owned).collect())
}

pub fn passes(t: &Trial) -> Result<()> {
    let has_services = t.setup != Setup::Headscale;
    t.backend()?;
    let mut service = t.exposed(t.name);
    if has_services {
        t.group(json!({"type": "ingress", "replicas": 1}))?;
        service = t.on_group(service);
    }
    t.published(&t.apply(&service)?, "ip")?;
    let before = objects(t)?;

    let checks = examine(t, "with --pre", BEFORE_INSTALLING, &[])?;
    ensure_passed(&checks, "kubernetes-version pod-security login scopes tags cleanup api-devices api-keys")?;
    let checks = examine(t, "installed", INSTALLED, &[])?;
    ensure_passed(
        &checks,
        "leader validating-webhook mutating-webhook crds rbac images proxy-image same-tailnet tags",
    )?;
    if has_services {
        ensure_passed(&checks, "api-services api-service-names api-service-ports api-service-hosts")?;
    }
    t.say(&format!("it prints\n{}", run(&mut shell(t, INSTALLED)?)?));

    let after = objects(t)?;
    ensure!(after.is_subset(&before), "these are new: {:?}", after.difference(&before));
    let keys: Value = serde_json::from_str(&run(&mut shell(t, LIST_KEYS)?)?)?;
    for key in keys["keys"].items() {
        let is_trial_key = key["description"].text().starts_with("tailkeeper doctor");
        ensure!(!is_trial_key || key["invalid"] == true, "a trial key is still valid: {}", key["description"]);
    }
    Ok(())
}

/// Each mistake is mended before the next, and also if it is not named, so that later scenarios can run.
pub fn names_mistakes(t: &Trial) -> Result<()> {
    t.group(json!({"type": "ingress", "replicas": 1}))?;

    t.edit_tailnet(|state| state.scopes.remove(&Scope::Services))?;
    let named = examine(t, "a missing scope", INSTALLED, &["scopes"]);
    t.edit_tailnet(|state| state.scopes.insert(Scope::Services))?;
    named?;

    t.edit_tailnet(|state| state.forbidden_tags.insert("tag:k8s".into()))?;
    let named = examine(t, "a tag that is not owned", INSTALLED, &["tags"]);
    t.edit_tailnet(|state| state.forbidden_tags.clear())?;
    named?;

    webhook_behind_a_firewall(t)?;
    missing_rule(t)?;
    image_that_does_not_pull(t)
}

fn webhook_behind_a_firewall(t: &Trial) -> Result<()> {
    // The kubelet has this port too, so the rules name the operator's Pods.
    let mut firewall = Vec::new();
    for pod in t.cluster.list("Pod", "app.kubernetes.io/name=tailkeeper")? {
        let address = pod["status"]["podIP"].text();
        firewall.push(t.reject(&["--destination", address, "--destination-port", WEBHOOK_PORT])?);
    }
    examine(t, "an unreachable webhook", INSTALLED, &["validating-webhook", "mutating-webhook"])?;
    Ok(())
}

fn missing_rule(t: &Trial) -> Result<()> {
    let role = t.cluster.get("ClusterRole", "tailkeeper")?.context("there is no ClusterRole tailkeeper")?;
    let mut rules = role["rules"].items().to_vec();
    rules.retain(|rule| rule["resources"] != json!(["ingresses/status"]));
    t.cluster.patch("ClusterRole", "tailkeeper", &json!({"rules": rules}))?;
    let named = examine(t, "a missing RBAC rule", INSTALLED, &["rbac"]);
    t.cluster.patch("ClusterRole", "tailkeeper", &json!({"rules": role["rules"]}))?;
    named?;
    Ok(())
}

fn image_that_does_not_pull(t: &Trial) -> Result<()> {
    const NAME: &str = "doctor-image";
    let container = json!({"image": format!("{LOGIN_HOST}/no-such-image:1")});
    t.apply(&resource("ProxyClass", NAME, json!({"statefulSet": {"pod": {"tailscaleContainer": container}}})))?;
    t.apply(&resource("ProxyGroup", NAME, json!({"type": "egress", "replicas": 1, "proxyClass": NAME})))?;
    let has_tried = |status: &Value| status["state"]["waiting"]["reason"].text().contains("ImagePull");
    t.wait("Pod", &format!("{NAME}-0"), |pod| pod["status"]["containerStatuses"].items().iter().any(has_tried))?;
    examine(t, "an image that does not pull", INSTALLED, &["images"])?;
    Ok(())
}
