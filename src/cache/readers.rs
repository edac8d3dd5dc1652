//! Who read what, so that a change wakes exactly the passes that depend on it.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::Object;
use crate::work::{Pace, Queue, Subject};

/// Something that can be read and can change. It is a hash: a collision costs only a needless pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    pub pace: Pace,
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

/// One way in which a subject read a topic.
type Way = (Pace, Option<Differs>);

#[derive(Default)]
struct Readers {
    by_topic: HashMap<Topic, HashMap<Arc<Subject>, Vec<Way>>>,
    by_subject: HashMap<Arc<Subject>, Vec<Topic>>,
}

impl Follower {
    pub(super) fn new(roots: fn(&Object) -> Vec<Subject>) -> Self {
        Self { queue: Queue::default(), roots, turn: Default::default(), readers: Default::default() }
    }

    /// Replaces all that the subject waits for.
    pub(super) fn record(&self, subject: &Subject, interests: Vec<Interest>) {
        let mut readers = self.readers.lock();
        for topic in readers.by_subject.remove(subject).unwrap_or_default() {
            if let Some(subjects) = readers.by_topic.get_mut(&topic) {
                subjects.remove(subject);
                if subjects.is_empty() {
                    readers.by_topic.remove(&topic);
                }
            }
        }
        if interests.is_empty() {
            return;
        }
        let subject = Arc::new(subject.clone());
        let mut topics = Vec::new();
        for Interest { topic, pace, only_if } in interests {
            let ways = readers.by_topic.entry(topic).or_default().entry(subject.clone()).or_default();
            if ways.is_empty() {
                topics.push(topic);
            }
            if !ways.iter().any(|(known, filter)| *known == pace && filter.is_none()) {
                ways.reserve_exact(1);
                ways.push((pace, only_if));
            }
        }
        readers.by_subject.insert(subject, topics);
    }

    pub(super) fn wake(&self, topic: Topic, new: Option<&Object>) {
        for (subject, ways) in self.readers.lock().by_topic.get(&topic).into_iter().flatten() {
            for (pace, only_if) in ways {
                if only_if.as_ref().is_none_or(|differs| differs(new)) {
                    self.queue.push(subject, *pace);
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
