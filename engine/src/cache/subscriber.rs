//! Who read what, so that a change wakes exactly the passes that depend on it.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Store;
use crate::{Cache, Object, Pace, Queue, QueueKey, Trigger, View};

/// Something that can be read and can change. It is a hash: a collision costs only a needless pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(pub u64);

impl Topic {
    pub fn of(key: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// Says whether a new version of an object differs in the part that was read.
pub type Differs = Box<dyn Fn(Option<&Object>) -> bool + Send + Sync>;

pub struct Interest {
    pub topic: Topic,
    pub is_batched: bool,
    pub only_if: Option<Differs>,
}

/// The passes of one queue that are running or about to, each with what woke it.
pub struct Backlog {
    pub queue: &'static str,
    pub passes: Vec<(String, Trigger)>,
}

/// The subjects that an object's existence gives rise to.
type Roots<K> = Box<dyn Fn(&Object) -> Vec<K> + Send + Sync>;

/// A queue that follows the cache.
pub struct Subscriber<K> {
    pub queue: Queue<K>,
    name: &'static str,
    cache: Arc<Cache>,
    standing: Vec<K>,
    roots: Roots<K>,
    turn: tokio::sync::Mutex<()>,
    readers: parking_lot::Mutex<Readers<K>>,
}

/// What a subject's last pass read.
struct Reader<K> {
    subject: K,
    /// In order of topic.
    interests: Box<[Interest]>,
}

impl<K> Reader<K> {
    fn topics(&self) -> impl Iterator<Item = Topic> {
        self.interests.chunk_by(|a, b| a.topic == b.topic).map(|interests| interests[0].topic)
    }

    fn interests_in(&self, topic: Topic) -> impl Iterator<Item = &Interest> {
        let first = self.interests.partition_point(|interest| interest.topic < topic);
        self.interests[first..].iter().take_while(move |interest| interest.topic == topic)
    }
}

struct Readers<K> {
    by_topic: BTreeSet<(Topic, ReaderId)>,
    by_id: HashMap<ReaderId, Reader<K>>,
    ids: HashMap<K, ReaderId>,
    next_id: ReaderId,
}

/// It lasts from pass to pass, so that only the topics that differ need be entered.
type ReaderId = u64;

impl<K: QueueKey> Subscriber<K> {
    pub(super) fn new(name: &'static str, cache: Arc<Cache>, standing: Vec<K>, roots: Roots<K>) -> Self {
        let readers =
            Readers { by_topic: BTreeSet::new(), by_id: HashMap::new(), ids: HashMap::new(), next_id: 0 }.into();
        Self { queue: Queue::default(), name, cache, standing, roots, turn: Default::default(), readers }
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
        self.record(subject, if result.is_some() { view.into_interests() } else { Vec::new() });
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
        tokio::select! { () = self.queue.serve(self.name, stop, pass) => {}, () = resyncs => {} }
    }

    /// Replaces all that the subject waits for.
    fn record(&self, subject: &K, mut interests: Vec<Interest>) {
        // A read of the whole makes the narrower ones at the same pace needless.
        interests.sort_unstable_by_key(|interest| (interest.topic, interest.is_batched, interest.only_if.is_some()));
        interests.dedup_by(|next, kept| {
            (next.topic, next.is_batched) == (kept.topic, kept.is_batched) && kept.only_if.is_none()
        });
        let Readers { by_topic, by_id, ids, next_id } = &mut *self.readers.lock();
        let id = ids.remove(subject).unwrap_or_else(|| std::mem::replace(next_id, *next_id + 1));
        let (old, new) = (by_id.remove(&id), Reader { subject: subject.clone(), interests: interests.into() });
        let is_new_to = |reader: &Reader<K>, topic: &Topic| reader.interests_in(*topic).next().is_none();
        for topic in old.iter().flat_map(Reader::topics).filter(|topic| is_new_to(&new, topic)) {
            by_topic.remove(&(topic, id));
        }
        by_topic.extend(
            new.topics().filter(|topic| old.as_ref().is_none_or(|old| is_new_to(old, topic))).map(|topic| (topic, id)),
        );
        if !new.interests.is_empty() {
            ids.insert(subject.clone(), id);
            by_id.insert(id, new);
        }
    }

    /// Whether the subject has had a pass, and is still there.
    pub fn knows(&self, subject: &K) -> bool {
        self.readers.lock().ids.contains_key(subject)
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
        let Readers { by_topic, by_id, .. } = &*self.readers.lock();
        for reader in by_topic.range((topic, 0)..=(topic, ReaderId::MAX)).filter_map(|(_, id)| by_id.get(id)) {
            for Interest { is_batched, only_if, .. } in reader.interests_in(topic) {
                if only_if.as_ref().is_none_or(|differs| differs(new)) {
                    let pace = if *is_batched { Pace::Batched } else { Pace::Now };
                    self.queue.push(&reader.subject, pace, trigger.clone());
                }
            }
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
