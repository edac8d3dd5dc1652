//! Gives a device that became `name-1` its name, once a device of ours has freed it.
//!
//! One that was numbered beside anyone else's device keeps its number, which people may have come to rely on.

use std::time::{Duration, Instant};

use tailkeeper_engine::Fact;
use tailkeeper_tailscale::api::DeviceId;
use tailkeeper_tailscale::proxy::State;

use super::desired::DesiredReplica;
use super::devices::secrets_naming;
use super::proof::{ClaimedDevice, Proof};
use super::tracker::DeviceTracker;
use crate::apply::{Impact, Pass, Step, StepError, tailnet_effect};
use crate::base::{ServiceName, TailnetName, printable};
use crate::cache::{Index, View};
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;
use crate::tailnet::Access;

/// How long a [`RenameSettled`] counts. That is long enough for the next pass to clear `awaits_name` in the record.
const SETTLED_FOR: Duration = Duration::from_secs(60);
/// Up to this number, devices that ask for one name get it in the order of their numbers.
const HIGHEST_ORDERED_NUMBER: u32 = 100;

/// No further rename is to be tried: the device has the name, or a device that is not ours has.
#[derive(PartialEq)]
struct RenameSettled {
    at: Instant,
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
        rename_if_free(&pass, &access, &device, &name).await?;
        pass.set_fact(&(access.name, device.id), RenameSettled { at: Instant::now() });
        Ok(())
    })
}

async fn rename_if_free(pass: &Pass, access: &Access, device: &ClaimedDevice, name: &str) -> Result<(), StepError> {
    let Proof::Proved(found) = device.prove(pass, access).await? else { return Ok(()) };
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
        return Ok(());
    }

    client.reset_device_name(&device.id, name).await?;
    tracing::info!(tailnet = %access.name, "done: rename device {} to {}", device.id, printable(name));
    Ok(())
}
