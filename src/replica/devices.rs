//! The calls that read, retag and delete a replica's device, and the test of whether it may be deleted.

use std::sync::Arc;

use tailkeeper_engine::{Fact, Object};
use tailkeeper_tailscale::api::{DeviceId, MachineKey};
use tailkeeper_tailscale::proxy::machine_key;

use super::proof::{ClaimedDevice, Proof};
use crate::apply::{Confirmation, Impact, Pass, Step, StepError, tailnet_effect};
use crate::base::TailnetName;
use crate::cache::{Index, Secret, View};
use crate::records::devices::DeviceEntry;
use crate::tailnet::Access;

/// What we last did to a device, or saw of it. The next pass carries it into the parent's device record.
#[derive(PartialEq)]
pub enum DeviceChange {
    Deleted,
    Tagged(Vec<String>),
    SeenWithTags(Vec<String>),
    /// We wanted to read its tags, and the tailnet has no such device.
    NotFound,
}

impl Fact for DeviceChange {
    /// Two Headscale servers give out the same IDs.
    type Key = (TailnetName, DeviceId);
}

impl DeviceChange {
    pub fn of(view: &View, tailnet: &TailnetName, device: &DeviceId) -> Option<Arc<Self>> {
        view.fact(&(tailnet.clone(), device.clone()))
    }
}

/// A replica's claim to a device, with the machine keys that may prove it.
///
/// `recorded` is the replica's entry in the device record, which may be about another device.
pub fn claim(view: &View, replica: &str, id: &DeviceId, recorded: Option<&DeviceEntry>) -> ClaimedDevice {
    let mut machine_keys = Vec::new();
    if let Some(entry) = recorded
        && entry.id == *id
        && let Some(key) = &entry.machine_key
    {
        machine_keys.push(key.clone());
    }
    if let Some(key) = machine_key_in_state(view, replica)
        && !machine_keys.contains(&key)
    {
        machine_keys.push(key);
    }
    ClaimedDevice { id: id.clone(), machine_keys }
}

/// The public half of the machine key in the replica's state Secret.
pub fn machine_key_in_state(view: &View, replica: &str) -> Option<MachineKey> {
    machine_key(&view.local::<Secret>(replica)?.data)
}

/// Whether the replica's device may be deleted. One that is known to be someone else's, or that another replica uses
/// too, is only forgotten.
pub fn may_delete(view: &View, tailnet: &TailnetName, device: &ClaimedDevice, replica: &str) -> bool {
    !device.is_disproved(view, tailnet) && !has_other_copy(view, tailnet, device, replica)
}

/// Whether a Secret other than the one named `except` holds the device's state, private machine key included.
pub fn has_other_copy(view: &View, tailnet: &TailnetName, device: &ClaimedDevice, except: &str) -> bool {
    let secrets = secrets_naming(view, tailnet, &device.id);
    secrets.iter().any(|secret| secret.meta.name != except && device.shares_key_with(secret))
}

/// The Secrets whose state names this device, truly or not.
pub fn secrets_naming<'a>(view: &View<'a>, tailnet: &TailnetName, device: &DeviceId) -> &'a [Arc<Object>] {
    view.members(&Index::Device(tailnet.clone(), device.clone()))
}

/// Reads the device's tags into a [`DeviceChange`].
pub fn read_tags(access: &Access, device: DeviceId) -> Step {
    let description = format!("read the tags of device {device}");
    tailnet_effect(access, Impact::Read, description, async move |pass, access| {
        let seen = match pass.tailnet(&access)?.get_device(&device).await? {
            Some(found) => DeviceChange::SeenWithTags(found.tags),
            None => DeviceChange::NotFound,
        };
        pass.set_fact(&(access.name, device), seen);
        Ok(())
    })
}

/// Replaces the device's tags, unless the claim to it is disproved.
pub fn retag(access: &Access, device: ClaimedDevice, tags: Vec<String>) -> Step {
    let id = device.id.clone();
    let description = format!("tag device {id} with {}", tags.join(", "));
    change_unless_disproved(access, description, device, async move |pass, access| {
        let fact_key = (access.name.clone(), id.clone());
        // If the call gets no reply, we no longer know the tags.
        pass.remove_fact::<DeviceChange>(&fact_key);
        pass.tailnet(&access)?.set_device_tags(&id, &tags).await?;
        pass.set_fact(&fact_key, DeviceChange::Tagged(tags));
        Ok(())
    })
}

/// Deletes the device once the API server has given the `confirmation`, unless the claim to it is disproved.
pub fn delete(access: &Access, device: ClaimedDevice, confirmation: Confirmation) -> Step {
    let id = device.id.clone();
    change_unless_disproved(access, format!("delete device {id}"), device, async move |pass, access| {
        let permit = confirmation.permit(&pass, &access).await?;
        permit.delete_device(&id).await?;
        pass.set_fact(&(access.name, id), DeviceChange::Deleted);
        Ok(())
    })
}

/// Deletes any device that has the machine key of a state which names no device.
///
/// A proxy leaves such a device behind if it spends its auth key, and then cannot store the login.
pub fn delete_unrecorded(access: &Access, state_secret: &Secret, confirmation: Confirmation) -> Option<Step> {
    if state_secret.state().device().is_some() {
        return None;
    }
    let key = machine_key(&state_secret.data)?;
    let description = format!("delete any device with {key}");
    Some(tailnet_effect(access, Impact::Write, description, async move |pass, access| {
        for id in pass.tailnet(&access)?.find_devices(&key).await? {
            let device = ClaimedDevice { id, machine_keys: vec![key.clone()] };
            pass.take(delete(&access, device, confirmation.clone())).await?;
        }
        Ok(())
    }))
}

/// A step that asks the tailnet whose the device is, and then makes and logs the `change` unless it is someone else's.
fn change_unless_disproved<F>(
    access: &Access,
    description: String,
    device: ClaimedDevice,
    change: impl FnOnce(Pass, Access) -> F + Send + 'static,
) -> Step
where
    F: Future<Output = Result<(), StepError>> + Send,
{
    tailnet_effect(access, Impact::Write, description.clone(), async move |pass, access| {
        if let Proof::Disproved = device.prove(&pass, &access).await? {
            return Ok(());
        }
        change(pass, access.clone()).await?;
        tracing::info!(tailnet = %access.name, "done: {description}");
        Ok(())
    })
}
