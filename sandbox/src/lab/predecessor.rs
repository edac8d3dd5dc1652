//! A release of the official operator, installed with its own chart, for tailkeeper to take over from.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Image, LOGIN_HOST, Lab, Site, Stage, control::Control, install, packages, run, stage::CA};
use crate::{NAMESPACE, official};

/// The name that `docs/migrating.md` assumes for its Helm release.
pub const RELEASE: &str = "tailscale-operator";
/// Its chart's place on the stage, and that of its programs.
const CHART: &str = "predecessor/chart";
pub(super) const PROGRAMS: &str = "predecessor/bin";

pub struct Predecessor {
    /// Such as `v1.94.2`.
    pub version: String,
    /// That release's `cmd/k8s-operator/deploy`.
    pub deploy: PathBuf,
}

impl Predecessor {
    pub(super) fn add_to(&self, stage: &Stage) -> Result<()> {
        stage.add_all(&packages::tailscale(&self.version)?, PROGRAMS, &packages::TAILSCALE_PROGRAMS.join(" "))?;
        let source = stage.path("predecessor/source");
        official::assemble_chart(&self.deploy, &source).with_context(|| format!("read {}", self.deploy.display()))?;
        // As it is published, its images default to its own version.
        let mut helm = Command::new(stage.path("bin/helm"));
        run(helm.args(["package", "--app-version", &self.version, "--destination"]).arg(stage.path(CHART)).arg(source))
            .map(drop)
    }
}

pub(super) fn install(site: &Site, control: &dyn Control) -> Result<()> {
    grant_finalizers(site)?;
    let mut helm = site.command("helm");
    helm.args(["install", RELEASE, "--namespace", NAMESPACE]).arg(chart(site)?.context("no chart was packaged")?);
    run(helm.arg("--values").arg(site.config("values.json", values(site, control)?)?)).map(drop)
}

/// Its packaged chart, if the lab was given a release to take over from.
pub(super) fn chart(site: &Site) -> Result<Option<PathBuf>> {
    let Ok(mut files) = site.staged(CHART).read_dir() else { return Ok(None) };
    Ok(files.next().transpose()?.map(|file| file.path()))
}

pub(super) fn values(site: &Site, control: &dyn Control) -> Result<Value> {
    let credentials = control.credentials(site)?;
    Ok(json!({
        "loginServer": format!("https://{LOGIN_HOST}"),
        "oauth": {"clientId": credentials.client_id, "clientSecret": credentials.client_secret},
        "operatorConfig": {
            "image": {"repository": Image::OfficialOperator.repository(), "pullPolicy": "IfNotPresent"},
            // Every release defaults to the newest.
            "extraEnv": [{"name": "K8S_PROXY_IMAGE", "value": Image::ApiServerProxy.reference()}],
            // Only tailkeeper's chart reads this one.
            "extraCAConfigMap": install::CA_CONFIG_MAP,
        },
        "proxyConfig": {
            "image": {"repository": Image::Proxy.repository()},
            "firewallMode": install::FIREWALL_MODE,
            "defaultProxyClass": install::PROXY_CLASS,
        },
        "apiServerProxyConfig": {"mode": "true", "allowImpersonation": "true"},
    }))
}

/// Its chart lacks this right, which our API server's OwnerReferencesPermissionEnforcement asks for.
pub(super) fn grant_finalizers(site: &Site) -> Result<()> {
    let api_version = "rbac.authorization.k8s.io/v1";
    let grant = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": api_version, "kind": "ClusterRole", "metadata": {"name": "owner"},
         "rules": [{"apiGroups": ["*"], "resources": ["*/finalizers"], "verbs": ["update"]}]},
        {"apiVersion": api_version, "kind": "ClusterRoleBinding", "metadata": {"name": "owner"},
         "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "owner"},
         "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": "operator"}]},
    ]});
    run(site.command("kubectl").args(["create", "--filename"]).arg(site.config("owner.json", grant)?))?;
    Ok(())
}

impl Lab {
    /// A shell in a folder that stands for a checkout, on a machine that trusts the lab's CA.
    pub fn in_checkout(&self, script: &str) -> Command {
        let mut shell = self.command("sh");
        shell.args(["-ec", script]).current_dir(self.site.staged("")).env("SSL_CERT_FILE", self.site.staged(CA));
        shell
    }
}
