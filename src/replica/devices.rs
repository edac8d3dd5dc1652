//! Keeps a parent's device record true, and its devices in line with it.

use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_engine::{Check, Fact, Kind, Object};
use tailkeeper_tailscale::api::{DeviceId, KeyId};
use tailkeeper_tailscale::proxy::machine_key;

use super::key::KeyState;
use super::proof::{ClaimedDevice, Proof};
use super::{DesiredReplicas, stray};
use crate::apply::{Confirmation, Impact, Pass, Step, StepError, tailnet_effect};
use crate::base::{Problem, TailnetName, warning};
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::records::devices::{ANNOTATION, DeviceEntry, on_other_tailnet};
use crate::records::parent::ParentRecord;
use crate::records::{DeviceRecord, seal};
use crate::tailnet::{Access, tags};

/// What we last did to a device, or saw of it. The next pass carries it into the record.
#[derive(PartialEq)]
enum DeviceChange {
    Deleted,
    Tagged(Vec<String>),
    /// Its tags, or `None` if the tailnet has no such device.
    Seen(Option<Vec<String>>),
}

impl Fact for DeviceChange {
    /// Two Headscale servers give out the same IDs.
    type Key = (TailnetName, DeviceId);
}

/// A parent's record during one pass.
pub struct DeviceTracker<'a> {
    pub view: &'a View<'a>,
    pub parent: &'a Arc<Object>,
    pub record: DeviceRecord,
}

impl<'a> DeviceTracker<'a> {
    pub fn new(view: &'a View<'a>, parent: &'a Arc<Object>) -> Self {
        let mut record = DeviceRecord::of(view, parent)
            .or_else(|| DeviceRecord::rebuilt(view, parent))
            .unwrap_or_else(|| DeviceRecord::new(parent, parent.declared_tailnet()));
        record.devices.retain(|_, entry| match view.fact(&(record.tailnet.clone(), entry.id.clone())).as_deref() {
            Some(DeviceChange::Deleted) => false,
            Some(DeviceChange::Tagged(tags)) => {
                (entry.tags, entry.inherited) = (tags.clone(), false);
                true
            }
            Some(DeviceChange::Seen(_)) | None => true,
        });
        Self { view, parent, record }
    }

    pub fn device(&self, replica: &str) -> Option<&DeviceId> {
        self.record.devices.get(replica).map(|entry| &entry.id)
    }

    /// The replica's claim to a device that its state or its record names.
    pub fn claim(&self, replica: &str, id: &DeviceId) -> ClaimedDevice {
        claim(self.view, replica, id, self.record.devices.get(replica))
    }

    pub fn is_deleted(&self, device: &DeviceId) -> bool {
        self.change(device).as_deref() == Some(&DeviceChange::Deleted)
    }

    fn change(&self, device: &DeviceId) -> Option<Arc<DeviceChange>> {
        self.view.fact(&(self.record.tailnet.clone(), device.clone()))
    }

    /// Notes a wanted replica's device, and returns what the tailnet must be told about it.
    pub fn enter(&mut self, desired: &DesiredReplicas, replica: &str, key_state: &KeyState) -> Option<Vec<Step>> {
        let KeyState { state, record, has_started, .. } = key_state;
        let device = state.device().filter(|device| state.rejected_key.is_none() && !self.is_deleted(device))?;
        if let Some(former) = self.device(replica).filter(|former| *former != device) {
            let former = self.claim(replica, former);
            if may_delete(self.view, &self.record.tailnet, &former, replica) {
                // The replica lost its state and logged in anew. Only the running Pod's word is proof of that.
                let is_certain = *has_started && state.device_id.as_ref().is_none_or(|id| id == device);
                let secret = self.view.object(Kind::SECRET, &self.view.local_name(replica))?;
                let confirmation = Confirmation::of(Check::unchanged(secret));
                return is_certain.then(|| vec![delete(&desired.access, former, confirmation)]);
            }
            self.record.devices.remove(replica);
        }
        let change = self.change(device);
        let entry = self.record.devices.entry(replica.to_owned()).or_insert_with(|| {
            let spent_key = record.as_ref().filter(|record| record.device.as_ref() != Some(device));
            let last_asked =
                || Some(ParentRecord::of(self.view.local::<Secret>(replica)?.meta())?.tags).filter(|it| !it.is_empty());
            let tags = spent_key.map(|record| record.tags.clone()).or_else(last_asked).unwrap_or(desired.tags.clone());
            DeviceEntry {
                id: device.clone(),
                tags,
                inherited: spent_key.is_none(),
                machine_key: None,
                awaits_name: None,
            }
        });
        if entry.machine_key.is_none() {
            entry.machine_key = self.view.local::<Secret>(replica).and_then(|secret| machine_key(&secret.data));
        }
        if !tags::same(&entry.tags, &desired.tags) {
            // The record forgets the old tags first. A call may work unheard, and the edit then be taken back.
            entry.tags.clear();
            let stored = DeviceRecord::of(self.view, self.parent)?.devices.remove(replica)?;
            let claim = self.claim(replica, device);
            let is_due = stored.tags.is_empty() && !claim.is_disproved(self.view, &self.record.tailnet);
            return is_due.then(|| vec![retag(&desired.access, claim, desired.tags.clone())]);
        }
        if !entry.inherited {
            return None;
        }
        match change.as_deref() {
            Some(DeviceChange::Seen(Some(actual))) if !tags::same(actual, &desired.tags) => Some(vec![Step::Warn(
                self.parent.clone(),
                tags::differ_warning(format_args!("the device of {replica}"), actual, &desired.tags),
            )]),
            Some(_) => {
                entry.inherited = false;
                None
            }
            None => Some(vec![read_tags(&desired.access, device.clone())]),
        }
    }

    /// A warning if the spec names another tailnet than the devices are on.
    pub fn misplacement(&self) -> Option<Step> {
        let problem = on_other_tailnet(self.parent, &self.record.tailnet)?;
        Some(Step::Warn(self.parent.clone(), warning("TailnetNotChanged", problem)))
    }

    /// The annotation's new value, if it needs one.
    pub fn finish(self) -> Result<Option<Value>, Problem> {
        let is_needed = !self.record.devices.is_empty() && !self.parent.meta.is_deleting();
        let text = is_needed.then(|| seal::sign(self.view, self.parent, ANNOTATION, &self.record)).transpose()?;
        let is_changed = text.as_deref() != self.parent.meta.annotation(ANNOTATION);
        Ok((is_changed && !self.parent.meta.is_deleting()).then(|| json!(text)))
    }
}

fn read_tags(access: &Access, device: DeviceId) -> Step {
    tailnet_effect(access, Impact::Read, format!("read the tags of device {device}"), async move |pass, access| {
        let tags = pass.tailnet(&access)?.get_device(&device).await?.map(|found| found.tags);
        pass.set_fact(&(access.name, device), DeviceChange::Seen(tags));
        Ok(())
    })
}

fn retag(access: &Access, device: ClaimedDevice, tags: Vec<String>) -> Step {
    let description = format!("tag device {} with {}", device.id, tags.join(", "));
    change(access, description, Some(device.clone()), async move |pass, access| {
        let key = (access.name.clone(), device.id);
        pass.remove_fact::<DeviceChange>(&key);
        pass.tailnet(&access)?.set_device_tags(&key.1, &tags).await?;
        pass.set_fact(&key, DeviceChange::Tagged(tags));
        Ok(())
    })
}

/// `recorded` is the record's entry for the replica, which may name another device.
pub fn claim(view: &View, replica: &str, id: &DeviceId, recorded: Option<&DeviceEntry>) -> ClaimedDevice {
    let recorded = recorded.filter(|entry| entry.id == *id);
    let mut machine_keys = Vec::from_iter(recorded.and_then(|entry| entry.machine_key.clone()));
    machine_keys.extend(view.local::<Secret>(replica).and_then(|state| machine_key(&state.data)));
    machine_keys.dedup();
    ClaimedDevice { id: id.clone(), machine_keys }
}

/// A device that another replica uses, or that is known to be someone else's, is only forgotten.
pub fn may_delete(view: &View, tailnet: &TailnetName, device: &ClaimedDevice, replica: &str) -> bool {
    !device.is_disproved(view, tailnet)
        && !secrets_naming(view, tailnet, &device.id, replica).any(|other| device.shares_key_with(other))
}

/// The Secrets that have this device's state, but for the one of this name.
pub fn secrets_naming<'a>(
    view: &View<'a>,
    tailnet: &TailnetName,
    device: &DeviceId,
    but: &'a str,
) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
    view.members(&Index::Device(tailnet.clone(), device.clone())).iter().filter(move |secret| secret.meta.name != but)
}

pub fn delete(access: &Access, device: ClaimedDevice, confirmation: Confirmation) -> Step {
    let id = device.id.clone();
    change(access, format!("delete device {id}"), Some(device), async move |pass, access| {
        confirmation.permit(&pass, &access).await?.delete_device(&id).await?;
        pass.set_fact(&(access.name, id), DeviceChange::Deleted);
        Ok(())
    })
}

/// For a replica whose key may be spent although its state names no device, as when it could not write after its login.
pub fn delete_unrecorded(access: &Access, state_secret: &Secret, confirmation: Confirmation) -> Option<Step> {
    let machine = state_secret.state().device().is_none().then(|| machine_key(&state_secret.data))??;
    Some(tailnet_effect(
        access,
        Impact::Write,
        format!("delete any device with {machine}"),
        async move |pass, access| {
            for id in pass.tailnet(&access)?.find_devices(&machine).await? {
                let device = ClaimedDevice { id, machine_keys: vec![machine.clone()] };
                pass.take(delete(&access, device, confirmation.clone())).await?;
            }
            Ok(())
        },
    ))
}

pub fn revoke_key(access: &Access, key: &KeyId) -> Step {
    let key = key.clone();
    change(access, format!("revoke auth key {key}"), None, async move |pass, access| {
        // No Secret may name the key any longer, and then no later pass would ask again.
        Ok(pass.tailnet(&access)?.revoke_key(&key).await.inspect_err(|_| stray::sweep_soon(&pass, &access.name))?)
    })
}

/// One call that changes a tailnet, and is logged once it has. If it is about a device, that must be proved ours first.
fn change<F>(
    access: &Access,
    description: String,
    device: Option<ClaimedDevice>,
    call: impl FnOnce(Pass, Access) -> F + Send + 'static,
) -> Step
where
    F: Future<Output = Result<(), StepError>> + Send,
{
    tailnet_effect(access, Impact::Write, description.clone(), async move |pass, access| {
        if let Some(device) = device
            && let Proof::Disproved = device.prove(&pass, &access).await?
        {
            return Ok(());
        }
        call(pass, access.clone()).await?;
        tracing::info!(tailnet = %access.name, "done: {description}");
        Ok(())
    })
}
