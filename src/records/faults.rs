//! The record of what is wrong on a tailnet, in a ConfigMap that exists only while something is.
//!
//! Being stored, a fault outlasts a restart, and `status` needs no credentials to show it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailkeeper_api::Target;
use tailkeeper_engine::{Child, Kind, Object};
use tailkeeper_tailscale::api::DeviceId;

use super::record::Record;
use crate::base::{ServiceName, TailnetName, labels};
use crate::cache::View;

pub const KEY: &str = "faults.json";
/// Keeps the record well within the size of a ConfigMap.
const MOST_ENTRIES: usize = 2000;

/// Something on a tailnet that this cluster depends on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Item {
    Credentials,
    Device(DeviceId),
    Service(ServiceName),
    /// The address or name that an egress Service leads to. Any team can add these, so they are the first to be cut.
    Target(String),
}

pub fn target_key((Target::Ip(text) | Target::Fqdn(text)): Target) -> String {
    text.trim_end_matches('.').to_ascii_lowercase()
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    /// With what Tailscale said.
    Refused(String),
    /// The credentials list the devices of another domain.
    WrongTailnet,
    /// A device of ours, with the UID of the Pod that it had. A later Pod has had its restart.
    Gone(Option<String>),
    /// A target that nothing on the tailnet has.
    Missing,
    /// For a device of ours, with the UID of the Pod that should have been connected.
    Offline(Option<String>),
    Expired,
    NotApproved,
    LockedOut,
    /// The first few of them.
    RoutesNotApproved(Vec<String>),
    ExitNodeNotApproved,
}

pub type Faults = BTreeMap<Item, Fault>;

#[derive(Serialize, Deserialize)]
struct Entry {
    item: Item,
    fault: Fault,
}

pub fn name(tailnet: &TailnetName) -> String {
    labels::shortened(&tailnet.resource().map_or("tailkeeper-faults".into(), |it| format!("tailkeeper-faults-{it}")))
}

pub fn stored(view: &View, tailnet: &TailnetName) -> Faults {
    let config_map = view.object(Kind::CONFIG_MAP, &view.local_name(&name(tailnet)));
    let stored = config_map.and_then(|config_map| StoredFaults::in_file(config_map));
    stored.map(|stored| stored.0.clone()).unwrap_or_default()
}

/// What is wrong with one item. Only a change to that wakes the pass, or the coming and going of the record.
pub fn of(view: &View, tailnet: &TailnetName, item: Item) -> Option<Fault> {
    let fault = move |map: &Object| StoredFaults::in_file(map)?.0.get(&item).cloned();
    view.aspect(Kind::CONFIG_MAP, &view.local_name(&name(tailnet)), fault)?
}

pub fn has_any_device(view: &View, tailnet: &TailnetName) -> bool {
    let has_any = |map: &Object| {
        StoredFaults::in_file(map).is_some_and(|stored| stored.0.keys().any(|item| matches!(item, Item::Device(_))))
    };
    view.aspect(Kind::CONFIG_MAP, &view.local_name(&name(tailnet)), has_any) == Some(true)
}

/// The faults as they are stored: a list, since a JSON key cannot hold an item.
#[derive(Deserialize)]
#[serde(from = "Vec<Entry>")]
struct StoredFaults(Faults);

impl From<Vec<Entry>> for StoredFaults {
    fn from(entries: Vec<Entry>) -> Self {
        Self(entries.into_iter().map(|Entry { item, fault }| (item, fault)).collect())
    }
}

impl Record for StoredFaults {
    const KEY: &str = KEY;
}

/// The ConfigMap that holds these faults.
pub fn config_map(tailnet: &TailnetName, faults: Faults) -> Child {
    let entries = Vec::from_iter(faults.into_iter().take(MOST_ENTRIES).map(|(item, fault)| Entry { item, fault }));
    let data = json!({ "data": { KEY: json!(entries).to_string() } });
    labels::managed().child(Kind::CONFIG_MAP, name(tailnet)).with(data)
}
