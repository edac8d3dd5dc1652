//! What this cluster has on a tailnet, and what it needs there.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use tailkeeper_engine::Object;
use tailkeeper_tailscale::api::DeviceId;
use tailkeeper_tailscale::proxy::State;

use crate::base::{ServiceName, TailnetName};
use crate::cache::{EgressTarget, Index, ObjectExt, Secret, View};
use crate::records::devices;
use crate::records::faults::{self, Fault, Faults, Item};
use crate::status::Replica;
use crate::tailscale_service::registry;

/// The length of the longest DNS name.
const LONGEST_TARGET: usize = 253;

/// All that a poll of one tailnet judges.
#[derive(Default)]
pub struct Watched {
    pub devices: BTreeMap<DeviceId, OurDevice>,
    /// The MagicDNS suffix of our devices.
    pub domain: Option<String>,
    /// The names and addresses that egress Services lead to, each name with any address that a proxy has found for it.
    pub targets: BTreeMap<String, Option<IpAddr>>,
    pub services: BTreeMap<ServiceName, OurService>,
}

#[derive(Default)]
pub struct OurDevice {
    /// The UID of its Pod, or of the one that it had when it was found to be gone.
    pub pod: Option<String>,
    pub has_pod: bool,
    /// Whether its Pod looks logged in.
    pub is_up: bool,
    pub needs_approved_routes: bool,
}

/// A Tailscale Service that an object in this cluster holds.
#[derive(Default)]
pub struct OurService {
    /// The devices that advertise it.
    pub hosts: BTreeSet<DeviceId>,
    /// Whether the record of faults has it as not approved.
    pub is_unapproved: bool,
}

/// A replica that has a device, and does not ask for another.
pub struct WatchedReplica<'a> {
    pub parent: &'a Arc<Object>,
    pub replica: Replica,
    pub device: DeviceId,
}

/// The replicas that have a device on the tailnet, but for those whose parents are being deleted.
pub fn replicas<'a>(view: &View<'a>, tailnet: &TailnetName) -> Vec<WatchedReplica<'a>> {
    let mut replicas = Vec::new();
    for parent in view.parents() {
        if parent.devices().is_none() || parent.meta.is_deleting() || devices::tailnet_of(parent) != *tailnet {
            continue;
        }
        for secret in view.members_of_kind::<Secret>(&Index::Children(parent.subject())) {
            let Some(replica) = Replica::observe(view, parent, secret.name().into()) else { continue };
            let Some(device) = replica.device().cloned() else { continue };
            replicas.push(WatchedReplica { parent, replica, device });
        }
    }
    replicas
}

impl Watched {
    pub fn on(view: &View, tailnet: &TailnetName) -> Self {
        let stored = faults::stored(view, tailnet);
        let mut watched = Self::default();

        for parent in view.parents().filter(|parent| !parent.meta.is_deleting()) {
            if let Some(target) = egress_target(view, parent, tailnet) {
                let resolved = watched.targets.entry(target.name_or_address).or_default();
                *resolved = resolved.or(target.resolved);
            }
            if let Some(name) = held_service(view, parent, tailnet) {
                let is_unapproved = stored.contains_key(&Item::Service(name.clone()));
                watched.services.insert(name, OurService { hosts: BTreeSet::new(), is_unapproved });
            }
        }

        for WatchedReplica { parent, replica, device } in replicas(view, tailnet) {
            watched.add_as_host(&replica, &device);
            if watched.domain.is_none() {
                watched.domain = replica.state().and_then(State::domain).map(str::to_owned);
            }
            let ours = OurDevice::of(parent, &replica, &device, &stored);
            watched.devices.insert(device, ours);
        }
        watched
    }

    /// Adds the replica's device to the hosts of each of our Tailscale Services that it advertises.
    fn add_as_host(&mut self, replica: &Replica, device: &DeviceId) {
        let Some(profile) = replica.trusted_state().and_then(|state| state.profile.as_ref()) else { return };
        for advertised in &profile.advertised_services {
            if let Some(name) = ServiceName::parse(advertised)
                && let Some(service) = self.services.get_mut(&name)
            {
                service.hosts.insert(device.clone());
            }
        }
    }

    /// Everything that can have a fault.
    pub fn items(&self) -> impl Iterator<Item = Item> {
        let devices = self.devices.keys().cloned().map(Item::Device);
        let services = self.services.keys().cloned().map(Item::Service);
        let targets = self.targets.keys().cloned().map(Item::Target);
        devices.chain(services).chain(targets).chain([Item::Credentials])
    }

    pub fn devices_with_pods(&self) -> BTreeSet<DeviceId> {
        self.devices.iter().filter(|(_, device)| device.has_pod).map(|(id, _)| id.clone()).collect()
    }
}

impl OurDevice {
    fn of(parent: &Object, replica: &Replica, id: &DeviceId, stored: &Faults) -> Self {
        let pod = match stored.get(&Item::Device(id.clone())) {
            Some(Fault::Gone(original_pod)) => original_pod.clone(),
            _ => replica.pod_uid().cloned(),
        };
        let needs_approved_routes = parent.devices().is_some_and(|devices| (devices.needs_approved_routes)(parent));
        Self { pod, has_pod: replica.pod.is_some(), is_up: replica.is_logged_in(), needs_approved_routes }
    }
}

/// The Tailscale Service that the parent holds, if that is on this tailnet.
fn held_service(view: &View, parent: &Object, tailnet: &TailnetName) -> Option<ServiceName> {
    let holds_a_name = parent.held_names().next().is_some();
    if !holds_a_name {
        return None;
    }
    let held = registry::name_record(view, parent).current?;
    if held.tailnet == *tailnet { Some(held.name) } else { None }
}

/// Where an egress Service leads, if that is on this tailnet.
fn egress_target(view: &View, parent: &Object, tailnet: &TailnetName) -> Option<EgressTarget> {
    let target = (parent.devices()?.egress_target)(view, parent)?;
    if target.tailnet == *tailnet && is_name_or_address(&target.name_or_address) { Some(target) } else { None }
}

/// Any team can write a target, and the record of faults has a size limit that all share.
fn is_name_or_address(target: &str) -> bool {
    target.len() <= LONGEST_TARGET && target.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".:-".contains(&byte))
}
