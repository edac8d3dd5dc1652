//! The cached objects and their indexes, which only a list moves back in time.
//!
//! Replies to our own writes go in at once, ahead of the watch, so a pass always sees what the last one did. kube's
//! reflector store cannot take them, and has no indexes.

use std::any::Any;
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashMap, HashSet, HashTable};
use parking_lot::Mutex;

use crate::{IndexKey, Kind, Meta, Name, Object};

#[derive(Default)]
pub struct Store {
    kinds: HashMap<Kind, KindStore>,
    indexes: HashMap<Arc<dyn IndexKey>, Sorted>,
    /// What has been worked out from an index since it last changed.
    summaries: Mutex<HashMap<Arc<dyn IndexKey>, Arc<dyn Any + Send + Sync>>>,
    /// The kinds that we have to do without.
    missing: HashSet<Kind>,
}

#[derive(Default)]
struct KindStore {
    objects: Sorted,
    /// The same again, as a search among 50,000 would miss the processor's cache at each step.
    by_name: HashTable<Arc<Object>>,
    hasher: DefaultHashBuilder,
    /// How far the watch has come; `None` until the kind has been listed.
    watched: Option<u64>,
    /// The UIDs of objects that we know are gone while the watch has yet to say so.
    tombstones: HashSet<String>,
}

impl KindStore {
    fn get(&self, name: &Name) -> Option<&Arc<Object>> {
        self.by_name.find(self.hasher.hash_one((&name.namespace, &name.name)), |it| is_named(it, name))
    }

    fn set(&mut self, kind: Kind, name: &Name, new: Option<&Arc<Object>>) -> Option<Arc<Object>> {
        let hash = self.hasher.hash_one((&name.namespace, &name.name));
        drop(self.by_name.find_entry(hash, |it| is_named(it, name)).map(|old| old.remove().0));
        if let Some(new) = new {
            self.by_name
                .insert_unique(hash, new.clone(), |it| self.hasher.hash_one((&it.meta.namespace, &it.meta.name)));
        }
        self.objects.set(kind, name, new)
    }
}

fn is_named(object: &Object, name: &Name) -> bool {
    object.meta.name == name.name && object.meta.namespace == name.namespace
}

/// Objects in order of kind and name. A map would hold every name a second time.
#[derive(Default)]
struct Sorted(Vec<Arc<Object>>);

impl Sorted {
    fn place(&self, kind: Kind, name: &Name) -> Result<usize, usize> {
        let wanted = (kind, &name.namespace, &name.name);
        self.0.binary_search_by(|object| (object.kind, &object.meta.namespace, &object.meta.name).cmp(&wanted))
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

/// The version that a list was taken at.
#[derive(Clone, Copy, PartialEq)]
pub enum Listed {
    At(u64),
    /// It is before one that we had seen, so nothing that is cached counts.
    Restored(u64),
}

pub struct Change {
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

impl Store {
    pub fn get(&self, kind: Kind, name: &Name) -> Option<&Arc<Object>> {
        self.kinds.get(&kind)?.get(name)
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

    pub fn summary<S: Any + Send + Sync>(&self, index: &dyn IndexKey, of: impl FnOnce(&[Arc<Object>]) -> S) -> Arc<S> {
        let Some((index, members)) = self.indexes.get_key_value(index) else { return of(&[]).into() };
        let known = self.summaries.lock().get(index).and_then(|summary| summary.clone().downcast().ok());
        known.unwrap_or_else(|| {
            let summary = Arc::new(of(&members.0));
            self.summaries.lock().insert(index.clone(), summary.clone());
            summary
        })
    }

    pub fn sizes(&self) -> impl Iterator<Item = (Kind, usize)> {
        self.kinds.iter().map(|(kind, of_kind)| (*kind, of_kind.objects.0.len()))
    }

    pub fn is_listed(&self, kind: Kind) -> bool {
        self.kinds.get(&kind).is_some_and(|of_kind| of_kind.watched.is_some())
    }

    pub fn is_missing(&self, kind: Kind) -> bool {
        self.missing.contains(&kind)
    }

    /// Drops a kind that the API server no longer serves.
    pub fn unlist(&mut self, kind: Kind) -> Vec<Change> {
        let changes = self.replace(kind, None, Vec::new(), Listed::Restored(0));
        self.kinds.remove(&kind);
        self.missing.insert(kind);
        changes
    }

    /// Drops the one cluster-scoped object that a watch was about.
    pub fn forget(&mut self, kind: Kind, name: &str) -> Vec<Change> {
        let name = Name::global(name);
        Vec::from_iter(self.get(kind, &name).is_some().then(|| self.swap(kind, name, None)))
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
        let cached = of_kind.get(&object.name())?;
        (cached.meta.version() <= object.meta.version()).then(|| self.swap(object.kind, object.name(), None))
    }

    /// The latest version that anything of this kind has been seen at.
    pub fn newest(&self, kind: Kind) -> u64 {
        let watched = self.kinds.get(&kind).and_then(|of_kind| of_kind.watched);
        self.all(kind).map(|object| object.meta.version()).chain(watched).max().unwrap_or(0)
    }

    /// A list is about to be asked for. It will be later news than any deletion so far.
    pub fn expect_list(&mut self, kind: Kind) {
        self.kinds.get_mut(&kind).into_iter().for_each(|of_kind| of_kind.tombstones.clear());
    }

    /// A full list replaces all but what we have written since. It may be of `only` one name.
    pub fn replace(&mut self, kind: Kind, only: Option<&str>, objects: Vec<Arc<Object>>, at: Listed) -> Vec<Change> {
        self.missing.remove(&kind);
        let (Listed::At(version) | Listed::Restored(version)) = at;
        let of_kind = self.of_kind(kind);
        let listed: HashMap<&str, &Meta> = objects.iter().map(|it| (it.meta.uid.as_str(), &it.meta)).collect();
        of_kind.watched = Some(version);
        of_kind.tombstones.retain(|uid| listed.contains_key(uid.as_str()));
        // A restore can also move the revision on, and then only its objects are older than ours.
        let stands = |cached: &Meta| {
            let is_listed = listed.get(cached.uid.as_str()).is_some_and(|listed| listed.is_same_version(cached));
            at == Listed::At(version) && (is_listed || cached.version() > version)
        };
        let covered = of_kind.objects.0.iter().filter(|cached| only.is_none_or(|name| cached.meta.name == name));
        let mut outdated: HashSet<Name> = covered.filter(|it| !stands(&it.meta)).map(|it| it.name()).collect();
        drop(listed);
        let mut changes = Vec::new();
        for object in objects {
            let (name, is_deleted) = (object.name(), self.of_kind(kind).tombstones.contains(&object.meta.uid));
            if !is_deleted && (outdated.remove(&name) || self.get(kind, &name).is_none()) {
                changes.push(self.swap(kind, name, Some(object)));
            }
        }
        changes.extend(outdated.into_iter().map(|name| self.swap(kind, name, None)));
        changes
    }

    /// The API server's reply to a request of ours.
    pub fn learn(&mut self, object: Arc<Object>) -> Option<Change> {
        if object.is_gone() {
            return self.tombstone(&object);
        }
        // The watch may already have reported this version, and then its deletion.
        let is_ahead = self.of_kind(object.kind).watched.is_none_or(|watched| watched < object.meta.version());
        if is_ahead { self.put(object) } else { None }
    }

    /// A reply showed that the object is gone.
    pub fn tombstone(&mut self, object: &Object) -> Option<Change> {
        let of_kind = self.of_kind(object.kind);
        of_kind.get(&object.name()).filter(|cached| cached.meta.uid == object.meta.uid)?;
        of_kind.tombstones.insert(object.meta.uid.clone());
        Some(self.swap(object.kind, object.name(), None))
    }

    fn of_kind(&mut self, kind: Kind) -> &mut KindStore {
        self.kinds.entry(kind).or_default()
    }

    fn put(&mut self, object: Arc<Object>) -> Option<Change> {
        let (kind, name) = (object.kind, object.name());
        let of_kind = self.of_kind(kind);
        let is_known = of_kind.get(&name).is_some_and(|cached| cached.meta.version() >= object.meta.version());
        (!is_known && !of_kind.tombstones.contains(&object.meta.uid)).then(|| self.swap(kind, name, Some(object)))
    }

    /// Has the object use the keys that are there, in place of copies.
    pub fn share_indexes(&self, object: &mut Object) {
        for index in &mut object.indexes {
            self.indexes.get_key_value(index).inspect(|(known, _)| index.clone_from(known));
        }
    }

    fn swap(&mut self, kind: Kind, name: Name, mut new: Option<Arc<Object>>) -> Change {
        new.iter_mut().filter_map(Arc::get_mut).for_each(|new| self.share_indexes(new));
        let old = self.of_kind(kind).set(kind, &name, new.as_ref());
        let joined = new.as_ref().map_or(&[][..], |new| &new.indexes);
        for index in old.iter().flat_map(|old| &old.indexes).chain(joined) {
            self.summaries.get_mut().remove(index);
        }
        for index in joined {
            // Most indexes never have a second member.
            self.indexes.entry(index.clone()).or_insert_with(|| Sorted(Vec::with_capacity(1))).set(
                kind,
                &name,
                new.as_ref(),
            );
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
    fn a_summary_stands_until_a_member_comes_changes_or_goes() {
        #[derive(PartialEq, Eq, Hash)]
        struct Roles;
        impl IndexKey for Roles {}
        let mut store = Store::default();
        for (version, is_member, expected) in [(1, true, 1), (2, true, 2), (3, false, 0), (4, true, 4)] {
            let mut role = role("a", version);
            role.add_to(is_member.then_some(Roles));
            store.observe(role);
            let sum = || store.summary(&Roles, |all| all.iter().map(|it| it.meta.version()).sum::<u64>());
            assert_eq!((*sum(), Arc::ptr_eq(&sum(), &sum())), (expected, is_member));
        }
    }

    #[test]
    fn a_late_event_does_not_undo_our_write() {
        let mut store = Store::default();
        store.learn(role("a", 5).into());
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
        store.learn(role("b", 4).into());
        store.observe_deletion(&role("a", 3));
        assert_eq!(version(&store), Some(4));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_what_another_deleted() {
        let mut store = Store::default();
        store.observe(role("a", 1));
        store.observe_deletion(&role("a", 2));
        store.learn(role("a", 1).into());
        assert_eq!(version(&store), None);
    }

    #[test]
    fn a_relist_drops_what_vanished_and_keeps_later_writes() {
        let mut store = Store::default();
        store.learn(role("a", 5).into());
        assert!(store.replace(Kind::ROLE, None, vec![], Listed::At(4)).is_empty());
        assert_eq!(store.replace(Kind::ROLE, None, vec![], Listed::At(6)).len(), 1);
        assert_eq!(version(&store), None);
    }

    #[test]
    fn a_restored_cluster_is_believed_whether_or_not_its_revision_was_moved_on() {
        for at in [Listed::Restored(9), Listed::At(1000)] {
            for was_deleted in [false, true] {
                let mut store = Store::default();
                store.observe(role("a", 50));
                was_deleted.then(|| store.tombstone(&role("a", 50)));
                store.expect_list(Kind::ROLE);
                store.replace(Kind::ROLE, None, vec![role("a", 7).into()], at);
                assert_eq!(version(&store), Some(7));
            }
        }
    }

    #[test]
    fn a_list_does_not_bring_back_what_we_deleted_while_it_was_on_its_way() {
        let mut store = Store::default();
        store.observe(role("a", 5));
        store.expect_list(Kind::ROLE);
        store.tombstone(&role("a", 5));
        store.replace(Kind::ROLE, None, vec![role("a", 5).into()], Listed::At(6));
        assert_eq!(version(&store), None);
    }
}
