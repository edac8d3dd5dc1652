//! The loop that keeps the shared CA, `caBundle` and this replica's leaf in step.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use tailkeeper_engine::clock;
use tokio::time::timeout;

use crate::cluster::Cluster;
use crate::error::Complaint;
use crate::rotation::{FIRST_TRUST, Rotation};
use crate::{Error, Served};

const SYNC_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
/// Keeps a quarrel with another injector from becoming a busy loop.
const MIN_SYNC_GAP: Duration = Duration::from_millis(50);
/// Bounds the harm of a watch that has gone silent.
const RESYNC: Duration = Duration::from_mins(5);

pub(crate) async fn maintain(cluster: &Cluster, served: &Served) -> Result<(), Error> {
    let settings = &cluster.settings;
    let mut changes = cluster.changes();
    let mut rotation = Rotation::default();
    let (mut sync_fault, mut watch_fault, mut sign_fault) = <(Complaint, Complaint, Complaint)>::default();
    let mut next_sync = Instant::now();
    let mut failing = false;
    loop {
        let started = served.trusted.load(Ordering::Acquire);
        let due = !failing && rotation.authorities.is_due(clock::now(), settings.lifetimes);
        if due || next_sync <= Instant::now() {
            let result = timeout(SYNC_DEADLINE, cluster.sync(&mut rotation.authorities)).await.unwrap_or_else(|_| {
                Err(Error::Api { action: "reach the API server".to_owned(), cause: "no answer in time".to_owned() })
            });
            failing = result.is_err();
            next_sync = Instant::now()
                + match result {
                    Ok(()) => {
                        rotation.note_injected(Instant::now());
                        sync_fault.clear();
                        RESYNC
                    }
                    Err(Error::Conflict) => MIN_SYNC_GAP,
                    Err(error) if !started && error.needs_a_person() => return Err(error),
                    Err(error) => {
                        sync_fault.raise(&error);
                        RETRY
                    }
                };
        }

        match rotation.renew(settings, clock::now(), Instant::now()) {
            Ok(Some(leaf)) => {
                tracing::debug!(expires = %leaf.validity.end, "signed a webhook certificate");
                served.leaf.store(Some(leaf));
                sign_fault.clear();
            }
            Ok(None) => {}
            Err(error) => sign_fault.raise(&error),
        }
        if rotation.is_trusted(Instant::now()) {
            served.trusted.store(true, Ordering::Release);
        }

        let tick = if started { settings.lifetimes.tick() } else { FIRST_TRUST / 4 };
        let wait = tick.min(next_sync.saturating_duration_since(Instant::now()));
        let mut change = timeout(wait, changes.next()).await.ok().flatten();
        while let Some(event) = change {
            match event {
                Ok(()) => next_sync = next_sync.min(Instant::now() + MIN_SYNC_GAP),
                Err(error) if !started => return Err(error),
                Err(error) => watch_fault.raise(&error),
            }
            change = changes.next().now_or_never().flatten();
        }
    }
}
