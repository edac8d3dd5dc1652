//! Has a group's proxies look again for names that they could not find, once the tailnet lists those.
//!
//! A proxy looks up its targets whenever anything in its mounted config changes, so it needs no restart.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::json;
use tailkeeper_api::{ProxyGroup, Target};

use super::{config, config_name, route};
use crate::model::poll::Polled;
use crate::model::records::faults::{self, Item};
use crate::model::*;

/// A file that no proxy reads. It holds the time.
const FILE: &str = "tailkeeper-lookup";
/// The tailnet's policy may hide a target for good, so the pause between two tries doubles up to this many polls.
const LONGEST_PAUSE: u32 = 16;

pub const TASK: Task = Task { title: "the unresolved targets of ProxyGroup ", plan, ..config::TASK };

#[derive(PartialEq)]
struct LastLookup {
    names: BTreeSet<String>,
    at: Instant,
    pause: Duration,
}

impl Fact for LastLookup {
    /// The group's name.
    type Key = String;
}

fn plan(view: &View, group: &str) -> Option<Plan> {
    let map = view.batched(|| view.local::<ConfigMap>(&config_name(group)))?;
    let tailnet = TailnetName::of(&view.spec::<ProxyGroup>(group)?.object);
    let Some(interval) = view.settings.tailnet_poll else { return Some(Plan::default()) };
    let mut names = view.batched(|| unresolved(view, group));
    let polled = names.first().and_then(|_| view.fact::<Polled>(&tailnet));
    names.retain(|name| polled.as_ref().is_some_and(|polled| polled.is_sound(&Item::Target(name.clone()))));
    let pause = match view.unwatched(|| view.fact::<LastLookup>(&group.to_owned())) {
        _ if names.is_empty() => return Some(Plan::default()),
        // The next poll wakes this pass.
        Some(last) if names.is_subset(&last.names) && last.at.elapsed() < last.pause => return Some(Plan::default()),
        Some(last) if names.is_subset(&last.names) => (last.pause * 2).min(interval * LONGEST_PAUSE),
        _ => interval,
    };
    let (group, description) = (group.to_owned(), format!("note when ProxyGroup {group} looked for its targets"));
    let note = effect(Impact::LooksFromInside, description, async move |pass| {
        pass.learn(&group, LastLookup { names, at: Instant::now(), pause });
        Ok(())
    });
    Some(Plan::of([Step::edit(&map.object, json!({ "data": { FILE: jiff::Timestamp::now() } })), note]))
}

fn unresolved(view: &View, group: &str) -> BTreeSet<String> {
    let states = (0..route::size(view, group)).filter_map(|it| view.local::<Secret>(&replica_name(group, it)));
    let key = |name| faults::target_key(Target::Fqdn(name));
    states.collect::<Vec<_>>().iter().flat_map(|state| state.egress().unresolved_names()).map(key).collect()
}
