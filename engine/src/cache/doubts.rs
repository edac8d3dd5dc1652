//! Tells when the cache has some kinds as they are now, and others as they were before an outage.
//!
//! The cluster may have been restored meanwhile. A parent from before would then get back the children that are gone.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::Kind;

/// Several retries of a list. A kind that fails for longer must not hold up all others.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Doubts {
    /// Those whose watch has failed, and has been neither resumed nor replaced by a list.
    kinds: HashSet<Kind>,
    last_relist: Option<Instant>,
}

impl Doubts {
    pub fn raise(&mut self, kind: Kind) {
        self.kinds.insert(kind);
    }

    pub fn settle(&mut self, kind: Kind) {
        self.kinds.remove(&kind);
    }

    /// A list of this kind is about to replace what the cache has.
    pub fn note_list(&mut self, kind: Kind) {
        self.last_relist = self.kinds.contains(&kind).then(Instant::now).or(self.last_relist);
    }

    pub fn is_torn(&self, now: Instant) -> bool {
        !self.kinds.is_empty() && self.last_relist.is_some_and(|at| now < at + PATIENCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_torn_from_the_first_list_to_the_last_but_not_for_ever() {
        let mut doubts = Doubts::default();
        [Kind::POD, Kind::SECRET].into_iter().for_each(|kind| doubts.raise(kind));
        assert!(!doubts.is_torn(Instant::now()));
        doubts.note_list(Kind::POD);
        doubts.settle(Kind::POD);
        assert!(doubts.is_torn(Instant::now()) && !doubts.is_torn(Instant::now() + PATIENCE));
        doubts.settle(Kind::SECRET);
        assert!(!doubts.is_torn(Instant::now()));
    }
}
