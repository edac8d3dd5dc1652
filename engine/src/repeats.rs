//! Notices a write that has to be made again and again, because someone keeps undoing it.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::backoff::Backoff;
use crate::kind::{Kind, Name};

/// How long a write is remembered: longer than the period at which GitOps tools correct drift.
const RETENTION: Duration = Duration::from_secs(900);
/// So many equal writes in a row go through at once.
const WRITES_BEFORE_BACKOFF: u32 = 5;
const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(300) };

/// Counts equal writes to each object, and backs off from those that keep being repeated.
#[derive(Default)]
pub struct Repeats {
    hasher: RandomState,
    streaks: Mutex<Streaks>,
}

#[derive(Default)]
struct Streaks {
    by_object: HashMap<u64, Streak>,
    last_pruned: Option<Instant>,
}

/// The last writes to an object, which were all the same.
#[derive(Clone, Copy)]
struct Streak {
    content: u64,
    count: u32,
    last_write: Instant,
}

/// The hashes of what is written, and of the object that it is written to.
#[derive(Clone, Copy)]
pub struct Write {
    object: u64,
    content: u64,
}

impl Repeats {
    /// The key by which the other methods know a write.
    pub fn identify(&self, kind: Kind, name: &Name, content: impl Hash) -> Write {
        Write { object: self.hasher.hash_one((kind, name)), content: self.hasher.hash_one(content) }
    }

    fn streak(&self, write: Write) -> Option<Streak> {
        let streak = *self.streaks.lock().by_object.get(&write.object)?;
        if streak.content != write.content || streak.last_write.elapsed() >= RETENTION {
            return None;
        }
        Some(streak)
    }

    /// How often this very write has been made in a row.
    pub fn count(&self, write: Write) -> u32 {
        self.streak(write).map_or(0, |streak| streak.count)
    }

    /// How long the write must still wait, if at all. The pause starts at a second, and doubles.
    pub fn pause(&self, write: Write) -> Option<Duration> {
        let streak = self.streak(write)?;
        let excess_writes = streak.count.checked_sub(WRITES_BEFORE_BACKOFF)?;
        let remaining = BACKOFF.delay(excess_writes).saturating_sub(streak.last_write.elapsed());
        if remaining.is_zero() { None } else { Some(remaining) }
    }

    /// Records that the write has been made.
    pub fn note(&self, write: Write) {
        let now = Instant::now();
        let streak = Streak { content: write.content, count: self.count(write) + 1, last_write: now };

        let mut streaks = self.streaks.lock();
        if streaks.last_pruned.is_none_or(|at| at.elapsed() > RETENTION) {
            streaks.by_object.retain(|_, streak| streak.last_write.elapsed() < RETENTION);
            streaks.by_object.shrink_to_fit();
            streaks.last_pruned = Some(now);
        }
        streaks.by_object.insert(write.object, streak);
    }

    /// Resets the count of the write's object.
    pub fn forget(&self, write: Write) {
        self.streaks.lock().by_object.remove(&write.object);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_same_write_in_a_row_is_slowed_down() {
        let repeats = Repeats::default();
        let name = Name::new("home", "a");
        let [same, other] = ["same", "other"].map(|content| repeats.identify(Kind::ROLE, &name, content));
        let pauses = (0..8).map(|_| {
            repeats.note(same);
            repeats.pause(same).map_or(0, |pause| pause.as_secs())
        });
        assert_eq!(Vec::from_iter(pauses), [0, 0, 0, 0, 1, 2, 4, 8]);
        assert_eq!(repeats.pause(other), None);
        tokio::time::advance(RETENTION).await;
        assert_eq!(repeats.count(same), 0);
        repeats.note(same);
        repeats.note(other);
        assert_eq!(repeats.count(same), 0);
    }
}
