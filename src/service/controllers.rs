//! Runs the reconciler and the aggregator for as long as this replica holds the Lease.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use tailkeeper_engine::Writer;
use tailkeeper_engine::lease::{Elector, Leadership};
use tailkeeper_tailscale::api::Client;
use tokio_util::sync::CancellationToken;

use super::Service;
use crate::aggregator::{Aggregator, PROGRESS_DELAY};
use crate::cache::official;
use crate::controller::Kinds;
use crate::reconciler::Executor;
use crate::tailnet::Clients;

/// How long passes that are under way may take to finish, before the next leader is let in.
const FINISHING_TIME: Duration = Duration::from_secs(1);

/// How long the first lists do for a new leader.
const FRESHNESS: Duration = Duration::from_secs(2);

pub struct Controllers {
    pub kinds: Kinds,
    pub identity: String,
    pub aggregates: bool,
    /// About how often everything gets a pass, whether or not anything woke it.
    pub resync: Duration,
    /// The client of the operator's own tailnet, if the reconciler runs.
    pub tailnet: Option<Client>,
}

impl Controllers {
    pub(super) async fn run(self, service: &Service) -> anyhow::Result<()> {
        let Service { cluster, cache, health, shutdown, .. } = service;
        let (elector, metrics) =
            (Elector::new(cluster.client(), &cache.settings.namespace, &self.identity), &health.metrics);
        let clients = |own| Clients::new(Some(own), cluster.clone(), &cache.settings, metrics.call_observer());
        let clients = self.tailnet.clone().map(clients);
        let (leadership, stopped) = (elector.leadership(), CancellationToken::new());
        let started = Instant::now();
        let terms = async {
            let mut leads = leadership.watch();
            while shutdown.run_until_cancelled(leads.wait_for(|leads| *leads)).await.is_some_and(|led| led.is_ok()) {
                metrics.leader.set(1);
                tokio::select! {
                    () = self.lead_alone(service, &leadership, clients.clone(), started) => {}
                    _ = leads.wait_for(|leads| !leads) => {}
                    () = async { shutdown.cancelled().await; tokio::time::sleep(FINISHING_TIME).await } => {}
                }
                metrics.leader.set(0);
                metrics.standing_down.set(0);
                metrics.objects.clear();
            }
            stopped.cancel();
            Ok(())
        };
        tokio::try_join!(terms, elector.run(stopped.clone()))?;
        Ok(())
    }

    /// Leads whenever the official operator does not run: the two would undo each other's writes.
    async fn lead_alone(
        &self,
        service: &Service,
        leadership: &Leadership,
        clients: Option<Arc<Clients>>,
        started: Instant,
    ) {
        let rival = || service.cache.until(|view| official::running(view).cloned());
        loop {
            tokio::select! {
                biased;
                workload = rival() => tracing::warn!(
                    "not reconciling while the official operator runs as {workload:?}; scale it to 0 to hand over. Admission goes on"
                ),
                () = async {
                    // Our watches may be behind what the last leader wrote, which we would then undo.
                    if started.elapsed() > FRESHNESS {
                        service.watches.relist().await;
                    }
                    self.lead(service, leadership, clients.clone()).await;
                } => return,
            }
            let metrics = &service.health.metrics;
            metrics.standing_down.set(1);
            metrics.objects.clear();
            service.cache.until(|view| official::running(view).is_none().then_some(())).await;
            metrics.standing_down.set(0);
            tracing::info!("the official operator has stopped; reconciling");
        }
    }

    async fn lead(&self, service: &Service, leadership: &Leadership, clients: Option<Arc<Clients>>) {
        let (Service { cluster, cache, health, shutdown, .. }, leadership) = (service, leadership.clone());
        // Another replica may have led in the meantime.
        cache.engine.forget_all_facts();
        let writer = Writer::new(cluster.clone(), cache.engine.clone(), move || leadership.may_write());
        let executor =
            clients.map(|clients| Executor::new(cache, self.kinds, &writer, clients, health.metrics.clone()));
        let aggregator = self
            .aggregates
            .then(|| Aggregator::new(cache.clone(), self.kinds, writer, health.metrics.clone(), PROGRESS_DELAY));
        let executor = executor.map(|executor| executor.run(shutdown.clone(), self.resync));
        let aggregator = aggregator.map(|aggregator| aggregator.run(shutdown.clone(), self.resync));
        tokio::join!(OptionFuture::from(executor), OptionFuture::from(aggregator));
    }
}
