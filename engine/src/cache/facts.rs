//! What we have learnt outside Kubernetes, such as the result of a probe. Facts are lost on restart.

use std::any::{Any, TypeId};
use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;

use hashbrown::HashMap;

use super::Topic;

/// A value that passes read like an object, and are woken by like an object.
pub trait Fact: PartialEq + Send + Sync + 'static {
    type Key: Clone + Eq + Hash + Send + Sync;
}

#[derive(Default)]
pub struct Facts {
    /// Each fact's owner, and its key and value. Of two facts with one topic, the earlier is lost as on a restart.
    entries: HashMap<Topic, (Topic, Box<dyn Any + Send + Sync>)>,
    by_owner: BTreeSet<(Topic, Topic)>,
}

pub fn topic<F: Fact>(key: &F::Key) -> Topic {
    Topic::of((TypeId::of::<F>(), key))
}

impl Facts {
    pub fn get<F: Fact>(&self, key: &F::Key) -> Option<Arc<F>> {
        let (stored, fact) = self.entries.get(&topic::<F>(key))?.1.downcast_ref::<(F::Key, Arc<F>)>()?;
        (stored == key).then(|| fact.clone())
    }

    /// Returns the fact's topic if its value changed.
    pub fn set<F: Fact>(&mut self, owner: Topic, key: &F::Key, fact: Option<F>) -> Option<Topic> {
        let (topic, is_changed) = (topic::<F>(key), self.get::<F>(key).as_deref() != fact.as_ref());
        if let Some((former_owner, _)) = self.entries.remove(&topic) {
            self.by_owner.remove(&(former_owner, topic));
        }
        if let Some(fact) = fact {
            self.entries.insert(topic, (owner, Box::new((key.clone(), Arc::new(fact)))));
            self.by_owner.insert((owner, topic));
        }
        is_changed.then_some(topic)
    }

    /// Returns the topics of the facts that the owner had.
    pub fn forget(&mut self, owner: Topic) -> Vec<Topic> {
        let owned = self.by_owner.extract_if((owner, Topic(0))..=(owner, Topic(u64::MAX)), |_| true);
        owned.map(|(_, topic)| topic).inspect(|topic| drop(self.entries.remove(topic))).collect()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }
}
