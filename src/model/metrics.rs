//! Prometheus metrics.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tailkeeper_engine::Watches;

use crate::model::Cache;

type Fixed<const N: usize> = [(&'static str, &'static str); N];
type Named = [(&'static str, String); 2];
type Timings<L> = Family<L, Histogram, fn() -> Histogram>;

pub struct Metrics {
    registry: Registry,
    reviews: Family<Fixed<2>, Counter>,
    findings: Family<Fixed<2>, Counter>,
    review_seconds: Timings<Fixed<1>>,
    finding_seconds: Timings<Fixed<1>>,
    passes: Family<Fixed<2>, Counter>,
    pass_seconds: Timings<Fixed<1>>,
    desired_replicas: Family<Named, Gauge>,
    ready_replicas: Family<Named, Gauge>,
    tailscale_calls: Family<Named, Counter>,
    queue_depth: Family<Fixed<1>, Gauge>,
    watch_age: Family<Fixed<1>, Gauge>,
    cached_objects: Family<Fixed<1>, Gauge>,
    cached_facts: Gauge,
    pub certificate_expiry: Gauge,
    pub leader: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("tailkeeper");
        fn add<M: prometheus_client::registry::Metric + Clone>(
            to: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let r = &mut registry;
        let fast =
            || Timings::<Fixed<1>>::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_025, 4.0, 9)));
        let slow: Timings<_> = Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)));
        Self {
            reviews: add(r, "admission_reviews", "Admission reviews answered", Family::default()),
            findings: add(r, "admission_findings", "Faults found at admission", Family::default()),
            review_seconds: add(r, "admission_duration_seconds", "Time to decide a review", fast()),
            finding_seconds: add(
                r,
                "admission_finding_duration_seconds",
                "The same, by the rules that found a fault",
                fast(),
            ),
            passes: add(r, "reconcile", "Reconcile passes", Family::default()),
            pass_seconds: add(r, "reconcile_duration_seconds", "Time that a reconcile pass takes", slow),
            desired_replicas: add(r, "replicas_desired", "Replicas that a resource asks for", Family::default()),
            ready_replicas: add(r, "replicas_ready", "Replicas that run and are logged in", Family::default()),
            tailscale_calls: add(r, "tailscale_api_requests", "Requests to the Tailscale API", Family::default()),
            queue_depth: add(r, "queue_depth", "Passes that are running or about to", Family::default()),
            watch_age: add(r, "watch_age_seconds", "Time since a watch last made progress", Family::default()),
            cached_objects: add(r, "cache_objects", "Objects in the cache", Family::default()),
            cached_facts: add(r, "cache_facts", "Things learnt outside Kubernetes, and kept", Gauge::default()),
            certificate_expiry: add(
                r,
                "certificate_expiry_timestamp_seconds",
                "When the webhook's serving certificate expires",
                Gauge::default(),
            ),
            leader: add(r, "leader", "1 while this replica holds the Lease", Gauge::default()),
            registry,
        }
    }
}

/// How many replicas a resource asks for, and how many of them work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplicaCount {
    pub desired: u32,
    pub ready: u32,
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
        let fill = |family: &Family<Fixed<1>, Gauge>, label, values: Vec<(&'static str, usize)>| {
            family.clear();
            values.into_iter().for_each(|(name, value)| _ = family.get_or_create(&[(label, name)]).set(value as i64));
        };
        let (objects, facts) = cache.read(|view| view.sizes());
        fill(&self.queue_depth, "queue", cache.backlogs().iter().map(|it| (it.queue, it.passes.len())).collect());
        fill(
            &self.watch_age,
            "kind",
            watches.ages().map(|(kind, age)| (kind.0.name, age.as_secs() as usize)).collect(),
        );
        fill(&self.cached_objects, "kind", objects.into_iter().map(|(kind, count)| (kind.0.name, count)).collect());
        self.cached_facts.set(facts as i64);
    }

    pub fn review(&self, kind: &'static str, verdict: &'static str, duration: Duration) {
        self.reviews.get_or_create(&[("kind", kind), ("verdict", verdict)]).inc();
        self.review_seconds.get_or_create(&[("verdict", verdict)]).observe(duration.as_secs_f64());
    }

    pub fn finding(&self, rule: &'static str, verdict: &'static str, review: Duration) {
        self.finding_seconds.get_or_create(&[("rule", rule)]).observe(review.as_secs_f64());
        self.findings.get_or_create(&[("rule", rule), ("verdict", verdict)]).inc();
    }

    pub fn pass(&self, kind: &'static str, result: &'static str, duration: Duration) {
        self.passes.get_or_create(&[("kind", kind), ("result", result)]).inc();
        self.pass_seconds.get_or_create(&[("kind", kind)]).observe(duration.as_secs_f64());
    }

    pub fn tailscale_call(&self, call: &str, status: Option<u16>) {
        let code = status.map_or_else(|| "none".to_owned(), |status| status.to_string());
        self.tailscale_calls.get_or_create(&[("call", call.to_owned()), ("code", code)]).inc();
    }

    pub fn replicas(&self, kind: &str, name: String, count: Option<ReplicaCount>) {
        let labels = [("kind", kind.to_owned()), ("name", name)];
        let gauges =
            [(&self.desired_replicas, count.map(|c| c.desired)), (&self.ready_replicas, count.map(|c| c.ready))];
        for (family, value) in gauges {
            match value {
                Some(value) => drop(family.get_or_create(&labels).set(value.into())),
                None => drop(family.remove(&labels)),
            }
        }
    }

    /// Only the leader speaks for resources.
    pub fn forget_replicas(&self) {
        self.desired_replicas.clear();
        self.ready_replicas.clear();
    }
}
