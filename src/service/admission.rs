//! Runs the webhook on the cache.

use std::sync::Arc;
use std::time::Duration;

use tailkeeper_certs::Certificates;
use tailkeeper_rules::Lookup;
use tailkeeper_webhook::{Admission, Endpoint, Host, Mode, Observation};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::Service;
use crate::cache::Cache;
use crate::metrics::Metrics;

/// The admission webhook, which every replica serves.
pub struct Webhook {
    pub listener: TcpListener,
    pub certificates: Certificates,
    pub mode: Mode,
    /// How long new connections are still taken after the signal to stop.
    pub drain: Duration,
}

impl Webhook {
    /// Serves until shutdown, and then for the drain period. The certificates are renewed for as long as it serves.
    pub async fn run(self, service: &Service) -> anyhow::Result<()> {
        let host = CacheHost { cache: service.cache.clone(), metrics: service.health.metrics.clone() };
        let admission =
            Admission { settings: service.cache.settings.rules.clone(), mode: self.mode, host: Arc::new(host) };
        let stop_accepting = CancellationToken::new();
        let server_stopped = CancellationToken::new();

        let drain_on_shutdown = async {
            service.shutdown.cancelled().await;
            tokio::time::sleep(self.drain).await;
            stop_accepting.cancel();
            Ok(())
        };
        let serve = async {
            let resolver = self.certificates.resolver();
            tailkeeper_webhook::serve(self.listener, resolver, admission, stop_accepting.clone()).await;
            server_stopped.cancel();
            Ok(())
        };
        let renew_certificates = self.certificates.run(server_stopped.clone());
        tokio::try_join!(drain_on_shutdown, serve, renew_certificates)?;
        Ok(())
    }
}

/// Gives the webhook the cache to look things up in, and the metrics to report to.
struct CacheHost {
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
}

impl Host for CacheHost {
    fn with_lookup(&self, judge: &mut dyn FnMut(&dyn Lookup)) {
        self.cache.read(|view| judge(view));
    }

    fn observe(&self, review: &Observation) {
        // An object that passes through both endpoints counts once.
        if review.endpoint != Endpoint::Validate && review.kind.is_some() {
            return;
        }
        let kind = review.kind.map_or("other", |kind| kind.as_str());
        self.metrics.review(kind, review.outcome.as_str(), review.latency);
        for finding in review.findings {
            self.metrics.finding(finding.rule.as_str(), finding.verdict.as_str(), review.latency);
        }
    }
}
