//! What we have learnt outside Kubernetes, such as the result of a probe. Facts are lost on restart.

use std::any::Any;
use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;

use hashbrown::HashMap;

use super::topic::{Fact, Topic, hash_of};

/// The hash of whatever a fact is dropped with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FactOwner(u64);

impl FactOwner {
    pub fn of(owner: &impl Hash) -> Self {
        Self(hash_of(owner))
    }
}

#[derive(Default)]
pub struct Facts {
    /// Of two facts whose topics collide, the earlier is lost as on a restart.
    entries: HashMap<Topic, Entry>,
    by_owner: BTreeSet<(FactOwner, Topic)>,
}

struct Entry {
    owner: FactOwner,
    /// An `(F::Key, Arc<F>)`, for some fact `F`.
    key_and_value: Box<dyn Any + Send + Sync>,
}

impl Facts {
    pub fn get<F: Fact>(&self, key: &F::Key) -> Option<Arc<F>> {
        let entry = self.entries.get(&Topic::fact::<F>(key))?;
        let (stored_key, fact) = entry.key_and_value.downcast_ref::<(F::Key, Arc<F>)>()?;
        if stored_key == key { Some(fact.clone()) } else { None }
    }

    pub fn set<F: Fact>(&mut self, owner: FactOwner, key: &F::Key, fact: Option<F>) {
        let topic = Topic::fact::<F>(key);
        if let Some(former) = self.entries.remove(&topic) {
            self.by_owner.remove(&(former.owner, topic));
        }
        if let Some(fact) = fact {
            self.entries.insert(topic, Entry { owner, key_and_value: Box::new((key.clone(), Arc::new(fact))) });
            self.by_owner.insert((owner, topic));
        }
    }

    /// Drops an owner's facts, and returns their topics.
    pub fn forget(&mut self, owner: FactOwner) -> Vec<Topic> {
        let owned = self.by_owner.range((owner, Topic(0))..=(owner, Topic(u64::MAX)));
        let topics: Vec<Topic> = owned.map(|(_, topic)| *topic).collect();
        for topic in &topics {
            self.by_owner.remove(&(owner, *topic));
            self.entries.remove(topic);
        }
        topics
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }
}
