//! Gives a device that became `name-1` its name, once a device of ours has freed it.
//!
//! One that was numbered beside anyone else's device keeps its number, which people may have come to rely on.

use std::time::{Duration, Instant};

use tailkeeper_engine::Fact;
use tailkeeper_tailscale::api::DeviceId;
use tailkeeper_tailscale::proxy::State;

use super::DesiredReplica;
use super::devices::{DeviceTracker, secrets_naming};
use super::proof::{ClaimedDevice, Proof};
use crate::apply::{Impact, Step, StepError, tailnet_effect};
use crate::base::{ServiceName, TailnetName, printable};
use crate::cache::{Index, View};
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;
use crate::tailnet::Access;

/// Long enough for the next pass to take the wish out of the record.
const MEMORY: Duration = Duration::from_secs(60);
/// So many devices that ask for one name take it in order.
const MOST_IN_LINE: u32 = 100;

/// The device has the name, or a stranger has.
#[derive(PartialEq)]
struct Settled(Instant);

impl Fact for Settled {
    type Key = (TailnetName, DeviceId);
}

/// What the tailnet has added to the name that the device asks for.
pub fn number(state: &State, wanted: &str) -> Option<u32> {
    state.endpoints.as_ref()?.hostname().strip_prefix(wanted)?.strip_prefix('-')?.parse().ok()
}

/// Whether a device or Tailscale Service of ours has this name.
pub fn is_ours(view: &View, tailnet: &TailnetName, name: &str) -> bool {
    !view.members(&Index::DeviceName(tailnet.clone(), name.into())).is_empty()
        || Registration::of(view, &ServiceName::new(name), tailnet).is_some()
}

pub fn plan(tracker: &mut DeviceTracker, access: &Access, replica: &DesiredReplica, state: &State) -> Option<Step> {
    let (view, tailnet, wanted) = (tracker.view, &access.name, replica.hostname());
    let entry = tracker.record.devices.get_mut(&replica.name).filter(|entry| state.device() == Some(&entry.id))?;
    state.endpoints.as_ref()?;
    let was_waiting = entry.awaits_name.take().is_some_and(|name| name == wanted);
    let (number, key) = (number(state, &wanted)?, (tailnet.clone(), entry.id.clone()));
    let is_held = is_ours(view, tailnet, &wanted);
    let is_settled = || view.fact::<Settled>(&key).is_some_and(|settled| settled.0.elapsed() < MEMORY);
    entry.awaits_name = (is_held || (was_waiting && !is_settled())).then(|| wanted.clone());
    let is_ahead = |number: u32| {
        let others = view.members(&Index::DeviceName(tailnet.clone(), format!("{wanted}-{number}")));
        others.iter().filter_map(|secret| ParentRecord::of(&secret.meta)).any(|record| record.hostname == wanted)
    };
    let is_due = entry.awaits_name.is_some() && !is_held && !(1..number.min(MOST_IN_LINE)).any(is_ahead);
    is_due.then(|| rename(access, tracker.claim(&replica.name, &key.1), wanted))
}

fn rename(access: &Access, device: ClaimedDevice, name: String) -> Step {
    let key = (access.name.clone(), device.id.clone());
    tailnet_effect(access, Impact::Write, format!("rename device {} to {name}", key.1), async move |pass, access| {
        let client = pass.tailnet(&access)?;
        match client.list_devices().await?.iter().find(|it| it.label() == name).map(|holder| holder.id()) {
            None if matches!(device.prove(&pass, &access).await?, Proof::Disproved) => {}
            None => {
                client.reset_device_name(&key.1, &name).await?;
                tracing::info!(tailnet = %access.name, "done: rename device {} to {}", key.1, printable(&name));
            }
            // An older proxy takes its name out of its state while it starts.
            Some(Some(holder))
                if holder != key.1
                    && pass.cache.read(|view| secrets_naming(view, &key.0, &holder, "").next().is_some()) =>
            {
                return Err(StepError::Stale);
            }
            Some(_) => {}
        }
        pass.set_fact(&key, Settled(Instant::now()));
        Ok(())
    })
}
