//! Carries out plans, and retries them.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tailkeeper_engine::{Flow, Pace, Trigger, Writer};
use tokio_util::sync::CancellationToken;

use super::permits::{Backend, Permit, Permits};
use super::planner::{self, Planned};
use crate::apply::{Context, Pass, Step, StepError};
use crate::base::{Cause, Subject};
use crate::cache::{Cache, LastPass};
use crate::controller::Kinds;
use crate::metrics::{Metrics, Outcome};
use crate::tailnet::Clients;
use crate::{replica, workload};

/// How often a pass that waits for a tailnet's permit does what it can without one.
const PARTIAL_PASS_INTERVAL: Duration = Duration::from_secs(2);
/// How often a pass looks whether the cache has been listed again in full.
const RELIST_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// A fault that may pass by itself is reported once it has come this often in a row.
const FAILURES_BEFORE_REPORTING: u32 = 4;

pub struct Executor {
    pub context: Arc<Context>,
    kinds: Kinds,
    metrics: Arc<Metrics>,
    permits: Permits,
}

impl Executor {
    pub fn new(
        cache: &Arc<Cache>,
        kinds: Kinds,
        writer: &Arc<Writer>,
        clients: Arc<Clients>,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        workload::files::record_initial_files(cache);
        let context = Context {
            subscriber: planner::subscribe(cache, kinds),
            cache: cache.clone(),
            writer: writer.clone(),
            clients,
            pending_keys: Default::default(),
            recent_writes: Default::default(),
        };
        Arc::new(Self { context: context.into(), kinds, metrics, permits: Permits::default() })
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken, resync: Duration) {
        self.context.subscriber.serve(&stop, resync, |subject, trigger| self.clone().pass(subject, trigger)).await;
    }

    /// Plans, gets a permit, and takes the plan's steps. After waiting for a permit, it plans again.
    ///
    /// Thousands may wait at once, so all that is not needed meanwhile is dropped or boxed.
    pub async fn pass(self: Arc<Self>, subject: Subject, trigger: Trigger) {
        let pass = Pass { context: self.context.clone(), subject };
        let mut permit: Option<Permit> = None;
        while let Some(planned) = self.plan(&pass).await {
            let backend = Backend::of_plan(&planned.plan);
            // The new plan may call a tailnet that the one before did not.
            if !permit.as_ref().is_some_and(|permit| permit.allows(&backend)) {
                permit = self.permits.try_acquire(&backend);
            }
            if permit.is_some() || planned.plan.sequences.is_empty() {
                return Box::pin(self.carry_out(&pass, planned, trigger)).await;
            }

            drop(planned);
            let flow = pass.subscriber.queue.flow(&pass.subject);
            permit = match &backend {
                Backend::ApiServer => Some(self.permits.acquire(&backend, &flow).await),
                Backend::Tailnet(_) => Box::pin(self.wait_for_tailnet(&backend, &flow, &pass)).await,
            };
        }
    }

    /// Takes the plan's steps, then requeues the subject and records how that went.
    async fn carry_out(&self, pass: &Pass, planned: Box<Planned>, trigger: Trigger) {
        let Planned { mut plan, version, category } = *planned;
        let subject = &pass.subject;
        let queue = &pass.subscriber.queue;
        let started = Instant::now();

        // A warning that has been given, and whose Event has expired since, is not repeated.
        if trigger == Trigger::Resync && plan.steps().all(|step| matches!(step, Step::Warn(..))) {
            plan.sequences.clear();
        }
        let has_update = plan.steps().any(|step| matches!(step, Step::Update(..)));
        let result = pass.take_all(plan.sequences).await;
        if let Some(interval) = plan.min_interval {
            queue.hold_back(subject, interval);
        }
        if let Some(delay) = plan.recheck {
            queue.recheck(subject, delay);
        }

        let outcome = match result {
            Ok(()) => {
                // A pass that only waited says nothing of the write that has been failing.
                if plan.problem.as_ref().is_none_or(|problem| problem.cause != Cause::Progressing) {
                    queue.succeeded(subject);
                }
                replica::mint::revoke_unused_keys(pass);
                // A patch that changes nothing causes no watch event. Requeue, as pruning waits for a pass with no writes.
                if has_update {
                    queue.push(subject, Pace::Batched, Trigger::Timer);
                }
                LastPass::record(&pass.cache, subject, version, plan.problem);
                Outcome::Ok
            }
            Err(StepError::Stale) => {
                queue.retry(subject, Duration::ZERO);
                Outcome::Conflict
            }
            Err(StepError::Failed { problem, is_transient, retry_after }) => {
                let failures = queue.retry(subject, retry_after.unwrap_or_default());
                if !is_transient || failures >= FAILURES_BEFORE_REPORTING {
                    LastPass::record(&pass.cache, subject, version, Some(problem));
                }
                Outcome::Error
            }
        };
        self.metrics.pass(category, outcome, started.elapsed());
    }

    /// `None` if the subject is gone, and with it all that was kept for it.
    async fn plan(&self, pass: &Pass) -> Option<Box<Planned>> {
        loop {
            // After an outage, some kinds may be listed again and others not. No plan may rest on that mix.
            let mut is_partly_relisted = false;
            let read = pass.subscriber.read(&pass.subject, |view| {
                is_partly_relisted = view.is_partly_relisted();
                if is_partly_relisted {
                    return None;
                }
                planner::plan(&pass.cache.view(view), self.kinds, &pass.subject).map(Box::new)
            });
            if let Some(planned) = read.await {
                return Some(planned);
            }
            if !is_partly_relisted {
                forget(pass);
                return None;
            }
            tokio::time::sleep(RELIST_CHECK_INTERVAL).await;
        }
    }

    /// While a tailnet has no permit free, all that comes before a call to it is done anyway, such as closing Funnel.
    ///
    /// It gives up if the subject goes meanwhile.
    async fn wait_for_tailnet(&self, tailnet: &Backend, flow: &Flow, pass: &Pass) -> Option<Permit> {
        // Made once, so that it keeps its place in the line.
        let mut permit = pin!(self.permits.acquire(tailnet, flow));
        let mut has_run_partly = false;
        loop {
            if let Ok(permit) = tokio::time::timeout(PARTIAL_PASS_INTERVAL, &mut permit).await {
                return Some(permit);
            }
            let was_woken = pass.subscriber.queue.take_wake_up(&pass.subject);
            if has_run_partly && !was_woken {
                continue;
            }
            has_run_partly = true;

            let _permit = self.permits.acquire(&Backend::ApiServer, flow).await;
            let mut sequences = self.plan(pass).await?.plan.sequences;
            for steps in &mut sequences {
                if let Some(first_call) = steps.iter().position(|step| Backend::of_step(step) != Backend::ApiServer) {
                    steps.truncate(first_call);
                }
            }
            // Whatever fails here is tried again with the rest.
            let _ = Box::pin(pass.take_all(sequences)).await;
        }
    }
}

/// Drops all that was kept for a subject that is gone.
fn forget(pass: &Pass) {
    pass.subscriber.queue.succeeded(&pass.subject);
    replica::mint::revoke_unused_keys(pass);
    pass.cache.engine.forget(&pass.subject);
    pass.cache.read(|view| pass.clients.prune(view));
}
