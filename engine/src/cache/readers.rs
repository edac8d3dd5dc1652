//! Who read what. A large cluster has a million such notes, so each takes few bytes.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use hashbrown::HashTable;
use slab::Slab;

use crate::{Object, Pace, QueueKey};

/// Something that can be read and can change. It is a hash: a collision costs only a needless pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(pub u64);

impl Topic {
    pub fn of(key: impl Hash) -> Self {
        static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        Self(HASHER.hash_one(key))
    }

    /// Enough to find its likely readers.
    fn half(self) -> u32 {
        self.0 as u32
    }
}

pub struct Interest {
    pub topic: Topic,
    pub is_batched: bool,
    /// With the type of its closure, if that says all about it.
    pub aspect: Option<(Aspect, Option<TypeId>)>,
}

/// A part of an object, as a digest.
pub struct Aspect {
    pub of: Digester,
    pub seen: Topic,
}

type Digester = Box<dyn Fn(Option<&Object>) -> Topic + Send + Sync>;

/// What a pass read at one pace, in order of topic.
struct Reads {
    wholes: Box<[Topic]>,
    aspects: Box<[(Topic, Aspect)]>,
}

impl Reads {
    fn new(mut interests: Vec<Interest>) -> Self {
        let key = |it: &Interest| (it.topic, it.aspect.as_ref().map(|(_, type_)| *type_));
        interests.sort_unstable_by_key(key);
        // A read of the whole makes the narrower ones needless.
        interests.dedup_by(|next, kept| match key(kept) {
            (topic, None) => topic == next.topic,
            (_, Some(type_)) => type_.is_some() && key(kept) == key(next),
        });
        let wholes = interests.iter().filter(|it| it.aspect.is_none()).map(|it| it.topic).collect();
        let mut aspects = Vec::with_capacity(interests.iter().filter(|it| it.aspect.is_some()).count());
        aspects.extend(interests.into_iter().filter_map(|it| Some((it.topic, it.aspect?.0))));
        Self { wholes, aspects: aspects.into() }
    }

    fn topics(&self) -> impl Iterator<Item = Topic> {
        self.wholes.iter().copied().chain(self.aspects.iter().map(|(topic, _)| *topic))
    }

    fn is_outdated_by(&self, topic: Topic, new: Option<&Object>) -> bool {
        let aspects = self.aspects[self.aspects.partition_point(|(it, _)| *it < topic)..].iter();
        self.wholes.binary_search(&topic).is_ok()
            || aspects.take_while(|(it, _)| *it == topic).any(|(_, aspect)| (aspect.of)(new) != aspect.seen)
    }
}

/// What a subject's last pass read.
struct Reader<K> {
    subject: K,
    now: Reads,
    batched: Reads,
}

impl<K> Reader<K> {
    fn halves(&self) -> BTreeSet<u32> {
        self.now.topics().chain(self.batched.topics()).map(Topic::half).collect()
    }
}

pub struct Readers<K> {
    /// A place lasts from pass to pass, so that only the topics that differ need be entered.
    all: Slab<Reader<K>>,
    by_subject: HashTable<u32>,
    by_topic: BTreeSet<(u32, u32)>,
}

impl<K> Default for Readers<K> {
    fn default() -> Self {
        Self { all: Slab::new(), by_subject: HashTable::new(), by_topic: BTreeSet::new() }
    }
}

impl<K: QueueKey> Readers<K> {
    /// Replaces all that the subject waits for.
    pub fn record(&mut self, subject: &K, mut interests: Vec<Interest>) {
        let Self { all, by_subject, by_topic } = self;
        let (hash, is_gone) = (Topic::of(subject).0, interests.is_empty());
        let batched = Reads::new(interests.extract_if(.., |it| it.is_batched).collect());
        let new = Reader { subject: subject.clone(), now: Reads::new(interests), batched };
        let known = by_subject.find_entry(hash, |place| all[*place as usize].subject == *subject);
        let old = known.ok().map(|entry| all.remove(entry.remove().0 as usize));
        // The slab gives out the place that it last got back.
        let (place, before, after) =
            (all.vacant_key() as u32, old.iter().flat_map(Reader::halves).collect(), new.halves());
        BTreeSet::difference(&before, &after).for_each(|half| _ = by_topic.remove(&(*half, place)));
        by_topic.extend(after.difference(&before).map(|half| (*half, place)));
        if !is_gone {
            all.insert(new);
            by_subject.insert_unique(hash, place, |place| Topic::of(&all[*place as usize].subject).0);
        }
    }

    pub fn knows(&self, subject: &K) -> bool {
        self.by_subject.find(Topic::of(subject).0, |place| self.all[*place as usize].subject == *subject).is_some()
    }

    /// Those that read what has changed. `new` is the object that the change left.
    pub fn woken_by(&self, topic: Topic, new: Option<&Object>) -> impl Iterator<Item = (&K, Pace)> {
        let likely = self.by_topic.range((topic.half(), 0)..=(topic.half(), u32::MAX));
        likely.filter_map(move |(_, place)| {
            let Reader { subject, now, batched } = self.all.get(*place as usize)?;
            let paces = [(now, Pace::Now), (batched, Pace::Batched)];
            Some((subject, paces.into_iter().find(|(reads, _)| reads.is_outdated_by(topic, new))?.1))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_those_are_woken_whose_last_pass_read_the_topic() {
        let (mut readers, mut random) = (Readers::default(), fastrand::Rng::with_seed(1));
        let mut last_reads = [const { Vec::new() }; 8];
        // Each half is shared by two.
        let topics = [1, 2, 3, 1 | 1 << 32, 2 | 1 << 32, 3 | 1 << 32].map(Topic);
        for _ in 0..500 {
            let (subject, count) = (random.usize(..last_reads.len()), random.usize(..4));
            last_reads[subject] = random.choose_multiple(topics, count);
            let interest = |topic: &Topic| Interest { topic: *topic, is_batched: random.bool(), aspect: None };
            readers.record(&subject, last_reads[subject].iter().map(interest).collect());
            assert_eq!(readers.knows(&subject), count > 0);
            for topic in topics {
                let woken = BTreeSet::from_iter(readers.woken_by(topic, None).map(|(subject, _)| *subject));
                assert_eq!(woken, (0..last_reads.len()).filter(|it| last_reads[*it].contains(&topic)).collect());
            }
            assert!(readers.by_topic.len() <= last_reads.iter().map(Vec::len).sum());
        }
    }
}
