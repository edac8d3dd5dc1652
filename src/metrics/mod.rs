//! Prometheus metrics.

mod objects;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Watches, WriteError};

use crate::base::TailnetName;
use crate::cache::{Body, Cache, View};
use crate::poll::{self, Polled};
use crate::tailnet::CallObserver;
use crate::wave;
use objects::Objects;

/// Labels whose values come from a fixed set.
type FixedLabels<const N: usize> = [(&'static str, &'static str); N];
type Labels<const N: usize> = [(&'static str, String); N];
type Durations = Family<FixedLabels<1>, Histogram, fn() -> Histogram>;

pub struct Metrics {
    registry: Registry,
    pub objects: Arc<Objects>,
    reviews: Family<FixedLabels<2>, Counter>,
    findings: Family<FixedLabels<2>, Counter>,
    review_seconds: Durations,
    finding_seconds: Durations,
    passes: Family<FixedLabels<2>, Counter>,
    pass_seconds: Durations,
    status_writes: Family<FixedLabels<2>, Counter>,
    tailscale_calls: Family<Labels<2>, Counter>,
    queue_depth: Family<FixedLabels<1>, Gauge>,
    watch_age: Family<FixedLabels<1>, Gauge>,
    watch_timeouts: Family<FixedLabels<1>, Counter>,
    watch_forbidden: Family<FixedLabels<1>, Gauge>,
    cached_objects: Family<FixedLabels<1>, Gauge>,
    cached_facts: Gauge,
    pub certificate_expiry: Gauge,
    pub leader: Gauge,
    pub standing_down: Gauge,
    credentials_valid: Family<Labels<1>, Gauge>,
    poll_age: Family<Labels<1>, Gauge>,
    rollout_waiting: Family<Labels<1>, Gauge>,
}

/// How a pass or a write ended.
#[derive(Clone, Copy)]
pub enum Outcome {
    Ok,
    Conflict,
    Error,
}

impl Outcome {
    pub fn of_write(result: &Result<(), WriteError>) -> Self {
        match result {
            Ok(()) => Self::Ok,
            Err(WriteError::Stale) => Self::Conflict,
            Err(WriteError::Failed(..)) => Self::Error,
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Conflict => "conflict",
            Self::Error => "error",
        }
    }
}

/// Registers metrics as they are made.
struct Registrar(Registry);

impl Registrar {
    fn add<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.0.register(name, help, metric.clone());
        metric
    }

    /// Each bucket is four times the one before.
    fn add_durations<const FIRST_BUCKET_MICROSECONDS: u16>(&mut self, name: &str, help: &str) -> Durations {
        let durations = Durations::new_with_constructor(|| {
            Histogram::new(exponential_buckets(f64::from(FIRST_BUCKET_MICROSECONDS) / 1e6, 4.0, 9))
        });
        self.0.register(name, help, durations.clone());
        durations
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let mut all = Registrar(Registry::with_prefix("tailkeeper"));
        let objects = Arc::new(Objects::default());
        all.0.register_collector(Box::new(objects.clone()));
        Self {
            objects,
            reviews: all.add("admission_reviews", "Admission reviews answered"),
            findings: all.add("admission_findings", "Faults found at admission"),
            review_seconds: all.add_durations::<25>("admission_duration_seconds", "Admission review duration"),
            finding_seconds: all.add_durations::<25>(
                "admission_finding_duration_seconds",
                "Admission review duration, by rule that reported a finding",
            ),
            passes: all.add("reconcile", "Reconciles, by result"),
            pass_seconds: all.add_durations::<1000>("reconcile_duration_seconds", "Reconcile duration"),
            status_writes: all.add("status_writes", "Writes of status, by result"),
            tailscale_calls: all.add("tailscale_api_requests", "Requests to the Tailscale API"),
            queue_depth: all.add("queue_depth", "Reconciles that are running or due"),
            watch_age: all.add("watch_age_seconds", "Time since the API server last sent anything on a watch"),
            watch_timeouts: all.add("watch_timeouts", "Watches that fell silent, and were replaced by a list"),
            watch_forbidden: all.add("watch_forbidden", "1 for each kind that RBAC does not let the operator list"),
            cached_objects: all.add("cache_objects", "Objects in the cache"),
            cached_facts: all.add("cache_facts", "Cached results of probes and Tailscale API calls"),
            certificate_expiry: all
                .add("certificate_expiry_timestamp_seconds", "When the webhook's serving certificate expires"),
            leader: all.add("leader", "1 while this replica holds the Lease"),
            standing_down: all.add(
                "standing_down",
                "1 while this replica holds the Lease and leaves the work to the official operator",
            ),
            credentials_valid: all.add("credentials_valid", "1 while a tailnet's credentials work"),
            poll_age: all.add("tailnet_poll_age_seconds", "Time since a tailnet's devices were last listed"),
            rollout_waiting: all.add("rollout_waiting", "Workloads whose new Pod template waits for this workload"),
            registry: all.0,
        }
    }
}

impl Metrics {
    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    /// Brings the gauges of the queues, the watches and the cache up to date.
    pub fn sample(&self, cache: &Cache, watches: &Watches) {
        self.queue_depth.clear();
        for backlog in cache.engine.backlogs() {
            self.queue_depth.get_or_create(&[("queue", backlog.queue)]).set(backlog.passes.len() as i64);
        }
        // Several watches may be of one kind.
        self.watch_age.clear();
        for (kind, age) in watches.ages() {
            let oldest = self.watch_age.get_or_create(&[("kind", kind.label())]);
            oldest.inner().fetch_max(age.as_secs().cast_signed(), Ordering::Relaxed);
        }
        let mut timeouts: HashMap<&'static str, u64> = HashMap::new();
        for (kind, count) in watches.silences() {
            *timeouts.entry(kind.label()).or_default() += count;
        }
        for (kind, count) in timeouts {
            self.watch_timeouts.get_or_create(&[("kind", kind)]).inner().fetch_max(count, Ordering::Relaxed);
        }
        cache.read(|view| {
            self.sample_cache(view);
            self.sample_tailnets(view);
            self.sample_wave(view);
        });
    }

    fn sample_cache(&self, view: &View) {
        self.watch_forbidden.clear();
        for kind in view.forbidden_kinds() {
            self.watch_forbidden.get_or_create(&[("kind", kind.label())]).set(1);
        }
        let sizes = view.sizes();
        self.cached_objects.clear();
        for (kind, count) in sizes.objects {
            self.cached_objects.get_or_create(&[("kind", kind.label())]).set(count as i64);
        }
        self.cached_facts.set(sizes.facts as i64);
    }

    fn sample_wave(&self, view: &View) {
        self.rollout_waiting.clear();
        if self.leader.get() == 0 || self.standing_down.get() == 1 {
            return;
        }
        let workload = wave::having_turn(view).map(|workload| workload.meta.name.to_string()).unwrap_or_default();
        self.rollout_waiting.get_or_create(&[("workload", workload)]).set(wave::waiting(view).len() as i64);
    }

    fn sample_tailnets(&self, view: &View) {
        self.credentials_valid.clear();
        self.poll_age.clear();
        // The facts of an earlier term are out of date.
        if self.leader.get() == 0 || self.standing_down.get() == 1 {
            return;
        }
        let named = view.objects(Tailnet::KIND).map(|tailnet| TailnetName::new(&tailnet.meta.name));
        for tailnet in named.chain([TailnetName::OWN]) {
            let labels = [("tailnet", tailnet.resource().unwrap_or_default().to_owned())];
            if let Some(are_valid) = poll::are_credentials_valid(view, &tailnet) {
                self.credentials_valid.get_or_create(&labels).set(are_valid.into());
            }
            if let Some(polled) = view.fact::<Polled>(&tailnet) {
                self.poll_age.get_or_create(&labels).set(polled.last_listed_at.elapsed().as_secs().cast_signed());
            }
        }
    }

    pub fn review(&self, kind: &'static str, verdict: &'static str, duration: Duration) {
        self.reviews.get_or_create(&[("kind", kind), ("verdict", verdict)]).inc();
        self.review_seconds.get_or_create(&[("verdict", verdict)]).observe(duration.as_secs_f64());
    }

    pub fn finding(&self, rule: &'static str, verdict: &'static str, review: Duration) {
        self.finding_seconds.get_or_create(&[("rule", rule)]).observe(review.as_secs_f64());
        self.findings.get_or_create(&[("rule", rule), ("verdict", verdict)]).inc();
    }

    pub fn pass(&self, kind: &'static str, outcome: Outcome, duration: Duration) {
        self.passes.get_or_create(&[("kind", kind), ("result", outcome.label())]).inc();
        self.pass_seconds.get_or_create(&[("kind", kind)]).observe(duration.as_secs_f64());
    }

    pub fn status_write(&self, kind: &'static str, outcome: Outcome) {
        self.status_writes.get_or_create(&[("kind", kind), ("result", outcome.label())]).inc();
    }

    /// Counts the calls of the Tailscale API clients that are given it.
    pub fn call_observer(&self) -> CallObserver {
        let calls = self.tailscale_calls.clone();
        Arc::new(move |call, status| {
            let code = status.map_or_else(|| "none".to_owned(), |status| status.to_string());
            calls.get_or_create(&[("call", call.to_owned()), ("code", code)]).inc();
        })
    }
}
