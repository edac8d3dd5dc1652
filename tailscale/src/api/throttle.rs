//! Slows all calls to one API down together, while it fails.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use crate::RateLimiter;

/// While the API keeps failing, one call goes out per interval.
const FAILURE_INTERVAL: Duration = Duration::from_millis(300);
/// How many calls may fail in a burst before any has to wait.
const FAILURE_BURST: usize = 11;

/// A rate limit on failed calls. Calls that succeed cost nothing.
pub(super) struct Throttle {
    failures: Mutex<RateLimiter>,
}

/// The permission for one call to go out.
pub(super) struct CallPermit {
    /// Whether the call had to wait, and so was counted as a failure in advance.
    has_token: bool,
}

impl Default for Throttle {
    fn default() -> Self {
        Self { failures: Mutex::new(RateLimiter::new(FAILURE_INTERVAL)) }
    }
}

impl Throttle {
    /// Waits until a call may go out.
    pub async fn acquire(&self) -> CallPermit {
        let wait = {
            let mut failures = self.failures.lock();
            let wait = failures.wait_time(FAILURE_BURST);
            if wait.is_zero() {
                return CallPermit { has_token: false };
            }
            // Taking the token now spaces the waiting calls out.
            failures.take();
            wait
        };
        sleep(wait).await;
        CallPermit { has_token: true }
    }

    pub fn record_failure(&self, permit: CallPermit) {
        if !permit.has_token {
            self.failures.lock().take();
        }
    }

    pub fn record_success(&self, permit: CallPermit) {
        if permit.has_token {
            self.failures.lock().refund();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::Instant;

    use super::*;

    /// How long 16 callers take for 10 calls each.
    async fn time(throttle: &Throttle, has_failed: impl Fn(u32) -> bool) -> u64 {
        let started = Instant::now();
        let caller = async |_| {
            for call in 0..10 {
                let permit = throttle.acquire().await;
                if has_failed(call) {
                    throttle.record_failure(permit);
                } else {
                    throttle.record_success(permit);
                }
            }
        };
        join_all((0..16).map(caller)).await;
        started.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn failures_come_three_a_second_and_success_ends_the_wait() {
        let throttle = Throttle::default();
        assert_eq!(time(&throttle, |_| false).await, 0);
        assert_eq!(time(&throttle, |_| true).await, 44);
        assert!(time(&throttle, |call| call % 2 == 0).await >= 80 * 3 / 10);
        assert!(time(&throttle, |_| false).await < 10);
        assert_eq!(time(&throttle, |_| false).await, 0);
    }
}
