//! A queue that follows the cache: a change wakes exactly the passes that read it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Store;
use super::readers::{Readers, Topic};
use crate::{Cache, Object, Pace, Queue, QueueKey, Trigger, View};

/// The passes of one queue that are running or about to, each with what woke it.
pub struct Backlog {
    pub queue: &'static str,
    pub passes: Vec<(String, Trigger)>,
}

/// The subjects that an object's existence gives rise to.
type Roots<K> = Box<dyn Fn(&Object) -> Vec<K> + Send + Sync>;

pub struct Subscriber<K> {
    pub queue: Queue<K>,
    name: &'static str,
    cache: Arc<Cache>,
    standing: Vec<K>,
    roots: Roots<K>,
    turn: tokio::sync::Mutex<()>,
    readers: parking_lot::Mutex<Readers<K>>,
}

impl<K: QueueKey> Subscriber<K> {
    pub(super) fn new(name: &'static str, cache: Arc<Cache>, standing: Vec<K>, roots: Roots<K>) -> Self {
        Self {
            queue: Queue::default(),
            name,
            cache,
            standing,
            roots,
            turn: Default::default(),
            readers: Default::default(),
        }
    }

    pub(super) fn start(&self, store: &Store) {
        self.subjects_in(store).for_each(|subject| self.queue.push(&subject, Pace::Now, Trigger::Start));
    }

    fn subjects_in(&self, store: &Store) -> impl Iterator<Item = K> {
        store.everything().flat_map(|object| (self.roots)(object)).chain(self.standing.iter().cloned())
    }

    /// Every subject that there is now, whether or not anything has woken it.
    pub fn subjects(&self) -> BTreeSet<K> {
        self.subjects_in(&self.cache.contents.read().store).collect()
    }

    /// Reads on behalf of a subject, which is queued again when anything it read changes.
    ///
    /// `None` says that the subject is gone. Only an object that gives rise to it then brings it back.
    pub async fn read<R>(&self, subject: &K, read: impl FnOnce(&View) -> Option<R>) -> Option<R> {
        // A thousand passes that all plan at once would keep admission and the Lease's renewal waiting.
        let _turn = self.turn.lock().await;
        tokio::task::yield_now().await;
        // Held until the reads are recorded, so that no change falls in between.
        let contents = self.cache.contents.read();
        let view = View::new(&contents, true);
        let result = read(&view);
        self.readers.lock().record(subject, if result.is_some() { view.into_interests() } else { Vec::new() });
        result
    }

    /// Runs passes until `stop`, then lets those under way finish. Dropping the future ends them at once.
    ///
    /// In case a wake-up is ever missed, each subject also gets a pass about once in every `resync`.
    pub async fn serve<F>(&self, stop: &CancellationToken, resync: Duration, pass: impl Fn(K, Trigger) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let resyncs = async {
            loop {
                tokio::time::sleep(resync.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
                for subject in self.subjects() {
                    self.queue.push(&subject, Pace::After(resync.mul_f64(fastrand::f64() / 4.0)), Trigger::Resync);
                }
            }
        };
        tokio::select! { () = self.queue.serve(self.name, stop, &self.turn, pass) => {}, () = resyncs => {} }
    }

    /// Whether the subject has had a pass, and is still there.
    pub fn knows(&self, subject: &K) -> bool {
        self.readers.lock().knows(subject)
    }
}

/// A subscriber, whatever its subjects.
pub(super) trait Listener: Send + Sync {
    fn wake(&self, topic: Topic, new: Option<&Object>, trigger: &Trigger);
    /// Queues the object's subjects, unless they have run: then what they read decides.
    fn introduce(&self, object: &Object, trigger: &Trigger);
    fn backlog(&self) -> Backlog;
}

impl<K: QueueKey> Listener for Subscriber<K> {
    fn wake(&self, topic: Topic, new: Option<&Object>, trigger: &Trigger) {
        for (subject, pace) in self.readers.lock().woken_by(topic, new) {
            self.queue.push(subject, pace, trigger.clone());
        }
    }

    fn introduce(&self, object: &Object, trigger: &Trigger) {
        for subject in (self.roots)(object) {
            if !self.knows(&subject) {
                self.queue.push(&subject, Pace::Now, trigger.clone());
            }
        }
    }

    fn backlog(&self) -> Backlog {
        Backlog { queue: self.name, passes: self.queue.backlog() }
    }
}
