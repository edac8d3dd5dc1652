//! The record, on a parent, of the devices that it has on a tailnet.
//!
//! State Secrets name the devices too, but a person or the garbage collector can delete those first.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailkeeper_engine::Object;
use tailkeeper_tailscale::api::{DeviceId, MachineKey};
use tailkeeper_tailscale::proxy::machine_key;

use super::parent::ParentRecord;
use super::record::Record;
use super::seal;
use crate::base::{Problem, TailnetName, problem};
use crate::cache::{Index, ObjectExt, Secret, View};

pub const ANNOTATION: &str = tailkeeper_api::annotations::DEVICES;

/// A parent's devices, and the tailnet that they are on.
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

/// The device of one replica.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceEntry {
    pub id: DeviceId,
    /// The tags that the spec asked for when the device was last tagged, or first seen. Empty while they change.
    pub tags: Vec<String>,
    /// Whether another operator made the device, and it is not known to have those tags.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
    /// The public half of the key in the state that named the device. It proves the device ours once that state is lost.
    #[serde(default, rename = "machineKey", skip_serializing_if = "Option::is_none")]
    pub machine_key: Option<MachineKey>,
    /// The name that the device asks for, while another device of ours has it.
    #[serde(default, rename = "awaitsName", skip_serializing_if = "Option::is_none")]
    pub awaits_name: Option<String>,
}

impl Record for DeviceRecord {
    const KEY: &str = ANNOTATION;
}

impl DeviceRecord {
    pub fn new(parent: &Object, tailnet: TailnetName) -> Self {
        Self { uid: parent.meta.uid.clone(), tailnet, devices: BTreeMap::new() }
    }

    /// The parent's record, if we wrote it. Just after the seal's key was lost, a part of an unverified one counts too.
    pub fn of(view: &View, parent: &Object) -> Option<Self> {
        if let Some(record) = Self::verified(view, parent) {
            return Some(record);
        }

        let mut record = Self::unverified(parent)?;
        if record.uid != parent.meta.uid || !seal::may_be_lost(view, parent) {
            return None;
        }
        // A tenant may have forged it, so it must not lead to another tailnet.
        record.tailnet = TailnetName::OWN;
        // Anyone on the tailnet can learn a public key, so it counts only under the seal.
        for entry in record.devices.values_mut() {
            entry.machine_key = None;
        }
        Some(record)
    }

    /// What the state Secrets say, if the record is lost and the spec no longer names the tailnet that they are on.
    pub fn rebuilt(view: &View, parent: &Object) -> Option<Self> {
        if parent.kind.is_namespaced || Self::verified(view, parent).is_some() {
            return None;
        }

        let mut record = Self::new(parent, parent.declared_tailnet());
        for secret in view.members_of_kind::<Secret>(&Index::Children(parent.subject())) {
            let Some(id) = secret.state().device().cloned() else { continue };
            let Some(ParentRecord { tailnet, tags, .. }) = ParentRecord::of(secret.meta()) else { continue };
            let machine_key = machine_key(&secret.data);
            let entry = DeviceEntry { id, tags, inherited: true, machine_key, awaits_name: None };
            record.tailnet = tailnet;
            record.devices.insert(secret.name().into(), entry);
        }

        if record.tailnet == parent.declared_tailnet() { None } else { Some(record) }
    }

    /// The record, if we wrote it for this very object.
    pub fn verified(view: &View, parent: &Object) -> Option<Self> {
        seal::verify::<Self>(view, parent).filter(|record| record.uid == parent.meta.uid)
    }

    /// What the annotation says, whoever wrote it and for whichever object.
    pub fn unverified(parent: &Object) -> Option<Self> {
        Self::in_annotation(&parent.meta)
    }

    /// The UID of the object that the record was written for.
    pub fn uid(&self) -> &str {
        &self.uid
    }
}

/// The tailnet that the object's devices are on. They stay there even if `spec.tailnet` is later added or removed.
pub fn tailnet_of(parent: &Object) -> TailnetName {
    // A tenant could forge this record. The devices of a Service or Ingress are on the operator's own tailnet.
    if !parent.kind.is_namespaced
        && let Some(record) = DeviceRecord::unverified(parent)
        && record.uid == parent.meta.uid
    {
        return record.tailnet;
    }
    parent.declared_tailnet()
}

/// The problem with a parent whose spec names another tailnet than the `actual` one of its devices.
pub fn on_other_tailnet(parent: &Object, actual: &TailnetName) -> Option<Problem> {
    let declared = parent.declared_tailnet();
    if *actual == declared {
        return None;
    }
    Some(problem!(
        Invalid,
        "spec.tailnet: the devices stay on {actual}; to move them to {declared}, scale to 0 and back"
    ))
}
