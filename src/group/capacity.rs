//! Shares out the room in a group's config, so that no one namespace can fill it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_engine::{Kind, Object};

use crate::base::{Problem, problem};
use crate::cache::View;
use crate::records::Record;

/// The size limit of a group's config.
///
/// A ConfigMap holds 1 MiB. So does a proxy's state Secret, which has much the same JSON beside the proxy's keys.
pub const MAX_KIB: usize = 960;
pub const MAX_BYTES: usize = MAX_KIB * 1024;
/// A namespace may go this many bytes over its share, to fail paths that it has no room to serve.
pub const CLOSING_ALLOWANCE: usize = 8 * 1024;
/// A namespace may hold up to this many times what it leaves free.
const SHARE: usize = 9;
/// How many entries or namespaces an annotation lists, since annotations have a size limit too.
const MAX_LISTED: usize = 1000;

/// Whether a namespace may hold `own`, when that brings the config to `total`.
pub fn is_fair(own: usize, total: usize, capacity: usize) -> bool {
    let Some(free) = capacity.checked_sub(total) else { return false };
    own <= SHARE * free
}

/// The most that a namespace which holds `own` may add, so that it [is fair](is_fair).
pub fn fair_growth(own: usize, free: usize) -> usize {
    (SHARE * free).saturating_sub(own) / (SHARE + 1)
}

/// The bytes that one namespace's routes hold of a group's config.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub served: usize,
    /// With the paths that fail for want of room.
    pub total: usize,
}

/// What each namespace's routes hold, so that no other's growth takes it. It is an annotation of the group's ConfigMap.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct RouteRoom(BTreeMap<String, Held>);

impl Record for RouteRoom {
    const KEY: &str = "tailkeeper.dev/route-room";
}

impl RouteRoom {
    /// Lists the namespaces that hold the most. The others are the first to get room anyway.
    pub fn new(mut namespaces: Vec<(String, Held)>) -> Self {
        namespaces.retain(|(_, held)| held.total > 0);
        namespaces.sort_by_key(|(_, held)| Reverse(held.total));
        namespaces.truncate(MAX_LISTED);
        Self(namespaces.into_iter().collect())
    }

    /// What the group's ConfigMap lists. A record of more than a config can hold counts as absent.
    pub fn of(config: &Object) -> Self {
        let is_possible =
            |room: &Self| room.0.values().all(|held| held.served <= held.total && held.total <= MAX_BYTES);
        Self::in_annotation(&config.meta).filter(is_possible).unwrap_or_default()
    }

    pub fn of_namespace(&self, namespace: &str) -> Held {
        self.0.get(namespace).copied().unwrap_or_default()
    }

    /// Each namespace, with all the bytes that it holds.
    pub fn totals(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.iter().map(|(namespace, held)| (namespace.as_str(), held.total))
    }

    /// The merge patch that stores the record, or removes the annotation if the record is empty.
    pub fn patch(&self) -> Value {
        let annotation = if self.0.is_empty() { None } else { Some(json!(self.0).to_string()) };
        json!({ "metadata": { "annotations": { Self::KEY: annotation } } })
    }
}

/// The keys of the entries that had no room to grow. It is stored in an annotation of the group's ConfigMap.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct Refused(BTreeSet<String>);

impl Record for Refused {
    const KEY: &str = "tailkeeper.dev/no-room";
}

impl Refused {
    /// What the group's ConfigMap lists.
    pub fn of(config: &Object) -> Self {
        Self::in_annotation(&config.meta).unwrap_or_default()
    }

    /// Lists an entry, unless the list is full.
    pub fn add(&mut self, key: &str) {
        if self.0.len() < MAX_LISTED {
            self.0.insert(key.to_owned());
        }
    }

    /// The merge patch that stores the list, or removes the annotation if the list is empty.
    pub fn patch(&self) -> Value {
        let annotation = if self.0.is_empty() { None } else { Some(json!(self.0).to_string()) };
        json!({ "metadata": { "annotations": { Self::KEY: annotation } } })
    }
}

/// The problem of a member whose entry, under `key`, the group's ConfigMap lists as refused.
pub fn problem(view: &View, group: &str, config_map: &str, key: String) -> Option<Problem> {
    let lists_key = move |config: &Object| Refused::of(config).0.contains(&key);
    let is_refused = view.aspect(Kind::CONFIG_MAP, &view.local_name(config_map), lists_key)?;
    if !is_refused {
        return None;
    }
    Some(problem!(
        GroupFull,
        "ProxyGroup {group} has no more room for this namespace, so what the object adds is not served; remove paths \
         or ports, or use another ProxyGroup"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_namespace_leaves_a_tenth_of_what_it_finds() {
        let cases =
            [(900, 900, true), (901, 901, false), (90, 990, true), (91, 991, false), (1, 999, true), (0, 1001, false)];
        for (own, total, expected) in cases {
            assert_eq!(is_fair(own, total, 1000), expected, "{own} of {total}");
        }
    }
}
