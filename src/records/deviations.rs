//! The record of the fields in which a child differs from its desired state, and which we do not correct.
//!
//! A field is *admitted* if admission changed it as we wrote it, and *contested* if another controller keeps reverting
//! it. The record is a ConfigMap that is garbage collected with the child.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_engine::{Child, Kind, Object, sha256_hex};

use super::merge_patch;
use super::record::Record;
use crate::base::{Problem, Subject, labels, problem};
use crate::cache::{Index, View};

const KEY: &str = "deviations.json";
const TYPE: &str = "deviations";
/// How the JSON pointers of our own annotations start.
const OWN_ANNOTATION_PREFIX: &str = "/metadata/annotations/tailkeeper.dev~1";

/// The fields of one child that we leave to others.
///
/// Fields are JSON pointers, and a list is one field. Values are digests, as they may be secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Deviations {
    /// The child's kind and name, with a space between them.
    child: String,
    /// For each field that admission changed: the value that we wanted, then the one that admission made of it.
    admitted: BTreeMap<String, [String; 2]>,
    /// For each field that another manager keeps reverting: the value that we want.
    contested: BTreeMap<String, String>,
    /// Who reverts the contested fields, as a message names them.
    manager: String,
    /// The subject whose status reports the contested fields.
    subject: String,
}

impl Record for Deviations {
    const KEY: &str = KEY;
}

impl Deviations {
    /// An empty record for this child.
    pub fn new(child: &Object) -> Self {
        Self { child: kind_and_name(child), ..Self::default() }
    }

    /// The record in this ConfigMap, if it is labelled as one.
    pub fn read(config_map: &Object) -> Option<Self> {
        if config_map.meta.label(labels::RECORD) != Some(TYPE) {
            return None;
        }
        Self::in_file(config_map).as_deref().cloned()
    }

    /// The stored record of this child.
    pub fn of(view: &View, child: &Object) -> Option<Self> {
        let config_map = view.members(&Index::Deviations(kind_and_name(child))).first()?;
        Self::read(config_map)
    }

    /// The indexes that the record's ConfigMap belongs in.
    pub fn indexes(self) -> impl Iterator<Item = Index> {
        let mut indexes = Vec::new();
        if !self.contested.is_empty() {
            indexes.push(Index::Contested(self.subject));
        }
        indexes.push(Index::Deviations(self.child));
        indexes.into_iter()
    }

    fn config_map_name(&self) -> String {
        let child_name = self.child.rsplit(' ').next().unwrap_or_default();
        labels::record_name(TYPE, child_name, self.child.clone())
    }

    /// The ConfigMap that holds this record of `child`.
    pub fn config_map(&self, view: &View, child: &Object) -> Child {
        let Object { kind, meta, .. } = child;
        // The garbage collector takes an owner in another namespace for one that is gone.
        let can_be_owner = meta.namespace.is_empty() || meta.namespace == view.settings.namespace;
        let owners = if can_be_owner {
            json!([{ "apiVersion": kind.api_version, "kind": kind.name, "name": meta.name, "uid": meta.uid }])
        } else {
            Value::Null
        };
        let fields = json!({ "metadata": { "ownerReferences": owners }, "data": { KEY: json!(self).to_string() } });
        labels::record(TYPE).child(Kind::CONFIG_MAP, self.config_map_name()).with(fields)
    }

    /// Replaces the admitted fields with those of `difference`: the patch from what was `stored` to what we `wanted`.
    pub fn set_admitted(&mut self, difference: &Value, wanted: &Value, stored: &Value) {
        self.admitted.clear();
        for field in merge_patch::fields(difference) {
            if !self.contested.contains_key(&field) {
                let digests = [digest(wanted, &field), digest(stored, &field)];
                self.admitted.insert(field, digests);
            }
        }
    }

    /// Marks the fields of a patch that `manager` keeps reverting as contested, for `subject`'s status to report.
    pub fn add_contests(&mut self, patch: &Value, wanted: &Value, manager: &str, subject: &Subject) {
        for field in merge_patch::fields(patch) {
            // Users make requests by setting annotations of ours. We remove those however often they are set.
            let is_request = field.starts_with(OWN_ANNOTATION_PREFIX) && wanted.pointer(&field) == Some(&Value::Null);
            if is_request {
                continue;
            }
            let wanted_digest = digest(wanted, &field);
            self.contested.insert(field, wanted_digest);
            self.manager = manager.to_owned();
            self.subject = subject.to_string();
        }
    }

    /// Forgets the contests that are over: the field needs no patch any longer, or we now want another value for it.
    pub fn retain_ongoing_contests(&mut self, patch: &Value, wanted: &Value) {
        let differing = BTreeSet::from_iter(merge_patch::fields(patch));
        self.contested.retain(|field, wanted_then| differing.contains(field) && *wanted_then == digest(wanted, field));
    }

    pub fn clear_contests(&mut self) {
        self.contested.clear();
    }

    /// The patch from `live` to `wanted` without the contested and the admitted fields. `None` if nothing remains.
    pub fn strip_from(&self, patch: Value, wanted: &Value, live: &Value) -> Option<Value> {
        merge_patch::filter(patch, |field| {
            !self.contested.contains_key(field) && !self.is_as_admitted(field, wanted, live)
        })
    }

    /// Whether we still want the value that admission changed, and the field still has what admission made of it.
    fn is_as_admitted(&self, field: &str, wanted: &Value, live: &Value) -> bool {
        let Some([wanted_then, admitted]) = self.admitted.get(field) else { return false };
        *wanted_then == digest(wanted, field) && *admitted == digest(live, field)
    }

    /// The problem to report, if any field is contested.
    pub fn problem(&self) -> Option<Problem> {
        if self.contested.is_empty() {
            return None;
        }
        let Self { manager, child, .. } = self;
        let fields: Vec<String> = self.contested.keys().map(|field| merge_patch::dotted_path(field)).collect();
        let fields = fields.join(", ");
        let config_map = self.config_map_name();
        Some(problem!(
            Contested,
            "{manager} keeps changing {fields} of {child}, so those fields are no longer corrected; exclude this \
             object from that controller, or make both set the same values, then delete ConfigMap {config_map}"
        ))
    }

    /// The problem to report for a subject, if one of its children has contested fields.
    pub fn problem_of(view: &View, subject: &Subject) -> Option<Problem> {
        let config_map = view.members(&Index::Contested(subject.to_string())).first()?;
        Self::read(config_map)?.problem()
    }
}

fn kind_and_name(child: &Object) -> String {
    format!("{} {}", child.kind, child.meta.name)
}

/// A short digest of the object's value at this JSON pointer. An absent value counts as null.
fn digest(object: &Value, field: &str) -> String {
    let mut value = object.pointer(field).cloned().unwrap_or_default();
    value.sort_all_objects();
    sha256_hex(value.to_string())[..16].into()
}
