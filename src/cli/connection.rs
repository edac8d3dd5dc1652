//! Finds the cluster, and loads a cache from it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde::de::DeserializeOwned;
use tailkeeper_engine::{ApiError, Cluster, LoadError, Watches};

use crate::cache::Cache;
use crate::ingest::Coverage;
use crate::kinds;
use crate::records::installation;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ConnectionArgs {
    /// The kubeconfig file [default: $KUBECONFIG, the Pod's ServiceAccount, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl ConnectionArgs {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let config = self.find_config().await.map_err(|error| {
            // Only the first line: a parser goes on to quote the file, which holds credentials.
            let message = error.to_string();
            let first_line = message.lines().next().unwrap_or_default();
            anyhow!("cannot find a cluster: {first_line}. Set KUBECONFIG, or run in a Pod")
        })?;
        let url = config.cluster_url.clone();
        let cluster = Cluster::connect(config).context("cannot use the kubeconfig")?;
        Ok(Connection { cluster, url })
    }

    async fn find_config(&self) -> Result<kube::Config, KubeconfigError> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        if let Some(path) = &self.kubeconfig {
            let kubeconfig = Kubeconfig::read_from(path)?;
            return kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
        }

        let has_variable = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let wants_kubeconfig = self.context.is_some() || has_variable;
        if !wants_kubeconfig && let Ok(in_cluster) = kube::Config::incluster() {
            return Ok(in_cluster);
        }
        kube::Config::from_kubeconfig(&options).await
    }
}

/// A cluster, and its address for error messages.
pub struct Connection {
    pub cluster: Cluster,
    url: http::Uri,
}

impl Connection {
    /// Reads what is at a path of the API server, or `None` if nothing is.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ApiError> {
        match self.cluster.call(http::Method::GET, path, None).await {
            Ok(body) => serde_json::from_str(&body).map_err(|error| ApiError::Garbled(error.to_string())),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Fills the cache. Running the returned watches keeps it up to date.
    pub async fn load(&self, cache: &Cache, coverage: Coverage<'_>) -> anyhow::Result<Arc<Watches>> {
        let wanted = coverage.watches(&cache.settings, kinds::ALL);
        Watches::load(self.cluster.clone(), cache.engine.clone(), wanted)
            .await
            .map_err(|error| explain_load_error(error, coverage))
            .with_context(|| format!("cannot read the cluster at {}", self.url))
    }
}

/// Someone who looks at one namespace needs only the role `view`, not the operator's rights.
fn explain_load_error(error: LoadError, coverage: Coverage<'_>) -> anyhow::Error {
    if let LoadError::Forbidden(kinds) = &error
        && let Coverage::Namespace(namespace) = coverage
    {
        let kinds = kinds.join(", ");
        return anyhow!(
            "this user or ServiceAccount may not list {kinds} in namespace {namespace}; ask for the role `view` there"
        );
    }
    error.into()
}

/// Fails if a loaded cache shows no sign of an operator.
pub fn require_operator(cache: &Cache) -> anyhow::Result<()> {
    if !cache.read(installation::is_installed) {
        bail!("no operator is in namespace {}; name the proxies' namespace with -n", cache.settings.namespace);
    }
    Ok(())
}
