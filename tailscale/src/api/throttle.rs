//! Slows all calls to one API down together, while it fails.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// What each failure costs. It is paid off as time passes.
const FAILURE: Duration = Duration::from_millis(300);
/// Up to this debt, calls go out at once.
const ALLOWANCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Throttle {
    paid_off: Mutex<Option<Instant>>,
}

/// A call that may go out.
pub(super) struct Slot {
    /// Whether it had to wait, and so was counted as a failure in advance.
    is_prepaid: bool,
}

impl Throttle {
    pub async fn slot(&self) -> Slot {
        let due = {
            let mut paid_off = self.paid_off.lock();
            let in_debt = paid_off.as_mut().filter(|paid_off| **paid_off > Instant::now() + ALLOWANCE);
            in_debt.map(|paid_off| std::mem::replace(paid_off, *paid_off + FAILURE) - ALLOWANCE)
        };
        if let Some(due) = due {
            sleep_until(due).await;
        }
        Slot { is_prepaid: due.is_some() }
    }

    pub fn settle(&self, slot: Slot, has_failed: bool) {
        let (mut paid_off, now) = (self.paid_off.lock(), Instant::now());
        let from = paid_off.map_or(now, |paid_off| paid_off.max(now));
        match (has_failed, slot.is_prepaid) {
            (true, false) => *paid_off = Some(from + FAILURE),
            (false, true) => *paid_off = from.checked_sub(FAILURE),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    /// How long 16 callers take for 10 calls each.
    async fn time(throttle: &Throttle, has_failed: impl Fn(u32) -> bool) -> u64 {
        let started = Instant::now();
        let caller = async |_| {
            for call in 0..10 {
                throttle.settle(throttle.slot().await, has_failed(call));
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
