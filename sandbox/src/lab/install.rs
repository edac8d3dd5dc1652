//! Installing the shipped chart, and under [`Setup::Official`] Tailscale's operator in place of ours.

use std::{fs, net::SocketAddr, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    FIRST_NODE, Image, LOGIN_HOST, Lab, Setup, Site,
    control::Control,
    predecessor, run,
    stage::{CA, EARLIER, GATEWAY_CRDS, RELEASED_CHART},
};
use crate::{Cluster, NAMESPACE, ObjectExt};

/// The default class. Standalone proxies otherwise pull their image at each start, and the lab has no registry.
pub const PROXY_CLASS: &str = "lab";
pub(super) const CLIENT_POD: &str = "client";
pub(super) const HTTP_PROXY: &str = "http-proxy";
/// It needs no iptables in the proxies' image.
pub(super) const FIREWALL_MODE: &str = "nftables";
pub(super) const CA_CONFIG_MAP: &str = "lab-ca";
const OWN_NAMESPACE: &str = "tailscale-operator";

fn prepare(site: &Site, cluster: &Cluster, namespace: &str) -> Result<()> {
    cluster.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))?;
    add_ca(site, cluster, namespace)
}

fn add_ca(site: &Site, cluster: &Cluster, namespace: &str) -> Result<()> {
    cluster.create(&json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CA_CONFIG_MAP, "namespace": namespace},
        "data": {"ca.crt": fs::read_to_string(site.staged(CA))?},
    }))?;
    Ok(())
}

fn prepare_own_namespace(site: &Site, cluster: &Cluster, control: &dyn Control) -> Result<()> {
    prepare(site, cluster, OWN_NAMESPACE)?;
    let credentials = control.credentials(site)?;
    cluster.create(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "operator-oauth", "namespace": OWN_NAMESPACE},
        "stringData": {"client_id": credentials.client_id, "client_secret": credentials.client_secret},
    }))?;
    Ok(())
}

pub(super) fn install(
    site: &Site,
    cluster: &Cluster,
    control: &dyn Control,
    setup: Setup,
    has_own_namespace: bool,
) -> Result<()> {
    prepare(site, cluster, NAMESPACE)?;
    if has_own_namespace {
        prepare_own_namespace(site, cluster, control)?;
    }
    if setup == Setup::Tailkeeper {
        install_gateway_api(site, cluster)?;
    }
    match setup {
        Setup::TakeOver => predecessor::install(site, control)?,
        _ => install_chart(site, control, setup, has_own_namespace)?,
    }
    cluster.await_crds(&cluster.list("CustomResourceDefinition", "")?)?;

    if setup == Setup::Official {
        cluster.delete("ValidatingWebhookConfiguration", "tailkeeper")?;
        cluster.delete("MutatingWebhookConfiguration", "tailkeeper")?;
        // Its proxies rely on the Role that its own chart gives them.
        let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]});
        cluster.patch("Role", "proxies", &json!([{"op": "add", "path": "/rules/-", "value": rule}]))?;
        official_operator().iter().try_for_each(|object| cluster.create(object).map(drop))?;
    }
    Ok(())
}

fn install_gateway_api(site: &Site, cluster: &Cluster) -> Result<()> {
    cluster.install_crds(&serde_json::from_slice::<Vec<Value>>(&fs::read(site.staged(GATEWAY_CRDS))?)?)
}

/// What the chart must know of the lab.
pub(super) fn site_values(site: &Site) -> Value {
    let image = |image: Image| json!({"repository": image.repository(), "tag": image.tag()});
    // A release's chart must name its own image.
    let operator_image = if site.staged(RELEASED_CHART).exists() { json!({}) } else { image(Image::Tailkeeper) };
    json!({
        "loginServer": format!("https://{LOGIN_HOST}"),
        "operatorConfig": {"image": operator_image, "extraCAConfigMap": CA_CONFIG_MAP},
        "proxyConfig": {
            "image": image(Image::Proxy),
            "kubeAPIServerImage": Image::ApiServerProxy.reference(),
            "firewallMode": FIREWALL_MODE,
            "defaultProxyClass": PROXY_CLASS,
        },
    })
}

impl Lab {
    /// A shell on the laptop, in a checkout, with a kubeconfig, `OAUTH_ID`, `OAUTH_SECRET` and a file of `VALUES`.
    pub fn as_newcomer(&self, script: &str) -> Result<Command> {
        let (credentials, mut shell) = (self.control.credentials(&self.site)?, self.laptop.command("sh"));
        shell.args(["-ec", &format!("cd \"$0\"\n{script}")]).arg(self.site.staged(""));
        shell
            .env("KUBECONFIG", self.site.kubeconfig())
            .env("VALUES", self.site.config("values.json", site_values(&self.site))?);
        shell.env("OAUTH_ID", credentials.client_id).env("OAUTH_SECRET", credentials.client_secret);
        Ok(shell)
    }

    /// Adds the ConfigMap that those values name.
    pub fn add_ca(&self, namespace: &str) -> Result<()> {
        add_ca(&self.site, &self.cluster, namespace)
    }

    /// Adds the class that they name.
    pub fn add_proxy_class(&self) -> Result<()> {
        add_proxy_class(&self.cluster)
    }

    pub fn install_gateway_api(&self) -> Result<()> {
        install_gateway_api(&self.site, &self.cluster)
    }
}

fn install_chart(site: &Site, control: &dyn Control, setup: Setup, has_own_namespace: bool) -> Result<()> {
    let proxy = SocketAddr::new(site.shape.node_addresses()[0].parse()?, 3128).to_string();
    site.daemon(HTTP_PROXY, site.command("web").args(["proxy", &proxy]))?;
    let (credentials, mut values) = (control.credentials(site)?, site_values(site));
    values["oauth"] = json!({"clientId": credentials.client_id, "clientSecret": credentials.client_secret});
    values["operatorConfig"]["httpProxy"]["url"] = format!("http://{proxy}").into();
    values["apiServerProxyConfig"]["allowImpersonation"] = "true".into();
    if setup == Setup::Official {
        values["replicas"] = 0.into();
    }
    if has_own_namespace {
        (values["proxyConfig"]["hardened"], values["oauth"]) = (true.into(), json!({}));
    }
    let mut chart = site.staged("deploy/chart");
    if setup == Setup::Upgrade {
        chart = site.staged(EARLIER).join("deploy/chart");
        values["operatorConfig"]["image"] = json!({"repository": Image::Tailkeeper.repository(), "tag": EARLIER});
        values["apiServerProxyConfig"]["mode"] = "true".into();
    } else if site.staged(RELEASED_CHART).exists() {
        chart = site.staged(RELEASED_CHART);
    }
    let mut helm = site.command("helm");
    helm.args(["install", "tailkeeper", "--namespace", NAMESPACE]).arg(chart);
    run(helm.arg("--values").arg(site.config("values.json", values)?)).map(drop)
}

/// Waits for the operator, and adds what every scenario needs.
pub(super) fn await_ready(cluster: &Cluster, setup: Setup, has_own_namespace: bool) -> Result<()> {
    let mut client = Lab::web_pod(CLIENT_POD, &["pause"]);
    client["spec"]["nodeName"] = FIRST_NODE.into();
    cluster.create(&client)?;
    let name = if matches!(setup, Setup::Official | Setup::TakeOver) { "operator" } else { "tailkeeper" };
    let name = &format!("{}/{name}", if has_own_namespace { OWN_NAMESPACE } else { NAMESPACE });
    let is_available = |it: &Value| it["status"]["availableReplicas"] == it["spec"]["replicas"];
    cluster.wait("Deployment", name, &mut |it| it.is_some_and(is_available)).context("wait for the operator")?;
    add_proxy_class(cluster)?;
    await_true(cluster, "Pod", &format!("default/{CLIENT_POD}"), "Ready")
}

fn add_proxy_class(cluster: &Cluster) -> Result<()> {
    cluster.create(&json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyClass", "metadata": {"name": PROXY_CLASS},
        "spec": {"statefulSet": {"pod": {"tailscaleContainer": {"imagePullPolicy": "IfNotPresent"}}}},
    }))?;
    await_true(cluster, "ProxyClass", PROXY_CLASS, "ProxyClassReady")
}

fn await_true(cluster: &Cluster, kind: &str, name: &str, condition: &str) -> Result<()> {
    cluster.wait(kind, name, &mut |it| it.is_some_and(|it| it.condition(condition)["status"] == "True")).map(drop)
}

/// It runs as the cluster's administrator, on our CRDs and proxy accounts, so that the lab needs none of its manifests.
fn official_operator() -> [Value; 3] {
    let (metadata, labels) = (json!({"name": "operator", "namespace": NAMESPACE}), json!({"app": "operator"}));
    let variables = [
        ("OPERATOR_NAMESPACE", NAMESPACE),
        ("OPERATOR_SECRET", "operator"),
        ("OPERATOR_LOGIN_SERVER", &format!("https://{LOGIN_HOST}")),
        ("CLIENT_ID_FILE", "/oauth/client_id"),
        ("CLIENT_SECRET_FILE", "/oauth/client_secret"),
        ("PROXY_IMAGE", &Image::Proxy.reference()),
        ("K8S_PROXY_IMAGE", &Image::ApiServerProxy.reference()),
        ("PROXY_FIREWALL_MODE", FIREWALL_MODE),
        ("PROXY_DEFAULT_CLASS", PROXY_CLASS),
    ]
    .map(|(name, value)| json!({"name": name, "value": value}));
    let pod = json!({
        "serviceAccountName": "operator",
        "volumes": [{"name": "oauth", "secret": {"secretName": "operator-oauth"}}],
        "containers": [{
            "name": "operator", "image": Image::OfficialOperator.reference(), "env": variables,
            "volumeMounts": [{"name": "oauth", "mountPath": "/oauth"}],
        }],
    });
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "operator"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": NAMESPACE}],
        }),
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        }),
    ]
}
