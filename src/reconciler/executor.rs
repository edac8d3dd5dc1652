//! Carries out plans, and retries them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tailkeeper_engine::{Pace, Trigger, Writer};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::Planned;
use crate::model::*;

/// How many passes may be under way at once on the API server alone, and as many again for each tailnet.
const LANE_WIDTH: usize = 16;
/// A fault that may pass by itself is reported once it has come this often in a row.
const PATIENCE: u32 = 4;

pub struct Executor {
    pub tools: Arc<Tools>,
    metrics: Arc<Metrics>,
    lanes: Mutex<HashMap<Option<TailnetName>, Arc<Semaphore>>>,
}

impl Executor {
    pub fn new(cache: &Arc<Cache>, writer: &Arc<Writer>, clients: Arc<Clients>, metrics: Arc<Metrics>) -> Arc<Self> {
        workload::files::note_all(cache);
        let (subscriber, cache, writer) = (super::subscribe(cache), cache.clone(), writer.clone());
        let tools = Tools { subscriber, cache, writer, clients, pending_keys: Default::default() };
        Arc::new(Self { tools: tools.into(), metrics, lanes: Mutex::default() })
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken, resync: Duration) {
        self.tools.subscriber.serve(&stop, resync, |subject, trigger| self.clone().pass(subject, trigger)).await;
    }

    pub async fn pass(self: Arc<Self>, subject: Subject, trigger: Trigger) {
        let pass = Pass { tools: self.tools.clone(), subject };
        let (Pass { subject, .. }, queue) = (&pass, &pass.subscriber.queue);
        let Some(mut planned) = Self::plan(&pass).await else { return };
        let lane = self.lane(&planned.plan);
        let mut permit = lane.try_acquire().ok();
        if permit.is_none() && !planned.plan.sequences.is_empty() {
            drop(planned);
            permit = lane.acquire().await.ok();
            let Some(afresh) = Self::plan(&pass).await else { return };
            planned = afresh;
        }
        let (Planned { mut plan, version, category }, started) = (planned, Instant::now());
        let has_update = plan.steps().any(|step| matches!(step, Step::Update(..)));
        // A warning that has been given, and whose Event has expired since, is no news.
        if trigger == Trigger::Resync && plan.steps().all(|step| matches!(step, Step::Warn(..))) {
            plan.sequences.clear();
        }
        let result = execute(&pass, plan.sequences).await;
        drop(permit);

        plan.recheck.into_iter().for_each(|delay| queue.recheck(subject, delay));
        let label = match result {
            Ok(()) => {
                queue.succeeded(subject);
                pass.pending_keys.release_unused(&pass);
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
    async fn plan(pass: &Pass) -> Option<Planned> {
        let planned =
            pass.subscriber.read(&pass.subject, |view| super::plan(&pass.cache.view(view), &pass.subject)).await;
        if planned.is_none() {
            pass.subscriber.queue.succeeded(&pass.subject);
            pass.pending_keys.release_unused(pass);
            pass.cache.engine.forget(&pass.subject);
            pass.cache.read(|view| pass.clients.prune(view));
        }
        planned
    }

    fn lane(&self, plan: &Plan) -> Arc<Semaphore> {
        let tailnet = plan.steps().find_map(|step| if let Step::Effect(it) = step { it.tailnet.clone() } else { None });
        let mut lanes = self.lanes.lock();
        lanes.retain(|_, lane| Arc::strong_count(lane) > 1);
        lanes.entry(tailnet).or_insert_with(|| Arc::new(Semaphore::new(LANE_WIDTH))).clone()
    }
}

async fn execute(pass: &Pass, sequences: Vec<Vec<Step>>) -> Result<(), StepError> {
    let mut first_failure = None;
    for sequence in sequences {
        for step in sequence {
            tracing::debug!(subject = %pass.subject, "{step}");
            match pass.take(step).await {
                Ok(()) => continue,
                Err(StepError::Stale) => return Err(first_failure.unwrap_or(StepError::Stale)),
                Err(failure) => first_failure.get_or_insert(failure),
            };
            break;
        }
    }
    first_failure.map_or(Ok(()), Err)
}
