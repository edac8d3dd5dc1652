//! The one writer of status. Each report is a pure function of the cache, so none waits for the Tailscale API.

mod diagnosis;
mod dns_config;
mod egress;
mod health;
mod ingress;
pub mod last_failure;
mod load_balancer;
mod peer_relay;
mod provisioning;
mod proxy_class;
pub mod proxy_group;
mod recorder;
mod replicas;
mod report;
mod service;
mod standalone;
mod tailnet;
mod tailscale_service;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use health::Summary;
pub use provisioning::Provisioning;
pub use replicas::{Replica, Replicas};
pub use report::{Condition, Report};

use crate::cache::{Cached, Follower, Object, View};
use crate::cluster::{Kind, Part};
use crate::metrics::Metrics;
use crate::problem::{Cause, Problem, printable};
use crate::work::{Backoff, Pace, Subject};
use crate::writer::{Setback, Writer};

const CONCURRENT_WRITES: usize = 16;
/// How long mere narration steps back for other writes, at a time and in all. In a burst, most of it is never needed.
const NARRATION_PAUSE: Duration = Duration::from_millis(300);
const NARRATION_LIMIT: Duration = Duration::from_secs(20);

/// What the object's status should be.
pub fn report(view: &View, object: &Arc<Object>) -> Report {
    if let Some(error) = object.decode_error() {
        let mut report = Report::default();
        report.conclude(object, Some(Problem::new(Cause::Invalid, error)));
        return report;
    }
    let report = match object.kind {
        Kind::ProxyGroup => Cached::of(object).map(|group| proxy_group::report(view, &group)),
        Kind::Connector => Cached::of(object).map(|connector| standalone::connector::report(view, &connector)),
        Kind::ProxyClass => Cached::of(object).map(|class| proxy_class::report(view, &class)),
        Kind::PeerRelay => Cached::of(object).map(|relay| peer_relay::report(view, &relay)),
        Kind::Recorder => Cached::of(object).map(|recorder| recorder::report(view, &recorder)),
        Kind::DnsConfig => Cached::of(object).map(|config| dns_config::report(view, &config)),
        Kind::Tailnet => Cached::of(object).map(|tailnet| tailnet::report(view, &tailnet)),
        Kind::Service => Cached::of(object).map(|service| service::report(view, &service)),
        Kind::Ingress => Cached::of(object).map(|ingress| ingress::report(view, &ingress)),
        _ => None,
    };
    report.unwrap_or_default()
}

pub struct Aggregator {
    writer: Arc<Writer>,
    metrics: Arc<Metrics>,
    follower: Arc<Follower>,
    permits: Semaphore,
    backoffs: Mutex<HashMap<Subject, Backoff>>,
    postponed_since: Mutex<HashMap<Subject, Instant>>,
}

impl Aggregator {
    pub fn new(writer: Arc<Writer>, metrics: Arc<Metrics>) -> Arc<Self> {
        let follower = writer.cache.follow(|object| object.as_parent().into_iter().collect());
        Arc::new(Self {
            writer,
            metrics,
            follower,
            permits: Semaphore::new(CONCURRENT_WRITES),
            backoffs: Mutex::default(),
            postponed_since: Mutex::default(),
        })
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        self.follower.queue.serve(&stop, |subject| self.clone().pass(subject)).await;
    }

    async fn pass(self: Arc<Self>, subject: Subject) {
        let _permit = self.permits.acquire().await;
        let Err(setback) = self.publish(&subject).await else {
            self.backoffs.lock().remove(&subject);
            return;
        };
        let mut backoffs = self.backoffs.lock();
        let backoff = backoffs.entry(subject.clone()).or_default();
        if let Setback::Failed { problem, .. } = setback
            && backoff.failures() == 3
        {
            tracing::warn!(%subject, "cannot write status: {}", printable(problem.message()));
        }
        self.follower.queue.push(&subject, Pace::After(backoff.fail()));
    }

    async fn publish(&self, subject: &Subject) -> Result<(), Setback> {
        let Subject::Parent(kind, name) = subject else { return Ok(()) };
        let found = self
            .writer
            .cache
            .read_for(&self.follower, subject, |view| {
                view.object(*kind, name).map(|object| (object.clone(), report(view, object)))
            })
            .await;
        self.metrics.replicas(
            kind.name(),
            name.to_string(),
            found.as_ref().and_then(|(_, report)| report.summary.count),
        );
        let postponed_since = self.postponed_since.lock().remove(subject).unwrap_or_else(Instant::now);
        let Some((object, report)) = found else { return Ok(()) };

        let live = object.status();
        let patch = report.patch(&live, jiff::Timestamp::now());
        let may_wait = self.writer.cluster.is_busy() && postponed_since.elapsed() < NARRATION_LIMIT;
        if may_wait && patch.as_ref().is_some_and(|patch| report.only_narrates(&live, patch)) {
            self.postponed_since.lock().insert(subject.clone(), postponed_since);
            self.follower.queue.push(subject, Pace::After(NARRATION_PAUSE));
            return Ok(());
        }
        let patch = patch.map(|status| json!({ "status": status }));
        let is_news = patch.is_some() || *kind == Kind::Ingress;
        match patch {
            // Other controllers keep conditions on Services too, and a patch replaces the whole list.
            Some(patch) if !kind.is_custom() => drop(self.writer.patch(&object, Part::Status, patch).await?),
            Some(patch) => drop(self.writer.patch_any_version(&object, Part::Status, patch).await?),
            None => {}
        }
        report.recheck.into_iter().for_each(|delay| self.follower.queue.push(subject, Pace::After(delay)));
        for notice in report.notices.iter().filter(|_| is_news) {
            self.writer.notify(&object, notice).await;
        }
        // Last, since the failure may be that the object cannot be written.
        if let Some(patch) = last_failure::patch(&object, report.summary.problem.as_ref()) {
            self.writer.patch_any_version(&object, Part::Main, patch).await?;
        }
        Ok(())
    }
}
