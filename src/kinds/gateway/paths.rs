//! The paths that a route's matches compete for.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use tailkeeper_api::Matching;
use tailkeeper_api::gateway::PathMatch;
use tailkeeper_rules::gateway;

/// The path as a key of a listener's table. `None` for a pattern.
pub fn literal_path(path: &PathMatch) -> Option<Matching> {
    let mount = gateway::mount(path)?;
    Some(if gateway::is_exact(path) { Matching::Exact(mount) } else { Matching::Prefix(mount) })
}

/// The key that a match competes for: its path, or for a pattern the prefix that its requests would have.
pub fn claimed_path(path: &PathMatch) -> Option<Matching> {
    literal_path(path).or_else(|| gateway::literal_prefix(path).map(Matching::Prefix))
}

/// A hash of a path's first segment. Two paths match no common request unless they share that, or one is `/`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FirstSegment(u64);

impl FirstSegment {
    pub fn of(mount: &str) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(mount.split('/').nth(1)))
    }
}
