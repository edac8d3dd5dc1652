//! Faults in the watches that operators have open.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

use super::{Injection, injection::Hits};

#[derive(Clone, Default)]
pub struct Watches {
    faults: watch::Sender<Faults>,
}

#[derive(Default)]
struct Faults {
    delays: Vec<(Hits, Duration)>,
    pauses: Vec<(Hits, Vec<String>)>,
    drops: usize,
    expiries: usize,
}

impl Faults {
    fn pauses_of(&self, resource: &str) -> impl Iterator<Item = &Hits> {
        let covers = move |paused: &String| paused == resource || paused == "*";
        self.pauses.iter().filter(move |(_, resources)| resources.iter().any(covers)).map(|(hits, _)| hits)
    }
}

impl Watches {
    /// Delivers every event this much late.
    #[track_caller]
    #[must_use = "the delay ends when this is dropped"]
    pub fn delay(&self, delay: Duration) -> Injection {
        let (faults, hits) = (self.faults.clone(), Hits::default());
        faults.send_modify(|faults| faults.delays.push((hits.clone(), delay)));
        Injection::new(hits.clone(), move || faults.send_modify(|faults| faults.delays.retain(|it| it.0 != hits)))
    }

    /// Holds back the events of these resources (plurals, or `*`), so that their caches go stale.
    #[track_caller]
    #[must_use = "the events flow again when this is dropped"]
    pub fn pause(&self, resources: &[&str]) -> Injection {
        let (faults, hits) = (self.faults.clone(), Hits::default());
        let resources = resources.iter().map(ToString::to_string).collect();
        faults.send_modify(|faults| faults.pauses.push((hits.clone(), resources)));
        Injection::new(hits.clone(), move || faults.send_modify(|faults| faults.pauses.retain(|it| it.0 != hits)))
    }

    /// Breaks the connection of every open watch.
    #[track_caller]
    pub fn drop_all(&self) -> Injection {
        self.end_all(|faults| faults.drops += 1)
    }

    /// Ends every open watch with 410 Gone, which forces a relist. Events that were held back are lost.
    #[track_caller]
    pub fn expire_all(&self) -> Injection {
        self.end_all(|faults| faults.expiries += 1)
    }

    #[track_caller]
    fn end_all(&self, order: fn(&mut Faults)) -> Injection {
        let hits = Hits::default();
        hits.add(self.faults.receiver_count());
        self.faults.send_modify(order);
        Injection::new(hits, || {})
    }

    pub(super) fn is_paused(&self, resource: &str) -> bool {
        self.faults.borrow().pauses_of(resource).next().is_some()
    }

    pub(super) fn open(&self, resource: &str) -> OpenWatch {
        let (faults, now) = (self.faults.subscribe(), self.faults.borrow());
        OpenWatch { faults, lag: random_lag(), resource: resource.to_owned(), drops: now.drops, expiries: now.expiries }
    }
}

/// Up to `TAILKEEPER_SANDBOX_WATCH_LAG_MS`, and none by default. Watches that lag differently show kinds out of order.
fn random_lag() -> Duration {
    let most = std::env::var("TAILKEEPER_SANDBOX_WATCH_LAG_MS").ok().and_then(|text| text.parse().ok());
    Duration::from_millis(fastrand::u64(..=most.unwrap_or(0)))
}

/// One watch, which the faults that are ordered from now on strike.
pub(super) struct OpenWatch {
    faults: watch::Receiver<Faults>,
    /// How late every event of this watch is, whatever the faults.
    lag: Duration,
    resource: String,
    drops: usize,
    expiries: usize,
}

pub(super) enum Ending {
    Dropped,
    Expired,
}

impl OpenWatch {
    pub async fn ending(&self) -> Ending {
        let mut faults = self.faults.clone();
        let ended = faults.wait_for(|now| now.drops != self.drops || now.expiries != self.expiries).await;
        if ended.is_ok_and(|now| now.expiries != self.expiries) { Ending::Expired } else { Ending::Dropped }
    }

    /// Resolves when an event that came at `arrival` may be delivered.
    pub async fn hold_back(&self, arrival: Instant) {
        if !self.lag.is_zero() {
            tokio::time::sleep_until(arrival + self.lag).await;
        }
        let delay = self.faults.borrow().delays.iter().inspect(|(hits, _)| hits.add(1)).map(|(_, delay)| *delay).max();
        if let Some(delay) = delay {
            tokio::time::sleep_until(arrival + delay).await;
        }
        self.faults.borrow().pauses_of(&self.resource).for_each(|hits| hits.add(1));
        let _ = self.faults.clone().wait_for(|faults| faults.pauses_of(&self.resource).next().is_none()).await;
    }
}
