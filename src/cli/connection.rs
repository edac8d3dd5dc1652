//! Finds the cluster, and loads a cache from it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use tailkeeper_api::installation::{OWN_NAMESPACE, STORE};
use tailkeeper_engine::{Cluster, Kind, LoadError, Name, Watches};

use crate::base::Settings;
use crate::cache::Cache;
use crate::ingest::{self, Coverage};
use crate::kinds;
use crate::records::installation;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ConnectionArgs {
    /// The kubeconfig file [default: $KUBECONFIG, the Pod's ServiceAccount, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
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
    /// An empty cache for a command. If the settings name no namespace for the operator itself, the cluster is asked.
    pub async fn new_cache(&self, mut settings: Settings) -> Arc<Cache> {
        settings.is_command = true;
        if !settings.has_own_namespace()
            && let Some(recorded) = self.recorded_own_namespace(&settings.namespace).await
        {
            settings.own_namespace = recorded;
        }
        ingest::new_cache(settings, kinds::ALL)
    }

    /// The operator's own namespace, as it has recorded it in the proxies' namespace.
    async fn recorded_own_namespace(&self, proxy_namespace: &str) -> Option<String> {
        let path = Kind::CONFIG_MAP.path(&Name::new(proxy_namespace, STORE));
        // If the cluster cannot be read, loading the cache will say why.
        let response = self.cluster.call(http::Method::GET, &path, None).await.ok()?;
        let config_map: serde_json::Value = serde_json::from_str(&response).ok()?;
        config_map["data"][OWN_NAMESPACE].as_str().map(str::to_owned)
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
        return anyhow!("this account may not list {kinds} in namespace {namespace}; ask for the role `view` there");
    }
    error.into()
}

/// Fails if a loaded cache shows no sign of an operator.
pub fn require_operator(cache: &Cache) -> anyhow::Result<()> {
    if !cache.read(installation::is_installed) {
        bail!("no operator is in namespace {}; name the operator's with -n", cache.settings.namespace);
    }
    Ok(())
}
