//! Notices a write that has to be made again and again, because someone keeps undoing it.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Kind, Name};

/// Longer than the period at which GitOps tools correct drift.
const MEMORY: Duration = Duration::from_secs(900);
/// So many equal writes in a row go through at once.
const UNHINDERED: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Repeats {
    hasher: RandomState,
    runs: Mutex<Runs>,
}

#[derive(Default)]
struct Runs {
    by_object: HashMap<u64, Run>,
    pruned: Option<Instant>,
}

/// The last writes to an object, which were all the same.
#[derive(Clone, Copy)]
struct Run {
    content: u64,
    count: u32,
    last: Instant,
}

/// Stands for what is written, and where.
#[derive(Clone, Copy)]
pub struct Write {
    object: u64,
    content: u64,
}

impl Repeats {
    pub fn identify(&self, kind: Kind, name: &Name, content: impl Hash) -> Write {
        Write { object: self.hasher.hash_one((kind, name)), content: self.hasher.hash_one(content) }
    }

    fn run(&self, write: Write) -> Option<Run> {
        let run = *self.runs.lock().by_object.get(&write.object)?;
        (run.content == write.content && run.last.elapsed() < MEMORY).then_some(run)
    }

    /// How often this very write has been made in a row.
    pub fn count(&self, write: Write) -> u32 {
        self.run(write).map_or(0, |run| run.count)
    }

    /// How long it must wait. The pause starts at a second, and doubles.
    pub fn pause(&self, write: Write) -> Option<Duration> {
        let run = self.run(write)?;
        let pause = Duration::from_secs(1 << run.count.checked_sub(UNHINDERED)?.min(16)).min(LONGEST_PAUSE);
        pause.checked_sub(run.last.elapsed()).filter(|rest| !rest.is_zero())
    }

    pub fn note(&self, write: Write) {
        let (run, mut runs) =
            (Run { content: write.content, count: self.count(write) + 1, last: Instant::now() }, self.runs.lock());
        if runs.pruned.is_none_or(|pruned| pruned.elapsed() > MEMORY) {
            runs.by_object.retain(|_, run| run.last.elapsed() < MEMORY);
            runs.by_object.shrink_to_fit();
            runs.pruned = Some(run.last);
        }
        runs.by_object.insert(write.object, run);
    }

    pub fn forget(&self, write: Write) {
        self.runs.lock().by_object.remove(&write.object);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_same_write_in_a_row_is_slowed_down() {
        let (repeats, name) = (Repeats::default(), Name::new("home", "a"));
        let [same, other] = ["same", "other"].map(|content| repeats.identify(Kind::ROLE, &name, content));
        let pauses = (0..8).map(|_| {
            repeats.note(same);
            repeats.pause(same).map_or(0, |pause| pause.as_secs())
        });
        assert_eq!(Vec::from_iter(pauses), [0, 0, 0, 0, 1, 2, 4, 8]);
        assert_eq!(repeats.pause(other), None);
        tokio::time::advance(MEMORY).await;
        assert_eq!(repeats.count(same), 0);
        [same, other].into_iter().for_each(|write| repeats.note(write));
        assert_eq!(repeats.count(same), 0);
    }
}
