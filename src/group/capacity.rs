//! Shares out the room in a group's config, so that no one namespace can fill it.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tailkeeper_engine::{Kind, Object};

use crate::base::{Problem, problem};
use crate::cache::View;

/// A ConfigMap holds 1 MiB. So does a proxy's state Secret, which has much the same JSON beside the proxy's keys.
pub const MOST_KIB: usize = 960;
/// A namespace may hold up to this many times what it leaves free.
const SHARE: usize = 9;
/// On the config: the entries that could not grow.
const ANNOTATION: &str = "tailkeeper.dev/no-room";
/// Annotations have a limit too.
const MOST_LISTED: usize = 1000;

/// Whether a namespace may hold `own`, when that brings the config to `total`.
pub fn is_fair(own: usize, total: usize, capacity: usize) -> bool {
    capacity.checked_sub(total).is_some_and(|free| own <= SHARE * free)
}

/// The keys of the entries that were refused.
#[derive(Clone, Default, PartialEq)]
pub struct Refused(BTreeSet<String>);

impl Refused {
    pub fn of(config: &Object) -> Self {
        Self(config.meta.annotation(ANNOTATION).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default())
    }

    pub fn add(&mut self, key: &str) {
        self.0.extend((self.0.len() < MOST_LISTED).then(|| key.to_owned()));
    }

    pub fn patch(&self) -> Value {
        json!({ "metadata": { "annotations": { ANNOTATION: (!self.0.is_empty()).then(|| json!(self.0).to_string()) } } })
    }
}

pub fn problem(view: &View, group: &str, config_map: &str, key: String) -> Option<Problem> {
    let is_refused =
        view.aspect(Kind::CONFIG_MAP, &view.local_name(config_map), move |it| Refused::of(it).0.contains(&key))?;
    is_refused.then(|| {
        problem!(
            GroupFull,
            "ProxyGroup {group} has no more room for this namespace, so what the object adds is not served; remove paths \
             or ports, or use another ProxyGroup"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_namespace_leaves_a_tenth_of_what_it_finds() {
        let cases =
            [(900, 900, true), (901, 901, false), (90, 990, true), (91, 991, false), (1, 999, true), (0, 1001, false)];
        cases
            .into_iter()
            .for_each(|(own, total, expected)| assert_eq!(is_fair(own, total, 1000), expected, "{own} of {total}"));
    }
}
