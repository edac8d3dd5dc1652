//! The cached objects and their indexes, kept from ever moving back in time.
//!
//! Replies to our own writes go in at once, ahead of the watch, so a pass always sees what the last one did. kube's
//! reflector store cannot take them, and has no indexes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::{IndexKey, Kind, Name, Object};

#[derive(Default)]
pub struct Store {
    kinds: HashMap<Kind, KindStore>,
    indexes: HashMap<Arc<dyn IndexKey>, Sorted>,
}

#[derive(Default)]
struct KindStore {
    objects: Sorted,
    /// How far the watch has come; `None` until the kind has been listed.
    watched: Option<u64>,
    /// The UIDs of objects that we know are gone while the watch has yet to say so.
    tombstones: HashSet<String>,
}

/// Objects in order of kind and name. A map would hold every name a second time.
#[derive(Default)]
struct Sorted(Vec<Arc<Object>>);

impl Sorted {
    fn place(&self, kind: Kind, name: &Name) -> Result<usize, usize> {
        let wanted = (kind, &name.namespace, &name.name);
        self.0.binary_search_by(|object| (object.kind, &object.meta.namespace, &object.meta.name).cmp(&wanted))
    }

    fn get(&self, kind: Kind, name: &Name) -> Option<&Arc<Object>> {
        self.0.get(self.place(kind, name).ok()?)
    }

    /// Adds, replaces or removes the object of this name, and returns the one that was there.
    fn set(&mut self, kind: Kind, name: &Name, new: Option<&Arc<Object>>) -> Option<Arc<Object>> {
        match (self.place(kind, name), new.cloned()) {
            (Ok(place), Some(new)) => return Some(std::mem::replace(&mut self.0[place], new)),
            (Ok(place), None) => return Some(self.0.remove(place)),
            (Err(place), Some(new)) => self.0.insert(place, new),
            (Err(_), None) => {}
        }
        None
    }
}

pub struct Change {
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

impl Store {
    pub fn get(&self, kind: Kind, name: &Name) -> Option<&Arc<Object>> {
        self.kinds.get(&kind)?.objects.get(kind, name)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Object>> {
        self.kinds.get(&kind).into_iter().flat_map(|of_kind| &of_kind.objects.0)
    }

    pub fn everything(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.kinds.values().flat_map(|of_kind| &of_kind.objects.0)
    }

    /// The members of an index, in order of kind and name.
    pub fn members(&self, index: &dyn IndexKey) -> &[Arc<Object>] {
        self.indexes.get(index).map_or(&[], |members| &members.0)
    }

    pub fn sizes(&self) -> impl Iterator<Item = (Kind, usize)> {
        self.kinds.iter().map(|(kind, of_kind)| (*kind, of_kind.objects.0.len()))
    }

    pub fn is_listed(&self, kind: Kind) -> bool {
        self.kinds.get(&kind).is_some_and(|of_kind| of_kind.watched.is_some())
    }

    /// Drops a kind that the API server no longer serves.
    pub fn unlist(&mut self, kind: Kind) -> Vec<Change> {
        let changes = self.replace(kind, None, Vec::new(), u64::MAX);
        self.kinds.remove(&kind);
        changes
    }

    /// The watch reports an object as added or changed.
    pub fn observe(&mut self, object: Object) -> Option<Change> {
        self.of_kind(object.kind).watched = Some(object.meta.version());
        self.put(object.into())
    }

    /// The watch reports an object as deleted.
    pub fn observe_deletion(&mut self, object: &Object) -> Option<Change> {
        let of_kind = self.of_kind(object.kind);
        of_kind.watched = Some(object.meta.version());
        of_kind.tombstones.remove(&object.meta.uid);
        let cached = of_kind.objects.get(object.kind, &object.name())?;
        (cached.meta.version() <= object.meta.version()).then(|| self.swap(object.kind, object.name(), None))
    }

    /// A full list, taken at `version`, replaces all but what we have written since. It may be of `only` one name.
    pub fn replace(&mut self, kind: Kind, only: Option<&str>, objects: Vec<Arc<Object>>, version: u64) -> Vec<Change> {
        let of_kind = self.of_kind(kind);
        let was_restored_from_backup = of_kind.watched.replace(version).is_some_and(|watched| watched > version);
        let listed: HashSet<&str> = objects.iter().map(|object| object.meta.uid.as_str()).collect();
        of_kind.tombstones.retain(|uid| !was_restored_from_backup && listed.contains(uid.as_str()));
        let is_outdated = |cached: &Object| {
            was_restored_from_backup || (cached.meta.version() <= version && !listed.contains(cached.meta.uid.as_str()))
        };
        let covered = of_kind.objects.0.iter().filter(|cached| only.is_none_or(|name| cached.meta.name == name));
        let outdated: Vec<Name> = covered.filter(|o| is_outdated(o)).map(|o| o.name()).collect();
        let mut changes: Vec<Change> = outdated.into_iter().map(|name| self.swap(kind, name, None)).collect();
        changes.extend(objects.into_iter().filter_map(|object| self.put(object)));
        changes
    }

    /// The API server's reply to a request of ours.
    pub fn learn(&mut self, object: Object) -> Option<Change> {
        if object.is_gone() {
            return self.tombstone(&object);
        }
        // The watch may already have reported this version, and then its deletion.
        let is_ahead = self.of_kind(object.kind).watched.is_none_or(|watched| watched < object.meta.version());
        if is_ahead { self.put(object.into()) } else { None }
    }

    /// A reply showed that the object is gone.
    pub fn tombstone(&mut self, object: &Object) -> Option<Change> {
        let of_kind = self.of_kind(object.kind);
        of_kind.objects.get(object.kind, &object.name()).filter(|cached| cached.meta.uid == object.meta.uid)?;
        of_kind.tombstones.insert(object.meta.uid.clone());
        Some(self.swap(object.kind, object.name(), None))
    }

    fn of_kind(&mut self, kind: Kind) -> &mut KindStore {
        self.kinds.entry(kind).or_default()
    }

    fn put(&mut self, object: Arc<Object>) -> Option<Change> {
        let (kind, name) = (object.kind, object.name());
        let of_kind = self.of_kind(kind);
        let is_known =
            of_kind.objects.get(kind, &name).is_some_and(|cached| cached.meta.version() >= object.meta.version());
        (!is_known && !of_kind.tombstones.contains(&object.meta.uid)).then(|| self.swap(kind, name, Some(object)))
    }

    fn swap(&mut self, kind: Kind, name: Name, new: Option<Arc<Object>>) -> Change {
        let old = self.of_kind(kind).objects.set(kind, &name, new.as_ref());
        let joined = new.as_ref().map_or(&[][..], |new| &new.indexes);
        for index in joined {
            self.indexes.entry(index.clone()).or_default().set(kind, &name, new.as_ref());
        }
        for left in old.iter().flat_map(|old| &old.indexes).filter(|index| !joined.contains(index)) {
            let Some(members) = self.indexes.get_mut(left) else { continue };
            members.set(kind, &name, None);
            if members.0.is_empty() {
                self.indexes.remove(left);
            }
        }
        Change { old, new }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn role(uid: &str, version: u64) -> Object {
        let metadata = serde_json::json!({
            "name": "r", "namespace": "home", "uid": uid, "resourceVersion": version.to_string(),
        });
        Object::new(Kind::ROLE, &serde_json::json!({ "metadata": metadata }).to_string(), Ok(Arc::new(()))).unwrap()
    }

    fn version(store: &Store) -> Option<u64> {
        store.get(Kind::ROLE, &Name::new("home", "r")).map(|role| role.meta.version())
    }

    #[test]
    fn a_late_event_does_not_undo_our_write() {
        let mut store = Store::default();
        store.learn(role("a", 5));
        store.observe(role("a", 4));
        assert_eq!(version(&store), Some(5));
    }

    #[test]
    fn a_late_event_does_not_bring_back_what_we_deleted() {
        let mut store = Store::default();
        store.observe(role("a", 1));
        store.tombstone(&role("a", 1));
        store.observe(role("a", 2));
        assert_eq!(version(&store), None);
        store.learn(role("b", 4));
        store.observe_deletion(&role("a", 3));
        assert_eq!(version(&store), Some(4));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_what_another_deleted() {
        let mut store = Store::default();
        store.observe(role("a", 1));
        store.observe_deletion(&role("a", 2));
        store.learn(role("a", 1));
        assert_eq!(version(&store), None);
    }

    #[test]
    fn a_relist_drops_what_vanished_and_keeps_later_writes() {
        let mut store = Store::default();
        store.learn(role("a", 5));
        assert!(store.replace(Kind::ROLE, None, vec![], 4).is_empty());
        assert_eq!(store.replace(Kind::ROLE, None, vec![], 6).len(), 1);
        assert_eq!(version(&store), None);
    }

    #[test]
    fn a_cluster_restored_from_backup_is_believed() {
        let mut store = Store::default();
        store.observe(role("a", 50));
        store.replace(Kind::ROLE, None, vec![role("a", 7).into()], 9);
        assert_eq!(version(&store), Some(7));
    }
}
