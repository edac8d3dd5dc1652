//! Limits how often a group's config is rewritten.

use std::time::Duration;

const INTERVAL_PER_ENTRY: Duration = Duration::from_millis(20);
/// Short, since every tenant of the group waits it out, however few entries are its own.
const MAX_INTERVAL: Duration = Duration::from_millis(500);

/// The least time between two rewrites of a group's config that has so many entries.
///
/// Each rewrite wakes the group again, through the proxies' state Secrets, so debouncing alone would not keep a burst of
/// members from costing a write each. A small config is cheap to rewrite, so it hardly waits.
pub fn rewrite_interval(entries: usize) -> Duration {
    let entries = u32::try_from(entries).unwrap_or(u32::MAX);
    INTERVAL_PER_ENTRY.saturating_mul(entries).min(MAX_INTERVAL)
}
