//! An object that a plan wants in the operator's namespace.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::cache::Object;
use crate::cluster::Kind;
use crate::labels::Labels;

/// The marks that all children of one parent share.
#[derive(Clone, Debug, Default)]
pub struct Family {
    pub labels: Labels,
    owner: Option<Value>,
}

impl Family {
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

/// It has no `Debug`, since it may be a Secret.
#[derive(Clone)]
pub struct Child {
    pub kind: Kind,
    pub name: String,
    /// The fields that are kept as given. `null` asks for a field to be absent.
    pub(super) body: Value,
    initial: Value,
    pub(super) is_adoptable: bool,
}

impl Child {
    /// Adds fields. Maps are merged, all else is replaced.
    pub fn with(mut self, fields: Value) -> Self {
        merge(&mut self.body, fields);
        self
    }

    /// Adds fields that are set at creation and then left alone.
    pub fn initially(mut self, fields: Value) -> Self {
        merge(&mut self.initial, fields);
        self
    }

    pub fn label(mut self, key: &str, value: impl Into<String>) -> Self {
        self.body["metadata"]["labels"][key] = Value::String(value.into());
        self
    }

    /// Sets keys of a Secret's `data` or a ConfigMap's `binaryData`. Other keys are left alone.
    pub fn files<K: AsRef<str>, V: AsRef<[u8]>>(self, files: impl IntoIterator<Item = (K, V)>) -> Self {
        let field = if self.kind == Kind::ConfigMap { "binaryData" } else { "data" };
        let encoded =
            files.into_iter().map(|(name, content)| (name.as_ref().to_owned(), BASE64_STANDARD.encode(content)));
        self.with(json!({ field: encoded.collect::<BTreeMap<_, _>>() }))
    }

    /// Takes over an object of this name that belongs to no parent. Only for names that cannot be anyone else's.
    pub fn adoptable(self) -> Self {
        Self { is_adoptable: true, ..self }
    }

    pub fn is_workload(&self) -> bool {
        is_workload(self.kind)
    }

    /// The whole object, to create it.
    pub fn manifest(&self) -> Value {
        let mut manifest = json!({
            "apiVersion": self.kind.api_version(), "kind": self.kind.name(), "metadata": { "name": self.name },
        });
        for fields in [&self.initial, &self.body].into_iter().filter(|fields| !fields.is_null()) {
            json_patch::merge(&mut manifest, fields);
        }
        manifest
    }
}

pub fn is_workload(kind: Kind) -> bool {
    matches!(kind, Kind::StatefulSet | Kind::Deployment)
}

/// Unlike a merge patch, this keeps nulls.
fn merge(into: &mut Value, fields: Value) {
    match (into, fields) {
        (Value::Object(into), Value::Object(fields)) => {
            fields.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (into, fields) => *into = fields,
    }
}
