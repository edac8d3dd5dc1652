//! The cached objects and their indexes, kept from ever moving back in time.
//!
//! Replies to our own writes go in at once, ahead of the watch, so a pass always sees what the last one did.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Object;
use super::index::Index;
use crate::cluster::{Kind, Name};

#[derive(Default)]
pub struct Store {
    shelves: HashMap<Kind, Shelf>,
    indexes: HashMap<Index, Sorted>,
}

#[derive(Default)]
struct Shelf {
    objects: Sorted,
    /// How far the watch has come; `None` until the kind has been listed.
    watched: Option<u64>,
    /// The UIDs of objects that we know are gone while the watch has yet to say so.
    buried: HashSet<String>,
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
        self.shelves.get(&kind)?.objects.get(kind, name)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Object>> {
        self.shelves.get(&kind).into_iter().flat_map(|shelf| &shelf.objects.0)
    }

    pub fn everything(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.shelves.values().flat_map(|shelf| &shelf.objects.0)
    }

    /// The members of an index, in order of kind and name.
    pub fn members(&self, index: &Index) -> &[Arc<Object>] {
        self.indexes.get(index).map_or(&[], |members| &members.0)
    }

    pub fn is_listed(&self, kind: Kind) -> bool {
        self.shelves.get(&kind).is_some_and(|shelf| shelf.watched.is_some())
    }

    /// The watch reports an object as added or changed.
    pub fn observe(&mut self, object: Object) -> Option<Change> {
        self.shelf(object.kind).watched = Some(object.meta.version());
        self.put(object.into())
    }

    /// The watch reports an object as deleted.
    pub fn observe_deletion(&mut self, object: &Object) -> Option<Change> {
        let shelf = self.shelf(object.kind);
        shelf.watched = Some(object.meta.version());
        shelf.buried.remove(&object.meta.uid);
        let cached = shelf.objects.get(object.kind, &object.name())?;
        (cached.meta.version() <= object.meta.version()).then(|| self.swap(object.kind, object.name(), None))
    }

    /// A full list, taken at `version`, replaces all but what we have written since.
    pub fn replace(&mut self, kind: Kind, objects: Vec<Arc<Object>>, version: u64) -> Vec<Change> {
        let shelf = self.shelf(kind);
        let was_restored_from_backup = shelf.watched.replace(version).is_some_and(|watched| watched > version);
        let listed: HashSet<&str> = objects.iter().map(|object| object.meta.uid.as_str()).collect();
        shelf.buried.retain(|uid| !was_restored_from_backup && listed.contains(uid.as_str()));
        let is_outdated = |cached: &Object| {
            was_restored_from_backup || (cached.meta.version() <= version && !listed.contains(cached.meta.uid.as_str()))
        };
        let outdated: Vec<Name> = shelf.objects.0.iter().filter(|o| is_outdated(o)).map(|o| o.name()).collect();
        let mut changes: Vec<Change> = outdated.into_iter().map(|name| self.swap(kind, name, None)).collect();
        changes.extend(objects.into_iter().filter_map(|object| self.put(object)));
        changes
    }

    /// The API server's reply to a request of ours.
    pub fn learn(&mut self, object: Object) -> Option<Change> {
        if object.is_gone() {
            return self.bury(&object);
        }
        // The watch may already have reported this version, and then its deletion.
        let is_ahead = self.shelf(object.kind).watched.is_none_or(|watched| watched < object.meta.version());
        if is_ahead { self.put(object.into()) } else { None }
    }

    /// A reply showed that the object is gone.
    pub fn bury(&mut self, object: &Object) -> Option<Change> {
        let shelf = self.shelf(object.kind);
        shelf.objects.get(object.kind, &object.name()).filter(|cached| cached.meta.uid == object.meta.uid)?;
        shelf.buried.insert(object.meta.uid.clone());
        Some(self.swap(object.kind, object.name(), None))
    }

    fn shelf(&mut self, kind: Kind) -> &mut Shelf {
        self.shelves.entry(kind).or_default()
    }

    fn put(&mut self, object: Arc<Object>) -> Option<Change> {
        let (kind, name) = (object.kind, object.name());
        let shelf = self.shelf(kind);
        let is_known =
            shelf.objects.get(kind, &name).is_some_and(|cached| cached.meta.version() >= object.meta.version());
        (!is_known && !shelf.buried.contains(&object.meta.uid)).then(|| self.swap(kind, name, Some(object)))
    }

    fn swap(&mut self, kind: Kind, name: Name, new: Option<Arc<Object>>) -> Change {
        let old = self.shelf(kind).objects.set(kind, &name, new.as_ref());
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
    use crate::settings::Settings;

    fn role(uid: &str, version: u64) -> Object {
        let metadata = serde_json::json!({
            "name": "r", "namespace": "tailscale", "uid": uid, "resourceVersion": version.to_string(),
        });
        Object::parse(Kind::Role, &serde_json::json!({ "metadata": metadata }).to_string(), &Settings::default())
            .unwrap()
    }

    fn version(store: &Store) -> Option<u64> {
        store.get(Kind::Role, &Name::new("tailscale", "r")).map(|role| role.meta.version())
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
        store.bury(&role("a", 1));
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
        assert!(store.replace(Kind::Role, vec![], 4).is_empty());
        assert_eq!(store.replace(Kind::Role, vec![], 6).len(), 1);
        assert_eq!(version(&store), None);
    }

    #[test]
    fn a_cluster_restored_from_backup_is_believed() {
        let mut store = Store::default();
        store.observe(role("a", 50));
        store.replace(Kind::Role, vec![role("a", 7).into()], 9);
        assert_eq!(version(&store), Some(7));
    }
}
