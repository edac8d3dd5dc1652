//! Whether a group may host each Tailscale Service. That takes a call per name, so a poll makes only so many.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tailkeeper_tailscale::api::{Client, DeviceId};

use super::watched::OurService;
use crate::base::ServiceName;
use crate::records::faults::{Fault, Item};

/// For names that are new, have new hosts or are not approved. Of all others, each poll asks for one.
const URGENT_CALLS: usize = 25;
/// How often a name stays urgent without an answer, as while the tailnet has yet to hear of its hosts.
const ATTEMPTS: u8 = 3;

/// When each name was last asked for.
#[derive(Clone, Default)]
pub struct Approvals(BTreeMap<ServiceName, Asked>);

#[derive(Clone)]
struct Asked {
    at: Instant,
    hosts: BTreeSet<DeviceId>,
    attempts_left: u8,
}

impl Approvals {
    pub async fn read(
        &mut self,
        client: &Client,
        services: &BTreeMap<ServiceName, OurService>,
    ) -> Vec<(Item, Option<Fault>)> {
        self.0.retain(|name, asked| services.get(name).is_some_and(|service| service.hosts == asked.hosts));
        let mut advertised = Vec::from_iter(services.iter().filter(|(_, service)| !service.hosts.is_empty()));
        advertised.sort_by_key(|(name, _)| self.0.get(name).map(|asked| asked.at));
        let attempts_left = |this: &Self, name| this.0.get(name).map_or(ATTEMPTS, |asked| asked.attempts_left);
        let (urgent, others): (Vec<_>, Vec<_>) =
            advertised.into_iter().partition(|(name, it)| it.is_unapproved || attempts_left(self, *name) > 0);

        let mut found = Vec::new();
        for (name, service) in urgent.into_iter().take(URGENT_CALLS).chain(others.into_iter().take(1)) {
            let hosts = client.list_service_hosts(&name.to_string()).await;
            let ours = hosts.iter().flatten().filter(|host| host.id().is_some_and(|id| service.hosts.contains(&id)));
            let is_approved = ours.filter_map(|host| host.is_approved()).max();
            let attempts_left = match is_approved {
                Some(true) => 0,
                Some(false) => ATTEMPTS,
                None => attempts_left(self, name).saturating_sub(1),
            };
            self.0.insert(name.clone(), Asked { at: Instant::now(), hosts: service.hosts.clone(), attempts_left });
            found.extend(is_approved.map(|is| (Item::Service(name.clone()), (!is).then_some(Fault::NotApproved))));
            if hosts.is_err_and(|error| error.is_transient()) {
                break;
            }
        }
        found
    }
}
