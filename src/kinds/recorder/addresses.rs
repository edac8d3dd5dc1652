//! A recorder leaves its addresses out of its state Secret, so the tailnet is asked for them.

use std::time::{Duration, Instant};

use futures::future::join_all;
use tailkeeper_engine::Fact;
use tailkeeper_tailscale::api::{Device, DeviceId};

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
        if self.device.is_some() { RECHECK_FOUND } else { RECHECK_MISSED }.checked_sub(self.at.elapsed())
    }
}

pub fn plan(view: &View, desired: &DesiredReplicas) -> Plan {
    let (mut plan, mut devices) = (Plan::default(), Vec::new());
    for secret in desired.replicas.iter().filter_map(|replica| view.local::<Secret>(&replica.name)) {
        let state = secret.state();
        let is_wanted = state.endpoints.is_none() && state.rejected_key.is_none();
        let Some(device) = state.device().filter(|_| is_wanted) else { continue };
        match view
            .fact::<DeviceLookup>(&(desired.access.name.clone(), device.clone()))
            .and_then(|lookup| lookup.due_in())
        {
            Some(delay) => plan.recheck_within(delay),
            None => devices.push(device.clone()),
        }
    }
    plan.add((!devices.is_empty()).then(|| look_up(&desired.access, devices)));
    plan
}

/// A failed lookup is no failed pass: the recorder works all the same.
fn look_up(access: &Access, devices: Vec<DeviceId>) -> Step {
    let ids = Vec::from_iter(devices.iter().map(DeviceId::as_str)).join(", ");
    tailnet_effect(access, Impact::Read, format!("look up the addresses of {ids}"), async move |pass, access| {
        let (pass, client, tailnet) = (&pass, &pass.tailnet(&access)?, &access.name);
        let lookups = devices.into_iter().map(|id| async move {
            let reply = tokio::time::timeout(LOOKUP_LIMIT, client.get_device(&id)).await.unwrap_or(Ok(None));
            let device = reply.inspect_err(|error| tracing::debug!(%id, %error, "cannot look up a device"));
            pass.set_fact(&(tailnet.clone(), id), DeviceLookup { device: device.ok().flatten(), at: Instant::now() });
        });
        join_all(lookups).await;
        Ok(())
    })
}
