//! Exponential backoff.

use std::time::Duration;

/// A delay that starts at `first`, and doubles with each failure until it reaches `longest`.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The backoff for a failed pass or API call: from 0.1 s up to a minute.
    pub const RETRY: Self = Self { first: Duration::from_millis(100), longest: Duration::from_secs(60) };

    /// How long to wait after a failure that follows `earlier_failures` others in a row. For 0 that is `first`.
    pub fn delay(self, earlier_failures: u32) -> Duration {
        let factor = 2_u32.saturating_pow(earlier_failures);
        self.first.saturating_mul(factor).min(self.longest)
    }

    /// The [delay](Self::delay) less up to a fifth, so that callers that failed together do not retry together.
    pub fn jittered_delay(self, earlier_failures: u32) -> Duration {
        let delay = self.delay(earlier_failures);
        delay.saturating_sub(delay.mul_f64(fastrand::f64() * 0.2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_the_cap_and_never_overflows() {
        let backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(5) };
        let delays = [0, 1, 4, 5, u32::MAX].map(|failures| backoff.delay(failures).as_millis());
        assert_eq!(delays, [250, 500, 4000, 5000, 5000]);
        assert!((4000..=5000).contains(&backoff.jittered_delay(9).as_millis()));

        let uncapped = Backoff { first: Duration::MAX, longest: Duration::MAX };
        assert!(uncapped.jittered_delay(u32::MAX) > Duration::MAX / 2);
    }
}
