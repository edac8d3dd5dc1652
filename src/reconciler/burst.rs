//! Lets a client that creates many objects finish first. Each costs several writes of ours, and those would take most of
//! a busy API server's time from it.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// So many new objects, none more than `QUIET` after the last, are a burst.
const SIZE: usize = 10;
const QUIET: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// How many have come in a row, and when that row is over.
#[derive(Default)]
pub struct Burst(Mutex<(usize, Option<Instant>)>);

impl Burst {
    /// Notes a new object, and waits if it is part of a burst.
    pub async fn wait_out(&self) {
        let now = Instant::now();
        let count = {
            let (count, end) = &mut *self.0.lock();
            *count = if end.replace(now + QUIET).is_some_and(|end| now < end) { *count + 1 } else { 1 };
            *count
        };
        let end = || self.0.lock().1.map(|end| end.min(now + LONGEST_WAIT));
        while let Some(end) = end().filter(|end| count > SIZE && Instant::now() < *end) {
            sleep_until(end).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_burst_waits_and_not_for_ever() {
        for (count, gap, expected) in
            [(10, 10, [0, 0]), (50, 300, [0, 0]), (21, 10, [350, 250]), (800, 10, [5000, 250])]
        {
            let burst = Burst::default();
            let waits = futures::future::join_all((0..count).map(async |index| {
                tokio::time::sleep(Duration::from_millis(index * gap)).await;
                let started = Instant::now();
                burst.wait_out().await;
                started.elapsed().as_millis()
            }))
            .await;
            assert_eq!([*waits.iter().max().unwrap(), *waits.last().unwrap()], expected, "{count}");
        }
    }
}
