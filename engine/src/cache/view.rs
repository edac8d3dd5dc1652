//! A consistent look at the cache, which records what was read.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::sync::Arc;

use jiff::Timestamp;

use super::memos::Memo;
use super::readers::{Aspect, Read};
use super::topic::{Topic, hash_of};
use super::{Cached, Contents, Fact, IndexKey, Missing, Object};
use crate::clock;
use crate::kind::{Kind, Name};

type OfKind<'a, T> = std::iter::FilterMap<std::slice::Iter<'a, Arc<Object>>, fn(&Arc<Object>) -> Option<Cached<T>>>;

/// All that a pass knows about the world. The pass runs again when anything it read here changes.
pub struct View<'a> {
    contents: &'a Contents,
    /// `None` if reads are not tracked.
    reads: Option<RefCell<Vec<Read>>>,
    is_batched: Cell<bool>,
    /// The soonest time at which an answer of [`Self::is_before`] changes, within the innermost memo.
    expiry: Cell<Option<Timestamp>>,
}

/// How much is cached.
pub struct CacheSizes {
    /// The number of objects of each kind.
    pub objects: Vec<(Kind, usize)>,
    pub facts: usize,
}

impl<'a> View<'a> {
    pub(super) fn tracked(contents: &'a Contents) -> Self {
        Self { reads: Some(RefCell::default()), ..Self::untracked(contents) }
    }

    pub(super) fn untracked(contents: &'a Contents) -> Self {
        Self { contents, reads: None, is_batched: Cell::new(false), expiry: Cell::new(None) }
    }

    pub(super) fn into_reads(self) -> Vec<Read> {
        self.reads.map(RefCell::into_inner).unwrap_or_default()
    }

    /// Records a read of a whole topic. The topic is lazy, so that an untracked view hashes nothing.
    fn record(&self, topic: impl FnOnce() -> Topic) {
        if let Some(reads) = &self.reads {
            reads.borrow_mut().push(Read { topic: topic(), is_batched: self.is_batched.get(), aspect: None });
        }
    }

    /// Changes to what `read` reads are debounced: they wake the pass only once they have died down.
    pub fn batched<R>(&self, read: impl FnOnce() -> R) -> R {
        let before = self.is_batched.replace(true);
        let result = read();
        self.is_batched.set(before);
        result
    }

    /// Changes to what `read` reads wake nothing.
    pub fn unwatched<R>(&self, read: impl FnOnce() -> R) -> R {
        let Some(reads) = &self.reads else { return read() };
        let before = reads.borrow().len();
        let result = read();
        reads.borrow_mut().truncate(before);
        result
    }

    pub fn object(&self, kind: Kind, name: &Name) -> Option<&'a Arc<Object>> {
        self.record(|| Topic::object(kind, name));
        self.contents.store.get(kind, name)
    }

    /// One aspect of an object. Changes that leave it as it is wake nothing.
    pub fn aspect<R: Hash, F>(&self, kind: Kind, name: &Name, of: F) -> Option<R>
    where
        F: Fn(&Object) -> R + Send + Sync + 'static,
    {
        let value = self.contents.store.get(kind, name).map(|object| of(object));
        if let Some(reads) = &self.reads {
            let aspect = Aspect { digest: Box::new(move |object| hash_of(object.map(&of))), seen: hash_of(&value) };
            reads.borrow_mut().push(Read {
                topic: Topic::object(kind, name),
                is_batched: self.is_batched.get(),
                aspect: Some(aspect),
            });
        }
        value
    }

    /// An object, for its spec and annotations: changes to its status wake nothing.
    pub fn spec_of(&self, kind: Kind, name: &Name) -> Option<&'a Arc<Object>> {
        if self.reads.is_some() {
            self.aspect(kind, name, |Object { meta, .. }| {
                hash_of((&meta.uid, meta.generation, meta.is_deleting(), &meta.annotations))
            });
        }
        self.contents.store.get(kind, name)
    }

    pub fn objects(&self, kind: Kind) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.record(|| Topic::kind(kind));
        self.contents.store.all(kind).iter()
    }

    /// Whether there is an object of the kind. A change to one that stays wakes nothing.
    pub fn has_any(&self, kind: Kind) -> bool {
        self.record(|| Topic::existence(kind));
        !self.contents.store.all(kind).is_empty()
    }

    /// Every object, in no order. A change to one wakes nothing.
    pub fn everything(&self) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.contents.store.everything()
    }

    /// The members of an index, in order of kind and name.
    pub fn members(&self, index: &impl IndexKey) -> &'a [Arc<Object>] {
        self.record(|| Topic::index(index));
        self.contents.store.indexes.members(index)
    }

    /// What `of` makes of an index's members and nothing else. It is worked out once for each change to them.
    pub fn summary<S: Any + Send + Sync>(&self, index: &impl IndexKey, of: impl FnOnce(&[Arc<Object>]) -> S) -> Arc<S> {
        self.record(|| Topic::index(index));
        self.contents.store.indexes.summary(index, of)
    }

    /// What `of` makes of this view. It is worked out again only once something that it read has changed.
    ///
    /// The key and the type of the value must say all that `of` does: it may use nothing that was read before, and no
    /// clock but [`Self::is_before`].
    pub fn memo<K, V>(&self, key: K, of: impl FnOnce(&K) -> V) -> Arc<V>
    where
        K: Any + Hash + PartialEq + Send + Sync,
        V: Any + Send + Sync,
    {
        // A single look, such as a command's, would only fill memory.
        let Some(reads) = &self.reads else { return Arc::new(of(&key)) };
        let topic = Topic::memo::<V>(&key);
        let known = self.contents.memos.lock().get(topic, &key);
        let memo = known.unwrap_or_else(|| {
            let (before, outer_expiry) = (reads.borrow().len(), self.expiry.take());
            let value = Arc::new(of(&key));
            let its_reads = reads.borrow_mut().split_off(before);
            let expiry = self.expiry.replace(outer_expiry);

            let kept = Memo { value: value.clone(), expiry };
            if let Some(its_reads) = self.contents.memos.lock().insert(topic, key, kept, its_reads) {
                reads.borrow_mut().extend(its_reads);
            }
            Memo { value, expiry }
        });
        self.record(|| topic);
        if let Some(expiry) = memo.expiry {
            self.expire_by(expiry);
        }
        memo.value
    }

    /// Whether a time that the cluster holds is yet to come. No memo that asks outlasts it, but no pass is woken then.
    pub fn is_before(&self, time: Timestamp) -> bool {
        let is_before = clock::now() < time;
        if is_before {
            self.expire_by(time);
        }
        is_before
    }

    fn expire_by(&self, time: Timestamp) {
        if self.expiry.get().is_none_or(|expiry| time < expiry) {
            self.expiry.set(Some(time));
        }
    }

    /// The members of an index whose body is a `T`.
    pub fn members_of_kind<T: Any + Send + Sync>(&self, index: &impl IndexKey) -> OfKind<'a, T> {
        self.members(index).iter().filter_map(Cached::of)
    }

    pub fn fact<F: Fact>(&self, key: &F::Key) -> Option<Arc<F>> {
        self.record(|| Topic::fact::<F>(key));
        self.contents.facts.get(key)
    }

    /// Whether the kind is in the cache at all. If not, an absent object may well exist.
    pub fn knows(&self, kind: Kind) -> bool {
        self.record(|| Topic::listing(kind));
        self.contents.store.is_listed(kind)
    }

    /// Whether the kind could not be listed, so that the absence of its objects proves nothing.
    pub fn is_missing(&self, kind: Kind) -> bool {
        self.record(|| Topic::listing(kind));
        self.contents.store.why_missing(kind).is_some()
    }

    /// Why the kind could not be listed. `None` if it is listed, or is not watched at all.
    pub fn why_missing(&self, kind: Kind) -> Option<Missing> {
        self.record(|| Topic::listing(kind));
        let store = &self.contents.store;
        if store.why_missing(kind)? == Missing::Forbidden {
            return Some(Missing::Forbidden);
        }

        // A kind whose CRD we may not read only seems not to be installed.
        self.record(|| Topic::listing(Kind::CRD));
        Some(store.why_object_missing(Kind::CRD, &kind.resource()).unwrap_or(Missing::NotInstalled))
    }

    /// The watched kinds that we are [forbidden](Missing::Forbidden) to list, in order. A change wakes nothing.
    pub fn forbidden_kinds(&self) -> Vec<Kind> {
        let mut kinds: Vec<Kind> = self.contents.store.missing_kinds().collect();
        self.unwatched(|| kinds.retain(|kind| self.why_missing(*kind) == Some(Missing::Forbidden)));
        kinds.sort();
        kinds
    }

    /// Whether only some kinds have been listed again since an outage. It wakes nothing when that ends.
    pub fn is_partly_relisted(&self) -> bool {
        self.contents.stale_kinds.is_partly_relisted(std::time::Instant::now())
    }

    /// Whether the API server serves this custom kind. Its CRD must be [watched](crate::Watch::crd).
    pub fn has_crd(&self, kind: Kind) -> bool {
        let Some(crd) = self.object(Kind::CRD, &Name::global(kind.resource())) else { return false };
        crd.body::<bool>().is_some_and(|is_established| *is_established)
    }

    pub fn sizes(&self) -> CacheSizes {
        CacheSizes { objects: self.contents.store.sizes().collect(), facts: self.contents.facts.len() }
    }
}
