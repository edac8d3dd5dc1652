//! Keeps a parent's device record true, and its devices in line with it.

use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_tailscale::api::{DeviceId, KeyId};
use tailkeeper_tailscale::proxy::machine_key;

use super::key::KeyState;
use super::stray;
use crate::model::records::devices::{ANNOTATION, DeviceEntry};
use crate::model::records::parent::ParentRecord;
use crate::model::records::seal;
use crate::model::tailnet::tags;
use crate::model::*;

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
            .unwrap_or_else(|| DeviceRecord::new(parent, TailnetName::declared_by(parent)));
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
        // A device that is not ours to delete is only forgotten.
        let is_anothers = |entry: &DeviceEntry| {
            entry.unproven || secrets_naming(self.view, &self.record.tailnet, &entry.id, replica).next().is_some()
        };
        if self.record.devices.get(replica).is_some_and(|entry| entry.id != *device && is_anothers(entry)) {
            self.record.devices.remove(replica);
        }
        let change = self.change(device);
        let entry = self.record.devices.entry(replica.to_owned()).or_insert_with(|| {
            let spent_key = record.as_ref().filter(|record| record.device.as_ref() != Some(device));
            let last_asked =
                || Some(ParentRecord::of(self.view.local::<Secret>(replica)?.meta())?.tags).filter(|it| !it.is_empty());
            let tags = spent_key.map(|record| record.tags.clone()).or_else(last_asked).unwrap_or(desired.tags.clone());
            DeviceEntry { id: device.clone(), tags, inherited: spent_key.is_none(), unproven: false, awaits_name: None }
        });
        if entry.id != *device {
            // The replica lost its state and logged in anew. Only the running Pod's word is proof of that.
            let is_certain = *has_started && state.device_id.as_ref().is_none_or(|id| id == device);
            let secret = self.view.object(Kind::SECRET, &self.view.local_name(replica))?;
            return is_certain
                .then(|| vec![delete(&desired.access, &entry.id, Confirmation::of(Check::unchanged(secret)))]);
        }
        entry.unproven = false;
        if !tags::same(&entry.tags, &desired.tags) {
            // The record forgets the old tags first. A call may work unheard, and the edit then be taken back.
            entry.tags.clear();
            let stored = DeviceRecord::of(self.view, self.parent)?.devices.remove(replica)?;
            return stored.tags.is_empty().then(|| vec![retag(&desired.access, device.clone(), desired.tags.clone())]);
        }
        if !entry.inherited {
            return None;
        }
        match change.as_deref() {
            Some(DeviceChange::Seen(Some(actual))) if !tags::same(actual, &desired.tags) => {
                Some(vec![tags::report(self.parent, format_args!("the device of {replica}"), actual, &desired.tags)])
            }
            Some(_) => {
                entry.inherited = false;
                None
            }
            None => Some(vec![read_tags(&desired.access, device.clone())]),
        }
    }

    /// A warning if the spec names another tailnet than the devices are on.
    pub fn misplacement(&self) -> Option<Step> {
        let (actual, declared) = (&self.record.tailnet, TailnetName::declared_by(self.parent));
        let message =
            format_args!("spec.tailnet: the devices stay on {actual}; to move them to {declared}, scale to 0 and back");
        (*actual != declared).then(|| Step::Warn(self.parent.clone(), warning("TailnetNotChanged", message)))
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
    access.effect(Impact::Looks, format!("read the tags of device {device}"), async move |pass, access| {
        let tags = pass.tailnet(&access)?.get_device(&device).await?.map(|found| found.tags);
        pass.learn(&(access.name, device), DeviceChange::Seen(tags));
        Ok(())
    })
}

fn retag(access: &Access, device: DeviceId, tags: Vec<String>) -> Step {
    change(access, format!("tag device {device} with {}", tags.join(", ")), async move |pass, access| {
        let key = (access.name.clone(), device);
        pass.unlearn::<DeviceChange>(&key);
        pass.tailnet(&access)?.set_device_tags(&key.1, &tags).await?;
        pass.learn(&key, DeviceChange::Tagged(tags));
        Ok(())
    })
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

pub fn delete(access: &Access, device: &DeviceId, confirmation: Confirmation) -> Step {
    let device = device.clone();
    change(access, format!("delete device {device}"), async move |pass, access| {
        confirmation.turn(&pass, &access).await?.delete_device(&device).await?;
        pass.learn(&(access.name, device), DeviceChange::Deleted);
        Ok(())
    })
}

/// For a replica whose key may be spent although its state names no device, as when it could not write after its login.
pub fn delete_unrecorded(access: &Access, state_secret: &Secret, confirmation: Confirmation) -> Option<Step> {
    let machine = state_secret.state().device().is_none().then(|| machine_key(&state_secret.data))??;
    Some(access.effect(Impact::Changes, format!("delete any device with {machine}"), async move |pass, access| {
        for device in pass.tailnet(&access)?.find_devices(&machine).await? {
            pass.take(delete(&access, &device, confirmation.clone())).await?;
        }
        Ok(())
    }))
}

pub fn revoke_key(access: &Access, key: &KeyId) -> Step {
    let key = key.clone();
    change(access, format!("revoke auth key {key}"), async move |pass, access| {
        // No Secret may name the key any longer, and then no later pass would ask again.
        Ok(pass.tailnet(&access)?.revoke_key(&key).await.inspect_err(|_| stray::sweep_soon(&pass, &access.name))?)
    })
}

/// One call that changes a tailnet, and is logged once it has.
fn change<F>(access: &Access, description: String, call: impl FnOnce(Pass, Access) -> F + Send + 'static) -> Step
where
    F: Future<Output = Result<(), StepError>> + Send,
{
    access.effect(Impact::Changes, description.clone(), async move |pass, access| {
        call(pass, access.clone()).await?;
        tracing::info!(tailnet = %access.name, "done: {description}");
        Ok(())
    })
}
