//! A consistent look at the cache, which notes what was read.

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::readers::{Differs, Interest, Topic};
use super::{Body, Cached, Contents, Fact, Index, Object};
use crate::cluster::{Kind, Name};
use crate::settings::Settings;

/// All that plans, reports and rules know about the world. A pass runs again when anything it read here changes.
pub struct View<'a> {
    pub settings: &'a Settings,
    contents: &'a Contents,
    interests: Option<RefCell<Vec<Interest>>>,
    is_batched: Cell<bool>,
}

impl<'a> View<'a> {
    pub(super) fn new(settings: &'a Settings, contents: &'a Contents, is_tracked: bool) -> Self {
        Self { settings, contents, interests: is_tracked.then(RefCell::default), is_batched: Cell::new(false) }
    }

    pub(super) fn into_interests(self) -> Vec<Interest> {
        self.interests.map(RefCell::into_inner).unwrap_or_default()
    }

    fn note(&self, topic: impl std::hash::Hash, only_if: Option<Differs>) {
        if let Some(interests) = &self.interests {
            interests.borrow_mut().push(Interest {
                topic: Topic::of(topic),
                is_batched: self.is_batched.get(),
                only_if,
            });
        }
    }

    /// Changes to what `read` reads wake the pass only once they have died down.
    pub fn batched<R>(&self, read: impl FnOnce() -> R) -> R {
        let before = self.is_batched.replace(true);
        let result = read();
        self.is_batched.set(before);
        result
    }

    /// Changes to what `read` reads wake nothing.
    pub fn unwatched<R>(&self, read: impl FnOnce() -> R) -> R {
        let before = self.interests.as_ref().map_or(0, |interests| interests.borrow().len());
        let result = read();
        self.interests.iter().for_each(|interests| interests.borrow_mut().truncate(before));
        result
    }

    /// Drops what was read, for a subject that has nothing left to do. An object that gives rise to it brings it back.
    pub fn abandon(&self) {
        self.interests.iter().for_each(|interests| interests.borrow_mut().clear());
    }

    /// The name of an object in the operator's namespace.
    pub fn local_name(&self, name: &str) -> Name {
        Name::new(&self.settings.namespace, name)
    }

    pub fn object(&self, kind: Kind, name: &Name) -> Option<&'a Arc<Object>> {
        self.note((kind, name), None);
        self.contents.store.get(kind, name)
    }

    pub fn get<T: Body>(&self, name: &Name) -> Option<Cached<T>> {
        Cached::of(self.object(T::KIND, name)?)
    }

    /// A cluster-scoped object.
    pub fn global<T: Body>(&self, name: &str) -> Option<Cached<T>> {
        self.get(&Name::global(name))
    }

    /// An object in the operator's namespace.
    pub fn local<T: Body>(&self, name: &str) -> Option<Cached<T>> {
        self.get(&self.local_name(name))
    }

    /// One aspect of an object. Changes that leave it as it is wake nothing.
    pub fn aspect<R>(&self, kind: Kind, name: &Name, of: impl Fn(&Object) -> R + Send + Sync + 'static) -> Option<R>
    where
        R: Clone + PartialEq + Send + Sync + 'static,
    {
        let aspect = self.contents.store.get(kind, name).map(|object| of(object));
        if self.interests.is_some() {
            let seen = aspect.clone();
            self.note((kind, name), Some(Box::new(move |new| new.map(&of) != seen)));
        }
        aspect
    }

    /// A custom resource, for its spec and metadata: changes to its status wake nothing.
    pub fn spec<T: Body>(&self, name: &str) -> Option<Cached<T>> {
        let name = Name::global(name);
        self.aspect(T::KIND, &name, |Object { meta, .. }| Topic::of((&meta.uid, meta.generation, &meta.annotations)));
        Cached::of(self.contents.store.get(T::KIND, &name)?)
    }

    pub fn objects(&self, kind: Kind) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.note(kind, None);
        self.contents.store.all(kind)
    }

    /// Every object, in no order. A change to one wakes nothing.
    pub fn everything(&self) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.contents.store.everything()
    }

    pub fn all<T: Body>(&self) -> impl Iterator<Item = Cached<T>> + use<'a, T> {
        self.objects(T::KIND).filter_map(Cached::of)
    }

    /// The members of an index, in order of kind and name.
    pub fn members(&self, index: &Index) -> &'a [Arc<Object>] {
        self.note(index, None);
        self.contents.store.members(index)
    }

    pub fn members_of_kind<T: Body>(&self, index: &Index) -> impl Iterator<Item = Cached<T>> + use<'a, T> {
        self.members(index).iter().filter_map(Cached::of)
    }

    pub fn fact<F: Fact>(&self, key: &F::Key) -> Option<Arc<F>> {
        self.note((TypeId::of::<F>(), key), None);
        self.contents.facts.get(key)
    }

    /// Whether the kind is in the cache at all. If not, an absent object may well exist.
    pub fn knows(&self, kind: Kind) -> bool {
        self.note(("listed", kind), None);
        self.contents.store.is_listed(kind)
    }
}
