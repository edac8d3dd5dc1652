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
use crate::cache::{View, official};
use crate::controller::Kinds;
use crate::reconciler::Executor;
use crate::tailnet::Clients;

/// How long passes that are under way at shutdown may take to finish, before the Lease is released.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(1);

/// A replica that starts to reconcile later than this after its first lists must list everything again.
const MAX_AGE_OF_FIRST_LISTS: Duration = Duration::from_secs(2);

/// The reconciler and the aggregator, which only the leader runs.
pub struct Controllers {
    pub kinds: Kinds,
    /// This replica's name in the Lease.
    pub identity: String,
    /// Whether the aggregator runs.
    pub aggregates: bool,
    /// About how often everything gets a pass, whether or not anything woke it.
    pub resync: Duration,
    /// The client of the operator's own tailnet. Without one, the reconciler does not run.
    pub own_tailnet: Option<Client>,
}

impl Controllers {
    /// Takes part in the leader election until shutdown.
    pub(super) async fn run(self, service: &Service) -> anyhow::Result<()> {
        let Service { cluster, cache, health, .. } = service;
        let elector = Elector::new(cluster.client(), &cache.settings.namespace, &self.identity);
        let clients = self
            .own_tailnet
            .clone()
            .map(|own_tailnet| Clients::new(Some(own_tailnet), cluster.clone(), cache, health.metrics.call_observer()));
        let candidate = Candidate {
            controllers: self,
            service,
            leadership: elector.leadership(),
            clients,
            started: Instant::now(),
        };

        // The elector keeps the Lease until the controllers have stopped writing.
        let controllers_stopped = CancellationToken::new();
        let run_controllers = async {
            candidate.lead_whenever_elected().await;
            controllers_stopped.cancel();
            Ok(())
        };
        tokio::try_join!(run_controllers, elector.run(controllers_stopped.clone()))?;
        Ok(())
    }
}

/// This replica in the leader election, with what it keeps from one term as leader to the next.
struct Candidate<'a> {
    controllers: Controllers,
    service: &'a Service,
    leadership: Leadership,
    /// `None` if the reconciler does not run.
    clients: Option<Arc<Clients>>,
    started: Instant,
}

impl Candidate<'_> {
    /// Starts the controllers each time the Lease is won, and stops them when it is lost. Returns at shutdown.
    async fn lead_whenever_elected(&self) {
        let shutdown = &self.service.shutdown;
        let metrics = &self.service.health.metrics;
        let mut is_leader = self.leadership.watch();
        loop {
            let elected = is_leader.wait_for(|is_leader| *is_leader);
            let Some(Ok(_)) = shutdown.run_until_cancelled(elected).await else { return };

            metrics.leader.set(1);
            let grace_period_over = async {
                shutdown.cancelled().await;
                tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await;
            };
            tokio::select! {
                () = self.run_unless_official_operator_runs() => {}
                _lease_lost = is_leader.wait_for(|is_leader| !is_leader) => {}
                () = grace_period_over => {}
            }
            metrics.leader.set(0);
            metrics.standing_down.set(0);
            metrics.objects.clear();
        }
    }

    /// Runs the controllers, and pauses them while the official operator runs: the two would undo each other's writes.
    async fn run_unless_official_operator_runs(&self) {
        loop {
            let official_operator_runs = self.service.cache.until(|view| official::running(view).cloned());
            let workload = tokio::select! {
                // The official operator is looked for first, so that nothing is written if it already runs.
                biased;
                workload = official_operator_runs => workload,
                () = self.run_controllers() => return,
            };
            tracing::warn!(
                "not reconciling while the official operator runs as {workload:?}; scale it to 0 to hand over. The \
                 admission webhook keeps running"
            );
            self.wait_for_official_operator_to_stop().await;
            tracing::info!("the official operator has stopped; reconciling");
        }
    }

    async fn wait_for_official_operator_to_stop(&self) {
        let metrics = &self.service.health.metrics;
        metrics.standing_down.set(1);
        metrics.objects.clear();
        let has_stopped = |view: &View| match official::running(view) {
            Some(_) => None,
            None => Some(()),
        };
        self.service.cache.until(has_stopped).await;
        metrics.standing_down.set(0);
    }

    /// Runs the reconciler and the aggregator, or the one that is enabled, until shutdown.
    async fn run_controllers(&self) {
        let Service { cluster, cache, watches, health, shutdown } = self.service;
        let Controllers { kinds, aggregates, resync, .. } = self.controllers;

        // Our watches may be behind what the last leader wrote, which we would then undo.
        if self.started.elapsed() > MAX_AGE_OF_FIRST_LISTS {
            watches.relist().await;
        }
        // Another replica may have led since these facts were recorded.
        cache.engine.forget_all_facts();

        let leadership = self.leadership.clone();
        let writer = Writer::new(cluster.clone(), cache.engine.clone(), move || leadership.may_write());
        let mut reconciler = None;
        if let Some(clients) = &self.clients {
            let executor = Executor::new(cache, kinds, &writer, clients.clone(), health.metrics.clone());
            reconciler = Some(executor.run(shutdown.clone(), resync));
        }
        let mut aggregator = None;
        if aggregates {
            let status_writer = Aggregator::new(cache.clone(), kinds, writer, health.metrics.clone(), PROGRESS_DELAY);
            aggregator = Some(status_writer.run(shutdown.clone(), resync));
        }
        tokio::join!(OptionFuture::from(reconciler), OptionFuture::from(aggregator));
    }
}
