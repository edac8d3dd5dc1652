//! The guard of every injected fault. A test whose fault never struck has tested nothing, so the guard fails it.

use std::panic::Location;

use anyhow::{Context, Result};
use tokio::sync::watch;

use crate::runtime::patiently;

/// Counts the strikes of one fault. Clones share the count, and only they are equal.
#[derive(Clone, Default)]
pub(super) struct Hits(watch::Sender<usize>);

impl Hits {
    pub fn add(&self, count: usize) {
        self.0.send_modify(|hits| *hits += count);
    }
}

impl PartialEq for Hits {
    fn eq(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0)
    }
}

/// Keeps a fault in force until it is dropped, and panics then if the fault never struck.
pub struct Injection {
    hits: Hits,
    end: Option<Box<dyn FnOnce() + Send + Sync>>,
    origin: &'static Location<'static>,
    may_miss: bool,
}

impl Injection {
    #[track_caller]
    pub(super) fn new(hits: Hits, end: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self { hits, end: Some(Box::new(end)), origin: Location::caller(), may_miss: false }
    }

    /// Lets the fault go unreached, as in a sweep that cannot know what will be called. Say why in a comment.
    pub fn may_miss(mut self) -> Self {
        self.may_miss = true;
        self
    }

    /// How many calls, events or watches the fault has struck.
    pub fn hits(&self) -> usize {
        *self.hits.0.borrow()
    }

    pub fn wait_for_hits(&self, count: usize) -> Result<()> {
        let reached = patiently(async { self.hits.0.subscribe().wait_for(|hits| *hits >= count).await.is_ok() });
        reached.map(drop).with_context(|| format!("only {} of {count} faults struck", self.hits()))
    }
}

impl Drop for Injection {
    fn drop(&mut self) {
        self.end.take().into_iter().for_each(|end| end());
        // A second panic would abort every test.
        let is_excused = self.may_miss || std::thread::panicking();
        assert!(is_excused || self.hits() > 0, "the fault that was injected at {} never struck", self.origin);
    }
}
