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

pub struct Webhook {
    pub listener: TcpListener,
    pub certificates: Certificates,
    pub mode: Mode,
    /// How long new connections are still taken after the signal to stop.
    pub drain: Duration,
}

impl Webhook {
    pub async fn run(self, service: &Service) -> anyhow::Result<()> {
        let host = CacheHost { cache: service.cache.clone(), metrics: service.health.metrics.clone() };
        let admission =
            Admission { settings: service.cache.settings.rules.clone(), mode: self.mode, host: Arc::new(host) };
        let (closing, closed) = (CancellationToken::new(), CancellationToken::new());
        let close = async {
            service.shutdown.cancelled().await;
            tokio::time::sleep(self.drain).await;
            closing.cancel();
            Ok(())
        };
        let serve = async {
            tailkeeper_webhook::serve(self.listener, self.certificates.resolver(), admission, closing.clone()).await;
            closed.cancel();
            Ok(())
        };
        tokio::try_join!(close, serve, self.certificates.run(closed.clone()))?;
        Ok(())
    }
}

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
        if review.endpoint == Endpoint::Validate || review.kind.is_none() {
            self.metrics.review(
                review.kind.map_or("other", |kind| kind.as_str()),
                review.outcome.as_str(),
                review.latency,
            );
            review.findings.iter().for_each(|finding| {
                self.metrics.finding(finding.rule.as_str(), finding.verdict.as_str(), review.latency)
            });
        }
    }
}
