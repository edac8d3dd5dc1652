//! The record, on a parent, of the devices that it has on a tailnet.
//!
//! State Secrets name the devices too, but a person or the garbage collector can delete those first.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailkeeper_tailscale::api::DeviceId;

use super::seal;
use crate::model::*;

pub const ANNOTATION: &str = "tailkeeper.dev/devices";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceRecord {
    /// The parent's UID. A copy of the parent, in this cluster or another, must not delete the original's devices.
    uid: String,
    #[serde(default)]
    pub tailnet: TailnetName,
    /// By replica name.
    #[serde(default)]
    pub devices: BTreeMap<String, DeviceEntry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceEntry {
    pub id: DeviceId,
    /// The tags that the spec asked for when the device was last tagged, or first seen. Empty while they change.
    pub tags: Vec<String>,
    /// Whether another operator made the device, and it is not known to have those tags.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
}

impl DeviceRecord {
    pub fn new(parent: &Object, tailnet: TailnetName) -> Self {
        Self { uid: parent.meta.uid.clone(), tailnet, devices: BTreeMap::new() }
    }

    pub fn of(view: &View, parent: &Object) -> Option<Self> {
        seal::verify(view, parent, ANNOTATION).filter(|record: &Self| record.uid == parent.meta.uid)
    }

    /// The tailnet that a custom resource's devices are on. Those of a Service or Ingress are on the operator's own.
    pub fn tailnet_of(parent: &Object) -> Option<TailnetName> {
        let record: Self = serde_json::from_str(parent.meta.annotation(ANNOTATION)?).ok()?;
        (!parent.kind.is_namespaced && record.uid == parent.meta.uid).then_some(record.tailnet)
    }
}
