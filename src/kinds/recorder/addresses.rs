//! A recorder leaves its addresses out of its state Secret, so the tailnet is asked for them.

use std::time::{Duration, Instant};

use futures::future::join_all;
use tailkeeper_engine::Fact;
use tailkeeper_tailscale::api::{Client, Device, DeviceId};

use crate::apply::{Impact, Plan, Step, tailnet_effect};
use crate::base::TailnetName;
use crate::cache::{Secret, View};
use crate::replica::DesiredReplicas;
use crate::tailnet::Access;

const LOOKUP_LIMIT: Duration = Duration::from_secs(5);
/// An administrator can give a device another address.
const RECHECK_FOUND: Duration = Duration::from_secs(3600);
const RECHECK_MISSED: Duration = Duration::from_secs(15);

/// The last lookup of a device.
#[derive(PartialEq)]
pub struct DeviceLookup {
    /// `None` if the tailnet did not answer, or does not know the device.
    pub device: Option<Device>,
    at: Instant,
}

impl Fact for DeviceLookup {
    type Key = (TailnetName, DeviceId);
}

impl DeviceLookup {
    fn due_in(&self) -> Option<Duration> {
        let interval = if self.device.is_some() { RECHECK_FOUND } else { RECHECK_MISSED };
        interval.checked_sub(self.at.elapsed())
    }
}

/// Looks up the devices that are new or due.
pub fn plan(view: &View, desired: &DesiredReplicas) -> Plan {
    let mut plan = Plan::default();
    let mut devices = Vec::new();
    for secret in desired.replicas.iter().filter_map(|replica| view.local::<Secret>(&replica.name)) {
        let state = secret.state();
        if state.endpoints.is_some() || state.rejected_key.is_some() {
            continue;
        }
        let Some(device) = state.device() else { continue };
        let last_lookup = view.fact::<DeviceLookup>(&(desired.access.name.clone(), device.clone()));
        match last_lookup.and_then(|lookup| lookup.due_in()) {
            Some(delay) => plan.recheck_within(delay),
            None => devices.push(device.clone()),
        }
    }
    if !devices.is_empty() {
        plan.add([look_up(&desired.access, devices)]);
    }
    plan
}

/// A failed lookup is no failed pass: the recorder works all the same.
fn look_up(access: &Access, devices: Vec<DeviceId>) -> Step {
    let ids = Vec::from_iter(devices.iter().map(DeviceId::as_str)).join(", ");
    tailnet_effect(access, Impact::Read, format!("look up the addresses of {ids}"), async move |pass, access| {
        let client = pass.tailnet(&access)?;
        let lookups = devices.iter().map(|id| async {
            let device = get_device(&client, id).await;
            pass.set_fact(&(access.name.clone(), id.clone()), DeviceLookup { device, at: Instant::now() });
        });
        join_all(lookups).await;
        Ok(())
    })
}

async fn get_device(client: &Client, id: &DeviceId) -> Option<Device> {
    match tokio::time::timeout(LOOKUP_LIMIT, client.get_device(id)).await.ok()? {
        Ok(device) => device,
        Err(error) => {
            tracing::debug!(%id, %error, "cannot look up a device");
            None
        }
    }
}
