//! Leader election on a Lease. Every write is a compare-and-swap, and the election compares no clocks across machines.
//!
//! kube has no election, and the crates that fit its version write without a resourceVersion or go on leading through
//! API errors.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

pub const NAME: &str = "tailkeeper";

/// Another replica takes over after seeing no renewal for this long.
const DURATION: Duration = Duration::from_secs(12);
/// A renewal permits writes for this long. The rest of [`DURATION`] is for writes already on their way.
const WRITE_WINDOW: Duration = Duration::from_secs(9);
const RENEW_PERIOD: Duration = Duration::from_secs(2);
const RETRY_PERIOD: Duration = Duration::from_millis(250);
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
        if self.0.leading.send_if_modified(|was| std::mem::replace(was, leading) != leading) {
            tracing::info!("{}", if leading { "leading" } else { "no longer leading" });
        }
    }
}

/// What one replica knows of the election.
struct Candidate {
    identity: String,
    /// The `acquireTime` of our last claim. It tells our claim from that of a process with the same identity.
    term: Option<MicroTime>,
    /// The last claim seen of another process, and when it first looked like that.
    rival: Option<(LeaseSpec, Instant)>,
}

#[derive(Debug, PartialEq)]
enum Move {
    Write(Box<LeaseSpec>),
    WaitUntil(Instant),
}

impl Candidate {
    fn is_ours(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity) && self.term.is_some() && spec.acquire_time == self.term
    }

    fn decide(&mut self, live: Option<&LeaseSpec>, now: Timestamp, at: Instant) -> Move {
        let renewing = live.is_some_and(|spec| self.is_ours(spec));
        if let Some(spec) = live {
            let holder = spec.holder_identity.as_deref().unwrap_or_default();
            // A Pod runs one container at a time, so a claim in our name that predates us is a dead process's.
            let predecessor = holder == self.identity && self.term.is_none() && self.rival.is_none();
            if renewing || predecessor || holder.is_empty() {
                self.rival = None;
            } else if self.rival.as_ref().is_none_or(|(seen, _)| seen != spec) {
                self.rival = Some((spec.clone(), at));
            }
        }
        // This holds for a deleted Lease too: its holder may not know yet.
        if let Some((claim, since)) = &self.rival {
            let seconds = claim.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
            let expiry = *since + seconds.map_or(DURATION, Duration::from_secs);
            if at < expiry {
                return Move::WaitUntil(expiry);
            }
        }

        // The API server keeps microseconds.
        let now = MicroTime(Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now));
        let mut spec = live.cloned().unwrap_or_default();
        if !renewing {
            self.term = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        Move::Write(Box::new(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            acquire_time: self.term.clone(),
            renew_time: Some(now),
            ..spec
        }))
    }
}

/// Who has renewed the Lease lately, by our own clock.
pub async fn live_holder(client: Client, namespace: &str) -> kube::Result<Option<String>> {
    let lease = Api::<Lease>::namespaced(client, namespace).get_opt(NAME).await?;
    let spec = lease.and_then(|lease| lease.spec).unwrap_or_default();
    let is_fresh =
        spec.renew_time.is_some_and(|renewed| Timestamp::now().duration_since(renewed.0).unsigned_abs() < DURATION);
    Ok(spec.holder_identity.filter(|holder| is_fresh && !holder.is_empty()))
}

pub struct Elector {
    /// The Lease as our last attempt left it.
    written: Option<Lease>,
    api: Api<Lease>,
    namespace: String,
    candidate: Candidate,
    leadership: Leadership,
}

impl Elector {
    /// `identity` is the Pod's name, or else text that no other running process uses.
    pub fn new(client: Client, namespace: &str, identity: &str) -> Self {
        Self {
            written: None,
            api: Api::namespaced(client, namespace),
            namespace: namespace.to_owned(),
            candidate: Candidate { identity: identity.to_owned(), term: None, rival: None },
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
        if self.candidate.term.is_some()
            && result.is_ok()
            && !matches!(timeout(CALL_DEADLINE, self.release()).await, Ok(Ok(())))
        {
            tracing::warn!("cannot release the Lease; another replica takes over when it expires");
        }
        result
    }

    async fn campaign(&mut self) -> Result<(), Forbidden> {
        // The watch only cuts waits short. Every write is conditional, so a broken watch costs time and not safety.
        let mut events = watcher::watch_object(self.api.clone(), NAME).default_backoff().boxed();
        let (mut has_worked, mut is_failing) = (false, false);
        loop {
            let started = Instant::now();
            let outcome = timeout_at(self.capped(started + CALL_DEADLINE), self.attempt(started)).await;
            let next = match outcome {
                Ok(Ok(next)) => {
                    (has_worked, is_failing) = (true, false);
                    next
                }
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => Instant::now() + RETRY_PERIOD / 5,
                Ok(Err(kube::Error::Api(status))) if status.code == 403 && !has_worked => {
                    return Err(Forbidden { namespace: self.namespace.clone() });
                }
                failure => {
                    if !std::mem::replace(&mut is_failing, true) {
                        let cause = match failure {
                            Ok(Err(kube::Error::Api(status))) => status.message,
                            Ok(Err(error)) => error.to_string(),
                            _ => "no answer in time".to_owned(),
                        };
                        tracing::warn!("cannot read or write Lease {}/{NAME}: {cause}", self.namespace);
                    }
                    Instant::now() + RETRY_PERIOD
                }
            };
            let news = async {
                while let Some(event) = events.next().await {
                    match event {
                        Ok(Some(Lease { spec: Some(spec), .. })) if self.candidate.is_ours(&spec) => {}
                        Ok(_) => return,
                        Err(_) => {}
                    }
                }
                sleep_until(next).await;
            };
            timeout_at(self.capped(next), news).await.ok();
            if !self.leadership.may_write() {
                self.leadership.set(None);
            }
        }
    }

    /// No wait may outlast the right to write, so that its end is announced on time.
    fn capped(&self, deadline: Instant) -> Instant {
        self.leadership.writable_until().map_or(deadline, |until| until.min(deadline))
    }

    /// Returns when to try next.
    async fn attempt(&mut self, started: Instant) -> Result<Instant, kube::Error> {
        // A renewal needs no read: its resourceVersion fails it if anyone else has written.
        let live = match self.written.take() {
            Some(ours) => Some(ours),
            None => self.api.get_opt(NAME).await?,
        };
        let spec = live.as_ref().map(|lease| lease.spec.clone().unwrap_or_default());
        match self.candidate.decide(spec.as_ref(), Timestamp::now(), Instant::now()) {
            Move::WaitUntil(expiry) => {
                self.leadership.set(None);
                Ok(expiry.min(started + RENEW_PERIOD))
            }
            Move::Write(spec) => {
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
            let ours = live.as_ref().and_then(|lease| lease.spec.clone()).filter(|spec| self.candidate.is_ours(spec));
            let Some(spec) = ours else { return Ok(()) };
            match self.write(live, LeaseSpec { holder_identity: None, ..spec }).await {
                // A renewal that was on its way when we stopped.
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                result => return result.map(drop),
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

    fn candidate(identity: &str) -> Candidate {
        Candidate { identity: identity.to_owned(), term: None, rival: None }
    }

    fn claim(candidate: &mut Candidate, live: Option<&LeaseSpec>, second: i64, at: Instant) -> LeaseSpec {
        match candidate.decide(live, Timestamp::new(second, 123_456_789).unwrap(), at) {
            Move::Write(spec) => serde_json::from_value(serde_json::json!(spec)).unwrap(),
            wait => panic!("{wait:?}"),
        }
    }

    #[test]
    fn a_free_lease_is_taken_at_once_and_a_renewal_keeps_the_term() {
        let (mut a, at) = (candidate("a"), Instant::now());
        let first = claim(&mut a, None, 1, at);
        let renewed = claim(&mut a, Some(&first), 2, at);
        assert_eq!(LeaseSpec { renew_time: first.renew_time.clone(), ..renewed.clone() }, first);
        let taken = claim(&mut candidate("b"), Some(&LeaseSpec { holder_identity: None, ..renewed }), 3, at);
        assert_eq!((taken.holder_identity.as_deref(), taken.lease_transitions), (Some("b"), Some(1)));
    }

    #[test]
    fn a_claim_expires_by_our_own_clock_even_if_the_lease_is_deleted() {
        let (mut a, mut b, at) = (candidate("a"), candidate("b"), Instant::now());
        let far_ahead = Timestamp::from_second(1_000_000).unwrap();
        let first = claim(&mut a, None, 1, at);
        assert_eq!(b.decide(Some(&first), far_ahead, at), Move::WaitUntil(at + DURATION));
        let (renewed, later) = (claim(&mut a, Some(&first), 2, at), at + DURATION);
        assert_eq!(b.decide(Some(&renewed), far_ahead, later), Move::WaitUntil(later + DURATION));
        assert_eq!(b.decide(None, far_ahead, later + WRITE_WINDOW), Move::WaitUntil(later + DURATION));
        assert_eq!(claim(&mut b, Some(&renewed), 0, later + DURATION).holder_identity.as_deref(), Some("b"));
    }

    #[test]
    fn a_restarted_pod_resumes_at_once_and_a_living_twin_yields() {
        let (mut old, at) = (candidate("a"), Instant::now());
        let first = claim(&mut old, None, 1, at);
        let second = claim(&mut candidate("a"), Some(&first), 2, at);
        assert_eq!(old.decide(Some(&second), Timestamp::UNIX_EPOCH, at), Move::WaitUntil(at + DURATION));
    }

    #[tokio::test(start_paused = true)]
    async fn the_right_to_write_lapses_before_the_lease_with_no_help() {
        let leadership = Leadership::default();
        leadership.set(Some(Instant::now() + WRITE_WINDOW));
        assert!(leadership.may_write() && *leadership.watch().borrow());
        tokio::time::advance(DURATION - CALL_DEADLINE).await;
        assert!(!leadership.may_write());
    }
}
