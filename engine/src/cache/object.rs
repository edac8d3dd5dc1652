//! One cached object: its metadata, the few fields that we read, and its JSON if we may have to write it.

use std::any::Any;
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json, value::RawValue};

use super::Meta;
use super::json::{CompressedJson, Samples};
use super::topic::IndexKey;
use crate::MANAGER;
use crate::kind::{Kind, Name};

/// The fields that are read from an object, or why they cannot be.
pub type Decoded = Result<Arc<dyn Any + Send + Sync>, String>;

/// One version of an object, as the cache keeps it.
pub struct Object {
    pub kind: Kind,
    pub meta: Meta,
    pub decoded: Decoded,
    /// What the cache's user knows of this kind.
    pub descriptor: Option<&'static (dyn Any + Send + Sync)>,
    pub(super) indexes: Box<[Arc<dyn IndexKey>]>,
    json: Option<Box<CompressedJson>>,
    /// The hash of a desired state that this version is known to satisfy.
    satisfies: AtomicU64,
}

/// An entry of `managedFields`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FieldManager {
    pub manager: String,
    pub subresource: String,
    pub time: Option<jiff::Timestamp>,
}

impl Object {
    pub fn new(kind: Kind, json: &str, decoded: Decoded) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Meta,
        }
        let meta = serde_json::from_str::<Envelope>(json)?.metadata;
        Ok(Self { kind, meta, decoded, descriptor: None, indexes: Box::default(), json: None, satisfies: 0.into() })
    }

    /// Puts the object in these indexes.
    pub fn add_to(&mut self, indexes: impl IntoIterator<Item = impl IndexKey>) {
        let mut all = std::mem::take(&mut self.indexes).into_vec();
        all.extend(indexes.into_iter().map(|index| Arc::new(index) as _));
        self.indexes = all.into();
    }

    /// The indexes of one type that the object is in.
    pub fn indexes<K: IndexKey>(&self) -> impl Iterator<Item = &K> {
        self.indexes.iter().filter_map(|index| (&**index as &dyn Any).downcast_ref())
    }

    /// Keeps the JSON, compressed, of an object that we may have to write.
    pub fn keep_json(&mut self, json: &str, samples: &Samples) {
        let Meta { labels, annotations, .. } = &self.meta;
        let shape = (labels.iter().count(), annotations.iter().count());
        self.json = Some(Box::new(samples.compress(self.kind, shape, json)));
    }

    pub fn has_json(&self) -> bool {
        self.json.is_some()
    }

    pub fn name(&self) -> Name {
        Name::new(&self.meta.namespace, &self.meta.name)
    }

    /// The decoded fields, if they could be read and are a `T`.
    pub fn body<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.decoded.as_ref().ok()?.clone().downcast().ok()
    }

    /// The object as the API server has it; `Null` unless its JSON was [kept](Self::keep_json).
    pub fn json(&self) -> Value {
        self.field(&[])
    }

    /// One field, by its path, without the cost of parsing the rest. The default if it is absent or cannot be read.
    pub fn field<T: Default + DeserializeOwned>(&self, path: &[&str]) -> T {
        self.try_field(path).unwrap_or_default()
    }

    fn try_field<T: DeserializeOwned>(&self, path: &[&str]) -> Option<T> {
        let whole = self.json.as_ref()?.decompress()?;
        let mut json = whole.as_slice();
        for name in path {
            let mut fields: HashMap<CompactString, &RawValue> = serde_json::from_slice(json).ok()?;
            json = fields.remove(*name)?.get().as_bytes();
        }
        serde_json::from_slice(json).ok()
    }

    pub fn status<S: Default + DeserializeOwned>(&self) -> S {
        self.field(&["status"])
    }

    /// Whether a restore from backup may have made it: we have not written it since it was created.
    pub fn may_be_restored(&self) -> bool {
        let created = self.meta.creation_timestamp;
        !self.field_managers().iter().any(|entry| entry.manager == MANAGER && entry.time >= created)
    }

    pub fn field_managers(&self) -> Vec<FieldManager> {
        self.field(&["metadata", "managedFields"])
    }

    /// A reference that makes this object the controlling owner of another.
    pub fn as_owner(&self) -> Value {
        json!({
            "apiVersion": self.kind.api_version, "kind": self.kind.name,
            "name": self.meta.name, "uid": self.meta.uid,
            "controller": true, "blockOwnerDeletion": true,
        })
    }

    pub(crate) fn is_known_to_satisfy(&self, desired_hash: u64) -> bool {
        self.satisfies.load(Ordering::Relaxed) == desired_hash
    }

    pub(crate) fn note_satisfies(&self, desired_hash: u64) {
        self.satisfies.store(desired_hash, Ordering::Relaxed);
    }

    /// Whether nothing holds a deleted object any longer, so that the API server has dropped it.
    pub(super) fn is_gone(&self) -> bool {
        self.meta.is_deleting() && self.meta.finalizers.is_empty() && self.meta.deletion_grace_period_seconds == 0
    }
}

// Never the content: it may be a Secret's.
impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.name())
    }
}

/// An object together with its decoded fields.
pub struct Cached<T> {
    pub object: Arc<Object>,
    pub body: Arc<T>,
}

impl<T: Any + Send + Sync> Cached<T> {
    /// `None` if the object could not be decoded, or is no `T`.
    pub fn of(object: &Arc<Object>) -> Option<Self> {
        Some(Self { body: object.body()?, object: object.clone() })
    }
}

impl<T> Cached<T> {
    pub fn meta(&self) -> &Meta {
        &self.object.meta
    }

    pub fn name(&self) -> &str {
        &self.object.meta.name
    }
}

impl<T> Clone for Cached<T> {
    fn clone(&self) -> Self {
        Self { object: self.object.clone(), body: self.body.clone() }
    }
}

impl<T> Deref for Cached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.body
    }
}
