//! The loop that writes all status. Each report is a pure function of the cache and the facts, so none waits
//! for the Tailscale API.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tailkeeper_engine::{LULL_LIMIT, Pace, Repeats, Subscriber, Trigger, WriteError, Writer};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::model::records::health;
use crate::model::*;

const CONCURRENT_WRITES: usize = 16;
/// How long mere narration steps back for other writes: at first, and in all. In a burst, most of it is never needed.
const NARRATION_PAUSE: Duration = Duration::from_millis(300);
const NARRATION_LIMIT: Duration = Duration::from_secs(300);
/// Most objects are Ready by then, and are spared a write that only says how far they have come.
pub const HEALTH_DELAY: Duration = Duration::from_millis(2500);

pub struct Aggregator {
    pub subscriber: Arc<Subscriber<Subject>>,
    cache: Arc<Cache>,
    writer: Arc<Writer>,
    metrics: Arc<Metrics>,
    permits: Semaphore,
    health_delay: Duration,
    repeats: Repeats,
    postponed: Mutex<HashMap<Subject, Postponed>>,
}

#[derive(Clone, Copy)]
struct Postponed {
    since: Instant,
    /// When time alone may change the report.
    recheck: Option<Instant>,
}

impl Aggregator {
    pub fn new(cache: Arc<Cache>, writer: Arc<Writer>, metrics: Arc<Metrics>, health_delay: Duration) -> Arc<Self> {
        let subscriber = cache.engine.subscribe("aggregator", vec![api_proxy::TASK.on("")], |it| {
            Vec::from_iter(it.is_parent().then(|| it.subject()))
        });
        let permits = Semaphore::new(CONCURRENT_WRITES);
        Arc::new(Self {
            subscriber,
            cache,
            writer,
            metrics,
            permits,
            health_delay,
            repeats: Repeats::default(),
            postponed: Mutex::default(),
        })
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken, resync: Duration) {
        self.subscriber.serve(&stop, resync, |subject, trigger| self.clone().pass(subject, trigger)).await;
    }

    pub async fn pass(self: Arc<Self>, subject: Subject, trigger: Trigger) {
        let unchanged = (trigger == Trigger::Lull).then(|| self.postponed.lock().get(&subject).copied()).flatten();
        let unchanged = unchanged.filter(|it| it.recheck.is_none_or(|due| Instant::now() < due));
        if let Some(postponed) = unchanged.filter(|it| self.is_crowded(it.since)) {
            return self.postpone(&subject, postponed);
        }
        let (_permit, queue) = (self.permits.acquire().await, &self.subscriber.queue);
        let Err(error) = Box::pin(self.publish(&subject, trigger)).await else { return queue.succeeded(&subject) };
        if queue.retry(&subject, Duration::ZERO) == 4
            && let StepError::Failed { problem, .. } = error.into()
        {
            tracing::warn!(%subject, "cannot write status: {}", printable(problem.message()));
        }
    }

    async fn publish(&self, subject: &Subject, trigger: Trigger) -> Result<(), WriteError> {
        let Subject::Parent(kind, name) = subject else {
            let summary =
                self.subscriber.read(subject, |view| Some(api_proxy::status::summary(&self.cache.view(view))));
            api_proxy::status::measure(&self.cache.settings, summary.await.flatten(), &self.metrics);
            return Ok(());
        };
        let look = |view: &View| {
            let object = view.object(*kind, name)?;
            Some((object.clone(), Report::of(view, object), object.is_listed(view)))
        };
        let found = self.subscriber.read(subject, |view| look(&self.cache.view(view))).await;
        let summary = found.as_ref().and_then(|(_, report, is_listed)| is_listed.then_some(&report.summary));
        self.metrics.objects.set(*kind, name, summary);
        let postponed_since = self.postponed.lock().remove(subject).map_or_else(Instant::now, |it| it.since);
        let Some((object, report, _)) = found else { return Ok(()) };

        let live = object.status();
        let (status, annotations) = (report.patch(&live, jiff::Timestamp::now()), report.annotation_patch(&object));
        let is_changed = status.is_some() || annotations.is_some();
        let only_narrates = match &status {
            _ if health::is_ready(&object) || !report.events.is_empty() => false,
            Some(status) => report.only_narrates(&live, status),
            None => is_changed && report.is_on_its_way(),
        };
        let is_early = status.is_none() && postponed_since.elapsed() < self.health_delay;
        if only_narrates && (is_early || self.is_crowded(postponed_since)) {
            let recheck = report.recheck.into_iter().min().map(|delay| Instant::now() + delay);
            self.postpone(subject, Postponed { since: postponed_since, recheck });
            return Ok(());
        }
        if is_changed {
            // Another controller may keep writing its own status there.
            let write = self.repeats.identify(*kind, name, (&object.meta.uid, &status, &annotations));
            if let Some(pause) = self.repeats.pause(write) {
                self.subscriber.queue.recheck(subject, pause);
                return Ok(());
            }
            self.write(&object, status, annotations).await?;
            self.repeats.note(write);
        }
        report.recheck.into_iter().for_each(|delay| self.subscriber.queue.recheck(subject, delay));
        let is_news = is_changed || (report.has_only_events && trigger != Trigger::Resync);
        for event in report.events.iter().filter(|_| is_news) {
            self.writer.warn(&object, event).await;
        }
        Ok(())
    }

    fn is_crowded(&self, postponed_since: Instant) -> bool {
        self.writer.cluster.is_busy() && postponed_since.elapsed() < NARRATION_LIMIT
    }

    fn postpone(&self, subject: &Subject, postponed: Postponed) {
        self.postponed.lock().insert(subject.clone(), postponed);
        let waited = postponed.since.elapsed();
        let pause = (waited / 4).min(NARRATION_LIMIT.saturating_sub(waited)).clamp(NARRATION_PAUSE, LULL_LIMIT);
        let pause = postponed.recheck.map_or(pause, |due| pause.min(due.saturating_duration_since(Instant::now())));
        self.subscriber.queue.push(subject, Pace::After(pause), Trigger::Lull);
    }

    /// The status of a built-in kind takes annotations too. That is one write, which no policy on the object refuses.
    async fn write(
        &self,
        object: &Object,
        status: Option<Value>,
        annotations: Option<Value>,
    ) -> Result<(), WriteError> {
        // That of a custom resource would drop them.
        if annotations.is_some() && object.descriptor().is_some_and(|it| it.crd != Crd::BuiltIn) {
            if status.is_some() {
                Box::pin(self.write(object, status, None)).await?;
            }
            let patch = json!({ "metadata": { "annotations": annotations } });
            return self.writer.patch_any_version(object, Part::Main, patch).await.map(drop);
        }
        // A patch replaces a whole list, so it must not undo what another controller has written since.
        let is_conditional = status.is_some() && !object.has_ready_condition();
        let mut patch = json!({ "status": status.unwrap_or(json!({})) });
        if let Some(annotations) = annotations {
            patch["metadata"]["annotations"] = annotations;
        }
        match is_conditional {
            true => self.writer.patch(object, Part::Status, patch).await.map(drop),
            false => self.writer.patch_any_version(object, Part::Status, patch).await.map(drop),
        }
    }
}
