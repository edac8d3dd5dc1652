//! Leader election on a Lease. Every write is a compare-and-swap, and the election compares no clocks across machines.
//!
//! kube has no election, and the crates that fit its version write without a resourceVersion or go on leading through
//! API errors.

mod candidate;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::api::PostParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::clock;
use candidate::{Candidate, Decision};

/// The name of the Lease.
pub const NAME: &str = "tailkeeper";

/// Another replica takes over after seeing no renewal for this long.
const DURATION: Duration = Duration::from_secs(12);
/// A renewal permits writes for this long. The rest of [`DURATION`] is for writes already on their way.
const WRITE_WINDOW: Duration = Duration::from_secs(9);
const RENEW_PERIOD: Duration = Duration::from_secs(2);
const RETRY_PERIOD: Duration = Duration::from_millis(250);
const CONFLICT_RETRY_PERIOD: Duration = Duration::from_millis(50);
const CALL_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
#[error(
    "not permitted to get, create and update Lease {namespace}/{NAME}; grant it as the Role `tailkeeper` of \
     deploy/install.yaml does"
)]
pub struct Forbidden {
    namespace: String,
}

/// Whether this replica leads. Clones share the answer.
#[derive(Clone, Default)]
pub struct Leadership(Arc<Shared>);

#[derive(Default)]
struct Shared {
    writable_until: Mutex<Option<Instant>>,
    leading: watch::Sender<bool>,
}

impl Leadership {
    /// Ask right before a write. It reads the clock, so it turns false in time even if the elector is stalled.
    pub fn may_write(&self) -> bool {
        self.writable_until().is_some_and(|until| Instant::now() < until)
    }

    pub fn watch(&self) -> watch::Receiver<bool> {
        self.0.leading.subscribe()
    }

    fn writable_until(&self) -> Option<Instant> {
        *self.0.writable_until.lock()
    }

    fn set(&self, writable_until: Option<Instant>) {
        *self.0.writable_until.lock() = writable_until;
        let leading = writable_until.is_some();
        let is_changed = self.0.leading.send_if_modified(|current| {
            let was_leading = std::mem::replace(current, leading);
            was_leading != leading
        });
        if is_changed {
            tracing::info!("{}", if leading { "leading" } else { "no longer leading" });
        }
    }
}

/// Acquires and renews the Lease for this replica.
pub struct Elector {
    /// The Lease as our last attempt left it.
    written: Option<Lease>,
    api: Api<Lease>,
    namespace: String,
    candidate: Candidate,
    leadership: Leadership,
}

/// Why an attempt to read or write the Lease failed.
struct Failure {
    /// The HTTP status code, if the API server answered.
    code: Option<u16>,
    message: String,
}

impl Elector {
    /// `identity` is the Pod's name, or else text that no other running process uses.
    pub fn new(client: Client, namespace: &str, identity: &str) -> Self {
        Self {
            written: None,
            api: Api::namespaced(client, namespace),
            namespace: namespace.to_owned(),
            candidate: Candidate::new(identity),
            leadership: Leadership::default(),
        }
    }

    pub fn leadership(&self) -> Leadership {
        self.leadership.clone()
    }

    /// Campaigns until `stop`, then releases the Lease. Stop the writers first: a successor starts at once.
    pub async fn run(mut self, stop: CancellationToken) -> Result<(), Forbidden> {
        let result = stop.run_until_cancelled(self.campaign()).await.unwrap_or(Ok(()));
        self.leadership.set(None);
        if result.is_ok() && self.candidate.has_claimed() {
            let released = timeout(CALL_DEADLINE, self.release()).await;
            if !matches!(released, Ok(Ok(()))) {
                tracing::warn!("cannot release the Lease; another replica takes over when it expires");
            }
        }
        result
    }

    async fn campaign(&mut self) -> Result<(), Forbidden> {
        // The watch only cuts waits short. Every write is conditional, so a broken watch costs time and not safety.
        let mut events = watcher::watch_object(self.api.clone(), NAME).default_backoff().boxed();
        let mut has_worked = false;
        let mut is_failing = false;
        loop {
            let next_attempt = match self.attempt_in_time().await {
                Ok(next_attempt) => {
                    has_worked = true;
                    is_failing = false;
                    next_attempt
                }
                Err(Failure { code: Some(409), .. }) => Instant::now() + CONFLICT_RETRY_PERIOD,
                Err(Failure { code: Some(403), .. }) if !has_worked => {
                    return Err(Forbidden { namespace: self.namespace.clone() });
                }
                Err(Failure { message, .. }) => {
                    if !is_failing {
                        is_failing = true;
                        tracing::warn!("cannot read or write Lease {}/{NAME}: {message}", self.namespace);
                    }
                    Instant::now() + RETRY_PERIOD
                }
            };

            let _ = timeout_at(self.capped(next_attempt), self.changed_by_another(&mut events)).await;
            if !self.leadership.may_write() {
                self.leadership.set(None);
            }
        }
    }

    /// Returns when the watch shows the Lease as deleted, or as anything but our own claim.
    async fn changed_by_another(&self, events: &mut BoxStream<'_, watcher::Result<Option<Lease>>>) {
        while let Some(event) = events.next().await {
            match event {
                Ok(Some(Lease { spec: Some(spec), .. })) if self.candidate.is_ours(&spec) => {}
                Ok(_) => return,
                Err(_) => {}
            }
        }
        std::future::pending().await
    }

    async fn attempt_in_time(&mut self) -> Result<Instant, Failure> {
        let started = Instant::now();
        match timeout_at(self.capped(started + CALL_DEADLINE), self.attempt(started)).await {
            Ok(Ok(next_attempt)) => Ok(next_attempt),
            Ok(Err(kube::Error::Api(status))) => Err(Failure { code: Some(status.code), message: status.message }),
            Ok(Err(error)) => Err(Failure { code: None, message: error.to_string() }),
            Err(_) => Err(Failure { code: None, message: "no answer in time".to_owned() }),
        }
    }

    /// No wait may outlast the right to write, so that its end is announced on time.
    fn capped(&self, deadline: Instant) -> Instant {
        self.leadership.writable_until().map_or(deadline, |until| until.min(deadline))
    }

    /// Acquires or renews the Lease if it may, and returns when to try next.
    async fn attempt(&mut self, started: Instant) -> Result<Instant, kube::Error> {
        // A renewal needs no read: its resourceVersion fails it if anyone else has written.
        let live = match self.written.take() {
            Some(ours) => Some(ours),
            None => self.api.get_opt(NAME).await?,
        };
        let spec = live.as_ref().map(|lease| lease.spec.clone().unwrap_or_default());
        match self.candidate.decide(spec.as_ref(), clock::now(), Instant::now()) {
            Decision::WaitUntil(expiry) => {
                self.leadership.set(None);
                Ok(expiry.min(started + RENEW_PERIOD))
            }
            Decision::Write(spec) => {
                self.written = Some(self.write(live, *spec).await?);
                // Counted from before the call: no rival can have seen this renewal any earlier.
                self.leadership.set(Some(started + WRITE_WINDOW));
                Ok(started + RENEW_PERIOD)
            }
        }
    }

    async fn release(&self) -> Result<(), kube::Error> {
        loop {
            let live = self.api.get_opt(NAME).await?;
            let Some(spec) = live.as_ref().and_then(|lease| lease.spec.clone()) else { return Ok(()) };
            if !self.candidate.is_ours(&spec) {
                return Ok(());
            }
            match self.write(live, LeaseSpec { holder_identity: None, ..spec }).await {
                // A renewal that was on its way when we stopped.
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                Err(error) => return Err(error),
                Ok(_) => return Ok(()),
            }
        }
    }

    async fn write(&self, live: Option<Lease>, spec: LeaseSpec) -> Result<Lease, kube::Error> {
        let exists = live.is_some();
        let mut lease = Lease { spec: Some(spec), ..live.unwrap_or_default() };
        lease.metadata.name = Some(NAME.to_owned());
        let parameters = PostParams::default();
        if exists {
            self.api.replace(NAME, &parameters, &lease).await
        } else {
            self.api.create(&parameters, &lease).await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_right_to_write_lapses_before_the_lease_with_no_help() {
        let leadership = Leadership::default();
        leadership.set(Some(Instant::now() + WRITE_WINDOW));
        assert!(leadership.may_write() && *leadership.watch().borrow());
        tokio::time::advance(DURATION - CALL_DEADLINE).await;
        assert!(!leadership.may_write());
    }
}
