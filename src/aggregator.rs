//! The loop that writes all status. Each report is a pure function of the cache and the facts, so none waits
//! for the Tailscale API.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use tailkeeper_engine::{Subscriber, Trigger, WriteError, Writer};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::model::records::failure;
use crate::model::*;

const CONCURRENT_WRITES: usize = 16;
/// How long mere narration steps back for other writes, at a time and in all. In a burst, most of it is never needed.
const NARRATION_PAUSE: Duration = Duration::from_millis(300);
const NARRATION_LIMIT: Duration = Duration::from_secs(20);

pub struct Aggregator {
    pub subscriber: Arc<Subscriber<Subject>>,
    cache: Arc<Cache>,
    writer: Arc<Writer>,
    metrics: Arc<Metrics>,
    permits: Semaphore,
    postponed_since: Mutex<HashMap<Subject, Instant>>,
}

impl Aggregator {
    pub fn new(cache: Arc<Cache>, writer: Arc<Writer>, metrics: Arc<Metrics>) -> Arc<Self> {
        let subscriber =
            cache.engine.subscribe("aggregator", Vec::new(), |it| Vec::from_iter(it.is_parent().then(|| it.subject())));
        let permits = Semaphore::new(CONCURRENT_WRITES);
        Arc::new(Self { subscriber, cache, writer, metrics, permits, postponed_since: Mutex::default() })
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken, resync: Duration) {
        self.subscriber.serve(&stop, resync, |subject, trigger| self.clone().pass(subject, trigger)).await;
    }

    pub async fn pass(self: Arc<Self>, subject: Subject, trigger: Trigger) {
        let (_permit, queue) = (self.permits.acquire().await, &self.subscriber.queue);
        let Err(error) = self.publish(&subject, trigger).await else { return queue.succeeded(&subject) };
        if queue.retry(&subject, Duration::ZERO) == 4
            && let StepError::Failed { problem, .. } = error.into()
        {
            tracing::warn!(%subject, "cannot write status: {}", printable(problem.message()));
        }
    }

    async fn publish(&self, subject: &Subject, trigger: Trigger) -> Result<(), WriteError> {
        let Subject::Parent(kind, name) = subject else { return Ok(()) };
        let look = |view: &View| view.object(*kind, name).map(|object| (object.clone(), Report::of(view, object)));
        let found = self.subscriber.read(subject, |view| look(&self.cache.view(view))).await;
        self.metrics.replicas(kind.name, name.to_string(), found.as_ref().and_then(|(_, report)| report.summary.count));
        let postponed_since = self.postponed_since.lock().remove(subject).unwrap_or_else(Instant::now);
        let Some((object, report)) = found else { return Ok(()) };

        let live = object.status();
        let patch = report.patch(&live, jiff::Timestamp::now());
        let may_wait = self.writer.cluster.is_busy() && postponed_since.elapsed() < NARRATION_LIMIT;
        if may_wait && patch.as_ref().is_some_and(|patch| report.only_narrates(&live, patch)) {
            self.postponed_since.lock().insert(subject.clone(), postponed_since);
            self.subscriber.queue.recheck(subject, NARRATION_PAUSE);
            return Ok(());
        }
        let is_news = patch.is_some() || (report.has_only_events && trigger != Trigger::Resync);
        match patch.map(|status| json!({ "status": status })) {
            Some(patch) if object.has_ready_condition() => {
                drop(self.writer.patch_any_version(&object, Part::Status, patch).await?)
            }
            // A patch replaces a whole list, so it must not undo what another controller has written since.
            Some(patch) => drop(self.writer.patch(&object, Part::Status, patch).await?),
            None => {}
        }
        report.recheck.into_iter().for_each(|delay| self.subscriber.queue.recheck(subject, delay));
        for event in report.events.iter().filter(|_| is_news) {
            self.writer.warn(&object, event).await;
        }
        // Last, since the failure may be that the object cannot be written.
        if let Some(patch) = failure::patch(&object, report.summary.problem.as_ref()) {
            self.writer.patch_any_version(&object, Part::Main, patch).await?;
        }
        Ok(())
    }
}
