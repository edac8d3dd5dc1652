//! Has a group's proxies look again for names that they could not find, once the tailnet lists those.
//!
//! A proxy looks up its targets whenever anything in its mounted config changes, so it needs no restart.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tailkeeper_api::{ProxyGroup, Target};
use tailkeeper_engine::{Backoff, Cached, clock, sha256_hex};

use super::{config, config_name, route};
use crate::apply::{Plan, Step, Task};
use crate::base::{TailnetName, replica_name};
use crate::cache::{ConfigMap, Secret, View};
use crate::poll::Polled;
use crate::records::faults::{self, Item};
use crate::records::{Record, devices};

/// After so many lookups we give up, as the tailnet's policy may hide a target for good.
const MAX_TRIES: u32 = 6;

pub const TASK: Task = Task { title: "the unresolved targets of ProxyGroup ", plan, ..config::TASK };

/// A file in the group's ConfigMap. No proxy reads it, but each change to it triggers a lookup.
#[derive(Serialize, Deserialize)]
struct LastLookup {
    /// A digest of the names that were looked for.
    names: String,
    tries: u32,
    at: Timestamp,
}

impl Record for LastLookup {
    const KEY: &str = "tailkeeper-lookup";
}

impl LastLookup {
    /// The second try is due one poll interval after the first, and the delay doubles from there.
    fn is_retry_due(&self, now: Timestamp, poll_interval: Duration) -> bool {
        let backoff = Backoff { first: poll_interval / 2, longest: Duration::MAX };
        let elapsed = now.duration_since(self.at).unsigned_abs();
        self.tries < MAX_TRIES && elapsed >= backoff.delay(self.tries)
    }
}

fn plan(view: &View, group: &str) -> Option<Plan> {
    let config_map = view.batched(|| view.local::<ConfigMap>(&config_name(group)))?;
    let tailnet = devices::tailnet_of(&view.spec::<ProxyGroup>(group)?.object);

    let unresolved = view.batched(|| unresolved_names(view, group));
    if unresolved.is_empty() {
        if config_map.data.contains_key(LastLookup::KEY) {
            return Some(store(&config_map, None));
        }
        return Some(Plan::default());
    }

    // Each poll wakes this pass, so it needs no timer.
    let names = found_by_poll(view, &tailnet, unresolved);
    match next_lookup(view, &config_map, &names) {
        Some(lookup) => Some(store(&config_map, Some(lookup))),
        None => Some(Plan::default()),
    }
}

/// The names that some replica of the group could not find on the tailnet.
fn unresolved_names(view: &View, group: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for ordinal in 0..route::replica_count(view, group) {
        let Some(state) = view.local::<Secret>(&replica_name(group, ordinal)) else { continue };
        for name in state.egress().unresolved_names() {
            names.insert(faults::target_key(Target::Fqdn(name)));
        }
    }
    names
}

/// Those of the names that the tailnet had at its last poll.
fn found_by_poll(view: &View, tailnet: &TailnetName, mut names: BTreeSet<String>) -> BTreeSet<String> {
    let Some(polled) = view.fact::<Polled>(tailnet) else { return BTreeSet::new() };
    names.retain(|name| polled.is_sound(&Item::Target(name.clone())));
    names
}

/// The record to store, if a lookup of these names is due.
fn next_lookup(view: &View, config_map: &Cached<ConfigMap>, names: &BTreeSet<String>) -> Option<LastLookup> {
    let poll_interval = view.settings.tailnet_poll?;
    if names.is_empty() {
        return None;
    }

    let digest = sha256_hex(json!(names).to_string());
    let now = clock::now();
    let last = LastLookup::in_file(&config_map.object).filter(|last| last.names == digest);
    let tries = match last {
        None => 1,
        Some(last) if last.is_retry_due(now, poll_interval) => last.tries + 1,
        Some(_) => return None,
    };
    Some(LastLookup { names: digest, tries, at: now })
}

/// Writes the record, or removes it for `None`.
fn store(config_map: &Cached<ConfigMap>, lookup: Option<LastLookup>) -> Plan {
    let text = lookup.map(|lookup| json!(lookup).to_string());
    Plan::of([Step::edit(&config_map.object, json!({ "data": { LastLookup::KEY: text } }))])
}
