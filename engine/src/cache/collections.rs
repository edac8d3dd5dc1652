//! Sets of objects that take little memory: a map would hold every name a second time.

use std::any::Any;
use std::sync::Arc;

use hashbrown::{HashMap, HashTable};
use parking_lot::Mutex;

use super::topic::hash_of;
use super::{IndexKey, Object};
use crate::kind::{Kind, Name};

/// Objects in order of kind and name.
#[derive(Default)]
struct Sorted(Vec<Arc<Object>>);

impl Sorted {
    /// Adds or replaces an object, and returns the one that was there.
    fn insert(&mut self, name: &Name, object: Arc<Object>) -> Option<Arc<Object>> {
        match self.search(object.kind, name) {
            Ok(position) => Some(std::mem::replace(&mut self.0[position], object)),
            Err(position) => {
                self.0.insert(position, object);
                None
            }
        }
    }

    fn remove(&mut self, kind: Kind, name: &Name) -> Option<Arc<Object>> {
        let position = self.search(kind, name).ok()?;
        Some(self.0.remove(position))
    }

    fn search(&self, kind: Kind, name: &Name) -> Result<usize, usize> {
        let wanted = (kind, &name.namespace, &name.name);
        self.0.binary_search_by(|object| (object.kind, &object.meta.namespace, &object.meta.name).cmp(&wanted))
    }
}

/// The objects of one kind.
#[derive(Default)]
pub struct ObjectSet {
    sorted: Sorted,
    /// The objects once more, as a binary search among 50,000 would miss the processor's cache at each step.
    by_name: HashTable<Arc<Object>>,
}

impl ObjectSet {
    /// In order of name.
    pub fn all(&self) -> &[Arc<Object>] {
        &self.sorted.0
    }

    pub fn get(&self, name: &Name) -> Option<&Arc<Object>> {
        self.by_name.find(hash_name(&name.namespace, &name.name), |object| is_named(object, name))
    }

    /// Adds, replaces or removes the object of this name, and returns the one that was there.
    pub fn set(&mut self, kind: Kind, name: &Name, new: Option<&Arc<Object>>) -> Option<Arc<Object>> {
        let hash = hash_name(&name.namespace, &name.name);
        if let Ok(entry) = self.by_name.find_entry(hash, |object| is_named(object, name)) {
            entry.remove();
        }
        let Some(new) = new else { return self.sorted.remove(kind, name) };
        self.by_name.insert_unique(hash, new.clone(), |object| hash_name(&object.meta.namespace, &object.meta.name));
        self.sorted.insert(name, new.clone())
    }
}

fn hash_name(namespace: &str, name: &str) -> u64 {
    hash_of((namespace, name))
}

fn is_named(object: &Object, name: &Name) -> bool {
    object.meta.name == name.name && object.meta.namespace == name.namespace
}

/// The members of every index.
#[derive(Default)]
pub struct Indexes {
    members: HashMap<Arc<dyn IndexKey>, Sorted>,
    /// What has been worked out from an index since it last changed.
    summaries: Mutex<HashMap<Arc<dyn IndexKey>, Arc<dyn Any + Send + Sync>>>,
}

impl Indexes {
    /// The members of an index, in order of kind and name.
    pub fn members(&self, index: &dyn IndexKey) -> &[Arc<Object>] {
        self.members.get(index).map_or(&[], |members| &members.0)
    }

    /// What `of` makes of an index's members. It is kept until they change.
    pub fn summary<S: Any + Send + Sync>(&self, index: &dyn IndexKey, of: impl FnOnce(&[Arc<Object>]) -> S) -> Arc<S> {
        let Some((index, members)) = self.members.get_key_value(index) else { return Arc::new(of(&[])) };
        let known = self.summaries.lock().get(index).cloned();
        if let Some(summary) = known.and_then(|summary| summary.downcast().ok()) {
            return summary;
        }
        let summary = Arc::new(of(&members.0));
        self.summaries.lock().insert(index.clone(), summary.clone());
        summary
    }

    /// Makes the object point to the keys that are here already, so that it holds no copies.
    pub fn share_keys(&self, object: &mut Object) {
        for index in &mut object.indexes {
            if let Some((known, _)) = self.members.get_key_value(index) {
                *index = known.clone();
            }
        }
    }

    /// Follows an object from one version to the next. `None` stands for its absence.
    pub fn update(&mut self, name: &Name, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        if let Some(new) = new {
            for index in &new.indexes {
                self.join(index, name, new);
            }
        }
        if let Some(old) = old {
            for index in &old.indexes {
                let is_still_member = new.is_some_and(|new| new.indexes.contains(index));
                if !is_still_member {
                    self.leave(index, old.kind, name);
                }
            }
        }
    }

    fn join(&mut self, index: &Arc<dyn IndexKey>, name: &Name, object: &Arc<Object>) {
        self.summaries.get_mut().remove(index);
        // Most indexes never have a second member.
        let members = self.members.entry(index.clone()).or_insert_with(|| Sorted(Vec::with_capacity(1)));
        members.insert(name, object.clone());
    }

    fn leave(&mut self, index: &Arc<dyn IndexKey>, kind: Kind, name: &Name) {
        self.summaries.get_mut().remove(index);
        let Some(members) = self.members.get_mut(index) else { return };
        members.remove(kind, name);
        if members.0.is_empty() {
            self.members.remove(index);
        }
    }
}
