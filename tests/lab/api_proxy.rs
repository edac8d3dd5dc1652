//! kubectl through the operator's own device.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, lab::run};

use crate::{inbound::USER, trial::Trial};

const HOSTNAME: &str = "tailscale-operator";
/// The group that the lab's policy grants on devices with the operator's tag.
const GRANTED: &str = "granted";

pub fn url(t: &Trial) -> String {
    format!("https://{HOSTNAME}.{}", t.suffix())
}

fn kubectl(t: &Trial, token: &str, args: &str) -> Result<String> {
    run(t.laptop.command("kubectl").args(["--server", &url(t), "--token", token]).args(args.split(' ')))
}

fn caller(t: &Trial, token: &str) -> Result<Value> {
    let review: Value = serde_json::from_str(&kubectl(t, token, "auth whoami --output=json")?)?;
    Ok(review["status"]["userInfo"].clone())
}

/// Gives the granted group its rights, and starts a Pod to use them on.
pub fn prepare(t: &Trial) -> Result<Value> {
    t.apply(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": t.name},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "Group", "name": GRANTED}],
    }))?;
    t.backend()
}

/// Waits for the proxy, checks that the laptop's user is known and has the grant, and gives the device's address.
pub fn check_identity(t: &Trial) -> Result<String> {
    t.laptop.ask(&format!("{}/api/v1/namespaces/default/pods", url(t)))?.answers("{", 10)?;
    // kubectl asks for a password unless it has some credential. The proxy discards it.
    let caller = caller(t, "x")?;
    ensure!(
        caller["username"] == USER && caller["groups"][0] == GRANTED,
        "the API server took the caller for {caller}"
    );
    // exec upgrades its connection, which a proxy must pass on. Only the program in the Pod says this.
    let said = kubectl(t, "x", &format!("exec {} -- /bin/web help", t.name))
        .err()
        .map(|it| it.to_string())
        .unwrap_or_default();
    ensure!(said.contains("usage: web"), "exec did not reach the Pod: {said}");
    // Whoever reached the ports behind the front could claim any address.
    for port in [80, 8080] {
        t.laptop.ask(&format!("http://{HOSTNAME}.{}:{port}/", t.suffix()))?.refusal("connection refused")?;
    }
    run(t.laptop.command("tailscale").args(["ip", "-4", HOSTNAME]))
}

pub fn on_a_fresh_installation(t: &Trial) -> Result<()> {
    let set_mode = |mode: &str| {
        let upgrade = "helm upgrade tailkeeper deploy/chart -n tailscale --reuse-values --wait --set-string";
        run(&mut t.in_checkout(&format!("{upgrade} apiServerProxyConfig.mode={mode}")))
    };
    prepare(t)?;
    set_mode("true")?;
    let address = check_identity(t)?;
    t.laptop.ask(&format!("http://{HOSTNAME}-authenticator.{}/", t.suffix()))?.refusal("connection refused")?;
    // The authenticator does not know this caller, and must not go by what the caller says.
    let outsider = t.join("outsider")?;
    outsider.ask(&format!("{}/livez", url(t)))?.refused_with("500")?;
    let mut forged = outsider.command("curl");
    forged.args(["--silent", "--header", &format!("X-Forwarded-For: {}", t.laptop.address)]);
    let answer = run(forged.arg(format!("{}/api/v1/namespaces/default/pods", url(t))))?;
    ensure!(answer == "failed to authenticate caller", "an outsider who claimed another's address got {answer:.200}");
    let status = run(t.command("tailkeeper").arg("status"))?;
    ensure!(status.lines().any(|it| it.contains(" Ready ") && it.ends_with(&url(t))), "status says:\n{status}");

    let pod = t.wait("Pod", "tailkeeper-api-proxy-0", |_| true)?;
    set_mode("noauth")?;
    t.wait("Pod", pod.name(), |again| again.uid() != pod.uid())?;
    t.laptop.ask(&format!("{}/livez", url(t)))?.answers("ok", 10)?;
    let caller = caller(t, &run(t.command("kubectl").args(["create", "token", "default"]))?)?;
    ensure!(caller["username"] == "system:serviceaccount:default:default", "with noauth the caller is {caller}");
    ensure!(kubectl(t, "x", "get pods").is_err(), "with noauth a caller needs no credentials of its own");
    ensure!(run(t.laptop.command("tailscale").args(["ip", "-4", HOSTNAME]))? == address, "the address has changed");

    set_mode("false")?;
    t.cluster.wait("Secret", "tailkeeper-api-proxy-authenticator", &mut |it| it.is_none()).map(drop)
}
