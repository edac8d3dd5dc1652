//! Who read what. A large cluster has a million such records, so each takes few bytes.

use std::any::{Any, TypeId};
use std::collections::BTreeSet;
use std::hash::Hash;

use hashbrown::HashTable;
use slab::Slab;

use super::Object;
use super::topic::{Topic, hash_of};
use crate::queue::Pace;

/// One read through a view.
pub struct Read {
    pub topic: Topic,
    pub is_batched: bool,
    /// `None` if the whole topic was read.
    pub aspect: Option<Aspect>,
}

/// A part of an object.
pub struct Aspect {
    pub digest: Box<dyn Digest>,
    /// The digest at the time of the read.
    pub seen: u64,
}

/// Hashes a part of an object, or the object's absence.
pub trait Digest: Fn(Option<&Object>) -> u64 + Any + Send + Sync {}

impl<F: Fn(Option<&Object>) -> u64 + Any + Send + Sync> Digest for F {}

impl Aspect {
    /// The type of the closure, if that captures nothing: two aspects with this type are then the same.
    fn identity(&self) -> Option<TypeId> {
        let closure: &dyn Any = &*self.digest;
        if size_of_val(closure) == 0 { Some(closure.type_id()) } else { None }
    }
}

/// A change, with the digests that have been worked out for it. A thousand readers may have read the same aspect.
struct Change<'a> {
    topic: Topic,
    /// The object that the change left.
    new: Option<&'a Object>,
    shared_digests: Vec<(TypeId, u64)>,
}

impl Change<'_> {
    fn alters(&mut self, aspect: &Aspect) -> bool {
        let Some(identity) = aspect.identity() else { return (aspect.digest)(self.new) != aspect.seen };
        if let Some((_, now)) = self.shared_digests.iter().find(|(other, _)| *other == identity) {
            return *now != aspect.seen;
        }
        let now = (aspect.digest)(self.new);
        self.shared_digests.push((identity, now));
        now != aspect.seen
    }
}

impl Read {
    /// Puts the reads of a topic together: first those of the whole, then those of each aspect.
    fn sort_key(&self) -> (Topic, bool, Option<TypeId>) {
        (self.topic, self.aspect.is_some(), self.identity())
    }

    fn identity(&self) -> Option<TypeId> {
        self.aspect.as_ref()?.identity()
    }

    /// Whether this read is woken by all that wakes the other.
    fn covers(&self, other: &Self) -> bool {
        let is_same_aspect = self.identity().is_some() && self.identity() == other.identity();
        self.topic == other.topic && (self.aspect.is_none() || is_same_aspect)
    }
}

/// What a pass read at one pace, in order of topic.
struct ReadSet {
    wholes: Box<[Topic]>,
    aspects: Box<[(Topic, Aspect)]>,
}

impl ReadSet {
    fn new(mut reads: Vec<Read>) -> Self {
        reads.sort_unstable_by_key(Read::sort_key);
        reads.dedup_by(|next, kept| kept.covers(next));

        let aspect_count = reads.iter().filter(|read| read.aspect.is_some()).count();
        let mut wholes = Vec::with_capacity(reads.len() - aspect_count);
        let mut aspects = Vec::with_capacity(aspect_count);
        for read in reads {
            match read.aspect {
                Some(aspect) => aspects.push((read.topic, aspect)),
                None => wholes.push(read.topic),
            }
        }
        Self { wholes: wholes.into(), aspects: aspects.into() }
    }

    fn topics(&self) -> impl Iterator<Item = Topic> {
        self.wholes.iter().copied().chain(self.aspects.iter().map(|(topic, _)| *topic))
    }

    fn is_outdated_by(&self, change: &mut Change) -> bool {
        let changed = change.topic;
        if self.wholes.binary_search(&changed).is_ok() {
            return true;
        }
        let first = self.aspects.partition_point(|(topic, _)| *topic < changed);
        let mut of_topic = self.aspects[first..].iter().take_while(|(topic, _)| *topic == changed);
        of_topic.any(|(_, aspect)| change.alters(aspect))
    }
}

/// What a subject's last pass read.
struct Reader<K> {
    subject: K,
    now: ReadSet,
    batched: ReadSet,
}

impl<K> Reader<K> {
    fn new(subject: K, mut reads: Vec<Read>) -> Self {
        let batched = reads.extract_if(.., |read| read.is_batched).collect();
        Self { subject, now: ReadSet::new(reads), batched: ReadSet::new(batched) }
    }

    /// In order.
    fn short_hashes(&self) -> Vec<u32> {
        let mut hashes: Vec<u32> = self.now.topics().chain(self.batched.topics()).map(Topic::short_hash).collect();
        // They come as four runs that are each in order, which this sort merges.
        hashes.sort();
        hashes.dedup();
        hashes
    }

    /// How soon a change wakes the subject, if it does.
    fn pace_after(&self, change: &mut Change) -> Option<Pace> {
        if self.now.is_outdated_by(change) {
            Some(Pace::Now)
        } else if self.batched.is_outdated_by(change) {
            Some(Pace::Batched)
        } else {
            None
        }
    }
}

/// A reader's key in the slab.
type Slot = u32;

pub struct Readers<K> {
    /// A subject keeps its slot from pass to pass, so that only the topics that differ need be entered.
    all: Slab<Reader<K>>,
    by_subject: HashTable<Slot>,
    /// The short hash of each topic that was read, with its reader.
    by_topic: BTreeSet<(u32, Slot)>,
}

impl<K> Default for Readers<K> {
    fn default() -> Self {
        Self { all: Slab::new(), by_subject: HashTable::new(), by_topic: BTreeSet::new() }
    }
}

impl<K: Clone + Eq + Hash> Readers<K> {
    /// Replaces all that the subject waits for. With no reads, the subject is forgotten.
    pub fn record(&mut self, subject: &K, reads: Vec<Read>) {
        let old = self.take(subject);
        // The slab gives out the slot that it last got back.
        let slot = self.all.vacant_key() as Slot;
        let is_gone = reads.is_empty();
        let new = Reader::new(subject.clone(), reads);

        let before = old.as_ref().map(Reader::short_hashes).unwrap_or_default();
        let after = new.short_hashes();
        if before != after {
            for no_longer_read in before.iter().filter(|hash| after.binary_search(hash).is_err()) {
                self.by_topic.remove(&(*no_longer_read, slot));
            }
            for newly_read in after.iter().filter(|hash| before.binary_search(hash).is_err()) {
                self.by_topic.insert((*newly_read, slot));
            }
        }

        if !is_gone {
            self.all.insert(new);
            self.by_subject.insert_unique(hash_of(subject), slot, |slot| hash_of(&self.all[*slot as usize].subject));
        }
    }

    /// Takes out a subject's reader, but leaves its entries in `by_topic`.
    fn take(&mut self, subject: &K) -> Option<Reader<K>> {
        let entry = self.by_subject.find_entry(hash_of(subject), |slot| self.all[*slot as usize].subject == *subject);
        let (slot, _) = entry.ok()?.remove();
        Some(self.all.remove(slot as usize))
    }

    pub fn knows(&self, subject: &K) -> bool {
        self.by_subject.find(hash_of(subject), |slot| self.all[*slot as usize].subject == *subject).is_some()
    }

    /// The subjects that read what has changed. `new` is the object that the change left.
    pub fn woken_by<'a>(&'a self, changed: Topic, new: Option<&'a Object>) -> impl Iterator<Item = (&'a K, Pace)> {
        let mut change = Change { topic: changed, new, shared_digests: Vec::new() };
        let short_hash = changed.short_hash();
        let candidates = self.by_topic.range((short_hash, 0)..=(short_hash, Slot::MAX));
        candidates.filter_map(move |(_, slot)| {
            let reader = self.all.get(*slot as usize)?;
            Some((&reader.subject, reader.pace_after(&mut change)?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_those_are_woken_whose_last_pass_read_the_topic() {
        let mut readers = Readers::default();
        let mut random = fastrand::Rng::with_seed(1);
        let mut last_reads = [const { Vec::new() }; 8];
        // Each short hash is shared by two.
        let topics = [1 << 32, 2 << 32, 3 << 32, 1 << 32 | 1, 2 << 32 | 1, 3 << 32 | 1].map(Topic);
        for _ in 0..500 {
            let subject = random.usize(..last_reads.len());
            let count = random.usize(..4);
            last_reads[subject] = random.choose_multiple(topics, count);
            let read = |topic: &Topic| Read { topic: *topic, is_batched: random.bool(), aspect: None };
            readers.record(&subject, last_reads[subject].iter().map(read).collect());
            assert_eq!(readers.knows(&subject), count > 0);
            for topic in topics {
                let woken = BTreeSet::from_iter(readers.woken_by(topic, None).map(|(subject, _)| *subject));
                assert_eq!(
                    woken,
                    (0..last_reads.len()).filter(|subject| last_reads[*subject].contains(&topic)).collect()
                );
            }
            assert!(readers.by_topic.len() <= last_reads.iter().map(Vec::len).sum());
        }
    }
}
