//! What this cluster has on a tailnet, and what it needs there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailkeeper_engine::Object;
use tailkeeper_tailscale::api::DeviceId;

use crate::base::{ServiceName, TailnetName};
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::records::faults::{self, Fault, Item};
use crate::records::{NameEntry, devices};
use crate::status::Replica;
use crate::tailscale_service::registry;

#[derive(Default)]
pub struct Watched {
    pub devices: BTreeMap<DeviceId, OurDevice>,
    /// The MagicDNS suffix of those devices.
    pub domain: Option<String>,
    pub targets: BTreeSet<String>,
    pub services: BTreeMap<ServiceName, OurService>,
}

#[derive(Default)]
pub struct OurDevice {
    /// The UID of its Pod, or of the one that it had when it was found to be gone.
    pub pod: Option<String>,
    pub has_pod: bool,
    /// Whether its Pod looks logged in.
    pub is_up: bool,
}

#[derive(Default)]
pub struct OurService {
    /// The devices that advertise it.
    pub hosts: BTreeSet<DeviceId>,
    pub is_unapproved: bool,
}

/// Each replica on the tailnet that has a device and does not ask for another, with its parent.
pub fn replicas<'a>(view: &View<'a>, tailnet: &TailnetName) -> Vec<(&'a Arc<Object>, Replica, DeviceId)> {
    let parents = view.parents().filter(|it| it.devices().is_some() && !it.meta.is_deleting());
    let of_parent = |parent: &'a Arc<Object>| {
        view.members_of_kind::<Secret>(&Index::Children(parent.subject())).filter_map(move |secret| {
            let replica = Replica::observe(view, parent, secret.name().into())?;
            let device = replica.device()?.clone();
            Some((parent, replica, device))
        })
    };
    parents.filter(|parent| devices::tailnet_of(parent) == *tailnet).flat_map(of_parent).collect()
}

impl Watched {
    pub fn on(view: &View, tailnet: &TailnetName) -> Self {
        let (mut watched, stored) = (Self::default(), faults::stored(view, tailnet));
        for parent in view.parents().filter(|parent| !parent.meta.is_deleting()) {
            watched.targets.extend(target(view, parent, tailnet));
            let held = parent.held_names().next().and_then(|_| registry::name_record(view, parent).current);
            if let Some(NameEntry { name, .. }) = held.filter(|held| held.tailnet == *tailnet) {
                let is_unapproved = stored.contains_key(&Item::Service(name.clone()));
                watched.services.insert(name, OurService { is_unapproved, ..OurService::default() });
            }
        }
        for (_, replica, id) in replicas(view, tailnet) {
            let profiles = replica.trusted_state().into_iter().flat_map(|state| &state.profile);
            for name in profiles.flat_map(|it| &it.advertised_services).filter_map(|it| ServiceName::parse(it)) {
                watched.services.entry(name).and_modify(|service| _ = service.hosts.insert(id.clone()));
            }
            let fqdn = replica.state().and_then(|state| state.endpoints.as_ref()).map(|it| it.fqdn.as_str());
            watched.domain = watched.domain.or(fqdn.and_then(|fqdn| Some(fqdn.split_once('.')?.1.into())));
            let pod = match stored.get(&Item::Device(id.clone())) {
                Some(Fault::Gone(pod)) => pod.clone(),
                _ => replica.pod_uid().cloned(),
            };
            watched
                .devices
                .insert(id, OurDevice { pod, has_pod: replica.pod.is_some(), is_up: replica.is_logged_in() });
        }
        watched
    }

    pub fn items(&self) -> impl Iterator<Item = Item> {
        let devices = self.devices.keys().cloned().map(Item::Device);
        let services = self.services.keys().cloned().map(Item::Service);
        devices.chain(services).chain(self.targets.iter().cloned().map(Item::Target)).chain([Item::Credentials])
    }
}

/// Where an egress Service leads, if that is on this tailnet.
fn target(view: &View, parent: &Object, tailnet: &TailnetName) -> Option<String> {
    let (on, target) = (parent.devices()?.egress_target)(view, parent)?;
    // Any team can write this, and the record of faults has a size that all share.
    let is_plain =
        target.len() <= 253 && target.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".:-".contains(&byte));
    if on == *tailnet && is_plain { Some(target) } else { None }
}
