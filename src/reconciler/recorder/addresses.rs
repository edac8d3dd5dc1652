//! A recorder leaves its addresses out of its state Secret, so the tailnet is asked for them.

use std::fmt;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, join_all};

use crate::cache::{Fact, Secret, View};
use crate::reconciler::replica::Fleet;
use crate::reconciler::{Effect, Executor, Plan, Step};
use crate::tailnet::{Device, DeviceId};
use crate::tailnets::{Access, TailnetName};
use crate::writer::Setback;

const LOOKUP_LIMIT: Duration = Duration::from_secs(5);
/// An administrator can give a device another address.
const RECHECK_FOUND: Duration = Duration::from_secs(3600);
const RECHECK_MISSED: Duration = Duration::from_secs(15);

/// The last lookup of a device.
#[derive(PartialEq)]
pub struct Sighting {
    /// `None` if the tailnet did not answer, or does not know the device.
    pub device: Option<Device>,
    at: Instant,
}

impl Fact for Sighting {
    type Key = DeviceId;
}

impl Sighting {
    fn due_in(&self) -> Option<Duration> {
        if self.device.is_some() { RECHECK_FOUND } else { RECHECK_MISSED }.checked_sub(self.at.elapsed())
    }
}

pub fn plan(view: &View, fleet: &Fleet) -> Plan {
    let (mut plan, mut devices) = (Plan::default(), Vec::new());
    for secret in fleet.replicas.iter().filter_map(|replica| view.local::<Secret>(&replica.name)) {
        let state = secret.state();
        let is_wanted = state.endpoints.is_none() && state.rejected_key.is_none();
        let Some(device) = state.device().filter(|_| is_wanted) else { continue };
        match view.fact::<Sighting>(device).and_then(|sighting| sighting.due_in()) {
            Some(delay) => plan.recheck_within(delay),
            None => devices.push(device.clone()),
        }
    }
    plan.add((!devices.is_empty()).then(|| Step::effect(LookUp { access: fleet.access.clone(), devices })));
    plan
}

struct LookUp {
    access: Access,
    devices: Vec<DeviceId>,
}

impl Effect for LookUp {
    fn tailnet(&self) -> Option<&TailnetName> {
        Some(&self.access.name)
    }

    fn is_read_only(&self) -> bool {
        true
    }

    /// A failed lookup is no setback: the recorder works all the same.
    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>> {
        Box::pin(async move {
            let client = &executor.tailnet(&self.access)?;
            let lookups = self.devices.iter().map(|id| async move {
                let reply = tokio::time::timeout(LOOKUP_LIMIT, client.get_device(id)).await.unwrap_or(Ok(None));
                let device = reply.inspect_err(|error| tracing::debug!(%id, %error, "cannot look up a device"));
                executor
                    .writer
                    .cache
                    .set_fact(id, Some(Sighting { device: device.ok().flatten(), at: Instant::now() }));
            });
            join_all(lookups).await;
            Ok(())
        })
    }
}

impl fmt::Display for LookUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let devices: Vec<&str> = self.devices.iter().map(DeviceId::as_str).collect();
        write!(f, "look up the addresses of {}", devices.join(", "))
    }
}
