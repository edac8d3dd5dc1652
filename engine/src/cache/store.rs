//! The cached objects and their indexes, which only a list moves back in time.
//!
//! Replies to our own writes go in at once, ahead of the watch, so a pass always sees what the last one did. kube's
//! reflector store cannot take them, and has no indexes.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::collections::{Indexes, ObjectSet};
use super::{Meta, Object};
use crate::kind::{Kind, Name};

#[derive(Default)]
pub struct Store {
    kinds: HashMap<Kind, KindStore>,
    pub indexes: Indexes,
    missing_kinds: HashMap<Kind, Missing>,
    /// The objects that are watched by name, and cannot be listed.
    missing_objects: HashMap<(Kind, Name), Missing>,
}

#[derive(Default)]
struct KindStore {
    objects: ObjectSet,
    /// The resourceVersion that the watch has reached; `None` until the kind has been listed.
    watched_version: Option<u64>,
    /// The UIDs of objects that we know are gone while the watch has yet to say so.
    tombstones: HashSet<String>,
}

/// Why a kind cannot be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    /// The API server does not serve it (404), so it has no objects.
    NotInstalled,
    /// We may not list it or its CRD (403), so it may have objects. RBAC comes first: it may also not be installed.
    Forbidden,
}

/// The resourceVersion that a list was taken at.
#[derive(Clone, Copy)]
pub enum Listed {
    At(u64),
    /// It is before one that we had seen, so nothing that is cached counts.
    Restored(u64),
}

/// An object before and after a change. `None` stands for its absence.
pub struct Change {
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

impl Store {
    pub fn get(&self, kind: Kind, name: &Name) -> Option<&Arc<Object>> {
        self.kinds.get(&kind)?.objects.get(name)
    }

    pub fn all(&self, kind: Kind) -> &[Arc<Object>] {
        self.kinds.get(&kind).map_or(&[], |of_kind| of_kind.objects.all())
    }

    pub fn everything(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.kinds.values().flat_map(|of_kind| of_kind.objects.all())
    }

    pub fn sizes(&self) -> impl Iterator<Item = (Kind, usize)> {
        self.kinds.iter().map(|(kind, of_kind)| (*kind, of_kind.objects.all().len()))
    }

    pub fn is_listed(&self, kind: Kind) -> bool {
        self.watched_version(kind).is_some()
    }

    pub fn missing_kinds(&self) -> impl Iterator<Item = Kind> {
        self.missing_kinds.keys().copied()
    }

    pub fn why_missing(&self, kind: Kind) -> Option<Missing> {
        self.missing_kinds.get(&kind).copied()
    }

    pub fn why_object_missing(&self, kind: Kind, name: &str) -> Option<Missing> {
        self.missing_objects.get(&(kind, Name::global(name))).copied()
    }

    /// Drops a kind that cannot be listed.
    pub fn drop_kind(&mut self, kind: Kind, reason: Missing) -> Vec<Change> {
        let changes = self.replace(kind, None, Vec::new(), Listed::Restored(0));
        self.kinds.remove(&kind);
        self.missing_kinds.insert(kind, reason);
        changes
    }

    /// Drops a cluster-scoped object that is watched by name, and cannot be listed.
    pub fn drop_object(&mut self, kind: Kind, name: &str, reason: Missing) -> Option<Change> {
        let name = Name::global(name);
        self.missing_objects.insert((kind, name.clone()), reason);
        self.get(kind, &name)?;
        Some(self.set(kind, &name, None))
    }

    /// The watch reports an object as added or changed.
    pub fn observe(&mut self, object: Object) -> Option<Change> {
        self.of_kind(object.kind).watched_version = Some(object.meta.version());
        self.insert_if_newer(Arc::new(object))
    }

    /// The watch reports an object as deleted.
    pub fn observe_deletion(&mut self, object: &Object) -> Option<Change> {
        let of_kind = self.of_kind(object.kind);
        of_kind.watched_version = Some(object.meta.version());
        of_kind.tombstones.remove(&object.meta.uid);

        let name = object.name();
        let cached = of_kind.objects.get(&name)?;
        // We have created another of that name since.
        if cached.meta.version() > object.meta.version() {
            return None;
        }
        Some(self.set(object.kind, &name, None))
    }

    /// The latest resourceVersion that anything of this kind has been seen at.
    pub fn newest_version(&self, kind: Kind) -> u64 {
        let newest_object = self.all(kind).iter().map(|object| object.meta.version()).max().unwrap_or(0);
        newest_object.max(self.watched_version(kind).unwrap_or(0))
    }

    /// A list is about to be requested. It will be newer than any deletion so far.
    pub fn expect_list(&mut self, kind: Kind) {
        if let Some(of_kind) = self.kinds.get_mut(&kind) {
            of_kind.tombstones.clear();
        }
    }

    /// A full list replaces all but what we have written since. It may be of `only` one name.
    pub fn replace(&mut self, kind: Kind, only: Option<&str>, objects: Vec<Arc<Object>>, at: Listed) -> Vec<Change> {
        self.missing_kinds.remove(&kind);
        if let Some(name) = only {
            self.missing_objects.remove(&(kind, Name::global(name)));
        }
        let mut outdated = self.of_kind(kind).compare_with_list(only, &objects, at);

        let mut changes = Vec::new();
        for object in objects {
            if self.of_kind(kind).tombstones.contains(&object.meta.uid) {
                continue;
            }
            let name = object.name();
            let was_outdated = outdated.remove(&name);
            if was_outdated || self.get(kind, &name).is_none() {
                changes.push(self.set(kind, &name, Some(object)));
            }
        }
        for unlisted in outdated {
            changes.push(self.set(kind, &unlisted, None));
        }
        changes
    }

    /// Takes in the API server's reply to a request of ours.
    pub fn learn(&mut self, object: Arc<Object>) -> Option<Change> {
        if object.is_gone() {
            return self.tombstone(&object);
        }
        // The watch may already have reported this version, and then its deletion.
        if self.of_kind(object.kind).watched_version.is_some_and(|watched| watched >= object.meta.version()) {
            return None;
        }
        self.insert_if_newer(object)
    }

    /// A reply showed that the object is gone.
    pub fn tombstone(&mut self, object: &Object) -> Option<Change> {
        let name = object.name();
        let of_kind = self.of_kind(object.kind);
        let cached = of_kind.objects.get(&name)?;
        if cached.meta.uid != object.meta.uid {
            return None;
        }
        of_kind.tombstones.insert(object.meta.uid.clone());
        Some(self.set(object.kind, &name, None))
    }

    fn watched_version(&self, kind: Kind) -> Option<u64> {
        self.kinds.get(&kind)?.watched_version
    }

    fn of_kind(&mut self, kind: Kind) -> &mut KindStore {
        self.kinds.entry(kind).or_default()
    }

    fn insert_if_newer(&mut self, object: Arc<Object>) -> Option<Change> {
        let name = object.name();
        let of_kind = self.of_kind(object.kind);
        let is_known = of_kind.objects.get(&name).is_some_and(|cached| cached.meta.version() >= object.meta.version());
        if is_known || of_kind.tombstones.contains(&object.meta.uid) {
            return None;
        }
        Some(self.set(object.kind, &name, Some(object)))
    }

    /// Adds, replaces or removes the object of this name, whatever its version.
    fn set(&mut self, kind: Kind, name: &Name, mut new: Option<Arc<Object>>) -> Change {
        if let Some(unshared) = new.as_mut().and_then(Arc::get_mut) {
            self.indexes.share_keys(unshared);
        }
        let old = self.of_kind(kind).objects.set(kind, name, new.as_ref());
        self.indexes.update(name, old.as_ref(), new.as_ref());
        Change { old, new }
    }
}

impl KindStore {
    /// Moves on to the list's version, and returns the names of the cached objects that the list outdates.
    fn compare_with_list(&mut self, only: Option<&str>, objects: &[Arc<Object>], at: Listed) -> HashSet<Name> {
        let listed_by_uid: HashMap<&str, &Meta> =
            objects.iter().map(|object| (object.meta.uid.as_str(), &object.meta)).collect();
        let (Listed::At(list_version) | Listed::Restored(list_version)) = at;
        self.watched_version = Some(list_version);
        self.tombstones.retain(|uid| listed_by_uid.contains_key(uid.as_str()));

        let mut outdated = HashSet::new();
        for cached in self.objects.all() {
            if only.is_some_and(|name| cached.meta.name != name) {
                continue;
            }
            // A restore can also move the revision on. Its objects are then older than ours, and still count.
            let listed = listed_by_uid.get(cached.meta.uid.as_str());
            let is_as_listed = listed.is_some_and(|listed| listed.is_same_version(&cached.meta));
            let is_written_since = cached.meta.version() > list_version;
            if matches!(at, Listed::Restored(_)) || !(is_as_listed || is_written_since) {
                outdated.insert(cached.name());
            }
        }
        outdated
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::IndexKey;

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
            let sum = || store.indexes.summary(&Roles, |all| all.iter().map(|role| role.meta.version()).sum::<u64>());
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
                if was_deleted {
                    store.tombstone(&role("a", 50));
                }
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
