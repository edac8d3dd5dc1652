//! The loop that keeps one kind current: when to list, when to watch, and what to do after a failure.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::target::{Need, Watch};
use crate::backoff::Backoff;
use crate::cache::{Cache, Missing};
use crate::cluster::{ApiError, Cluster};

/// The API server is asked to end a watch after this long, and we open the next.
///
/// It sends a bookmark about once a minute, but not for every kind, and not while its revision stands still. The end
/// of the watch is then the only sign of life, so it has to come within [`SILENCE_LIMIT`], and before the 60 s at which
/// many load balancers close an idle connection.
pub(super) const WATCH_SPAN: Duration = Duration::from_secs(50);
/// A watch that neither delivers anything nor ends for this long has lost its connection.
pub(super) const SILENCE_LIMIT: Duration = Duration::from_secs(75);
/// Every call has a deadline, so a watch that has not so much as failed for this long is stuck.
pub(super) const STALL_LIMIT: Duration = Duration::from_secs(330);
/// How often a kind that is missing, and whose CRD is not watched, is looked for.
pub(super) const MISSING_RECHECK: Duration = Duration::from_secs(30);

pub(super) const BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(5) };
/// So many failures in a row are retried without a warning. Each further one is logged.
const UNLOGGED_FAILURES: u32 = 3;
/// A watch that ends sooner is retried with backoff even without an error, lest we reconnect in a tight loop.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);

/// How long the first list is retried if the API server answers that it is busy.
const LOAD_LIMIT_IF_BUSY: Duration = Duration::from_secs(30);
/// How long the first list is retried if the API server does not answer.
const LOAD_LIMIT_IF_UNREACHABLE: Duration = Duration::from_secs(2);

/// Keeps the objects of one [`Watch`] current in the cache, as client-go's reflector does.
pub(super) struct Reflector {
    pub cluster: Cluster,
    pub cache: Arc<Cache>,
    pub watch: Watch,
    /// The resourceVersion from which the watch goes on; `None` if it must list first.
    resume_from: Mutex<Option<String>>,
    /// When the API server last showed the cache to be current; `None` while the kind is missing.
    last_progress: Mutex<Option<Instant>>,
    /// When a call last began or had an answer; `None` while the kind waits for its CRD.
    last_activity: Mutex<Option<Instant>>,
    /// How often the watch has fallen silent.
    pub silences: AtomicU64,
    /// How many of the requested relists have been done.
    pub relists_done: watch::Sender<u64>,
}

/// What one round of the loop leaves for the next.
#[derive(Default)]
struct History {
    /// How many calls in a row have failed.
    failures: u32,
    /// Whether the last call was a watch that failed, or ended before its time.
    was_interrupted: bool,
    has_logged_missing: bool,
}

impl Reflector {
    pub fn new(cluster: Cluster, cache: Arc<Cache>, watch: Watch) -> Self {
        Self {
            cluster,
            cache,
            watch,
            resume_from: Mutex::new(None),
            last_progress: Mutex::new(None),
            last_activity: Mutex::new(None),
            silences: AtomicU64::new(0),
            relists_done: Default::default(),
        }
    }

    pub fn age(&self) -> Option<Duration> {
        self.last_progress.lock().map(|at| at.elapsed())
    }

    pub fn is_listed(&self) -> bool {
        self.last_progress.lock().is_some()
    }

    pub fn is_stalled(&self) -> bool {
        self.last_activity.lock().is_some_and(|at| at.elapsed() > STALL_LIMIT)
    }

    pub fn resume_from(&self) -> Option<String> {
        self.resume_from.lock().clone()
    }

    pub fn require_list(&self) {
        *self.resume_from.lock() = None;
    }

    pub fn note_activity(&self) {
        *self.last_activity.lock() = Some(Instant::now());
    }

    pub fn note_progress(&self) {
        *self.last_progress.lock() = Some(Instant::now());
        self.note_activity();
    }

    pub fn advance_to(&self, version: String) {
        *self.resume_from.lock() = Some(version);
        self.note_progress();
    }

    /// The first list. It is no error if that leaves a kind missing which the cache can do without.
    pub async fn load(&self) -> Result<(), ApiError> {
        if self.waits_for_crd() {
            self.mark_missing(Missing::NotInstalled);
            return Ok(());
        }
        let Err(error) = self.list_with_retries().await else { return Ok(()) };
        self.mark_missing(why_missing(&error));
        if self.watch.tolerates_before_list(&error) { Ok(()) } else { Err(error) }
    }

    /// Rides out a busy API server, but not an absent one.
    async fn list_with_retries(&self) -> Result<(), ApiError> {
        let started = Instant::now();
        let mut failures = 0;
        loop {
            let Err(error) = self.list().await else { return Ok(()) };
            let is_worth_retrying = error.is_transient() || error.code() == Some(410);
            let limit = if error.code().is_some() { LOAD_LIMIT_IF_BUSY } else { LOAD_LIMIT_IF_UNREACHABLE };
            if !is_worth_retrying || started.elapsed() > limit {
                return Err(error);
            }
            sleep(BACKOFF.jittered_delay(failures)).await;
            failures += 1;
        }
    }

    /// Keeps the kind current, and starts over with a list whenever a relist is requested.
    pub async fn run(&self, mut relists_requested: watch::Receiver<u64>) {
        loop {
            let requested = *relists_requested.borrow_and_update();
            if requested > *self.relists_done.borrow() {
                self.require_list();
            }
            tokio::select! {
                () = self.keep_current(requested) => {}
                Ok(()) = relists_requested.changed() => {}
            }
        }
    }

    async fn keep_current(&self, relists_requested: u64) {
        let mut history = History::default();
        loop {
            // The API server ends the watches of a CRD that is deleted.
            if self.waits_for_crd() {
                self.mark_missing(Missing::NotInstalled);
                *self.last_activity.lock() = None;
                self.relists_done.send_replace(relists_requested);
                self.cache.until(|view| view.has_crd(self.watch.kind).then_some(())).await;
            }

            self.note_activity();
            let started = Instant::now();
            let resume_from = self.resume_from();
            let result = match &resume_from {
                Some(version) => self.watch_once(version, &mut history).await,
                None => {
                    history.was_interrupted = false;
                    self.list().await
                }
            };

            match result {
                Ok(()) if resume_from.is_some() && started.elapsed() < SHORTEST_WATCH => history.back_off().await,
                Ok(()) => {
                    if resume_from.is_none() {
                        self.relists_done.send_replace(relists_requested);
                    }
                    history.failures = 0;
                    history.has_logged_missing = false;
                }
                Err(error) if self.can_go_on_without(&error) => {
                    if !history.has_logged_missing {
                        history.has_logged_missing = true;
                        let what = self.watch.name().map_or(self.watch.kind.resource(), str::to_owned);
                        tracing::warn!(%error, "going on without {what}, until it can be listed");
                    }
                    self.mark_missing(why_missing(&error));
                    self.relists_done.send_replace(relists_requested);
                    sleep(MISSING_RECHECK).await;
                }
                Err(error) => {
                    self.note_failure(&error, history.failures);
                    history.back_off().await;
                }
            }
        }
    }

    async fn watch_once(&self, version: &str, history: &mut History) -> Result<(), ApiError> {
        let started = Instant::now();
        let result = if history.was_interrupted { self.resume(version).await } else { self.watch_from(version).await };
        history.was_interrupted = result.is_err() || !has_run_full_span(started);

        // A watch that worked for a while and then broke, as behind a load balancer, is no repeated failure.
        let has_made_progress = self.last_progress.lock().is_some_and(|at| at > started);
        if has_made_progress && started.elapsed() > BACKOFF.longest {
            history.failures = 0;
        }
        result
    }

    fn note_failure(&self, error: &ApiError, earlier_failures: u32) {
        let kind = self.watch.kind;
        if error.is_forbidden() && !self.is_listed() {
            // The kind was not installed when we last asked, but may be by now.
            self.mark_missing(Missing::Forbidden);
        }
        self.cache.mark_stale(kind);

        // Our version has expired, or is from a future that a restored cluster no longer has.
        if matches!(error.code(), Some(410 | 504)) {
            self.require_list();
        }
        if earlier_failures >= UNLOGGED_FAILURES {
            tracing::warn!(%kind, %error, "cannot watch; retrying");
        }
    }

    fn waits_for_crd(&self) -> bool {
        self.watch.need == Need::WithCrd && !self.cache.read(|view| view.has_crd(self.watch.kind))
    }

    fn can_go_on_without(&self, error: &ApiError) -> bool {
        // With its CRD there, a kind that is not found is about to be served, or the CRD about to go.
        if self.watch.need == Need::WithCrd && error.is_not_found() {
            return false;
        }
        if self.is_listed() { self.watch.tolerates_after_list(error) } else { self.watch.tolerates_before_list(error) }
    }

    fn mark_missing(&self, reason: Missing) {
        self.require_list();
        *self.last_progress.lock() = None;
        match self.watch.name() {
            // Other watches may have other objects of the kind.
            Some(name) => self.cache.mark_object_missing(self.watch.kind, name, reason),
            None => self.cache.mark_kind_missing(self.watch.kind, reason),
        }
    }
}

impl History {
    async fn back_off(&mut self) {
        sleep(BACKOFF.jittered_delay(self.failures)).await;
        self.failures = self.failures.saturating_add(1);
    }
}

/// Whether a watch has lasted as long as we asked, give or take a clock that runs at another rate than the server's.
pub(super) fn has_run_full_span(started: Instant) -> bool {
    started.elapsed() + Duration::from_millis(500) >= WATCH_SPAN
}

fn why_missing(error: &ApiError) -> Missing {
    if error.is_forbidden() { Missing::Forbidden } else { Missing::NotInstalled }
}
