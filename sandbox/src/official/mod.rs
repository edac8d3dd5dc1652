//! Tailscale's own programs in the sandbox, for comparisons. The user brings them; no default test needs them.

mod isolation;
mod proxy;

use std::{
    env,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    NAMESPACE, OperatorSpec, Sandbox, SandboxBuilder,
    process::{Process, Workspace},
    sandbox::read_manifest,
};
pub(crate) use proxy::RealProxy;

pub use isolation::isolate;

/// Both are fixed in the programs, so one control server serves every sandbox and one operator runs at a time.
pub(crate) const CONTROL: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9911));
pub(crate) const OPERATOR_METRICS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8080));

/// The official operator and proxy, with a running control server for their nodes.
#[derive(Clone)]
pub struct Official(Arc<Inner>);

struct Inner {
    programs: PathBuf,
    deploy: PathBuf,
    _control: Process,
    _workspace: Workspace,
}

impl Official {
    /// Call this first in `main`: it starts the program again in a network namespace that holds only loopback, and
    /// returns only there. `programs` holds `k8s-operator` and `testcontrol`, and for real proxies `containerboot` and
    /// `tailscaled`. `deploy` is upstream's folder `cmd/k8s-operator/deploy`.
    pub fn enter(programs: &Path, deploy: &Path) -> Result<Self> {
        let (programs, deploy) = (std::path::absolute(programs)?, std::path::absolute(deploy)?);
        for file in
            [programs.join("k8s-operator"), programs.join("testcontrol"), deploy.join("manifests/operator.yaml")]
        {
            ensure!(file.is_file(), "{} is missing: see docs/contributing/comparison.md", file.display());
        }
        isolation::isolate()?;
        let workspace = Workspace::new()?;
        let mut command = isolation::confined(&workspace, &programs.join("testcontrol"), &workspace.path("account"))?;
        let control = workspace.spawn("testcontrol", &mut command)?;
        control.poll("listen", || TcpStream::connect(CONTROL).ok())?;
        Ok(Self(Arc::new(Inner { programs, deploy, _control: control, _workspace: workspace })))
    }

    /// [`Self::enter`] with the folders that `TAILKEEPER_OFFICIAL_BIN` and `TAILKEEPER_OFFICIAL_DEPLOY` name.
    pub fn enter_from_env() -> Result<Self> {
        let folder =
            |name| env::var_os(name).with_context(|| format!("set {name}: see docs/contributing/comparison.md"));
        Self::enter(folder("TAILKEEPER_OFFICIAL_BIN")?.as_ref(), folder("TAILKEEPER_OFFICIAL_DEPLOY")?.as_ref())
    }

    /// Upstream's folder of charts, CRDs and manifests.
    pub fn deploy_folder(&self) -> &Path {
        &self.0.deploy
    }

    /// A sandbox with the official CRDs and RBAC in place of `deploy/install.yaml`. [`Sandbox::install_beside`] adds ours.
    pub fn sandbox(&self) -> Result<SandboxBuilder> {
        let mut objects = read_manifest(&self.0.deploy.join("manifests/operator.yaml"))?;
        // The operator runs as a local process, with the credentials of the sandbox's tailnet.
        objects.retain(|object| object["kind"] != "Deployment" && object["kind"] != "Secret");
        Ok(Self::bare_sandbox().with_objects(objects))
    }

    /// A sandbox to install the official chart in. It grants the one right that the chart leaves out and that a cluster
    /// needs if, like this one, it checks owner references.
    pub fn bare_sandbox() -> SandboxBuilder {
        let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "official-finalizers"}));
        let rules = json!([{"apiGroups": ["*"], "resources": ["*/finalizers"], "verbs": ["update"]}]);
        Sandbox::builder().bare().with_objects([
            json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
                "roleRef": {"kind": "ClusterRole", "name": metadata["name"]},
                "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": "operator"}],
            }),
        ])
    }

    /// The official operator as its chart runs it, for [`Sandbox::start_operator`]. Its `/metrics` is the only route.
    pub fn operator(&self) -> OperatorSpec {
        OperatorSpec::official(self.0.programs.join("k8s-operator"))
            .service_account(&format!("{NAMESPACE}/operator"))
            .env("OPERATOR_NAMESPACE", NAMESPACE)
            .env("OPERATOR_SECRET", "operator")
    }
}

/// How a Pod finds the API server, and its identity there.
pub(crate) struct InCluster<'a> {
    pub url: &'a str,
    pub ca_pem: &'a str,
    pub token: &'a str,
}

impl InCluster<'_> {
    /// A command for one of Tailscale's programs that finds these where a Pod would. `name` is unique in the workspace.
    pub fn command(&self, workspace: &Workspace, program: &Path, name: &str) -> Result<Command> {
        let account = format!("{name}.account");
        let mut command = isolation::confined(workspace, program, &workspace.path(&account))?;
        for (file, content) in [("namespace", NAMESPACE), ("ca.crt", self.ca_pem), ("token", self.token)] {
            workspace.write(&format!("{account}/{file}"), content)?;
        }
        let (host, port) = self.url.trim_start_matches("https://").split_once(':').context("the URL has no port")?;
        command.envs([
            ("TS_KUBERNETES_READ_API_SERVER_ADDRESS_FROM_ENV", "true"),
            ("KUBERNETES_SERVICE_HOST", host),
            ("KUBERNETES_SERVICE_PORT_HTTPS", port),
        ]);
        Ok(command)
    }
}

/// Upstream's chart as it is published: with its CRDs among the templates.
pub fn assemble_chart(deploy: &Path, chart: &Path) -> Result<()> {
    for (from, to) in [("chart", ""), ("chart/templates", "templates"), ("crds", "templates")] {
        std::fs::create_dir_all(chart.join(to))?;
        for entry in std::fs::read_dir(deploy.join(from))? {
            let entry = entry?;
            if entry.path().is_file() && !entry.file_name().to_string_lossy().starts_with('.') {
                std::fs::copy(entry.path(), chart.join(to).join(entry.file_name()))?;
            }
        }
    }
    Ok(())
}
