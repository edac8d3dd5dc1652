//! An object that a plan wants in the operator's namespace.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{FieldOwner, Step};
use crate::Labels;
use crate::cache::Object;
use crate::kind::{Kind, Name};

/// The labels and owner reference that all children of one parent share.
#[derive(Clone, Debug, Default)]
pub struct ChildMeta {
    pub labels: Labels,
    owner: Option<Value>,
}

impl ChildMeta {
    /// Children that only their labels tie to the parent.
    pub fn labelled(labels: Labels) -> Self {
        Self { labels, owner: None }
    }

    pub fn owned_by(parent: &Object, labels: Labels) -> Self {
        Self { labels, owner: Some(parent.as_owner()) }
    }

    pub fn child(&self, kind: Kind, name: impl Into<String>) -> Child {
        let mut body = json!({ "metadata": { "labels": self.labels } });
        if let Some(owner) = &self.owner {
            body["metadata"]["ownerReferences"] = json!([owner]);
        }
        Child { kind, name: name.into(), body, initial: Value::Null, is_adoptable: false }
    }
}

/// The desired state of an object. It has no `Debug`, since it may be a Secret.
#[derive(Clone)]
pub struct Child {
    pub kind: Kind,
    pub name: String,
    /// The fields that are kept as given. `null` asks for a field to be absent.
    pub body: Value,
    /// The fields that are set at creation and then left alone.
    initial: Value,
    pub is_adoptable: bool,
}

impl Child {
    /// Adds the fields of an object of this kind. Maps are merged, all else is replaced.
    pub fn with(mut self, object: impl serde::Serialize) -> Self {
        let mut fields = json!(object);
        // The items of a list lack these two, which would look like a difference.
        if let Some(map) = fields.as_object_mut() {
            map.retain(|key, _| key != "apiVersion" && key != "kind");
        }
        merge(&mut self.body, fields);
        self
    }

    pub fn metadata(self, metadata: ObjectMeta) -> Self {
        self.with(json!({ "metadata": metadata }))
    }

    pub fn spec(self, spec: impl serde::Serialize) -> Self {
        self.with(json!({ "spec": spec }))
    }

    /// Adds fields that are set at creation and then left alone.
    pub fn initially(mut self, fields: Value) -> Self {
        merge(&mut self.initial, fields);
        self
    }

    /// Makes these fields of the spec ones that are set at creation and then left alone.
    pub fn immutable(mut self, fields: &[&str]) -> Self {
        for field in fields {
            let value = self.body["spec"].as_object_mut().and_then(|spec| spec.remove(*field));
            self.initial["spec"][field] = value.unwrap_or(Value::Null);
        }
        self
    }

    pub fn label(mut self, key: &str, value: impl Into<String>) -> Self {
        self.body["metadata"]["labels"][key] = Value::String(value.into());
        self
    }

    /// Sets keys of a Secret's `data` or a ConfigMap's `binaryData`. Other keys are left alone.
    pub fn files<K: AsRef<str>, V: AsRef<[u8]>>(self, files: impl IntoIterator<Item = (K, V)>) -> Self {
        let field = if self.kind == Kind::CONFIG_MAP { "binaryData" } else { "data" };
        let mut encoded = BTreeMap::new();
        for (name, content) in files {
            encoded.insert(name.as_ref().to_owned(), BASE64_STANDARD.encode(content));
        }
        self.with(json!({ field: encoded }))
    }

    /// Takes over an object of this name that belongs to no parent. Only for names that cannot be anyone else's.
    pub fn adoptable(self) -> Self {
        Self { is_adoptable: true, ..self }
    }

    /// The write that makes `live` this child, if it needs one.
    pub fn step<E>(self, name: Name, live: Option<&Arc<Object>>, owner: &FieldOwner) -> Option<Step<E>> {
        let Some(live) = live else { return Some(Step::Create(name, self)) };
        let hash = self.hash();
        // One that is being deleted is made again once it has gone.
        if live.is_known_to_satisfy(hash) || live.meta.is_deleting() {
            return None;
        }
        let Some(patch) = owner.patch(&self.body, &live.json()) else {
            live.note_satisfies(hash);
            return None;
        };
        Some(Step::Update(live.clone(), patch, self))
    }

    fn hash(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.body.hash(&mut hasher);
        hasher.finish()
    }

    /// The whole object, to create it.
    pub fn manifest(&self) -> Value {
        let mut manifest = json!({
            "apiVersion": self.kind.api_version, "kind": self.kind.name, "metadata": { "name": self.name },
        });
        for fields in [&self.initial, &self.body].into_iter().filter(|fields| !fields.is_null()) {
            json_patch::merge(&mut manifest, fields);
        }
        manifest
    }
}

/// Merges maps and replaces all else. Unlike a merge patch, this keeps nulls.
fn merge(into: &mut Value, fields: Value) {
    match (into, fields) {
        (Value::Object(into), Value::Object(fields)) => {
            for (key, value) in fields {
                merge(into.entry(key).or_insert(Value::Null), value);
            }
        }
        (into, fields) => *into = fields,
    }
}
