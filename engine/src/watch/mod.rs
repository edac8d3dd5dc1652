//! Fills the cache: one list and one watch per kind.
//!
//! kube's watcher parses each object whole and hides the version of a list. We keep only parts of the text, and the
//! store needs that version to order a list against our own writes.

mod calls;
mod load_error;
mod reflector;
mod target;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

pub use load_error::LoadError;
pub use target::{Need, Watch};

use crate::cache::Cache;
use crate::cluster::{ApiError, Cluster};
use crate::kind::Kind;
use reflector::{MISSING_RECHECK, Reflector};

/// Lists the kinds side by side, on all cores, and returns the failures in order.
async fn load_all(reflectors: &[&Arc<Reflector>]) -> Vec<(Kind, ApiError)> {
    let mut tasks = JoinSet::new();
    for (position, &reflector) in reflectors.iter().enumerate() {
        let reflector = reflector.clone();
        tasks.spawn(async move { (position, reflector.load().await) });
    }
    let mut results = tasks.join_all().await;
    results.sort_by_key(|(position, _)| *position);

    let mut failures = Vec::new();
    for (position, result) in results {
        if let Err(error) = result {
            failures.push((reflectors[position].watch.kind, error));
        }
    }
    failures
}

/// All the watches that fill one cache.
pub struct Watches {
    reflectors: Vec<Arc<Reflector>>,
    /// How often [`Self::relist`] has been called.
    relists_requested: watch::Sender<u64>,
}

impl Watches {
    fn new(cluster: Cluster, cache: Arc<Cache>, watches: Vec<Watch>) -> Self {
        let reflector = |watch| Arc::new(Reflector::new(cluster.clone(), cache.clone(), watch));
        Self { reflectors: watches.into_iter().map(reflector).collect(), relists_requested: Default::default() }
    }

    /// Lists every kind once.
    pub async fn load(cluster: Cluster, cache: Arc<Cache>, watches: Vec<Watch>) -> Result<Arc<Self>, LoadError> {
        let this = Self::new(cluster, cache, watches);

        // The CRDs are in the first stage, as they tell which kinds of the second there are.
        let (second_stage, first_stage): (Vec<_>, Vec<_>) =
            this.reflectors.iter().partition(|reflector| reflector.watch.need == Need::WithCrd);
        let mut failures = Vec::new();
        for stage in [first_stage, second_stage] {
            failures.extend(load_all(&stage).await);
        }

        match LoadError::from_failures(failures) {
            Some(error) => Err(error),
            None => Ok(Arc::new(this)),
        }
    }

    /// Keeps the cache current, for ever.
    pub async fn run(self: Arc<Self>) {
        let mut tasks = JoinSet::new();
        for reflector in &self.reflectors {
            // RBAC that is missing at the start is missing on purpose.
            if reflector.watch.need == Need::IfPermitted && !reflector.is_listed() {
                reflector.relists_done.send_replace(u64::MAX);
                continue;
            }
            let reflector = reflector.clone();
            let relists_requested = self.relists_requested.subscribe();
            tasks.spawn(async move { reflector.run(relists_requested).await });
        }
        tasks.join_next().await;
    }

    /// Returns once every kind has been listed afresh. The watches must [run](Self::run).
    pub async fn relist(&self) {
        self.relists_requested.send_modify(|count| *count += 1);
        let requested = *self.relists_requested.borrow();
        for reflector in &self.reflectors {
            // An optional kind must not hold up the others for good.
            let limit = if reflector.watch.need == Need::Always { Duration::MAX } else { MISSING_RECHECK };
            let mut relists_done = reflector.relists_done.subscribe();
            let _ = tokio::time::timeout(limit, relists_done.wait_for(|done| *done >= requested)).await;
        }
    }

    /// How long ago the API server last showed each watch to be current. Missing kinds are left out.
    ///
    /// It does so by an event, a bookmark, a completed list, or by ending an idle watch at the time that we asked for.
    /// Silence, a reconnection and an early end do not count.
    pub fn ages(&self) -> impl Iterator<Item = (Kind, Duration)> {
        self.reflectors.iter().filter_map(|reflector| Some((reflector.watch.kind, reflector.age()?)))
    }

    /// How often each watch has fallen silent. It then lists again, so its age alone would not show that for long.
    pub fn silences(&self) -> impl Iterator<Item = (Kind, u64)> {
        self.reflectors.iter().map(|reflector| (reflector.watch.kind, reflector.silences.load(Ordering::Relaxed)))
    }

    /// A kind whose watch no longer even tries. One that keeps failing is not stalled: a restart would not help it.
    pub fn stalled(&self) -> Option<Kind> {
        let stalled = self.reflectors.iter().find(|reflector| reflector.is_stalled())?;
        Some(stalled.watch.kind)
    }
}
