//! Has a group's proxies look again for names that they could not find, once the tailnet lists those.
//!
//! A proxy looks up its targets whenever anything in its mounted config changes, so it needs no restart.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tailkeeper_api::{ProxyGroup, Target};
use tailkeeper_engine::sha256_hex;

use super::{config, config_name, route};
use crate::apply::{Plan, Step, Task};
use crate::base::replica_name;
use crate::cache::{ConfigMap, Secret, View};
use crate::poll::Polled;
use crate::records::devices;
use crate::records::faults::{self, Item};

/// A file that no proxy reads. It holds the [`LastLookup`].
const FILE: &str = "tailkeeper-lookup";
/// The pause between two doubles. Then we give up, as the tailnet's policy may hide a target for good.
const TRIES: u32 = 6;

pub const TASK: Task = Task { title: "the unresolved targets of ProxyGroup ", plan, ..config::TASK };

#[derive(Serialize, Deserialize)]
struct LastLookup {
    /// A digest of the names that were looked for.
    names: String,
    tries: u32,
    at: Timestamp,
}

fn plan(view: &View, group: &str) -> Option<Plan> {
    let map = view.batched(|| view.local::<ConfigMap>(&config_name(group)))?;
    let tailnet = devices::tailnet_of(&view.spec::<ProxyGroup>(group)?.object);
    let write = |lookup: Option<String>| Some(Plan::of([Step::edit(&map.object, json!({ "data": { FILE: lookup } }))]));
    let mut names = view.batched(|| unresolved(view, group));
    if names.is_empty() && map.data.contains_key(FILE) {
        return write(None);
    }
    // Each poll wakes this pass, so it needs no timer.
    let polled = names.first().and_then(|_| view.fact::<Polled>(&tailnet));
    names.retain(|name| polled.as_ref().is_some_and(|polled| polled.is_sound(&Item::Target(name.clone()))));
    let Some(interval) = view.settings.tailnet_poll.filter(|_| !names.is_empty()) else { return Some(Plan::default()) };

    let (names, now) = (sha256_hex(json!(names).to_string()), Timestamp::now());
    let last = map.data.get(FILE).and_then(|json| serde_json::from_str::<LastLookup>(json).ok());
    let tries = match last.filter(|last| last.names == names) {
        None => 1,
        Some(LastLookup { tries, at, .. })
            if tries < TRIES && now.duration_since(at).unsigned_abs() >= interval * (1 << tries) / 2 =>
        {
            tries + 1
        }
        Some(_) => return Some(Plan::default()),
    };
    write(Some(json!(LastLookup { names, tries, at: now }).to_string()))
}

fn unresolved(view: &View, group: &str) -> BTreeSet<String> {
    let states = (0..route::size(view, group)).filter_map(|it| view.local::<Secret>(&replica_name(group, it)));
    let key = |name| faults::target_key(Target::Fqdn(name));
    states.collect::<Vec<_>>().iter().flat_map(|state| state.egress().unresolved_names()).map(key).collect()
}
