//! Auth keys that have been minted and not yet stored. They outlast a pass, so that a failed write loses none.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tailkeeper_tailscale::RateLimiter;
use tailkeeper_tailscale::api::{AuthKey, KeyId};

use crate::base::{Subject, TailnetName};

/// A parent may have one auth key reissued in this time, after a burst of one per replica.
pub const REISSUE_INTERVAL: Duration = Duration::from_secs(30);

/// The keys that are on their way into a Secret.
#[derive(Default)]
pub struct PendingKeys {
    /// By the key's description.
    pub pending: Mutex<HashMap<String, Pending>>,
    pub reissues: Mutex<ReissueLimits>,
}

/// An auth key that has been requested for a subject, and is not yet in its Secret.
pub struct Pending {
    pub subject: Subject,
    pub tailnet: TailnetName,
    pub tags: Vec<String>,
    /// `None` while the request is under way.
    pub minted: Option<(KeyId, AuthKey)>,
}

impl PendingKeys {
    /// Whether the key with this description and ID may yet be stored.
    pub fn awaits(&self, description: &str, id: &KeyId) -> bool {
        let keys = self.pending.lock();
        let Some(pending) = keys.get(description) else { return false };
        match &pending.minted {
            Some((minted_id, _)) => minted_id == id,
            // The request that is under way may have made this very key.
            None => true,
        }
    }
}

/// The rate limit on reissues, for each parent that has used some of it.
#[derive(Default)]
pub struct ReissueLimits(HashMap<Subject, RateLimiter>);

impl ReissueLimits {
    /// How long the parent must wait for its next reissue.
    pub fn wait(&self, subject: &Subject, burst: usize) -> Duration {
        self.0.get(subject).map_or(Duration::ZERO, |limiter| limiter.wait_time(burst))
    }

    /// Counts one reissue against the parent's limit.
    pub fn spend(&mut self, subject: &Subject) {
        self.0.retain(|_, limiter| !limiter.is_full());
        self.0.entry(subject.clone()).or_insert_with(|| RateLimiter::new(REISSUE_INTERVAL)).take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn reissues_come_in_a_burst_and_then_one_per_interval() {
        let mut limits = ReissueLimits::default();
        let subject = Subject::Task("a parent", "".into());
        for _ in 0..2 {
            assert_eq!(limits.wait(&subject, 2), Duration::ZERO);
            limits.spend(&subject);
        }
        assert_eq!(limits.wait(&subject, 2), REISSUE_INTERVAL);
        tokio::time::advance(REISSUE_INTERVAL).await;
        assert_eq!(limits.wait(&subject, 2), Duration::ZERO);
    }
}
