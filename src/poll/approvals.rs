//! Whether the tailnet accepts a group as the host of each Tailscale Service. That takes a call per name, so a poll
//! checks only so many.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tailkeeper_tailscale::api::{Client, DeviceId, Error, ServiceHost};

use super::watched::OurService;
use crate::base::ServiceName;
use crate::records::faults::{Fault, Item};
use crate::tailscale_service::ports;

/// The most checks in one poll for urgent names: those that are new, have new hosts or have a fault.
const URGENT_CALLS: usize = 25;
/// The most checks in one poll for all other names.
const ROUTINE_CALLS: usize = 1;
/// For how many calls a name stays urgent without an answer, as while the tailnet has yet to hear of its hosts.
const URGENT_ATTEMPTS: u8 = 3;
/// How many declared ports a fault names at most.
const PORTS_NAMED: usize = 10;

/// The last check of each Tailscale Service's approval, which decides the names that the next poll checks.
#[derive(Clone, Default)]
pub struct Approvals {
    last_checks: BTreeMap<ServiceName, LastCheck>,
}

#[derive(Clone)]
struct LastCheck {
    at: Instant,
    /// The devices that advertised the name then.
    hosts: BTreeSet<DeviceId>,
    urgent_attempts_left: u8,
}

/// What the tailnet says of our devices as hosts of one Tailscale Service.
enum Approval {
    /// At least one of them is approved, and is not known to lack a port.
    Approved,
    Refused(Fault),
    /// The call failed, or its reply tells of none of them.
    Unknown,
}

impl Approvals {
    /// Checks the names that are due. Returns the fault, or `None` for no fault, of each that the tailnet told of.
    pub async fn read(
        &mut self,
        client: &Client,
        services: &BTreeMap<ServiceName, OurService>,
    ) -> Vec<(Item, Option<Fault>)> {
        // A name whose hosts have changed counts as new.
        self.last_checks.retain(|name, last| services.get(name).is_some_and(|service| service.hosts == last.hosts));

        let mut found = Vec::new();
        for (name, service) in self.due(services) {
            let reply = Approval::read(client, name, service).await;
            let should_stop = reply.as_ref().is_err_and(Error::is_transient);
            let approval = reply.unwrap_or(Approval::Unknown);
            self.record_check(name, service, &approval);
            match approval {
                Approval::Approved => found.push((Item::Service(name.clone()), None)),
                Approval::Refused(fault) => found.push((Item::Service(name.clone()), Some(fault))),
                Approval::Unknown => {}
            }
            if should_stop {
                break;
            }
        }
        found
    }

    /// The advertised names to check in this poll: the urgent ones first, and of each sort the longest unchecked.
    fn due<'a>(&self, services: &'a BTreeMap<ServiceName, OurService>) -> Vec<(&'a ServiceName, &'a OurService)> {
        let mut advertised: Vec<_> = services.iter().filter(|(_, service)| !service.hosts.is_empty()).collect();
        advertised.sort_by_key(|(name, _)| self.last_checks.get(name).map(|last| last.at));

        let (urgent, routine): (Vec<_>, Vec<_>) = advertised
            .into_iter()
            .partition(|(name, service)| service.is_unapproved || self.urgent_attempts_left(name) > 0);
        urgent.into_iter().take(URGENT_CALLS).chain(routine.into_iter().take(ROUTINE_CALLS)).collect()
    }

    fn urgent_attempts_left(&self, name: &ServiceName) -> u8 {
        self.last_checks.get(name).map_or(URGENT_ATTEMPTS, |last| last.urgent_attempts_left)
    }

    fn record_check(&mut self, name: &ServiceName, service: &OurService, approval: &Approval) {
        let urgent_attempts_left = match approval {
            Approval::Approved => 0,
            Approval::Refused(_) => URGENT_ATTEMPTS,
            Approval::Unknown => self.urgent_attempts_left(name).saturating_sub(1),
        };
        let check = LastCheck { at: Instant::now(), hosts: service.hosts.clone(), urgent_attempts_left };
        self.last_checks.insert(name.clone(), check);
    }
}

impl Approval {
    async fn read(client: &Client, name: &ServiceName, service: &OurService) -> Result<Self, Error> {
        let mut hosts = client.list_service_hosts(&name.to_string()).await?;
        hosts.retain(|host| host.id().is_some_and(|id| service.hosts.contains(&id)));

        let approved: Vec<&ServiceHost> = hosts.iter().filter(|host| host.is_approved() == Some(true)).collect();
        if approved.is_empty() {
            let awaits_approval = hosts.iter().any(|host| host.is_approved() == Some(false));
            return Ok(if awaits_approval { Self::Refused(Fault::NotApproved) } else { Self::Unknown });
        }
        if approved.iter().any(|host| !host.is_misconfigured()) {
            return Ok(Self::Approved);
        }

        // A host that forwards every port has no serve config, and what the server calls that is not documented.
        let Some(mut found) = client.get_service(&name.to_string()).await? else { return Ok(Self::Unknown) };
        if !ports::are_validated(&found.ports) {
            return Ok(Self::Approved);
        }
        found.ports.sort();
        found.ports.truncate(PORTS_NAMED);
        Ok(Self::Refused(Fault::PortsMissing(found.ports)))
    }
}
