//! Argo CD's application controller and repository server, on the Node, with a git repository to sync from.

use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Lab, install, predecessor, run};

pub const ARGOCD_NAMESPACE: &str = "argocd";
/// The stage's folder of Redis, which brings its own libraries.
pub(super) const REDIS: &str = "redis";

const REDIS_ADDRESS: &str = "127.0.0.1:6379";
const REPO_SERVER_ADDRESS: &str = "127.0.0.1:8081";

/// A git repository with the branch `main`. It starts out with this checkout's `deploy`.
pub struct Repository {
    folder: PathBuf,
}

impl Repository {
    pub fn url(&self) -> String {
        format!("file://{}", self.folder.display())
    }

    /// Commits a file with this content.
    pub fn commit(&self, path: &str, content: &str) -> Result<()> {
        let file = self.folder.join(path);
        fs::create_dir_all(file.parent().unwrap_or(&self.folder))?;
        fs::write(file, content)?;
        self.commit_all()
    }

    fn create(folder: PathBuf, deploy: &Path) -> Result<Self> {
        fs::create_dir(&folder)?;
        run(Command::new("cp").arg("-R").arg(deploy).arg(&folder))?;
        let repository = Self { folder };
        repository.git(&["init", "--initial-branch=main"])?;
        repository.commit_all()?;
        Ok(repository)
    }

    fn commit_all(&self) -> Result<()> {
        self.git(&["add", "--all"])?;
        self.git(&["-c", "user.name=lab", "-c", "user.email=lab@lab.test", "commit", "--message=Change"])?;
        Ok(())
    }

    fn git(&self, args: &[&str]) -> Result<String> {
        run(Command::new("git").current_dir(&self.folder).args(args))
    }
}

impl Lab {
    /// Starts Argo CD as the cluster's administrator, without its API server. It runs until the lab ends.
    pub fn start_argocd(&self) -> Result<Repository> {
        self.cluster.install_crds(&[stand_in_crd("Application"), stand_in_crd("AppProject")])?;
        for object in settings() {
            self.cluster.create(&object)?;
        }

        let mut redis = self.command(&self.site.staged(REDIS).join("bin/redis-server").display().to_string());
        self.start_listening("redis", redis.args(["--bind", "127.0.0.1", "--save", ""]), REDIS_ADDRESS)?;

        let mut repo_server = self.argocd_command("argocd-repo-server");
        self.start_listening("argocd-repo-server", repo_server.arg("--address=127.0.0.1"), REPO_SERVER_ADDRESS)?;

        let mut controller = self.argocd_command("argocd-application-controller");
        controller.args(["--namespace", ARGOCD_NAMESPACE, "--repo-server", REPO_SERVER_ADDRESS]);
        // Each object's health would otherwise be in Redis alone.
        controller.args(["--persist-resource-health", "--app-resync=30", "--app-resync-jitter=0"]);
        self.site.daemon("argocd-application-controller", &mut controller)?;

        Repository::create(self.site.workspace.path("repository"), &self.site.staged("deploy"))
    }

    /// The values with which tailkeeper's chart works in the lab, credentials included.
    pub fn chart_values(&self) -> Result<Value> {
        let credentials = self.control.credentials(&self.site)?;
        let mut values = install::site_values(&self.site);
        values["oauth"] = json!({"clientId": credentials.client_id, "clientSecret": credentials.client_secret});
        Ok(values)
    }

    /// Commits the official chart as the folder `tailscale-operator`, and gives its values. `None` if the lab has none.
    pub fn add_official_chart(&self, repository: &Repository) -> Result<Option<Value>> {
        let Some(chart) = predecessor::chart(&self.site)? else { return Ok(None) };
        let mut tar = Command::new("tar");
        run(tar.current_dir(&repository.folder).args(["--extract", "--no-same-owner", "--file"]).arg(chart))?;
        repository.commit_all()?;
        predecessor::grant_finalizers(&self.site)?;
        Ok(Some(predecessor::values(&self.site, &*self.control)?))
    }

    /// All of Argo CD's programs are one binary.
    fn argocd_command(&self, program: &str) -> Command {
        let mut command = self.command("argocd");
        command.env("ARGOCD_BINARY_NAME", program).args(["--redis", REDIS_ADDRESS]);
        command.env("ARGOCD_FAKE_IN_CLUSTER", "true").env("ARGOCD_GPG_ENABLED", "false");
        // By default it is in /tmp, which is the host's.
        command.env("ARGOCD_ASK_PASS_SOCK", "/run/argocd-ask-pass.sock");
        command
    }

    fn start_listening(&self, name: &str, command: &mut Command, address: &str) -> Result<()> {
        self.site.daemon(name, command)?.poll("listen", || TcpStream::connect(address).ok())?;
        Ok(())
    }
}

/// Argo CD's package has no manifests. This CRD takes any field.
fn stand_in_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.argoproj.io")},
        "spec": {
            "group": "argoproj.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// What Argo CD needs to find in the cluster, with every setting at its default.
fn settings() -> [Value; 4] {
    let metadata = |name: &str| json!({"name": name, "namespace": ARGOCD_NAMESPACE, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    let allow_all = json!({
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    });
    let key = json!({"server.secretkey": "lab"});
    [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ARGOCD_NAMESPACE}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("argocd-cm")}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("argocd-secret"), "stringData": key}),
        json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject",
            "metadata": metadata("default"), "spec": allow_all,
        }),
    ]
}
