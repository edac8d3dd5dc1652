//! The record of what is wrong on a tailnet, in a ConfigMap that exists only while something is.
//!
//! Being stored, a fault outlasts a restart, and `status` needs no credentials to show it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_api::Target;
use tailkeeper_engine::{Child, Kind, Object};
use tailkeeper_tailscale::api::DeviceId;

use super::record::Record;
use crate::base::{ServiceName, TailnetName, labels};
use crate::cache::View;

pub const KEY: &str = "faults.json";
/// Keeps the record well within the size of a ConfigMap.
const MAX_ENTRIES: usize = 2000;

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

/// The text of an [`Item::Target`], which is the same however the name is spelt.
pub fn target_key(target: Target) -> String {
    let (Target::Ip(text) | Target::Fqdn(text)) = target;
    text.trim_end_matches('.').to_ascii_lowercase()
}

/// What is wrong with an [`Item`].
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    /// Tailscale refused the credentials, with this message.
    Refused(String),
    /// The credentials are for another tailnet than our devices are on.
    WrongTailnet,
    /// A device of ours has left the tailnet. With the UID of its Pod then, so that a later Pod is not restarted.
    Gone(Option<String>),
    /// A target that nothing on the tailnet has.
    Missing,
    /// The device is not connected. For one of ours, with the UID of the Pod that should have been connected.
    Offline(Option<String>),
    Expired,
    NotApproved,
    LockedOut,
    /// With the first few routes that await approval.
    RoutesNotApproved(Vec<String>),
    ExitNodeNotApproved,
    /// No approved host of ours serves all the ports that a Tailscale Service declares. With the first few of those.
    PortsMissing(Vec<String>),
}

pub type Faults = BTreeMap<Item, Fault>;

#[derive(Serialize, Deserialize)]
struct Entry {
    item: Item,
    fault: Fault,
}

/// The faults as they are stored: a list of [`Entry`], since a JSON key cannot hold an item.
#[derive(Deserialize)]
#[serde(from = "Vec<Value>")]
struct StoredFaults(Faults);

impl From<Vec<Value>> for StoredFaults {
    /// Parses each entry by itself, so that one from a newer release does not hide the others.
    fn from(entries: Vec<Value>) -> Self {
        let mut faults = Faults::new();
        let mut skipped = 0_usize;
        for entry in entries {
            if let Ok(Entry { item, fault }) = serde_json::from_value(entry) {
                faults.insert(item, fault);
            } else {
                skipped += 1;
            }
        }
        if skipped > 0 {
            tracing::warn!(
                skipped,
                "ignoring entries of {KEY} that cannot be read; a newer release may have written them"
            );
        }
        Self(faults)
    }
}

impl Record for StoredFaults {
    const KEY: &str = KEY;
}

/// The name of the ConfigMap that holds a tailnet's faults.
pub fn name(tailnet: &TailnetName) -> String {
    match tailnet.resource() {
        Some(resource) => labels::shortened(&format!("tailkeeper-faults-{resource}")),
        None => "tailkeeper-faults".to_owned(),
    }
}

/// All the faults that are recorded for a tailnet.
pub fn stored(view: &View, tailnet: &TailnetName) -> Faults {
    let config_map = view.object(Kind::CONFIG_MAP, &view.local_name(&name(tailnet)));
    match config_map.and_then(|config_map| StoredFaults::in_file(config_map)) {
        Some(stored) => stored.0.clone(),
        None => Faults::new(),
    }
}

/// What is wrong with one item. The pass is woken only if that changes, or if the ConfigMap is created or deleted.
pub fn of(view: &View, tailnet: &TailnetName, item: Item) -> Option<Fault> {
    let fault_of_item = move |config_map: &Object| {
        let stored = StoredFaults::in_file(config_map)?;
        stored.0.get(&item).cloned()
    };
    view.aspect(Kind::CONFIG_MAP, &view.local_name(&name(tailnet)), fault_of_item).flatten()
}

/// Whether any device has a fault.
pub fn has_any_device(view: &View, tailnet: &TailnetName) -> bool {
    let lists_a_device = |config_map: &Object| {
        let Some(stored) = StoredFaults::in_file(config_map) else { return false };
        // They are in order, and only the credentials come before the devices.
        stored.0.keys().take(2).any(|item| matches!(item, Item::Device(_)))
    };
    view.aspect(Kind::CONFIG_MAP, &view.local_name(&name(tailnet)), lists_a_device).unwrap_or(false)
}

/// The ConfigMap that holds these faults.
pub fn config_map(tailnet: &TailnetName, faults: Faults) -> Child {
    let entries: Vec<Entry> = faults.into_iter().take(MAX_ENTRIES).map(|(item, fault)| Entry { item, fault }).collect();
    let data = json!({ "data": { KEY: json!(entries).to_string() } });
    labels::managed().child(Kind::CONFIG_MAP, name(tailnet)).with(data)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_with_an_unknown_variant_is_skipped_and_the_others_are_kept() {
        let json = r#"[
            { "item": "credentials", "fault": { "refused": "no" } },
            { "item": { "target": "a.example" }, "fault": "aNewerFault" },
            { "item": { "target": "b.example" }, "fault": { "aNewerFault": [1] } },
            { "item": { "aNewerItem": "c" }, "fault": "missing" },
            { "item": { "target": "d.example" }, "fault": "missing" }
        ]"#;
        let StoredFaults(faults) = serde_json::from_str(json).unwrap();

        let known =
            [(Item::Credentials, Fault::Refused("no".into())), (Item::Target("d.example".into()), Fault::Missing)];
        assert_eq!(faults, Faults::from(known));
    }
}
