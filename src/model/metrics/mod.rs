//! Prometheus metrics.

mod objects;

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tailkeeper_engine::Watches;

use crate::model::observe::credentials;
use crate::model::poll::Polled;
use crate::model::*;
use objects::Objects;

type Fixed<const N: usize> = [(&'static str, &'static str); N];
type Named = [(&'static str, String); 2];
type ByTailnet = [(&'static str, String); 1];
type Timings = Family<Fixed<1>, Histogram, fn() -> Histogram>;

macro_rules! metrics {
    ($($visibility:vis $field:ident: $type:ty = $metric:expr, $name:literal, $help:literal;)*) => {
        pub struct Metrics {
            registry: Registry,
            pub objects: Arc<Objects>,
            $($visibility $field: $type,)*
        }

        impl Default for Metrics {
            fn default() -> Self {
                let mut this = Self { registry: Registry::with_prefix("tailkeeper"), objects: Arc::default(), $($field: $metric(),)* };
                $(this.registry.register($name, $help, this.$field.clone());)*
                this.registry.register_collector(Box::new(this.objects.clone()));
                this
            }
        }
    };
}

metrics! {
    reviews: Family<Fixed<2>, Counter> = Family::default, "admission_reviews", "Admission reviews answered";
    findings: Family<Fixed<2>, Counter> = Family::default, "admission_findings", "Faults found at admission";
    review_seconds: Timings = timings::<25>, "admission_duration_seconds", "Time to decide a review";
    finding_seconds: Timings = timings::<25>, "admission_finding_duration_seconds",
        "The same, by the rules that found a fault";
    passes: Family<Fixed<2>, Counter> = Family::default, "reconcile", "Reconcile passes";
    pass_seconds: Timings = timings::<1000>, "reconcile_duration_seconds", "Time that a reconcile pass takes";
    tailscale_calls: Family<Named, Counter> = Family::default, "tailscale_api_requests", "Requests to the Tailscale API";
    queue_depth: Family<Fixed<1>, Gauge> = Family::default, "queue_depth", "Passes that are running or about to";
    watch_age: Family<Fixed<1>, Gauge> = Family::default, "watch_age_seconds", "Time since a watch last made progress";
    cached_objects: Family<Fixed<1>, Gauge> = Family::default, "cache_objects", "Objects in the cache";
    cached_facts: Gauge = Gauge::default, "cache_facts", "Things learnt outside Kubernetes, and kept";
    pub certificate_expiry: Gauge = Gauge::default, "certificate_expiry_timestamp_seconds",
        "When the webhook's serving certificate expires";
    pub leader: Gauge = Gauge::default, "leader", "1 while this replica holds the Lease";
    pub standing_down: Gauge = Gauge::default, "standing_down",
        "1 while this replica holds the Lease and leaves the work to the official operator";
    credentials_valid: Family<ByTailnet, Gauge> = Family::default, "credentials_valid",
        "1 while a tailnet's credentials work";
    poll_age: Family<ByTailnet, Gauge> = Family::default, "tailnet_poll_age_seconds",
        "Time since a tailnet's devices were last listed";
}

fn timings<const FIRST_BUCKET_MICROSECONDS: u16>() -> Timings {
    Family::new_with_constructor(|| {
        Histogram::new(exponential_buckets(f64::from(FIRST_BUCKET_MICROSECONDS) / 1e6, 4.0, 9))
    })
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
        fill(
            &self.queue_depth,
            "queue",
            cache.engine.backlogs().iter().map(|it| (it.queue, it.passes.len())).collect(),
        );
        fill(
            &self.watch_age,
            "kind",
            watches.ages().map(|(kind, age)| (kind.label(), age.as_secs() as usize)).collect(),
        );
        fill(&self.cached_objects, "kind", objects.into_iter().map(|(kind, count)| (kind.label(), count)).collect());
        self.cached_facts.set(facts as i64);
        cache.read(|view| self.sample_tailnets(view));
    }

    fn sample_tailnets(&self, view: &View) {
        self.credentials_valid.clear();
        self.poll_age.clear();
        // The facts of an earlier term are out of date.
        if self.leader.get() == 0 || self.standing_down.get() == 1 {
            return;
        }
        let named = view.objects(tailkeeper_api::Tailnet::KIND).map(|it| TailnetName::new(&it.meta.name));
        for tailnet in named.chain([TailnetName::OWN]) {
            let labels = [("tailnet", tailnet.resource().unwrap_or_default().to_owned())];
            if let Some(are_valid) = credentials::are_valid(view, &tailnet) {
                self.credentials_valid.get_or_create(&labels).set(are_valid.into());
            }
            if let Some(polled) = view.fact::<Polled>(&tailnet) {
                self.poll_age.get_or_create(&labels).set(polled.listed.elapsed().as_secs().cast_signed());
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

    pub fn pass(&self, kind: &'static str, result: &'static str, duration: Duration) {
        self.passes.get_or_create(&[("kind", kind), ("result", result)]).inc();
        self.pass_seconds.get_or_create(&[("kind", kind)]).observe(duration.as_secs_f64());
    }

    pub fn tailscale_call(&self, call: &str, status: Option<u16>) {
        let code = status.map_or_else(|| "none".to_owned(), |status| status.to_string());
        self.tailscale_calls.get_or_create(&[("call", call.to_owned()), ("code", code)]).inc();
    }
}
