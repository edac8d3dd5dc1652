//! From a laptop on the tailnet into the cluster.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt,
    lab::{LOGIN_HOST, PROXY_CLASS, Setup, run},
};

use crate::{objects::resource, trial::Trial};

/// Who the lab's control server says that the laptop's user is.
pub const USER: &str = "user@example.com";

pub fn ingress(t: &Trial) -> Result<()> {
    serves_https(t, &t.ingress("/shop"))
}

pub fn ingress_on_a_group(t: &Trial) -> Result<()> {
    t.group(json!({"type": "ingress"}))?;
    let mut ingress = t.on_group(t.ingress("/shop"));
    // The official operator drops a rule with a short host on a group.
    if t.setup != Setup::Official {
        ingress["spec"]["rules"][0]["host"] = t.name.into();
    }
    serves_https(t, &ingress)
}

fn serves_https(t: &Trial, ingress: &Value) -> Result<()> {
    t.backend()?;
    let hostname = t.published(&t.apply(ingress)?, "hostname")?;
    ensure!(hostname == t.domain(), "the Ingress is published as {hostname}");
    t.laptop.ask(&format!("https://{hostname}/shop/cart"))?.answer(&format!("{} /shop/cart {USER}", t.name))?;
    t.laptop.ask(&format!("https://{hostname}/other"))?.refusal("404")
}

pub fn service(t: &Trial) -> Result<()> {
    forwards(t, &t.exposed(t.name))
}

pub fn service_on_a_group(t: &Trial) -> Result<()> {
    t.group(json!({"type": "ingress"}))?;
    forwards(t, &t.on_group(t.exposed(t.name)))
}

fn forwards(t: &Trial, service: &Value) -> Result<()> {
    t.backend()?;
    let address = t.published(&t.apply(service)?, "ip")?;
    for host in [address, t.domain()] {
        t.laptop.ask(&format!("http://{host}/"))?.answer(t.name)?;
    }
    Ok(())
}

pub fn subnet_router(t: &Trial) -> Result<()> {
    let backend = t.backend()?;
    let address = backend["spec"]["clusterIP"].text();
    let mut requests = t.laptop.ask(&format!("http://{address}/"))?;
    requests.refusal("network is unreachable")?;
    let spec = json!({"proxyClass": PROXY_CLASS, "subnetRouter": {"advertiseRoutes": [format!("{address}/32")]}});
    t.apply(&resource("Connector", t.name, spec))?;
    requests.answer(t.name)?;
    t.wait_true("Connector", t.name, "ConnectorReady").map(drop)
}

pub fn api_server(t: &Trial) -> Result<()> {
    let url = api_server_group(t)?;
    // kubectl asks for a password unless it has some credential. The proxy discards it.
    let kubectl =
        |args: &str| run(t.laptop.command("kubectl").args(["--server", &url, "--token=x"]).args(args.split(' ')));
    let user = kubectl("auth whoami --output=jsonpath={.status.userInfo.username}")?;
    ensure!(user == USER, "the API server took the caller for {user}");
    let refusal = kubectl("get pods").err().map(|error| error.to_string()).unwrap_or_default();
    ensure!(refusal.contains("Forbidden"), "a user with no role was not forbidden: {refusal}");

    t.apply(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": t.name},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "User", "name": USER}],
    }))?;
    t.backend()?;
    t.laptop.ask(&format!("{url}/api/v1/namespaces/default/pods"))?.answer("{")?;
    // exec upgrades its connection, which a proxy must pass on. Only the program in the Pod says this.
    let said =
        kubectl(&format!("exec {} -- /bin/web help", t.name)).err().map(|error| error.to_string()).unwrap_or_default();
    ensure!(said.contains("usage: web"), "exec did not reach the Pod: {said}");
    Ok(())
}

/// Starts an API server group in auth mode, and gives its URL once that answers.
pub fn api_server_group(t: &Trial) -> Result<String> {
    t.group(json!({"type": "kube-apiserver", "kubeAPIServer": {"mode": "auth"}}))?;
    let group = t.wait("ProxyGroup", t.name, |group| group["status"]["url"].is_string())?;
    let url = group["status"]["url"].text();
    t.laptop.ask(&format!("{url}/livez"))?.answer("ok")?;
    Ok(url.to_owned())
}

/// The chart is always installed with a private CA and an HTTP proxy, so any working proxy has needed both.
pub fn behind_an_http_proxy(t: &Trial) -> Result<()> {
    service(t)?;
    let (tunnels, api) = (t.tunnels()?, format!("{LOGIN_HOST}:443"));
    ensure!(!tunnels.is_empty() && tunnels.iter().all(|it| *it == api), "the tunnels led to {tunnels:?}");
    Ok(())
}
