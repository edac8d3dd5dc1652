//! Finds the cluster.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tailkeeper_api::installation::{OWN_NAMESPACE, STORE};
use tailkeeper_engine::{Cluster, LoadError, Watches};
use tailkeeper_engine::{Kind, Name};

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

pub struct Connection {
    pub cluster: Cluster,
    url: http::Uri,
}

impl ConnectionArgs {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let is_named = self.context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let config = match (&self.kubeconfig, kube::Config::incluster()) {
            (Some(path), _) => {
                async { kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await }.await
            }
            (None, Ok(in_cluster)) if !is_named => Ok(in_cluster),
            (None, _) => kube::Config::from_kubeconfig(&options).await,
        };
        // Only the first line: a parser goes on to quote the file, which holds credentials.
        let config = config.map_err(|error| {
            let why = error.to_string();
            anyhow!(
                "cannot find a cluster: {}. Set KUBECONFIG, or run in a Pod",
                why.lines().next().unwrap_or_default()
            )
        })?;
        let url = config.cluster_url.clone();
        Ok(Connection { cluster: Cluster::connect(config).context("cannot use the kubeconfig")?, url })
    }
}

/// Fails if a loaded cache shows no sign of an operator.
pub fn require_operator(cache: &Cache) -> anyhow::Result<()> {
    if !cache.read(installation::is_here) {
        bail!("no operator is in namespace {}; name the operator's with -n", cache.settings.namespace);
    }
    Ok(())
}

impl Connection {
    /// An empty cache for a command, which need not be told where the operator keeps its own Secrets.
    pub async fn cache(&self, mut settings: Settings) -> Arc<Cache> {
        if !settings.has_own_namespace() {
            let path = Kind::CONFIG_MAP.path(&Name::new(&settings.namespace, STORE));
            // Loading the cache says why, if the cluster cannot be read.
            let store = self.cluster.call(http::Method::GET, &path, None).await.unwrap_or_default();
            let store: serde_json::Value = serde_json::from_str(&store).unwrap_or_default();
            store["data"][OWN_NAMESPACE].as_str().inspect(|own| settings.own_namespace = own.to_string());
        }
        ingest::new_cache(settings, kinds::ALL)
    }

    /// Fills the cache.
    pub async fn load(&self, cache: &Cache, coverage: Coverage<'_>) -> anyhow::Result<Arc<Watches>> {
        let watches =
            Watches::load(self.cluster.clone(), cache.engine.clone(), coverage.watches(&cache.settings, kinds::ALL))
                .await;
        let watches = watches.map_err(|error| match (error, coverage) {
            (LoadError::Forbidden(kinds), Coverage::Namespace(namespace)) => {
                anyhow!(
                    "this account may not list {} in namespace {namespace}; ask for the role `view` there",
                    kinds.join(", ")
                )
            }
            (error, _) => error.into(),
        });
        watches.with_context(|| format!("cannot read the cluster at {}", self.url))
    }
}
