//! The running operator: its parts, their health, and the order in which they stop.

mod admission;
mod controllers;
pub mod header_filter;
mod health;
mod signals;

pub use admission::Webhook;
pub use controllers::Controllers;
pub use health::Health;
pub use signals::shutdown_on_signal;

use std::sync::Arc;

use anyhow::bail;
use tailkeeper_engine::{Cluster, Watches};
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;

/// What the webhook and the controllers share.
pub struct Service {
    pub cluster: Cluster,
    pub cache: Arc<Cache>,
    pub watches: Arc<Watches>,
    pub health: Arc<Health>,
    pub shutdown: CancellationToken,
}

impl Service {
    /// Returns once the webhook and the controllers have both stopped, or as soon as one cannot go on.
    pub async fn run(self, webhook: Option<Webhook>, controllers: Option<Controllers>) -> anyhow::Result<()> {
        self.health.running.get_or_init(|| health::Running {
            cache: self.cache.clone(),
            watches: self.watches.clone(),
            certificates: webhook.as_ref().map(|webhook| webhook.certificates.clone()),
            shutdown: self.shutdown.clone(),
        });
        tracing::info!(version = tailkeeper_api::VERSION, namespace = self.cache.settings.namespace, "started");

        let run_webhook = async {
            match webhook {
                Some(webhook) => webhook.run(&self).await,
                None => Ok(()),
            }
        };
        let run_controllers = async {
            match controllers {
                Some(controllers) => controllers.run(&self).await,
                None => Ok(()),
            }
        };
        let run_both = async {
            tokio::try_join!(run_webhook, run_controllers)?;
            Ok(())
        };
        tokio::select! {
            result = run_both => result,
            () = self.watches.clone().run() => bail!("a watch crashed; please report this"),
        }
    }
}
