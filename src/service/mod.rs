//! The running operator: its parts, their health, and the order in which they stop.

mod admission;
mod controllers;
pub mod header_filter;
mod health;

pub use admission::Webhook;
pub use controllers::Controllers;
pub use health::Health;

use std::sync::Arc;

use anyhow::{Context, bail};
use futures::future::OptionFuture;
use tailkeeper_engine::{Cluster, Watches};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cache::Cache;

pub struct Service {
    pub cluster: Cluster,
    pub cache: Arc<Cache>,
    pub watches: Arc<Watches>,
    pub health: Arc<Health>,
    pub shutdown: CancellationToken,
}

impl Service {
    /// Returns once both parts have stopped, or as soon as one cannot go on.
    pub async fn run(self, webhook: Option<Webhook>, controllers: Option<Controllers>) -> anyhow::Result<()> {
        self.health.parts.get_or_init(|| health::Parts {
            cache: self.cache.clone(),
            watches: self.watches.clone(),
            certificates: webhook.as_ref().map(|webhook| webhook.certificates.clone()),
            shutdown: self.shutdown.clone(),
        });
        tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = self.cache.settings.namespace, "started");
        let admit = async { OptionFuture::from(webhook.map(|webhook| webhook.run(&self))).await.transpose() };
        let control =
            async { OptionFuture::from(controllers.map(|controllers| controllers.run(&self))).await.transpose() };
        tokio::select! {
            stopped = async { tokio::try_join!(admit, control) } => stopped.map(drop),
            () = self.watches.clone().run() => bail!("a watch crashed; please report this"),
        }
    }
}

/// A token that the first SIGTERM or SIGINT cancels. The second ends the process.
pub fn on_signal() -> anyhow::Result<CancellationToken> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let shutdown = CancellationToken::new();
    let token = shutdown.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            if token.is_cancelled() {
                std::process::exit(130);
            }
            token.cancel();
        }
    });
    Ok(shutdown)
}
