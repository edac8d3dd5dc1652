//! A consistent look at the cache, which notes what was read.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::sync::Arc;

use super::Contents;
use super::readers::{Aspect, Interest, Topic};
use crate::{Cached, Fact, IndexKey, Kind, Name, Object};

type OfKind<'a, T> = std::iter::FilterMap<std::slice::Iter<'a, Arc<Object>>, fn(&Arc<Object>) -> Option<Cached<T>>>;

/// All that a pass knows about the world. The pass runs again when anything it read here changes.
pub struct View<'a> {
    contents: &'a Contents,
    interests: Option<RefCell<Vec<Interest>>>,
    is_batched: Cell<bool>,
}

impl<'a> View<'a> {
    pub(super) fn new(contents: &'a Contents, is_tracked: bool) -> Self {
        Self { contents, interests: is_tracked.then(RefCell::default), is_batched: Cell::new(false) }
    }

    pub(super) fn into_interests(self) -> Vec<Interest> {
        self.interests.map(RefCell::into_inner).unwrap_or_default()
    }

    fn note(&self, topic: impl Hash, aspect: Option<(Aspect, Option<TypeId>)>) {
        if let Some(interests) = &self.interests {
            let (topic, is_batched) = (Topic::of(topic), self.is_batched.get());
            interests.borrow_mut().push(Interest { topic, is_batched, aspect });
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

    pub fn object(&self, kind: Kind, name: &Name) -> Option<&'a Arc<Object>> {
        self.note((kind, name), None);
        self.contents.store.get(kind, name)
    }

    /// One aspect of an object. Changes that leave it as it is wake nothing.
    pub fn aspect<R: Hash, F>(&self, kind: Kind, name: &Name, of: F) -> Option<R>
    where
        F: Fn(&Object) -> R + Send + Sync + 'static,
    {
        let aspect = self.contents.store.get(kind, name).map(|object| of(object));
        if self.interests.is_some() {
            let (seen, of) = (Topic::of(&aspect), Box::new(move |new: Option<&Object>| Topic::of(new.map(&of))));
            self.note((kind, name), Some((Aspect { of, seen }, (size_of::<F>() == 0).then(TypeId::of::<F>))));
        }
        aspect
    }

    /// An object, for its spec and annotations: changes to its status wake nothing.
    pub fn spec_of(&self, kind: Kind, name: &Name) -> Option<&'a Arc<Object>> {
        if self.interests.is_some() {
            self.aspect(kind, name, |Object { meta, .. }| {
                Topic::of((&meta.uid, meta.generation, meta.is_deleting(), &meta.annotations))
            });
        }
        self.contents.store.get(kind, name)
    }

    pub fn objects(&self, kind: Kind) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.note(kind, None);
        self.contents.store.all(kind)
    }

    /// Every object, in no order. A change to one wakes nothing.
    pub fn everything(&self) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.contents.store.everything()
    }

    /// The members of an index, in order of kind and name.
    pub fn members(&self, index: &impl IndexKey) -> &'a [Arc<Object>] {
        self.note(index as &dyn IndexKey, None);
        self.contents.store.members(index)
    }

    /// What `of` makes of an index's members and nothing else. It is worked out once for each change to them.
    pub fn summary<S: Any + Send + Sync>(&self, index: &impl IndexKey, of: impl FnOnce(&[Arc<Object>]) -> S) -> Arc<S> {
        self.note(index as &dyn IndexKey, None);
        self.contents.store.summary(index, of)
    }

    pub fn members_of_kind<T: Any + Send + Sync>(&self, index: &impl IndexKey) -> OfKind<'a, T> {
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

    /// Whether the kind could not be listed, so that the absence of its objects proves nothing.
    pub fn is_missing(&self, kind: Kind) -> bool {
        self.note(("listed", kind), None);
        self.contents.store.is_missing(kind)
    }

    /// Whether only some kinds have been listed again since an outage. It wakes nothing when that ends.
    pub fn is_torn(&self) -> bool {
        self.contents.doubts.is_torn(std::time::Instant::now())
    }

    /// Whether the API server serves this custom kind. Its CRD must be [watched](crate::Watch::crd).
    pub fn has_crd(&self, kind: Kind) -> bool {
        self.object(Kind::CRD, &Name::global(kind.resource())).and_then(|crd| crd.body()).is_some_and(|is| *is)
    }

    /// How many objects of each kind are cached, and how many facts.
    pub fn sizes(&self) -> (Vec<(Kind, usize)>, usize) {
        (self.contents.store.sizes().collect(), self.contents.facts.len())
    }
}
