//! Who read what, so that a change wakes exactly the passes that depend on it.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::Object;
use crate::work::{Pace, Queue, Subject};

/// Something that can be read and can change. It is a hash: a collision costs only a needless pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(u64);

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

/// A queue that follows the cache.
pub struct Follower {
    pub queue: Queue,
    /// The subjects that an object's existence gives rise to.
    roots: fn(&Object) -> Vec<Subject>,
    pub(super) turn: tokio::sync::Mutex<()>,
    readers: parking_lot::Mutex<Readers>,
}

/// What a subject's last pass read.
struct Reader {
    subject: Subject,
    /// In order of topic.
    interests: Box<[Interest]>,
}

impl Reader {
    fn topics(&self) -> impl Iterator<Item = Topic> {
        self.interests.chunk_by(|a, b| a.topic == b.topic).map(|interests| interests[0].topic)
    }

    fn interests_in(&self, topic: Topic) -> impl Iterator<Item = &Interest> {
        let first = self.interests.partition_point(|interest| interest.topic < topic);
        self.interests[first..].iter().take_while(move |interest| interest.topic == topic)
    }
}

#[derive(Default)]
struct Readers {
    /// The address tells the readers of one topic apart.
    by_topic: BTreeMap<(Topic, usize), Arc<Reader>>,
    by_subject: HashMap<Subject, Arc<Reader>>,
}

impl Follower {
    pub(super) fn new(roots: fn(&Object) -> Vec<Subject>) -> Self {
        Self { queue: Queue::default(), roots, turn: Default::default(), readers: Default::default() }
    }

    /// Replaces all that the subject waits for.
    pub(super) fn record(&self, subject: &Subject, mut interests: Vec<Interest>) {
        // A read of the whole makes the narrower ones at the same pace needless.
        interests.sort_by_key(|interest| (interest.topic, interest.is_batched, interest.only_if.is_some()));
        interests.dedup_by(|next, kept| {
            (next.topic, next.is_batched) == (kept.topic, kept.is_batched) && kept.only_if.is_none()
        });
        let mut readers = self.readers.lock();
        if let Some(old) = readers.by_subject.remove(subject) {
            old.topics().for_each(|topic| drop(readers.by_topic.remove(&(topic, Arc::as_ptr(&old).addr()))));
        }
        if !interests.is_empty() {
            let new = Arc::new(Reader { subject: subject.clone(), interests: interests.into() });
            readers.by_topic.extend(new.topics().map(|topic| ((topic, Arc::as_ptr(&new).addr()), new.clone())));
            readers.by_subject.insert(subject.clone(), new);
        }
    }

    pub(super) fn wake(&self, topic: Topic, new: Option<&Object>) {
        for (_, reader) in self.readers.lock().by_topic.range((topic, 0)..=(topic, usize::MAX)) {
            for Interest { is_batched, only_if, .. } in reader.interests_in(topic) {
                if only_if.as_ref().is_none_or(|differs| differs(new)) {
                    self.queue.push(&reader.subject, if *is_batched { Pace::Batched } else { Pace::Now });
                }
            }
        }
    }

    /// Queues the object's subjects, unless they have run: then what they read decides.
    pub(super) fn introduce(&self, object: &Object) {
        for subject in (self.roots)(object) {
            if !self.readers.lock().by_subject.contains_key(&subject) {
                self.queue.push(&subject, Pace::Now);
            }
        }
    }
}
