//! A queue that follows the cache: a change wakes exactly the passes that read it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::readers::Readers;
use super::store::Store;
use super::topic::Topic;
use super::{Cache, Object, View};
use crate::fair::{FairSemaphore, Flow};
use crate::queue::{Pace, Queue, QueueKey, Trigger};

/// The passes of one queue that are running or about to, each with what woke it.
pub struct Backlog {
    pub queue: &'static str,
    pub passes: Vec<(String, Trigger)>,
}

/// The subjects that an object's existence gives rise to.
type SubjectsOf<K> = Box<dyn Fn(&Object) -> Vec<K> + Send + Sync>;

/// A work queue, with what the last pass of each of its subjects read.
pub struct Subscriber<K> {
    pub queue: Queue<K>,
    name: &'static str,
    cache: Arc<Cache>,
    fixed_subjects: Vec<K>,
    subjects_of: SubjectsOf<K>,
    /// Lets one pass read at a time. A thousand at once would keep admission and the Lease's renewal waiting.
    planning_lock: Arc<FairSemaphore>,
    readers: parking_lot::Mutex<Readers<K>>,
}

impl<K: QueueKey> Subscriber<K> {
    pub(super) fn new(
        name: &'static str,
        cache: Arc<Cache>,
        fixed_subjects: Vec<K>,
        subjects_of: SubjectsOf<K>,
        flow_of: fn(&K) -> Flow,
    ) -> Self {
        Self {
            queue: Queue::new(flow_of),
            name,
            cache,
            fixed_subjects,
            subjects_of,
            planning_lock: FairSemaphore::new(1),
            readers: Default::default(),
        }
    }

    pub(super) fn start(&self, store: &Store) {
        for subject in self.subjects_in(store) {
            self.queue.push(&subject, Pace::Now, Trigger::Start);
        }
    }

    fn subjects_in(&self, store: &Store) -> impl Iterator<Item = K> {
        store.everything().flat_map(|object| (self.subjects_of)(object)).chain(self.fixed_subjects.iter().cloned())
    }

    /// Every subject that there is now, whether or not anything has woken it.
    pub fn subjects(&self) -> BTreeSet<K> {
        self.subjects_in(&self.cache.contents.read().store).collect()
    }

    /// Reads on behalf of a subject, which is queued again when anything it read changes.
    ///
    /// `None` says that the subject is gone. Only an object that gives rise to it then brings it back.
    pub async fn read<R>(&self, subject: &K, read: impl FnOnce(&View) -> Option<R>) -> Option<R> {
        let _planning = self.planning_lock.acquire(&self.queue.flow(subject)).await;
        tokio::task::yield_now().await;

        // Held until the reads are recorded, so that no change falls in between.
        let contents = self.cache.contents.read();
        let view = View::tracked(&contents);
        let result = read(&view);
        let reads = if result.is_some() { view.into_reads() } else { Vec::new() };
        self.readers.lock().record(subject, reads);
        result
    }

    /// Runs passes until `stop`, then lets those under way finish. Dropping the future ends them at once.
    ///
    /// In case a wake-up is ever missed, each subject also gets a pass about once in every `resync`.
    pub async fn serve<F>(&self, stop: &CancellationToken, resync: Duration, pass: impl Fn(K, Trigger) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        tokio::select! {
            () = self.queue.serve(self.name, stop, &self.planning_lock, pass) => {}
            () = self.resync_every(resync) => {}
        }
    }

    async fn resync_every(&self, period: Duration) {
        loop {
            let jittered_period = period.mul_f64(0.75 + fastrand::f64() / 2.0);
            tokio::time::sleep(jittered_period).await;
            self.cache.forget_memos();
            for subject in self.subjects() {
                // The passes are spread over a quarter of the period.
                let delay = period.mul_f64(fastrand::f64() / 4.0);
                self.queue.push(&subject, Pace::After(delay), Trigger::Resync);
            }
        }
    }

    /// Whether the subject has had a pass, and is still there.
    pub fn knows(&self, subject: &K) -> bool {
        self.readers.lock().knows(subject)
    }
}

/// A subscriber, whatever its subjects.
pub(super) trait AnySubscriber: Send + Sync {
    /// Queues the subjects that read the topic. `new` is the object that the change left.
    fn wake(&self, topic: Topic, new: Option<&Object>, trigger: &Trigger);
    /// Queues the object's subjects, unless they have run: then what they read decides.
    fn queue_new_subjects(&self, object: &Object, trigger: &Trigger);
    fn backlog(&self) -> Backlog;
}

impl<K: QueueKey> AnySubscriber for Subscriber<K> {
    fn wake(&self, topic: Topic, new: Option<&Object>, trigger: &Trigger) {
        for (subject, pace) in self.readers.lock().woken_by(topic, new) {
            self.queue.push(subject, pace, trigger.clone());
        }
    }

    fn queue_new_subjects(&self, object: &Object, trigger: &Trigger) {
        for subject in (self.subjects_of)(object) {
            if !self.knows(&subject) {
                self.queue.push(&subject, Pace::Now, trigger.clone());
            }
        }
    }

    fn backlog(&self) -> Backlog {
        Backlog { queue: self.name, passes: self.queue.backlog() }
    }
}
