//! Tells when the cache has some kinds as they are now, and others as they were before an outage.
//!
//! The cluster may have been restored meanwhile. A parent from before would then get back the children that are gone.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::kind::Kind;

/// Long enough for several retries of a list. A kind that fails for longer must not hold up all others.
const RELIST_TIMEOUT: Duration = Duration::from_secs(20);

/// The kinds whose watch has failed, and has been neither resumed nor replaced by a list.
#[derive(Default)]
pub(super) struct StaleKinds {
    kinds: HashSet<Kind>,
    /// When a stale kind was last listed again.
    last_relist: Option<Instant>,
}

impl StaleKinds {
    pub fn insert(&mut self, kind: Kind) {
        self.kinds.insert(kind);
    }

    pub fn remove(&mut self, kind: Kind) {
        self.kinds.remove(&kind);
    }

    /// A list of this kind is about to replace what the cache has.
    pub fn note_relist(&mut self, kind: Kind) {
        if self.kinds.contains(&kind) {
            self.last_relist = Some(Instant::now());
        }
    }

    pub fn is_partly_relisted(&self, now: Instant) -> bool {
        !self.kinds.is_empty() && self.last_relist.is_some_and(|at| now < at + RELIST_TIMEOUT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_partly_relisted_from_the_first_list_to_the_last_but_not_for_ever() {
        let mut stale = StaleKinds::default();
        stale.insert(Kind::POD);
        stale.insert(Kind::SECRET);
        assert!(!stale.is_partly_relisted(Instant::now()));

        stale.note_relist(Kind::POD);
        stale.remove(Kind::POD);
        assert!(stale.is_partly_relisted(Instant::now()));
        assert!(!stale.is_partly_relisted(Instant::now() + RELIST_TIMEOUT));

        stale.remove(Kind::SECRET);
        assert!(!stale.is_partly_relisted(Instant::now()));
    }
}
