//! Decides whether to write the Lease or to wait, with no I/O.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::Instant;

use super::DURATION;

/// What one replica knows of the election.
pub(super) struct Candidate {
    identity: String,
    /// The `acquireTime` of our last claim. It tells our claim from that of a process with the same identity.
    term: Option<MicroTime>,
    rival: Option<RivalClaim>,
}

/// The last claim seen of another process.
struct RivalClaim {
    spec: LeaseSpec,
    /// When the Lease first looked like this, by our own clock.
    first_seen: Instant,
}

impl RivalClaim {
    fn expiry(&self) -> Instant {
        let seconds = self.spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        self.first_seen + seconds.map_or(DURATION, Duration::from_secs)
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    Write(Box<LeaseSpec>),
    WaitUntil(Instant),
}

impl Candidate {
    pub fn new(identity: &str) -> Self {
        Self { identity: identity.to_owned(), term: None, rival: None }
    }

    pub fn has_claimed(&self) -> bool {
        self.term.is_some()
    }

    pub fn is_ours(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity) && self.has_claimed() && spec.acquire_time == self.term
    }

    /// `wall_time` is only written to the Lease. Expiry goes by `now`.
    pub fn decide(&mut self, live: Option<&LeaseSpec>, wall_time: Timestamp, now: Instant) -> Decision {
        if let Some(spec) = live {
            self.observe(spec, now);
        }
        // This holds for a deleted Lease too: its holder may not know yet.
        match &self.rival {
            Some(rival) if now < rival.expiry() => Decision::WaitUntil(rival.expiry()),
            _ => Decision::Write(Box::new(self.claim(live, wall_time))),
        }
    }

    fn observe(&mut self, spec: &LeaseSpec, now: Instant) {
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        // A Pod runs one container at a time, so a claim in our name that predates us is a dead process's.
        let is_predecessors = holder == self.identity && !self.has_claimed() && self.rival.is_none();
        if self.is_ours(spec) || is_predecessors || holder.is_empty() {
            self.rival = None;
        } else if self.rival.as_ref().is_none_or(|rival| rival.spec != *spec) {
            self.rival = Some(RivalClaim { spec: spec.clone(), first_seen: now });
        }
    }

    /// The spec that renews our claim, or else starts a new term.
    fn claim(&mut self, live: Option<&LeaseSpec>, wall_time: Timestamp) -> LeaseSpec {
        // The API server keeps microseconds.
        let time = MicroTime(Timestamp::from_microsecond(wall_time.as_microsecond()).unwrap_or(wall_time));
        let mut spec = live.cloned().unwrap_or_default();
        if !self.is_ours(&spec) {
            self.term = Some(time.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            acquire_time: self.term.clone(),
            renew_time: Some(time),
            ..spec
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::WRITE_WINDOW;

    fn claim(candidate: &mut Candidate, live: Option<&LeaseSpec>, second: i64, at: Instant) -> LeaseSpec {
        match candidate.decide(live, Timestamp::new(second, 123_456_789).unwrap(), at) {
            Decision::Write(spec) => serde_json::from_value(serde_json::json!(spec)).unwrap(),
            wait => panic!("{wait:?}"),
        }
    }

    #[test]
    fn a_free_lease_is_taken_at_once_and_a_renewal_keeps_the_term() {
        let mut a = Candidate::new("a");
        let at = Instant::now();
        let first = claim(&mut a, None, 1, at);
        let renewed = claim(&mut a, Some(&first), 2, at);
        assert_eq!(LeaseSpec { renew_time: first.renew_time.clone(), ..renewed.clone() }, first);
        let taken = claim(&mut Candidate::new("b"), Some(&LeaseSpec { holder_identity: None, ..renewed }), 3, at);
        assert_eq!((taken.holder_identity.as_deref(), taken.lease_transitions), (Some("b"), Some(1)));
    }

    #[test]
    fn a_claim_expires_by_our_own_clock_even_if_the_lease_is_deleted() {
        let mut a = Candidate::new("a");
        let mut b = Candidate::new("b");
        let at = Instant::now();
        let far_ahead = Timestamp::from_second(1_000_000).unwrap();
        let first = claim(&mut a, None, 1, at);
        assert_eq!(b.decide(Some(&first), far_ahead, at), Decision::WaitUntil(at + DURATION));
        let renewed = claim(&mut a, Some(&first), 2, at);
        let later = at + DURATION;
        assert_eq!(b.decide(Some(&renewed), far_ahead, later), Decision::WaitUntil(later + DURATION));
        assert_eq!(b.decide(None, far_ahead, later + WRITE_WINDOW), Decision::WaitUntil(later + DURATION));
        assert_eq!(claim(&mut b, Some(&renewed), 0, later + DURATION).holder_identity.as_deref(), Some("b"));
    }

    #[test]
    fn a_restarted_pod_resumes_at_once_and_a_living_twin_yields() {
        let mut old = Candidate::new("a");
        let at = Instant::now();
        let first = claim(&mut old, None, 1, at);
        let second = claim(&mut Candidate::new("a"), Some(&first), 2, at);
        assert_eq!(old.decide(Some(&second), Timestamp::UNIX_EPOCH, at), Decision::WaitUntil(at + DURATION));
    }
}
