//! Carries out plans, and retries them.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tailkeeper_engine::{Pace, Trigger, Writer};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::Planned;
use super::burst::Burst;
use crate::model::*;

/// How many passes may be under way at once on the API server alone, and as many again for each tailnet.
const LANE_WIDTH: usize = 16;
const LANE_PATIENCE: Duration = Duration::from_secs(2);
const TORN_RECHECK: Duration = Duration::from_millis(200);
/// A fault that may pass by itself is reported once it has come this often in a row.
const PATIENCE: u32 = 4;

pub struct Executor {
    pub tools: Arc<Tools>,
    metrics: Arc<Metrics>,
    burst: Burst,
    lanes: Mutex<HashMap<Option<TailnetName>, Arc<Semaphore>>>,
}

impl Executor {
    pub fn new(cache: &Arc<Cache>, writer: &Arc<Writer>, clients: Arc<Clients>, metrics: Arc<Metrics>) -> Arc<Self> {
        workload::files::note_all(cache);
        let (subscriber, cache, writer) = (super::subscribe(cache), cache.clone(), writer.clone());
        let tools = Tools {
            subscriber,
            cache,
            writer,
            clients,
            pending_keys: Default::default(),
            recent_writes: Default::default(),
        };
        Arc::new(Self { tools: tools.into(), metrics, burst: Burst::default(), lanes: Mutex::default() })
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken, resync: Duration) {
        self.tools
            .subscriber
            .serve(&stop, resync, |subject, trigger| self.clone().pass_in_turn(subject, trigger))
            .await;
    }

    async fn pass_in_turn(self: Arc<Self>, subject: Subject, trigger: Trigger) {
        if matches!((&subject, &trigger), (Subject::Parent(..), Trigger::Change(..)))
            && !self.tools.subscriber.knows(&subject)
        {
            self.burst.wait_out().await;
        }
        self.pass(subject, trigger).await;
    }

    /// Thousands may wait for a lane at once, so all that is not needed meanwhile is boxed.
    pub async fn pass(self: Arc<Self>, subject: Subject, trigger: Trigger) {
        let pass = Pass { tools: self.tools.clone(), subject };
        let Some(planned) = Self::plan(&pass).await else { return };
        let lane = self.lane(planned.plan.steps().find_map(tailnet_of));
        let permit = lane.try_acquire().ok();
        if permit.is_some() || planned.plan.sequences.is_empty() {
            return Box::pin(self.carry_out(&pass, planned, trigger, permit)).await;
        }
        let calls_tailnet = planned.plan.steps().any(|step| tailnet_of(step).is_some());
        drop(planned);
        let permit =
            if calls_tailnet { Box::pin(self.wait_for(&lane, &pass)).await } else { lane.acquire().await.ok() };
        let Some(afresh) = Self::plan(&pass).await else { return };
        Box::pin(self.carry_out(&pass, afresh, trigger, permit)).await;
    }

    async fn carry_out(
        &self,
        pass: &Pass,
        planned: Box<Planned>,
        trigger: Trigger,
        permit: Option<SemaphorePermit<'_>>,
    ) {
        let (subject, queue) = (&pass.subject, &pass.subscriber.queue);
        let (Planned { mut plan, version, category }, started) = (*planned, Instant::now());
        let has_update = plan.steps().any(|step| matches!(step, Step::Update(..)));
        // A warning that has been given, and whose Event has expired since, is no news.
        if trigger == Trigger::Resync && plan.steps().all(|step| matches!(step, Step::Warn(..))) {
            plan.sequences.clear();
        }
        let result = pass.take_all(plan.sequences).await;
        drop(permit);

        plan.recheck.into_iter().for_each(|delay| queue.recheck(subject, delay));
        let label = match result {
            Ok(()) => {
                // A pass that only waited says nothing of the write that has been failing.
                if plan.problem.as_ref().is_none_or(|problem| problem.cause != Cause::Progressing) {
                    queue.succeeded(subject);
                }
                pass.pending_keys.release_unused(pass);
                // An update that the API server made nothing of wakes nobody, yet the steps that waited for it are due.
                if has_update {
                    queue.push(subject, Pace::Batched, Trigger::Timer);
                }
                LastPass::record(&pass.cache, subject, version, plan.problem);
                "ok"
            }
            Err(StepError::Stale) => {
                queue.retry(subject, Duration::ZERO);
                "conflict"
            }
            Err(StepError::Failed { problem, is_transient, retry_after }) => {
                if queue.retry(subject, retry_after.unwrap_or_default()) >= PATIENCE || !is_transient {
                    LastPass::record(&pass.cache, subject, version, Some(problem));
                }
                "error"
            }
        };
        self.metrics.pass(category, label, started.elapsed());
    }

    /// A subject that is gone takes with it all that was kept for it.
    async fn plan(pass: &Pass) -> Option<Box<Planned>> {
        let planned = loop {
            let mut is_torn = false;
            let plan = |view: &tailkeeper_engine::View| {
                is_torn = view.is_torn();
                (!is_torn).then(|| super::plan(&pass.cache.view(view), &pass.subject))?.map(Box::new)
            };
            match pass.subscriber.read(&pass.subject, plan).await {
                _ if is_torn => tokio::time::sleep(TORN_RECHECK).await,
                planned => break planned,
            }
        };
        if planned.is_none() {
            pass.subscriber.queue.succeeded(&pass.subject);
            pass.pending_keys.release_unused(pass);
            pass.cache.engine.forget(&pass.subject);
            pass.cache.read(|view| pass.clients.prune(view));
        }
        planned
    }

    /// While a tailnet's lane stays full, all that comes before a call to it is done anyway, such as closing Funnel.
    async fn wait_for<'a>(&self, lane: &'a Semaphore, pass: &Pass) -> Option<SemaphorePermit<'a>> {
        let (mut turn, mut is_due) = (pin!(lane.acquire()), true);
        loop {
            if let Ok(permit) = tokio::time::timeout(LANE_PATIENCE, &mut turn).await {
                return permit.ok();
            }
            if pass.subscriber.queue.take_wake_up(&pass.subject) | std::mem::take(&mut is_due) {
                let local = self.lane(None);
                let _permit = local.acquire().await;
                let mut sequences = Self::plan(pass).await?.plan.sequences;
                for steps in &mut sequences {
                    steps.truncate(steps.iter().position(|step| tailnet_of(step).is_some()).unwrap_or(usize::MAX));
                }
                // Whatever fails here is tried again with the rest.
                Box::pin(pass.take_all(sequences)).await.ok();
            }
        }
    }

    fn lane(&self, tailnet: Option<&TailnetName>) -> Arc<Semaphore> {
        let mut lanes = self.lanes.lock();
        lanes.retain(|_, lane| Arc::strong_count(lane) > 1);
        lanes.entry(tailnet.cloned()).or_insert_with(|| Arc::new(Semaphore::new(LANE_WIDTH))).clone()
    }
}

fn tailnet_of(step: &Step) -> Option<&TailnetName> {
    if let Step::Effect(effect) = step { effect.tailnet.as_ref() } else { None }
}
