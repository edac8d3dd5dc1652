//! A token bucket.

use std::time::Duration;

use tokio::time::Instant;

/// A token bucket that gains one token per interval. It starts full, and may be overdrawn.
///
/// It only keeps the count: the caller asks for the [wait time](Self::wait_time), and decides whether to wait or give up.
#[derive(Clone, Debug)]
pub struct RateLimiter {
    interval: Duration,
    /// When every token that was taken will have been regained.
    full_at: Instant,
}

impl RateLimiter {
    pub fn new(interval: Duration) -> Self {
        Self { interval, full_at: Instant::now() }
    }

    /// How long until a token is available, in a bucket that holds `burst` of them. A `burst` of 0 counts as 1.
    pub fn wait_time(&self, burst: usize) -> Duration {
        let until_full = self.full_at.saturating_duration_since(Instant::now());
        let other_tokens = u32::try_from(burst.saturating_sub(1)).unwrap_or(u32::MAX);
        until_full.saturating_sub(self.interval.saturating_mul(other_tokens))
    }

    /// Takes a token, even if none is available: then the wait time grows by one interval.
    pub fn take(&mut self) {
        self.full_at = self.full_at.max(Instant::now()) + self.interval;
    }

    /// Returns a token that was taken. A full bucket gains nothing.
    pub fn refund(&mut self) {
        self.full_at = self.full_at.checked_sub(self.interval).unwrap_or_else(Instant::now);
    }

    /// Whether the bucket is as a new one, and so can be forgotten.
    pub fn is_full(&self) -> bool {
        self.full_at <= Instant::now()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const INTERVAL: Duration = Duration::from_secs(30);

    #[tokio::test(start_paused = true)]
    async fn tokens_come_in_a_burst_and_then_one_per_interval() {
        let mut limiter = RateLimiter::new(INTERVAL);
        for _ in 0..2 {
            assert_eq!(limiter.wait_time(2), Duration::ZERO);
            limiter.take();
        }
        assert_eq!(limiter.wait_time(2), INTERVAL);
        assert_eq!(limiter.wait_time(3), Duration::ZERO);

        advance(INTERVAL).await;
        assert_eq!(limiter.wait_time(2), Duration::ZERO);
        assert!(!limiter.is_full());

        advance(INTERVAL).await;
        assert!(limiter.is_full());
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_bucket_gains_nothing_from_time_or_refunds() {
        let mut limiter = RateLimiter::new(INTERVAL);
        advance(INTERVAL * 10).await;
        limiter.refund();
        limiter.take();
        assert_eq!(limiter.wait_time(1), INTERVAL);
    }

    #[tokio::test(start_paused = true)]
    async fn an_overdraft_lengthens_the_wait_and_a_refund_shortens_it() {
        let mut limiter = RateLimiter::new(INTERVAL);
        for _ in 0..3 {
            limiter.take();
        }
        assert_eq!(limiter.wait_time(1), INTERVAL * 3);
        limiter.refund();
        assert_eq!(limiter.wait_time(1), INTERVAL * 2);
    }
}
