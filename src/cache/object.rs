//! One cached object: its metadata, the few fields that we read, and its JSON if we may have to write it.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Meta;
use super::bodies::{self, Body};
use super::index::{self, Index};
use crate::cluster::{Kind, Name, Reach};
use crate::holdings::ServiceName;
use crate::labels;
use crate::settings::Settings;
use crate::work::Subject;

pub struct Object {
    pub kind: Kind,
    pub meta: Meta,
    /// The subject whose child this is.
    pub owner: Option<Subject>,
    pub(super) indexes: Box<[Index]>,
    body: Result<Arc<dyn Any + Send + Sync>, String>,
    /// Compressed: it is half of the cache otherwise, and is read only when something has changed.
    json: Option<Box<[u8]>>,
    /// The hash of a desired state that this version is known to satisfy.
    satisfies: AtomicU64,
}

impl Object {
    pub fn parse(kind: Kind, json: &str, settings: &Settings) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Meta,
        }
        let meta = serde_json::from_str::<Envelope>(json)?.metadata;
        let is_local = meta.namespace == settings.namespace;
        let mut object = Object {
            kind,
            owner: Subject::owning(kind, &meta).filter(|_| is_local),
            meta,
            indexes: Box::default(),
            body: bodies::decode(kind, json),
            json: None,
            satisfies: AtomicU64::new(0),
        };
        object.indexes = index::indexes(&object, json, settings).into();
        let is_related = kind.is_custom() || object.is_marked(json, settings);
        if is_related || (is_local && object.may_be_child()) {
            object.json = Some(lz4_flex::compress_prepend_size(json.as_bytes()).as_slice().into());
        } else if !is_local && kind.reach() != Reach::Cluster {
            (object.meta.labels, object.meta.annotations, object.meta.owner_references) = Default::default();
            if let Some(slice) = object.body::<bodies::EndpointSlice>() {
                object.body = Ok(Arc::new(slice.readiness_only()));
            }
        }
        Ok(object)
    }

    /// Whether this is a Service or Ingress that is ours, or still bears our traces.
    fn is_marked(&self, json: &str, settings: &Settings) -> bool {
        let is_selected = match self.kind {
            Kind::Service => {
                self.body::<tailkeeper_api::Service>().is_some_and(|service| settings.selects_service(&service))
            }
            Kind::Ingress => {
                self.body::<tailkeeper_api::Ingress>().is_some_and(|ingress| settings.selects_ingress(&ingress))
            }
            _ => return false,
        };
        let has_condition = json.contains(r#""type":"Tailscale"#)
            || self.meta.annotation(crate::aggregator::last_failure::ANNOTATION).is_some();
        is_selected
            || has_condition
            || self.held_names().next().is_some()
            || labels::PARENT_FINALIZERS.iter().any(|ours| self.meta.has_finalizer(ours))
    }

    fn may_be_child(&self) -> bool {
        let is_foreign_slice = self.kind == Kind::EndpointSlice && self.owner.is_none();
        let is_helm_release = self.meta.name.starts_with("sh.helm.release.");
        !(is_foreign_slice || is_helm_release || matches!(self.kind, Kind::Event | Kind::Ingress))
    }

    /// The subject that reconciles and reports this object, if it is a user's object that concerns us.
    pub fn as_parent(&self) -> Option<Subject> {
        let is_parent = self.kind.is_custom()
            || (matches!(self.kind, Kind::Service | Kind::Ingress)
                && self.json.is_some()
                && self.meta.label(labels::MANAGED) != Some("true"));
        is_parent.then(|| self.subject())
    }

    pub fn subject(&self) -> Subject {
        Subject::Parent(self.kind, self.name())
    }

    pub fn claims(&self) -> impl Iterator<Item = &tailkeeper_rules::Claim> {
        self.indexes.iter().filter_map(Index::claim)
    }

    /// The Tailscale Services that it holds, or has yet to release.
    pub fn held_names(&self) -> impl Iterator<Item = &ServiceName> {
        self.indexes.iter().filter_map(|index| if let Index::Holders(name) = index { Some(name) } else { None })
    }

    pub fn name(&self) -> Name {
        Name::new(&self.meta.namespace, &self.meta.name)
    }

    pub fn body<T: Body>(&self) -> Option<Arc<T>> {
        self.body.as_ref().ok()?.clone().downcast().ok()
    }

    /// Why the object's fields could not be read, if they could not.
    pub fn decode_error(&self) -> Option<&str> {
        self.body.as_ref().err().map(String::as_str)
    }

    /// The object as the API server has it; `Null` for objects that are none of our business.
    pub fn json(&self) -> Value {
        self.read().unwrap_or_default()
    }

    /// The object's status, without the cost of parsing the rest.
    pub fn status(&self) -> Value {
        #[derive(Deserialize)]
        struct Envelope {
            status: Value,
        }
        self.read::<Envelope>().map(|envelope| envelope.status).unwrap_or_default()
    }

    fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&lz4_flex::decompress_size_prepended(self.json.as_deref()?).ok()?).ok()
    }

    /// A reference that makes this object the controlling owner of another.
    pub fn as_owner(&self) -> Value {
        json!({
            "apiVersion": self.kind.api_version(), "kind": self.kind.name(),
            "name": self.meta.name, "uid": self.meta.uid,
            "controller": true, "blockOwnerDeletion": true,
        })
    }

    /// Whether both are one object with the same spec and annotations, ours aside.
    pub fn is_edition_of(&self, other: &Object) -> bool {
        fn edition(Object { meta, .. }: &Object) -> impl PartialEq {
            let annotations: Vec<_> =
                meta.annotations.iter().filter(|(key, _)| key.starts_with("tailscale.com/")).collect();
            (&meta.uid, meta.generation, annotations)
        }
        edition(self) == edition(other)
    }

    pub fn is_known_to_satisfy(&self, desired_hash: u64) -> bool {
        self.satisfies.load(Ordering::Relaxed) == desired_hash
    }

    pub fn note_satisfies(&self, desired_hash: u64) {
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

impl<T: Body> Cached<T> {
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
