//! Finds what no object accounts for. These types are the JSON output.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Kind, Name, Object};
use tailkeeper_tailscale::api::{DeviceId, ListedDevice, Service};
use tailkeeper_tailscale::proxy::machine_key;

use crate::apply::Context;
use crate::base::{Problem, ServiceName, Subject, TailnetName, labels, printable};
use crate::cache::{Body, Index, ObjectExt, Secret, View};
use crate::records::DeviceRecord;
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;
use crate::records::retained::RetainedDevice;
use crate::tailnet::Access;
use crate::tailscale_service::{registry, release};

#[derive(Default, Serialize)]
pub struct Orphans {
    pub items: Vec<Orphan>,
    /// What could not be looked up.
    notes: Vec<String>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Orphan {
    #[serde(flatten)]
    pub what: What,
    pub name: String,
    pub state: State,
    pub tailnet: TailnetName,
    /// The object that had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    pub devices: Vec<DeviceId>,
    /// Its objects in the proxies' namespace.
    objects: Vec<String>,
}

#[derive(PartialEq, Serialize)]
#[serde(tag = "type")]
pub enum What {
    Device {
        #[serde(skip)]
        secret: Option<Name>,
    },
    TailscaleService {
        #[serde(skip)]
        name: ServiceName,
    },
    /// The children of a parent that does not exist.
    Proxy {
        #[serde(skip)]
        parent: (Kind, Name),
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    Retained,
    LeftBehind,
    /// It may be someone else's.
    Unproven,
}

#[derive(Default)]
struct Listing {
    devices: Vec<ListedDevice>,
    services: Vec<Service>,
}

type Listings = BTreeMap<TailnetName, Listing>;

impl Orphans {
    pub async fn find(context: &Context) -> Self {
        let (mut found, mut listings) = (Self::default(), Listings::new());
        let named = context
            .cache
            .read(|view| Vec::from_iter(view.objects(Tailnet::KIND).map(|it| TailnetName::new(&it.meta.name))));
        for tailnet in [TailnetName::OWN].into_iter().chain(named) {
            let listing = listings.entry(tailnet.clone()).or_default();
            let listed = async {
                let client = context.clients.get(&context.cache.read(|view| Access::unchecked(view, &tailnet))?)?;
                listing.devices = client.list_devices().await?;
                listing.services = client.list_services().await?;
                Ok::<_, Problem>(())
            };
            found.notes.extend(listed.await.err().map(|problem| format!("cannot look on {tailnet}: {problem}")));
        }
        context.cache.read(|view| {
            found.items.extend(retained_devices(view).chain(proxies(view, &listings)));
            found.items.extend(names(view, &listings).into_iter().chain(strangers(view, &listings)));
        });
        found
    }
}

fn title(kind: &str, namespace: &str, name: &str) -> Option<String> {
    Some(format!("{kind} {}", Name::new(namespace, name)))
}

fn describe(object: &Object) -> String {
    format!("{} {}", object.kind, object.meta.name)
}

fn retained_devices(view: &View) -> impl Iterator<Item = Orphan> {
    view.all::<Secret>().filter_map(|secret| {
        let record = RetainedDevice::of(secret.meta())?;
        Some(Orphan {
            what: What::Device { secret: Some(secret.object.name()) },
            state: State::Retained,
            owner: title(&record.kind, &record.namespace, &record.name),
            devices: Vec::from_iter(secret.state().device().cloned()),
            objects: vec![describe(&secret.object)],
            name: record.hostname,
            tailnet: record.tailnet,
        })
    })
}

fn proxies(view: &View, listings: &Listings) -> Vec<Orphan> {
    let parents = view.everything().filter_map(|child| match child.owner()? {
        Subject::Parent(kind, name) if view.object(*kind, name).is_none() && !view.is_missing(*kind) => {
            Some((*kind, name))
        }
        _ => None,
    });
    let proxy = |(kind, name): (Kind, &Name)| {
        let children = view.members(&Index::Children(Subject::Parent(kind, name.clone())));
        let states = Vec::from_iter(children.iter().filter_map(|child| child.body::<Secret>()));
        // Headscale servers give out the same IDs, so without a record only the machine key tells where a device is.
        let has_device = |listing: &Listing| {
            let mut keys = states.iter().filter_map(|state| machine_key(&state.data));
            keys.any(|key| listing.devices.iter().any(|device| device.machine_key == key.as_str()))
        };
        let recorded = children.iter().find_map(|child| ParentRecord::of(&child.meta)).map(|record| record.tailnet);
        let tailnet = recorded.or_else(|| listings.iter().find(|(_, it)| has_device(it)).map(|(name, _)| name.clone()));
        let devices = Vec::from_iter(states.iter().filter_map(|state| state.state().device().cloned()));
        let state = if tailnet.is_none() && !devices.is_empty() {
            State::Unproven
        } else if children.iter().any(|child| ParentRecord::of(&child.meta).is_some_and(|record| record.retain)) {
            State::Retained
        } else {
            State::LeftBehind
        };
        (!children.is_empty()).then(|| Orphan {
            what: What::Proxy { parent: (kind, name.clone()) },
            name: format!("{}/{name}", kind.name.to_ascii_lowercase()),
            state,
            tailnet: tailnet.unwrap_or_default(),
            owner: title(kind.name, &name.namespace, &name.name),
            objects: children.iter().map(|child| describe(child)).collect(),
            devices,
        })
    };
    BTreeSet::from_iter(parents).into_iter().filter_map(proxy).collect()
}

/// The certificate objects of a name, unless another tailnet's Service of that name may need them.
pub fn certificates<'a>(view: &View<'a>, name: &ServiceName, tailnet: &TailnetName) -> &'a [std::sync::Arc<Object>] {
    let is_elsewhere =
        Registration::among(view, &Index::Registrations(name.clone())).any(|it| it.entry.tailnet != *tailnet);
    if is_elsewhere || registry::holders(view, name).next().is_some() {
        &[]
    } else {
        view.members(&Index::Children(name.subject()))
    }
}

fn names(view: &View, listings: &Listings) -> Vec<Orphan> {
    let mut keys = BTreeSet::from_iter(
        view.objects(Kind::CONFIG_MAP).filter_map(|it| Registration::read(it)).map(|it| it.entry.key()),
    );
    for (tailnet, listing) in listings {
        let ours = listing.services.iter().filter(|service| release::is_ours(view, service, tailnet));
        keys.extend(ours.filter_map(|service| Some((tailnet.clone(), ServiceName::parse(&service.name)?))));
    }
    let certified = view.everything().filter(|it| it.meta.label(labels::DOMAIN).is_some() && it.owner().is_some());
    for name in certified.filter_map(|it| Some(ServiceName::new(it.meta.name.split_once('.')?.0))) {
        let is_known = keys.iter().any(|(_, known)| *known == name);
        keys.extend((!is_known).then_some((TailnetName::OWN, name)));
    }
    let orphan = |(tailnet, name): (TailnetName, ServiceName)| {
        let registration = Registration::of(view, &name, &tailnet);
        let reserved = registry::reserved_for(view, &name, &tailnet);
        let mut asking = registry::claimants(view, &name).into_iter().chain(registry::holders(view, &name));
        if asking.any(|it| reserved.as_ref().is_none_or(|namespace| *namespace == it.meta.namespace)) {
            return None;
        }
        let objects = certificates(view, &name, &tailnet).iter().chain(registration.as_ref().map(|it| it.config_map));
        Some(Orphan {
            name: name.to_string(),
            state: if registration.as_ref().is_some_and(|it| it.retain) { State::Retained } else { State::LeftBehind },
            owner: registration.as_ref().and_then(|it| title(&it.holder.kind, &it.holder.namespace, &it.holder.name)),
            objects: objects.map(|object| describe(object)).collect(),
            devices: Vec::new(),
            what: What::TailscaleService { name },
            tailnet,
        })
    };
    keys.into_iter().filter_map(orphan).collect()
}

/// A device bears no sign of who made it. These are offline, have a tag that we use, and are known nowhere in the cluster.
fn strangers(view: &View, listings: &Listings) -> Vec<Orphan> {
    let recorded = view
        .parents()
        .filter_map(|it| DeviceRecord::of(view, it))
        .flat_map(|it| it.devices.into_values())
        .map(|it| it.id);
    let known = BTreeSet::from_iter(view.all::<Secret>().filter_map(|it| it.state().device().cloned()).chain(recorded));
    let asked = view.parents().filter(|it| it.is_ours(view)).flat_map(|it| it.requested_tags(view.settings));
    let tags = BTreeSet::from_iter(asked.chain(view.settings.default_tags.clone()));
    let devices =
        listings.iter().flat_map(|(tailnet, listing)| listing.devices.iter().map(move |device| (tailnet, device)));
    let idle = devices
        .filter(|(_, it)| it.connected_to_control == Some(false) && it.tags.iter().any(|tag| tags.contains(tag)));
    let stranger = |(tailnet, device): (&TailnetName, &ListedDevice)| {
        Some(Orphan {
            devices: vec![device.id().filter(|id| !known.contains(id))?],
            what: What::Device { secret: None },
            name: device.label().into(),
            state: State::Unproven,
            tailnet: tailnet.clone(),
            owner: None,
            objects: Vec::new(),
        })
    };
    idle.filter_map(stranger).collect()
}

impl fmt::Display for Orphans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Orphan { name, state, tailnet, owner, devices, objects, .. } in &self.items {
            let mut parts = vec![name.clone(), format!("{state:?}")];
            parts.extend(owner.as_ref().map(|owner| format!("from {owner}")));
            parts.extend(tailnet.resource().map(|_| format!("on {tailnet}")));
            writeln!(f, "{}", printable(&parts.join("  ")))?;
            let details = devices.iter().map(|id| format!("device {id}")).chain(objects.iter().cloned());
            details.into_iter().try_for_each(|detail| writeln!(f, "  {}", printable(&detail)))?;
        }
        if self.items.is_empty() {
            writeln!(f, "Nothing is retained or left behind.")?;
        }
        if self.items.iter().any(|it| it.state == State::Unproven) {
            writeln!(
                f,
                "\nWhat is Unproven may be another cluster's, and is never deleted from here. Use the admin console."
            )?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {}", printable(note)))
    }
}
