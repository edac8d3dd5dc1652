//! The record of what is wrong on a tailnet, in a ConfigMap that exists only while something is.
//!
//! Being stored, a fault outlasts a restart, and `status` needs no credentials to show it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailkeeper_api::{Tailnet, Target};
use tailkeeper_tailscale::api::DeviceId;

use crate::model::*;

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

pub fn parse(json: &str) -> Faults {
    let entries: Vec<Entry> = serde_json::from_str(json).unwrap_or_default();
    entries.into_iter().map(|Entry { item, fault }| (item, fault)).collect()
}

fn name(tailnet: &TailnetName) -> String {
    labels::shortened(&tailnet.resource().map_or("tailkeeper-faults".into(), |it| format!("tailkeeper-faults-{it}")))
}

pub fn stored(view: &View, tailnet: &TailnetName) -> Faults {
    view.local::<ConfigMap>(&name(tailnet)).map(|map| map.faults().clone()).unwrap_or_default()
}

/// What is wrong with one item. Only a change to that wakes the pass, or the coming and going of the record.
pub fn of(view: &View, tailnet: &TailnetName, item: Item) -> Option<Fault> {
    let fault = move |map: &Object| map.body::<ConfigMap>()?.faults().get(&item).cloned();
    view.aspect(Kind::CONFIG_MAP, &view.local_name(&name(tailnet)), fault)?
}

pub fn has_any_device(view: &View, tailnet: &TailnetName) -> bool {
    let has_any = |map: &Object| {
        map.body::<ConfigMap>().is_some_and(|map| map.faults().keys().any(|item| matches!(item, Item::Device(_))))
    };
    view.aspect(Kind::CONFIG_MAP, &view.local_name(&name(tailnet)), has_any) == Some(true)
}

/// The write that makes the record say this, if it needs one.
pub fn store(view: &View, tailnet: &TailnetName, writer: &Subject, faults: Faults) -> Result<Vec<Step>, Problem> {
    let name = name(tailnet);
    if faults.is_empty() {
        let live = view.object(Kind::CONFIG_MAP, &view.local_name(&name)).filter(|it| !it.meta.is_deleting());
        return Ok(Vec::from_iter(live.cloned().map(Step::Delete)));
    }
    let entries = Vec::from_iter(faults.into_iter().take(MOST_ENTRIES).map(|(item, fault)| Entry { item, fault }));
    let meta = labels::managed();
    let mut record = meta.child(Kind::CONFIG_MAP, name).with(json!({ "data": { KEY: json!(entries).to_string() } }));
    if let Some(resource) = tailnet.resource().and_then(|name| view.spec::<Tailnet>(name)) {
        // It goes with the Tailnet. As that one's child, it would be pruned for being in no blueprint.
        let mut owner = resource.object.as_owner();
        owner["controller"] = json!(false);
        record = record.with(json!({ "metadata": { "ownerReferences": [owner] } }));
    }
    apply(view, writer, [record.adoptable()])
}
