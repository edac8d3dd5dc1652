//! An object's metadata, in a form that is small enough to keep for every Service of a cluster.

use std::collections::BTreeMap;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::Deserialize;

/// This annotation holds a second copy of the whole object, so it is not kept.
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
        let mut finalizers: Vec<&str> = self.finalizers.iter().map(String::as_str).collect();
        if !is_present {
            finalizers.retain(|held| *held != finalizer);
        } else if !self.has_finalizer(finalizer) {
            finalizers.push(finalizer);
        }
        finalizers
    }

    /// The owner reference that is marked as the controller.
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    /// A sort key that puts the oldest object first, and breaks ties by name.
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
    bounds: Box<[Bounds]>,
}

/// Where one pair is in the text.
#[derive(Clone, Debug, Hash)]
struct Bounds {
    key_start: u32,
    value_start: u32,
    end: u32,
}

impl From<BTreeMap<CompactString, CompactString>> for Pairs {
    fn from(mut map: BTreeMap<CompactString, CompactString>) -> Self {
        map.remove(LAST_APPLIED);
        if map.is_empty() {
            return Self(None);
        }

        let mut text = String::with_capacity(map.iter().map(|(key, value)| key.len() + value.len()).sum());
        let mut bounds = Vec::with_capacity(map.len());
        for (key, value) in &map {
            let key_start = text.len() as u32;
            text.push_str(key);
            let value_start = text.len() as u32;
            text.push_str(value);
            bounds.push(Bounds { key_start, value_start, end: text.len() as u32 });
        }
        Self(Some(Box::new(Packed { text: text.into(), bounds: bounds.into() })))
    }
}

impl Pairs {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let (text, all_bounds): (&str, &[Bounds]) = match &self.0 {
            Some(packed) => (&packed.text, &packed.bounds),
            None => ("", &[]),
        };
        all_bounds.iter().map(move |bounds| {
            let key = &text[bounds.key_start as usize..bounds.value_start as usize];
            let value = &text[bounds.value_start as usize..bounds.end as usize];
            (key, value)
        })
    }

    fn get(&self, key: &str) -> Option<&str> {
        let Packed { text, bounds } = self.0.as_deref()?;
        let key_at = |bounds: &Bounds| &text[bounds.key_start as usize..bounds.value_start as usize];
        let found = bounds.get(bounds.binary_search_by_key(&key, key_at).ok()?)?;
        Some(&text[found.value_start as usize..found.end as usize])
    }

    /// Removes the pairs whose key and value pass the test.
    pub fn remove_if(&mut self, is_unwanted: impl Fn(&str, &str) -> bool) {
        if !self.iter().any(|(key, value)| is_unwanted(key, value)) {
            return;
        }
        let kept = self.iter().filter(|(key, value)| !is_unwanted(key, value));
        let map: BTreeMap<CompactString, CompactString> = kept.map(|(key, value)| (key.into(), value.into())).collect();
        *self = map.into();
    }
}
