//! Carries out plans, and retries them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;

use super::plan::Expected;
use super::replica::Mint;
use super::{Outcome, Plan, Step};
use crate::cache::{Follower, View};
use crate::cluster::Part;
use crate::metrics::Metrics;
use crate::tailnet::Client;
use crate::tailnets::{Access, Clients, TailnetName};
use crate::work::{Backoff, Pace, Subject};
use crate::writer::{Setback, Writer};

/// How many passes may be under way at once on the API server alone, and as many again for each tailnet.
const LANE_WIDTH: usize = 16;
/// A fault that may pass by itself is reported once it has come this often in a row.
const PATIENCE: u32 = 4;

pub struct Executor {
    pub writer: Arc<Writer>,
    pub(super) mint: Mint,
    pub(super) follower: Arc<Follower>,
    clients: Arc<Clients>,
    metrics: Arc<Metrics>,
    lanes: Mutex<HashMap<Option<TailnetName>, Arc<Semaphore>>>,
    backoffs: Mutex<HashMap<Subject, Backoff>>,
}

impl Executor {
    pub fn new(writer: Arc<Writer>, clients: Arc<Clients>, metrics: Arc<Metrics>) -> Arc<Self> {
        let follower = writer.cache.follow(super::roots);
        super::STANDING.iter().for_each(|subject| follower.queue.push(subject, Pace::Now));
        let (lanes, backoffs, mint) = Default::default();
        Arc::new(Self { writer, mint, follower, clients, metrics, lanes, backoffs })
    }

    /// Runs passes until `stop`, then lets those under way finish. Dropping the future ends them at once.
    pub async fn run(self: Arc<Self>, stop: tokio_util::sync::CancellationToken) {
        self.follower.queue.serve(&stop, |subject| self.clone().pass(subject)).await;
    }

    /// The API client of a tailnet, for as long as we lead.
    pub fn tailnet(&self, access: &Access) -> Result<Client, Setback> {
        self.writer.check_leadership()?;
        Ok(self.clients.get(access)?)
    }

    async fn pass(self: Arc<Self>, subject: Subject) {
        let cache = &self.writer.cache;
        let look = |view: &View| (super::plan(view, &subject), Outcome::edition(view, &subject));
        let (mut plan, mut edition) = cache.read_for(&self.follower, &subject, look).await;
        let lane = self.lane(&plan);
        let mut permit = lane.try_acquire().ok();
        if permit.is_none() && !plan.sequences.is_empty() {
            drop(plan);
            permit = lane.acquire().await.ok();
            (plan, edition) = cache.read_for(&self.follower, &subject, look).await;
        }
        let started = Instant::now();
        let setback = self.execute(&subject, &plan).await.err();
        drop(permit);

        let result = match &setback {
            None => "ok",
            Some(Setback::Stale) => "conflict",
            Some(Setback::Failed { .. }) => "error",
        };
        self.metrics.pass(subject.category(), result, started.elapsed());
        plan.recheck.into_iter().for_each(|delay| self.follower.queue.push(&subject, Pace::After(delay)));
        let Some(setback) = setback else {
            self.backoffs.lock().remove(&subject);
            self.mint.release_unused(&self, &subject);
            // An update that the API server made nothing of wakes nobody, yet the steps that waited for it are due.
            if plan.steps().any(|step| matches!(step, Step::Update { .. })) {
                self.follower.queue.push(&subject, Pace::Batched);
            }
            return Outcome::record(cache, &subject, edition, plan.problem);
        };
        let (mut delay, failures) = {
            let mut backoffs = self.backoffs.lock();
            let backoff = backoffs.entry(subject.clone()).or_default();
            (backoff.fail(), backoff.failures())
        };
        if let Setback::Failed { problem, is_transient, retry_after } = setback {
            delay = delay.max(retry_after.unwrap_or_default());
            if !is_transient || failures >= PATIENCE {
                Outcome::record(cache, &subject, edition, Some(problem));
            }
        }
        self.follower.queue.push(&subject, Pace::After(delay));
    }

    fn lane(&self, plan: &Plan) -> Arc<Semaphore> {
        let tailnet = plan.steps().find_map(|step| match step {
            Step::Effect(effect) => effect.tailnet(),
            _ => None,
        });
        self.lanes.lock().entry(tailnet.cloned()).or_insert_with(|| Arc::new(Semaphore::new(LANE_WIDTH))).clone()
    }

    async fn execute(&self, subject: &Subject, plan: &Plan) -> Result<(), Setback> {
        let mut first_failure = None;
        for sequence in &plan.sequences {
            for step in sequence {
                tracing::debug!(%subject, "{step}");
                match self.take(step).await {
                    Ok(()) => continue,
                    Err(Setback::Stale) => return Err(first_failure.unwrap_or(Setback::Stale)),
                    Err(failure) => first_failure.get_or_insert(failure),
                };
                break;
            }
        }
        first_failure.map_or(Ok(()), Err)
    }

    pub(super) async fn take(&self, step: &Step) -> Result<(), Setback> {
        let writer = &self.writer;
        // What the API server made of our write counts as satisfying it, so we never fight a mutating webhook.
        match step {
            Step::Create { name, child } => {
                writer
                    .create(child.kind, name, &child.manifest())
                    .await?
                    .inspect(|made| made.note_satisfies(child.hash()));
            }
            Step::Update { live, patch, hash } => {
                writer.patch(live, Part::Main, patch.clone()).await?.inspect(|updated| updated.note_satisfies(*hash));
            }
            Step::Edit { live, part, patch } => drop(writer.patch(live, *part, patch.clone()).await?),
            Step::Annotate { live, annotations } => {
                writer
                    .patch_any_version(live, Part::Main, json!({ "metadata": { "annotations": annotations } }))
                    .await?;
            }
            Step::Delete(live) => writer.delete(live).await?,
            Step::Confirm { kind, name, expected } => {
                let is_confirmed = match (expected, writer.refresh(*kind, name).await?) {
                    (Expected::Absent, found) => found.is_none(),
                    (Expected::Unchanged(seen), found) => {
                        found.is_some_and(|found| found.meta.resource_version == seen.meta.resource_version)
                    }
                    (Expected::Unedited(seen), found) => found.is_some_and(|found| found.is_edition_of(seen)),
                };
                if !is_confirmed {
                    return Err(Setback::Stale);
                }
            }
            Step::Notify { about, notice } => writer.notify(about, notice).await,
            Step::Effect(effect) => effect.run(self).await?,
        }
        Ok(())
    }
}
