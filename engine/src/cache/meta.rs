//! An object's metadata, in a form that is small enough to keep for every Service of a cluster.

use std::collections::BTreeMap;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::Deserialize;

/// A second copy of the whole object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: CompactString,
    pub namespace: CompactString,
    pub uid: String,
    pub resource_version: CompactString,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: i64,
    pub labels: Pairs,
    pub annotations: Pairs,
    pub finalizers: Vec<String>,
    pub owner_references: Box<[Owner]>,
}

impl Meta {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    /// The finalizers with this one added or removed, and all others in their places.
    pub fn finalizers_with<'a>(&'a self, finalizer: &'a str, is_present: bool) -> Vec<&'a str> {
        let kept = self.finalizers.iter().map(String::as_str).filter(|held| is_present || *held != finalizer);
        kept.chain((is_present && !self.has_finalizer(finalizer)).then_some(finalizer)).collect()
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// Orders claims to one name: the oldest wins.
    pub fn seniority(&self) -> (Option<Timestamp>, &str, &str) {
        (self.creation_timestamp, &self.namespace, &self.name)
    }

    pub(super) fn is_same_version(&self, other: &Self) -> bool {
        self.uid == other.uid && self.resource_version == other.resource_version
    }

    pub(super) fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Box<str>,
    pub kind: Box<str>,
    pub name: Box<str>,
    controller: Option<bool>,
}

/// Labels or annotations, in order of key. A map takes over 500 bytes for its first entry.
#[derive(Clone, Debug, Default, Hash, Deserialize)]
#[serde(from = "BTreeMap<CompactString, CompactString>")]
pub struct Pairs(Option<Box<Packed>>);

#[derive(Clone, Debug, Hash)]
struct Packed {
    text: Box<str>,
    /// Where each key starts, where its value does, and where that ends.
    bounds: Box<[[u32; 3]]>,
}

impl From<BTreeMap<CompactString, CompactString>> for Pairs {
    fn from(mut map: BTreeMap<CompactString, CompactString>) -> Self {
        map.remove(LAST_APPLIED);
        let mut text = String::with_capacity(map.iter().map(|(key, value)| key.len() + value.len()).sum());
        let mut append = |part: &str| {
            text += part;
            text.len() as u32
        };
        let bounds = Box::from_iter(map.iter().map(|(key, value)| ["", key, value].map(&mut append)));
        Self((!map.is_empty()).then(|| Packed { text: text.into(), bounds }.into()))
    }
}

impl Pairs {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|packed| {
            let bounds = packed.bounds.iter().map(|bounds| bounds.map(|at| at as usize));
            bounds.map(|[key, value, end]| (&packed.text[key..value], &packed.text[value..end]))
        })
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(candidate, _)| *candidate == key).map(|(_, value)| value)
    }
}
