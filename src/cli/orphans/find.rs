//! Finds what no object accounts for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Kind, Name, Object};
use tailkeeper_tailscale::api::{DeviceId, ListedDevice, Service};
use tailkeeper_tailscale::proxy::machine_key;

use super::orphan::{Orphan, Orphans, Resource, State};
use crate::apply::Context;
use crate::base::{Problem, ServiceName, Subject, TailnetName, labels};
use crate::cache::{Body, Index, ObjectExt, Secret, View};
use crate::records::DeviceRecord;
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;
use crate::records::retained::RetainedDevice;
use crate::tailnet::Access;
use crate::tailscale_service::{registry, release};

/// What the Tailscale API lists for one tailnet.
#[derive(Default)]
struct Listing {
    devices: Vec<ListedDevice>,
    services: Vec<Service>,
}

type Listings = BTreeMap<TailnetName, Listing>;

/// Lists every tailnet, and compares it with the cluster. A tailnet that cannot be listed gets a note.
pub async fn find_orphans(context: &Context) -> Orphans {
    let mut orphans = Orphans::default();
    let mut listings = Listings::new();
    for tailnet in context.cache.read(all_tailnets) {
        let listing = listings.entry(tailnet.clone()).or_default();
        if let Err(problem) = fill_listing(context, &tailnet, listing).await {
            orphans.notes.push(format!("cannot look on {tailnet}: {problem}"));
        }
    }

    context.cache.read(|view| {
        orphans.items.extend(retained_devices(view));
        orphans.items.extend(orphaned_proxies(view, &listings));
        orphans.items.extend(orphaned_services(view, &listings));
        orphans.items.extend(unknown_devices(view, &listings));
    });
    orphans
}

fn all_tailnets(view: &View) -> Vec<TailnetName> {
    let mut tailnets = vec![TailnetName::OWN];
    tailnets.extend(view.objects(Tailnet::KIND).map(|tailnet| TailnetName::new(&tailnet.meta.name)));
    tailnets
}

/// If only the Tailscale Services cannot be listed, `listing` still gets the devices.
async fn fill_listing(context: &Context, tailnet: &TailnetName, listing: &mut Listing) -> Result<(), Problem> {
    let access = context.cache.read(|view| Access::unchecked(view, tailnet))?;
    let client = context.clients.get(&access)?;
    listing.devices = client.list_devices().await?;
    listing.services = client.list_services().await?;
    Ok(())
}

/// The devices whose state Secrets were kept when their owners were deleted.
fn retained_devices(view: &View) -> Vec<Orphan> {
    let mut orphans = Vec::new();
    for secret in view.all::<Secret>() {
        let Some(record) = RetainedDevice::of(secret.meta()) else { continue };
        let devices = match secret.state().device() {
            Some(id) => vec![id.clone()],
            None => Vec::new(),
        };
        orphans.push(Orphan {
            resource: Resource::Device { secret: Some(secret.object.name()) },
            state: State::Retained,
            owner: Some(describe_owner(&record.kind, &record.namespace, &record.name)),
            devices,
            objects: vec![describe_object(&secret.object)],
            name: record.hostname,
            tailnet: record.tailnet,
        });
    }
    orphans
}

/// One orphan for each parent that is gone while its children remain.
fn orphaned_proxies(view: &View, listings: &Listings) -> Vec<Orphan> {
    let mut absent_parents = BTreeSet::new();
    for child in view.everything() {
        if let Some(Subject::Parent(kind, name)) = child.owner()
            && view.object(*kind, name).is_none()
            && !view.is_missing(*kind)
        {
            absent_parents.insert((*kind, name));
        }
    }
    absent_parents.into_iter().filter_map(|(kind, name)| orphaned_proxy(view, listings, kind, name)).collect()
}

fn orphaned_proxy(view: &View, listings: &Listings, kind: Kind, name: &Name) -> Option<Orphan> {
    let children = view.members(&Index::Children(Subject::Parent(kind, name.clone())));
    if children.is_empty() {
        return None;
    }
    let secrets: Vec<Arc<Secret>> = children.iter().filter_map(|child| child.body()).collect();
    let devices: Vec<DeviceId> = secrets.iter().filter_map(|secret| secret.state().device().cloned()).collect();
    let records: Vec<ParentRecord> = children.iter().filter_map(|child| ParentRecord::of(&child.meta)).collect();

    let tailnet = match records.first() {
        Some(record) => Some(record.tailnet.clone()),
        None => tailnet_by_machine_key(listings, &secrets),
    };
    let state = if tailnet.is_none() && !devices.is_empty() {
        State::Unproven
    } else if records.iter().any(|record| record.retain) {
        State::Retained
    } else {
        State::LeftBehind
    };
    Some(Orphan {
        resource: Resource::Proxy { parent_kind: kind, parent_name: name.clone() },
        name: format!("{}/{name}", kind.name.to_ascii_lowercase()),
        state,
        tailnet: tailnet.unwrap_or_default(),
        owner: Some(describe_owner(kind.name, &name.namespace, &name.name)),
        objects: children.iter().map(|child| describe_object(child)).collect(),
        devices,
    })
}

/// The tailnet that has the device of one of these state Secrets. A device ID would not tell, since Headscale servers
/// all give out the same ones.
fn tailnet_by_machine_key(listings: &Listings, secrets: &[Arc<Secret>]) -> Option<TailnetName> {
    let keys: Vec<_> = secrets.iter().filter_map(|secret| machine_key(&secret.data)).collect();
    for (tailnet, listing) in listings {
        for key in &keys {
            if listing.devices.iter().any(|device| device.machine_key == key.as_str()) {
                return Some(tailnet.clone());
            }
        }
    }
    None
}

/// The Tailscale Services of ours that no object asks for or holds.
fn orphaned_services(view: &View, listings: &Listings) -> Vec<Orphan> {
    our_services(view, listings)
        .into_iter()
        .filter(|(tailnet, name)| !is_in_use(view, name, tailnet))
        .map(|(tailnet, name)| orphaned_service(view, name, tailnet))
        .collect()
}

/// Every Tailscale Service that is registered in the cluster, is marked as ours on a tailnet, or has a certificate.
fn our_services(view: &View, listings: &Listings) -> BTreeSet<(TailnetName, ServiceName)> {
    let mut services = BTreeSet::new();
    for config_map in view.objects(Kind::CONFIG_MAP) {
        if let Some(registration) = Registration::read(config_map) {
            services.insert(registration.entry.key());
        }
    }
    for (tailnet, listing) in listings {
        for service in &listing.services {
            if release::is_ours(view, service, tailnet)
                && let Some(name) = ServiceName::parse(&service.name)
            {
                services.insert((tailnet.clone(), name));
            }
        }
    }
    // A certificate does not say which tailnet it is for, so one that is not accounted for yet counts as on our own.
    for name in view.everything().filter_map(|object| service_of_certificate(object)) {
        let is_known = services.iter().any(|(_, known)| *known == name);
        if !is_known {
            services.insert((TailnetName::OWN, name));
        }
    }
    services
}

/// A certificate's objects are named after its domain, whose first label is the Tailscale Service's name.
fn service_of_certificate(object: &Object) -> Option<ServiceName> {
    if object.meta.label(labels::DOMAIN).is_none() || object.owner().is_none() {
        return None;
    }
    let (first_label, _) = object.meta.name.split_once('.')?;
    Some(ServiceName::new(first_label))
}

/// Whether an object asks for the name or holds it. If it is reserved for a namespace, only objects there count.
fn is_in_use(view: &View, name: &ServiceName, tailnet: &TailnetName) -> bool {
    let reserved_namespace = registry::reserved_for(view, name, tailnet);
    let mut users = registry::claimants(view, name);
    users.extend(registry::holders(view, name));
    match reserved_namespace {
        Some(namespace) => users.iter().any(|user| namespace == user.meta.namespace),
        None => !users.is_empty(),
    }
}

fn orphaned_service(view: &View, name: ServiceName, tailnet: TailnetName) -> Orphan {
    let registration = Registration::of(view, &name, &tailnet);
    let is_retained = registration.as_ref().is_some_and(|registration| registration.retain);
    let holder = registration.as_ref().map(|registration| &registration.holder);
    Orphan {
        name: name.to_string(),
        state: if is_retained { State::Retained } else { State::LeftBehind },
        owner: holder.map(|holder| describe_owner(&holder.kind, &holder.namespace, &holder.name)),
        objects: objects_of_service(view, &name, &tailnet).iter().map(|object| describe_object(object)).collect(),
        devices: Vec::new(),
        resource: Resource::TailscaleService { name },
        tailnet,
    }
}

/// The objects that are deleted with a Tailscale Service: those of its certificate, and then its registration.
///
/// The certificate stays if another tailnet's Service of that name may need it.
pub fn objects_of_service(view: &View, name: &ServiceName, tailnet: &TailnetName) -> Vec<Arc<Object>> {
    let is_on_other_tailnet = Registration::in_index(view, &Index::Registrations(name.clone()))
        .any(|registration| registration.entry.tailnet != *tailnet);
    let is_certificate_needed = is_on_other_tailnet || registry::holders(view, name).next().is_some();

    let mut objects = Vec::new();
    if !is_certificate_needed {
        objects.extend_from_slice(view.members(&Index::Children(name.subject())));
    }
    if let Some(registration) = Registration::of(view, name, tailnet) {
        objects.push(registration.config_map.clone());
    }
    objects
}

/// The devices that are offline, have a tag that we use, and are known nowhere in the cluster.
///
/// A device bears no sign of who made it, so these are never proved to be ours.
fn unknown_devices(view: &View, listings: &Listings) -> Vec<Orphan> {
    let known_ids = known_device_ids(view);
    let our_tags = tags_in_use(view);

    let mut orphans = Vec::new();
    for (tailnet, listing) in listings {
        for device in &listing.devices {
            let Some(id) = device.id() else { continue };
            let is_offline = device.connected_to_control == Some(false);
            let has_our_tag = device.tags.iter().any(|tag| our_tags.contains(tag));
            if !is_offline || !has_our_tag || known_ids.contains(&id) {
                continue;
            }
            orphans.push(Orphan {
                resource: Resource::Device { secret: None },
                name: device.label().into(),
                state: State::Unproven,
                tailnet: tailnet.clone(),
                owner: None,
                devices: vec![id],
                objects: Vec::new(),
            });
        }
    }
    orphans
}

/// The devices that a state Secret or a parent's record names.
fn known_device_ids(view: &View) -> BTreeSet<DeviceId> {
    let mut ids: BTreeSet<DeviceId> =
        view.all::<Secret>().filter_map(|secret| secret.state().device().cloned()).collect();
    for parent in view.parents() {
        if let Some(record) = DeviceRecord::of(view, parent) {
            ids.extend(record.devices.into_values().map(|device| device.id));
        }
    }
    ids
}

/// The default tags, and those that any object of ours asks for.
fn tags_in_use(view: &View) -> BTreeSet<String> {
    let mut tags: BTreeSet<String> = view.settings.default_tags.iter().cloned().collect();
    for parent in view.parents().filter(|parent| parent.is_ours(view)) {
        tags.extend(parent.requested_tags(view.settings));
    }
    tags
}

fn describe_owner(kind: &str, namespace: &str, name: &str) -> String {
    format!("{kind} {}", Name::new(namespace, name))
}

fn describe_object(object: &Object) -> String {
    format!("{} {}", object.kind, object.meta.name)
}
