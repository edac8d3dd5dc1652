//! Keeps a parent's device record true, and its devices in line with it.

use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_engine::{Check, Kind, Object};
use tailkeeper_tailscale::api::DeviceId;

use super::desired::DesiredReplicas;
use super::devices::{self, DeviceChange};
use super::key::KeyState;
use super::proof::ClaimedDevice;
use crate::apply::{Confirmation, Step};
use crate::base::{Problem, warning};
use crate::cache::{ObjectExt, Secret, View};
use crate::records::devices::{ANNOTATION, DeviceEntry, on_other_tailnet};
use crate::records::parent::ParentRecord;
use crate::records::{DeviceRecord, seal};
use crate::tailnet::{Access, tags};

/// A parent's device record, while one pass brings it up to date.
pub struct DeviceTracker<'a> {
    pub view: &'a View<'a>,
    pub parent: &'a Arc<Object>,
    pub record: DeviceRecord,
}

impl<'a> DeviceTracker<'a> {
    /// Starts from the stored record, and adds what earlier passes have since done to its devices.
    pub fn new(view: &'a View<'a>, parent: &'a Arc<Object>) -> Self {
        let mut record = DeviceRecord::of(view, parent)
            .or_else(|| DeviceRecord::rebuilt(view, parent))
            .unwrap_or_else(|| DeviceRecord::new(parent, parent.declared_tailnet()));

        record.devices.retain(|_, entry| {
            let change = DeviceChange::of(view, &record.tailnet, &entry.id);
            if let Some(DeviceChange::Tagged(tags)) = change.as_deref() {
                entry.tags = tags.clone();
                entry.inherited = false;
            }
            change.as_deref() != Some(&DeviceChange::Deleted)
        });
        Self { view, parent, record }
    }

    /// The device that the record has for the replica.
    pub fn device(&self, replica: &str) -> Option<&DeviceId> {
        self.record.devices.get(replica).map(|entry| &entry.id)
    }

    /// The replica's claim to a device that its state or its record names.
    pub fn device_with_proof(&self, replica: &str, id: &DeviceId) -> ClaimedDevice {
        devices::claim(self.view, replica, id, self.record.devices.get(replica))
    }

    /// Whether an earlier pass has deleted the device.
    pub fn is_deleted(&self, device: &DeviceId) -> bool {
        self.last_change(device).as_deref() == Some(&DeviceChange::Deleted)
    }

    fn last_change(&self, device: &DeviceId) -> Option<Arc<DeviceChange>> {
        DeviceChange::of(self.view, &self.record.tailnet, device)
    }

    /// Records the device that a wanted replica is logged in with. Returns the next step, if the device that it
    /// replaces has to be deleted, or its tags have to be changed or verified.
    pub fn track(&mut self, desired: &DesiredReplicas, replica: &str, key_state: &KeyState) -> Option<Step> {
        let device = key_state.state.device()?;
        let asks_for_key = key_state.state.rejected_key.is_some();
        if asks_for_key || self.is_deleted(device) {
            return None;
        }

        // A replica that lost its state has logged in anew. The record keeps the former device until that is deleted.
        if let Some(recorded) = self.device(replica)
            && recorded != device
        {
            let former = self.device_with_proof(replica, recorded);
            if devices::may_delete(self.view, &self.record.tailnet, &former, replica) {
                return self.delete_former_device(&desired.access, replica, key_state, former);
            }
            self.record.devices.remove(replica);
        }

        let mut entry = match self.record.devices.remove(replica) {
            Some(entry) => entry,
            None => self.new_entry(desired, replica, key_state, device),
        };
        if entry.machine_key.is_none() {
            entry.machine_key = devices::machine_key_in_state(self.view, replica);
        }
        let step = self.reconcile_tags(desired, replica, &mut entry);
        self.record.devices.insert(replica.to_owned(), entry);
        step
    }

    /// Deletes the device that the replica had before, once it is certain that the replica has another.
    fn delete_former_device(
        &self,
        access: &Access,
        replica: &str,
        key_state: &KeyState,
        former: ClaimedDevice,
    ) -> Option<Step> {
        let state_secret = self.view.object(Kind::SECRET, &self.view.local_name(replica))?;

        // Only a state that the running Pod wrote, and that does not contradict itself, is proof of the new login.
        let state = &key_state.state;
        let names_one_device = state.device_id.is_none() || state.device_id.as_ref() == state.device();
        if !key_state.has_started || !names_one_device {
            return None;
        }
        Some(devices::delete(access, former, Confirmation::of(Check::unchanged(state_secret))))
    }

    /// The entry for a device that is not yet in the record.
    fn new_entry(
        &self,
        desired: &DesiredReplicas,
        replica: &str,
        key_state: &KeyState,
        device: &DeviceId,
    ) -> DeviceEntry {
        // A device that is newer than our key logged in with that key, and has its tags. Any other is inherited.
        let spent_key = key_state.record.as_ref().filter(|key| key.device.as_ref() != Some(device));
        let tags = match spent_key {
            Some(key) => key.tags.clone(),
            None => self.presumed_tags(desired, replica),
        };
        DeviceEntry { id: device.clone(), tags, inherited: spent_key.is_none(), machine_key: None, awaits_name: None }
    }

    fn parent_record(&self, replica: &str) -> ParentRecord {
        let state_secret = self.view.local::<Secret>(replica);
        state_secret.and_then(|secret| ParentRecord::of(secret.meta())).unwrap_or_default()
    }

    /// The tags to record for a device that we did not see log in. With none, the desired ones are applied.
    fn presumed_tags(&self, desired: &DesiredReplicas, replica: &str) -> Vec<String> {
        let record = self.parent_record(replica);
        if record.is_taken_back {
            return Vec::new();
        }
        if record.tags.is_empty() { desired.tags.clone() } else { record.tags }
    }

    /// The next step in learning which tags the device has, or in giving it the desired ones.
    fn reconcile_tags(&self, desired: &DesiredReplicas, replica: &str, entry: &mut DeviceEntry) -> Option<Step> {
        let is_edited = !tags::same(&entry.tags, &desired.tags);
        let Some(change) = self.last_change(&entry.id) else {
            // An inherited device is read even before a retag, which the tailnet may refuse.
            if entry.inherited || (!is_edited && self.may_have_other_tags(desired, replica)) {
                return Some(devices::read_tags(&desired.access, entry.id.clone()));
            }
            return if is_edited { self.change_tags(desired, replica, entry) } else { None };
        };

        let DeviceChange::SeenWithTags(actual) = &*change else {
            entry.inherited = false;
            return if is_edited { self.change_tags(desired, replica, entry) } else { None };
        };
        if tags::same(actual, &desired.tags) {
            entry.tags = desired.tags.clone();
            entry.inherited = false;
            return None;
        }
        // A device that another operator made keeps its tags until the parent's are edited.
        if entry.inherited && !is_edited {
            let event = tags::differ_warning(format_args!("the device of {replica}"), actual, &desired.tags);
            return Some(Step::Warn(self.parent.clone(), event));
        }
        entry.inherited = false;
        self.change_tags(desired, replica, entry)
    }

    /// Whether TenantPolicies still count a tag that is not desired.
    fn may_have_other_tags(&self, desired: &DesiredReplicas, replica: &str) -> bool {
        let usage = self.parent_record(replica).usage.unwrap_or_default();
        usage.tags.iter().any(|tag| !desired.tags.contains(tag))
    }

    /// Takes two passes: the first stores the entry without tags, and the second calls the tailnet.
    ///
    /// The call may succeed although its reply is lost. If the user then reverted the edit, an entry that still had the
    /// old tags would hide that the device has the new ones.
    fn change_tags(&self, desired: &DesiredReplicas, replica: &str, entry: &mut DeviceEntry) -> Option<Step> {
        entry.tags.clear();

        let stored_record = DeviceRecord::of(self.view, self.parent)?;
        let stored_entry = stored_record.devices.get(replica)?;
        let device = devices::claim(self.view, replica, &entry.id, Some(entry));
        if !stored_entry.tags.is_empty() || device.is_disproved(self.view, &self.record.tailnet) {
            return None;
        }
        Some(devices::retag(&desired.access, device, desired.tags.clone()))
    }

    /// A warning if the spec names another tailnet than the devices are on.
    pub fn other_tailnet_warning(&self) -> Option<Step> {
        let problem = on_other_tailnet(self.parent, &self.record.tailnet)?;
        Some(Step::Warn(self.parent.clone(), warning("TailnetNotChanged", problem)))
    }

    /// The value to patch the record's annotation with, if it needs a write. JSON's `null` removes the annotation.
    pub fn finish(self) -> Result<Option<Value>, Problem> {
        if self.parent.meta.is_deleting() {
            return Ok(None);
        }
        let wanted = if self.record.devices.is_empty() {
            None
        } else {
            Some(seal::sign(self.view, self.parent, ANNOTATION, &self.record)?)
        };
        if wanted.as_deref() == self.parent.meta.annotation(ANNOTATION) {
            return Ok(None);
        }
        Ok(Some(json!(wanted)))
    }
}
