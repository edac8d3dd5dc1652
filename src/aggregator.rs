//! The loop that writes all status. Each report is a pure function of the cache and the facts, so none waits
//! for the Tailscale API.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tailkeeper_engine::{
    FairSemaphore, Flow, Kind, Name, Object, Part, Repeats, Subscriber, Trigger, WarningEvent, WriteError, Writer,
    clock,
};
use tokio_util::sync::CancellationToken;

use crate::base::{Cause, Problem, Subject, printable, warning};
use crate::cache::{Cache, Crd, ObjectExt};
use crate::controller::Kinds;
use crate::metrics::{Metrics, Outcome};
use crate::reconciler::flow_of;
use crate::records::health;
use crate::status::{Report, is_listed};

const CONCURRENT_WRITES: usize = 16;
/// How many objects' Events are written at once. They take no permit from status writes.
const CONCURRENT_EVENTS: usize = 8;
/// How many Events of one reason a pass publishes, besides the one that counts the rest.
const EVENTS_PER_REASON: usize = 5;
/// How long a progress-only status update is deferred. Most objects are Ready by then, which saves that write.
pub const PROGRESS_DELAY: Duration = Duration::from_millis(2500);
/// A status write that fails is logged from this many failures in a row.
const FAILURES_BEFORE_LOGGING: u32 = 4;

pub struct Aggregator {
    pub subscriber: Arc<Subscriber<Subject>>,
    cache: Arc<Cache>,
    kinds: Kinds,
    writer: Arc<Writer>,
    metrics: Arc<Metrics>,
    permits: Arc<FairSemaphore>,
    event_permits: Arc<FairSemaphore>,
    progress_delay: Duration,
    /// Since when each object has had a progress-only update that is not written yet.
    deferred_since: Mutex<HashMap<Subject, Instant>>,
    recent_writes: Repeats,
}

/// How a pass ended, if no write failed.
enum Published {
    /// The status is as reported.
    UpToDate,
    /// The write is left for a later pass, which is queued.
    Deferred,
}

/// The Events that a pass publishes once it has written the status.
struct Events {
    about: Arc<Object>,
    warnings: Vec<WarningEvent>,
}

impl Events {
    /// The first few of each reason, and one that counts the others. `None` if the report has no Event.
    fn of(object: &Arc<Object>, report: &Report) -> Option<Self> {
        let mut warnings = Vec::new();
        let mut counts = BTreeMap::<&str, usize>::new();
        for event in &report.events {
            let count = counts.entry(&event.reason).or_default();
            *count += 1;
            if *count <= EVENTS_PER_REASON {
                warnings.push(event.clone());
            }
        }
        for (reason, count) in counts {
            if count > EVENTS_PER_REASON {
                let rest = count - EVENTS_PER_REASON;
                let message = format!("{rest} more like these; correct those that have an Event to see the next");
                warnings.push(warning(reason, message));
            }
        }
        if warnings.is_empty() { None } else { Some(Self { about: object.clone(), warnings }) }
    }
}

/// What must be written to make an object say what its report does.
#[derive(Hash)]
struct Update {
    status: Option<Value>,
    annotations: Option<Value>,
}

impl Aggregator {
    pub fn new(
        cache: Arc<Cache>,
        kinds: Kinds,
        writer: Arc<Writer>,
        metrics: Arc<Metrics>,
        progress_delay: Duration,
    ) -> Arc<Self> {
        let components = kinds.components.iter().map(|component| component.task.on("")).collect();
        let subjects_of = |object: &Object| if object.is_parent() { vec![object.subject()] } else { Vec::new() };
        Arc::new(Self {
            subscriber: cache.engine.subscribe("aggregator", components, subjects_of, flow_of),
            cache,
            kinds,
            writer,
            metrics,
            permits: FairSemaphore::new(CONCURRENT_WRITES),
            event_permits: FairSemaphore::new(CONCURRENT_EVENTS),
            progress_delay,
            deferred_since: Mutex::default(),
            recent_writes: Repeats::default(),
        })
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken, resync: Duration) {
        self.subscriber.serve(&stop, resync, |subject, trigger| self.clone().pass(subject, trigger)).await;
    }

    pub async fn pass(self: Arc<Self>, subject: Subject, trigger: Trigger) {
        let Subject::Parent(kind, name) = &subject else {
            return self.measure_component(&subject).await;
        };
        let queue = &self.subscriber.queue;
        let flow = queue.flow(&subject);
        let permit = self.permits.acquire(&flow).await;
        let mut events = None;
        // Thousands may wait for a permit at once, so the rest of the pass is boxed.
        let published = Box::pin(self.publish(&subject, *kind, name, trigger, &mut events)).await;
        drop(permit);
        if let Some(events) = events {
            Box::pin(self.record_events(events, &flow)).await;
        }

        match published {
            Ok(Published::UpToDate) => {
                self.deferred_since.lock().remove(&subject);
                queue.succeeded(&subject);
            }
            // Nothing was tried, so the backoff of a write that keeps failing stands.
            Ok(Published::Deferred) => {}
            Err(error) => {
                let failures = queue.retry(&subject, Duration::ZERO);
                if failures >= FAILURES_BEFORE_LOGGING && !matches!(error, WriteError::Stale) {
                    let problem = Problem::new(Cause::WriteFailed, error);
                    tracing::warn!(%subject, "cannot write status: {}", printable(problem.message()));
                }
            }
        }
    }

    /// A component has no object to hold a status, so only its metrics are set.
    async fn measure_component(&self, subject: &Subject) {
        for component in self.kinds.components {
            if component.task.on("") != *subject {
                continue;
            }
            let read = self.subscriber.read(subject, |view| Some((component.summary)(&self.cache.view(view))));
            let summary = read.await.flatten();
            let (kind, name) = component.workload(&self.cache.settings);
            self.metrics.objects.set(kind, &name, summary.as_ref());
        }
    }

    /// Writes one object's status, and sets the `events` that are then to be published.
    async fn publish(
        &self,
        subject: &Subject,
        kind: Kind,
        name: &Name,
        trigger: Trigger,
        events: &mut Option<Events>,
    ) -> Result<Published, WriteError> {
        let Some((object, report)) = self.observe(subject, kind, name).await else { return Ok(Published::UpToDate) };
        let queue = &self.subscriber.queue;
        if let Some(delay) = report.recheck {
            queue.recheck(subject, delay);
        }

        let stored = object.status();
        let update =
            Update { status: report.patch(&stored, clock::now()), annotations: report.annotation_patch(&object) };
        if update.status.is_none() && update.annotations.is_none() {
            if report.has_only_events && trigger != Trigger::Resync {
                *events = Events::of(&object, &report);
            }
            return Ok(Published::UpToDate);
        }

        if is_progress_only(&object, &report, &stored, &update)
            && let Some(delay) = self.remaining_progress_delay(subject)
        {
            queue.recheck(subject, delay);
            return Ok(Published::Deferred);
        }
        // Another controller may keep writing its own status there.
        let write = self.recent_writes.identify(kind, name, (&object.meta.uid, &update));
        if let Some(backoff) = self.recent_writes.pause(write) {
            queue.recheck(subject, backoff);
            return Ok(Published::Deferred);
        }

        let written = self.write(&object, update).await;
        self.metrics.status_write(kind.name, Outcome::of_write(&written));
        // A write that seems to have failed may have worked. The next pass would then find nothing new to tell.
        if !matches!(written, Err(WriteError::Stale)) {
            *events = Events::of(&object, &report);
        }
        written?;
        self.recent_writes.note(write);
        Ok(Published::UpToDate)
    }

    /// The object and its report, which also sets the object's metrics. `None` if it is gone.
    async fn observe(&self, subject: &Subject, kind: Kind, name: &Name) -> Option<(Arc<Object>, Report)> {
        let read = self.subscriber.read(subject, |view| {
            let view = self.cache.view(view);
            let object = view.object(kind, name)?;
            Some((object.clone(), self.kinds.report(&view, object), is_listed(&view, object)))
        });
        let Some((object, report, is_listed)) = read.await else {
            self.metrics.objects.set(kind, name, None);
            return None;
        };
        let summary = if is_listed { Some(&report.summary) } else { None };
        self.metrics.objects.set(kind, name, summary);
        Some((object, report))
    }

    /// The delay starts with the first update that is deferred, and does not start again until one is written.
    fn remaining_progress_delay(&self, subject: &Subject) -> Option<Duration> {
        let since = *self.deferred_since.lock().entry(subject.clone()).or_insert_with(Instant::now);
        self.progress_delay.checked_sub(since.elapsed()).filter(|rest| !rest.is_zero())
    }

    async fn record_events(&self, events: Events, flow: &Flow) {
        let _permit = self.event_permits.acquire(flow).await;
        for event in &events.warnings {
            self.writer.warn(&events.about, event).await;
        }
    }

    async fn write(&self, object: &Object, update: Update) -> Result<(), WriteError> {
        // The status of a built-in kind takes annotations too. That is one write, which no policy on the object refuses.
        if object.descriptor().is_none_or(|descriptor| descriptor.crd == Crd::BuiltIn) {
            return self.write_status(object, update).await;
        }

        // The status of a custom resource would drop them.
        if update.status.is_some() {
            self.write_status(object, Update { status: update.status, annotations: None }).await?;
        }
        if let Some(annotations) = update.annotations {
            let patch = json!({ "metadata": { "annotations": annotations } });
            self.writer.patch_any_version(object, Part::Main, patch).await?;
        }
        Ok(())
    }

    async fn write_status(&self, object: &Object, update: Update) -> Result<(), WriteError> {
        // A patch replaces a whole list, so it must not undo what another controller has written since.
        let is_conditional = update.status.is_some() && !object.has_ready_condition();
        let mut patch = json!({ "status": update.status.unwrap_or(json!({})) });
        if let Some(annotations) = update.annotations {
            patch["metadata"]["annotations"] = annotations;
        }
        if is_conditional {
            self.writer.patch(object, Part::Status, patch).await?;
        } else {
            self.writer.patch_any_version(object, Part::Status, patch).await?;
        }
        Ok(())
    }
}

/// Whether the update only tells how far an object has come. Faults, and the end of being ready, are never deferred.
fn is_progress_only(object: &Object, report: &Report, stored: &Value, update: &Update) -> bool {
    if health::is_ready(object) || !report.events.is_empty() {
        return false;
    }
    match &update.status {
        Some(status) => report.is_progress_only(stored, status),
        None => report.is_progressing(),
    }
}
