//! The record of where a child differs from what we want, and is left so. It is a ConfigMap that goes with the child.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_engine::{Child, Kind, Object, sha256_hex};

use super::record::Record;
use crate::base::{Problem, Subject, labels, problem};
use crate::cache::{Index, View};

const KEY: &str = "deviations.json";
const TYPE: &str = "deviations";
/// The start of our own annotations' pointers.
const OWN_ANNOTATION: &str = "/metadata/annotations/tailkeeper.dev~1";

/// Fields are JSON pointers, and a list is one field. Values are digests, as they may be secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Deviations {
    child: String,
    /// What we wanted of each field, and what admission made of it.
    admitted: BTreeMap<String, [String; 2]>,
    /// What we want of each field that another manager keeps changing.
    contested: BTreeMap<String, String>,
    manager: String,
    /// The subject whose status tells of that.
    subject: String,
}

fn digest(object: &Value, field: &str) -> String {
    let mut value = object.pointer(field).cloned().unwrap_or_default();
    value.sort_all_objects();
    sha256_hex(value.to_string())[..16].into()
}

/// Keeps the fields of a merge patch that pass. Returns whether any is left.
fn retain(patch: &mut Value, at: &str, keep: &mut impl FnMut(&str) -> bool) -> bool {
    let Some(fields) = patch.as_object_mut().filter(|fields| !fields.is_empty()) else { return keep(at) };
    fields.retain(|key, value| retain(value, &format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")), keep));
    !fields.is_empty()
}

fn fields(mut patch: Value) -> Vec<String> {
    let mut fields = Vec::new();
    retain(&mut patch, "", &mut |field| {
        fields.push(field.to_owned());
        true
    });
    fields
}

impl Deviations {
    pub fn new(child: &Object) -> Self {
        Self { child: format!("{} {}", child.kind, child.meta.name), ..Self::default() }
    }

    pub fn read(config_map: &Object) -> Option<Self> {
        config_map.meta.label(labels::RECORD).filter(|it| *it == TYPE)?;
        Self::in_file(config_map).as_deref().cloned()
    }

    pub fn indexes(self) -> impl Iterator<Item = Index> {
        let contested = (!self.contested.is_empty()).then_some(Index::Contested(self.subject));
        contested.into_iter().chain([Index::Deviations(self.child)])
    }

    pub fn of(view: &View, child: &Object) -> Option<Self> {
        Self::read(view.members(&Index::Deviations(Self::new(child).child)).first()?)
    }

    fn name(&self) -> String {
        labels::record_name(TYPE, self.child.rsplit(' ').next().unwrap_or_default(), self.child.clone())
    }

    /// The ConfigMap that holds this record of `child`.
    pub fn config_map(&self, view: &View, child: &Object) -> Child {
        let Object { kind, meta, .. } = child;
        let owner = json!({ "apiVersion": kind.api_version, "kind": kind.name, "name": meta.name, "uid": meta.uid });
        // The garbage collector takes an owner in another namespace for one that is gone.
        let owners = ["", &view.settings.namespace].contains(&&*meta.namespace).then_some([owner]);
        let fields = json!({ "metadata": { "ownerReferences": owners }, "data": { KEY: json!(self).to_string() } });
        labels::record(TYPE).child(Kind::CONFIG_MAP, self.name()).with(fields)
    }

    pub fn admit(&mut self, difference: Value, wanted: &Value, found: &Value) {
        let admitted = fields(difference).into_iter().filter(|field| !self.contested.contains_key(field));
        self.admitted = admitted.map(|field| (field.clone(), [wanted, found].map(|it| digest(it, &field)))).collect();
    }

    /// A request in an annotation of ours is taken off however often it is made.
    pub fn contest(&mut self, patch: Value, wanted: &Value, manager: String, subject: &Subject) {
        let is_request = |field: &str| field.starts_with(OWN_ANNOTATION) && wanted.pointer(field) == Some(&Value::Null);
        for field in fields(patch).into_iter().filter(|field| !is_request(field)) {
            self.contested.insert(field.clone(), digest(wanted, &field));
            (self.manager, self.subject) = (manager.clone(), subject.to_string());
        }
    }

    /// Takes out of a patch what is left to others, and forgets the contests that are over. `None` if nothing remains.
    pub fn subtract(&mut self, patch: Option<(Value, &Value)>, found: &Object) -> Option<Value> {
        let before = std::mem::take(&mut self.contested);
        let ((mut patch, wanted), found) = (patch?, found.json());
        let mut is_ours = |field: &str| {
            let now = [wanted, &found].map(|it| digest(it, field));
            let is_contested = before.get(field) == Some(&now[0]);
            self.contested.extend(is_contested.then(|| (field.to_owned(), now[0].clone())));
            !is_contested && self.admitted.get(field) != Some(&now)
        };
        retain(&mut patch, "", &mut is_ours).then_some(patch)
    }

    pub fn problem(&self) -> Option<Problem> {
        let dotted =
            |field: &String| field.trim_start_matches('/').replace('/', ".").replace("~1", "/").replace("~0", "~");
        let fields = Some(Vec::from_iter(self.contested.keys().map(dotted))).filter(|fields| !fields.is_empty())?;
        Some(problem!(
            Contested,
            "{} keeps changing {} of {}, which is left as it is; have it stop, or ask for the same, and delete ConfigMap {}",
            self.manager,
            fields.join(", "),
            self.child,
            self.name()
        ))
    }

    pub fn problem_of(view: &View, subject: &Subject) -> Option<Problem> {
        Self::read(view.members(&Index::Contested(subject.to_string())).first()?)?.problem()
    }
}

impl Record for Deviations {
    const KEY: &str = KEY;
}
