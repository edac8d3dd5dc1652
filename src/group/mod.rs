//! What the objects on a ProxyGroup need to know of it.

pub mod capacity;
pub mod health;
mod names;

pub use names::{account, replica_names, shared_config_name};

use std::time::Duration;

/// The least time between two rewrites of a group's config that has so many entries.
///
/// Each rewrite wakes the group again, through the proxies' state Secrets, so debouncing alone would not keep a burst of
/// members from costing a write each. A small config is cheap to rewrite, so it hardly waits.
pub fn rewrite_interval(entries: usize) -> Duration {
    const PER_ENTRY: Duration = Duration::from_millis(20);
    const LONGEST: Duration = Duration::from_secs(2);
    PER_ENTRY.saturating_mul(entries.try_into().unwrap_or(u32::MAX)).min(LONGEST)
}
