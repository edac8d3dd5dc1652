//! Gives a device that became `name-1` its name, once a device of ours has freed it.
//!
//! One that was numbered beside anyone else's device keeps its number, which people may have come to rely on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tailkeeper_engine::{Fact, Object};
use tailkeeper_tailscale::api::DeviceId;
use tailkeeper_tailscale::proxy::State;

use super::desired::DesiredReplica;
use super::devices::secrets_naming;
use super::proof::{ClaimedDevice, Proof};
use super::tracker::DeviceTracker;
use crate::apply::{Impact, Pass, Step, StepError, tailnet_effect};
use crate::base::{ServiceName, Subject, TailnetName, printable};
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::records::DeviceRecord;
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;
use crate::tailnet::Access;

/// How long a [`RenameSettled`] counts. That is long enough for the next pass to clear `awaits_name` in the record.
pub const SETTLED_FOR: Duration = Duration::from_secs(60);
/// Up to this number, devices that ask for one name get it in the order of their numbers.
const HIGHEST_ORDERED_NUMBER: u32 = 100;

/// No further rename is to be tried: the device has the name, or a device that is not ours has.
#[derive(PartialEq)]
struct RenameSettled {
    at: Instant,
    outcome: Rename,
}

#[derive(Clone, Copy, PartialEq)]
enum Rename {
    Done,
    NotPossible,
}

impl Fact for RenameSettled {
    type Key = (TailnetName, DeviceId);
}

/// The number that the tailnet has added to the name that the device asks for: 1 for `web-1`, if it wants `web`.
pub fn number(state: &State, wanted: &str) -> Option<u32> {
    let actual = state.endpoints.as_ref()?.hostname();
    let suffix = actual.strip_prefix(wanted)?.strip_prefix('-')?;
    suffix.parse().ok()
}

/// Whether a device or Tailscale Service of ours has this name.
pub fn is_ours(view: &View, tailnet: &TailnetName, name: &str) -> bool {
    !view.members(&Index::DeviceName(tailnet.clone(), name.into())).is_empty()
        || Registration::of(view, &ServiceName::new(name), tailnet).is_some()
}

/// The user's object whose device or Tailscale Service has this name. A retained name has none.
pub fn holder<'a>(view: &View<'a>, tailnet: &TailnetName, name: &str) -> Option<&'a Arc<Object>> {
    if let Some(registration) = Registration::of(view, &ServiceName::new(name), tailnet) {
        return registration.live_holder(view);
    }
    // The index also has the replicas that only ask for the name.
    let mut secrets = view.members_of_kind::<Secret>(&Index::DeviceName(tailnet.clone(), name.into()));
    let secret = secrets.find(|secret| secret.state().endpoints.is_some())?;
    let Subject::Parent(kind, parent) = secret.object.owner()? else { return None };
    view.spec_of(*kind, parent)
}

/// Whether the replica's device is numbered beside a name of ours, and the parent's record has yet to say so.
pub fn has_unrecorded_wait(view: &View, parent: &Object, replica: &str) -> bool {
    let Some(secret) = view.local::<Secret>(replica) else { return false };
    let Some(ParentRecord { tailnet, hostname, .. }) = ParentRecord::of(secret.meta()) else { return false };
    if number(secret.state(), &hostname).is_none() || !is_ours(view, &tailnet, &hostname) {
        return false;
    }
    let Some(record) = DeviceRecord::of(view, parent) else { return true };
    record.devices.get(replica).is_none_or(|device| device.awaits_name.is_none())
}

/// Whether a device of the parent waits for a name that is free by now, or has just been given it.
pub fn is_about_to_be_renamed(view: &View, parent: &Object) -> bool {
    let Some(record) = DeviceRecord::of(view, parent) else { return false };
    for (replica, device) in &record.devices {
        let Some(secret) = view.local::<Secret>(replica) else { continue };
        let Some(ParentRecord { hostname, .. }) = ParentRecord::of(secret.meta()) else { continue };
        if number(secret.state(), &hostname).is_none() || is_ours(view, &record.tailnet, &hostname) {
            continue;
        }
        let settled = view.fact::<RenameSettled>(&(record.tailnet.clone(), device.id.clone()));
        let is_renamed =
            settled.is_some_and(|settled| settled.outcome == Rename::Done && settled.at.elapsed() < SETTLED_FOR);
        if device.awaits_name.is_some() || is_renamed {
            return true;
        }
    }
    false
}

/// Records whether the replica's device waits for its name, and returns the rename once that name is free.
pub fn plan(tracker: &mut DeviceTracker, access: &Access, replica: &DesiredReplica, state: &State) -> Option<Step> {
    let view = tracker.view;
    let tailnet = &access.name;
    let wanted = replica.hostname();
    let entry = tracker.record.devices.get_mut(&replica.name)?;
    if state.device() != Some(&entry.id) || state.endpoints.is_none() {
        return None;
    }

    // The wait ends here, unless one of the cases below renews it.
    let was_waiting = entry.awaits_name.take().is_some_and(|name| name == wanted);
    let number = number(state, &wanted)?;
    if is_ours(view, tailnet, &wanted) {
        entry.awaits_name = Some(wanted);
        return None;
    }
    if !was_waiting || is_settled(view, tailnet, &entry.id) {
        return None;
    }

    entry.awaits_name = Some(wanted.clone());
    if is_wanted_by_lower_number(view, tailnet, &wanted, number) {
        return None;
    }
    let id = entry.id.clone();
    Some(rename(access, tracker.device_with_proof(&replica.name, &id), wanted))
}

fn is_settled(view: &View, tailnet: &TailnetName, device: &DeviceId) -> bool {
    let settled = view.fact::<RenameSettled>(&(tailnet.clone(), device.clone()));
    settled.is_some_and(|settled| settled.at.elapsed() < SETTLED_FOR)
}

/// Whether a device of ours with a lower number asks for the same name, and so gets it first.
fn is_wanted_by_lower_number(view: &View, tailnet: &TailnetName, wanted: &str, number: u32) -> bool {
    for lower in 1..number.min(HIGHEST_ORDERED_NUMBER) {
        for secret in view.members(&Index::DeviceName(tailnet.clone(), format!("{wanted}-{lower}"))) {
            if ParentRecord::of(&secret.meta).is_some_and(|record| record.hostname == wanted) {
                return true;
            }
        }
    }
    false
}

fn rename(access: &Access, device: ClaimedDevice, name: String) -> Step {
    let description = format!("rename device {} to {name}", device.id);
    tailnet_effect(access, Impact::Write, description, async move |pass, access| {
        let outcome = rename_if_free(&pass, &access, &device, &name).await?;
        pass.set_fact(&(access.name, device.id), RenameSettled { at: Instant::now(), outcome });
        Ok(())
    })
}

async fn rename_if_free(pass: &Pass, access: &Access, device: &ClaimedDevice, name: &str) -> Result<Rename, StepError> {
    let Proof::Proved(found) = device.prove(pass, access).await? else { return Ok(Rename::NotPossible) };
    let full_name = found.name.replacen(found.label(), name, 1);

    let client = pass.tailnet(access)?;
    if let Some(holder) = client.find_device_named(&full_name).await? {
        // An older proxy takes its name out of its state while it starts, so a name of ours can look free.
        if let Some(holder) = holder.id()
            && holder != device.id
            && pass.cache.read(|view| !secrets_naming(view, &access.name, &holder).is_empty())
        {
            return Err(StepError::Stale);
        }
        return Ok(Rename::NotPossible);
    }

    client.reset_device_name(&device.id, name).await?;
    tracing::info!(tailnet = %access.name, "done: rename device {} to {}", device.id, printable(name));
    Ok(Rename::Done)
}
