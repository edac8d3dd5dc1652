//! Puts an incoming object in the shared indexes.

use tailkeeper_engine::{Kind, Meta, Name, Object};

use crate::base::{ServiceName, Settings, Subject, TailnetName, labels, ordinal};
use crate::cache::{Event, Index, ObjectExt, Secret, official};
use crate::controller::Kinds;
use crate::installation::least_privilege;
use crate::records::deviations::Deviations;
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;
use crate::records::retained::RetainedDevice;
use crate::records::{NameRecord, devices, names};

pub fn add_to_indexes(object: &mut Object, json: &str, settings: &Settings, kinds: Kinds) {
    let (kind, is_local) = (object.kind, object.meta.namespace == settings.namespace);
    let owner = is_local.then(|| owner_of(kind, &object.meta, kinds)).flatten();
    object.add_to(owner.map(if kind == Kind::POD { Index::Pods } else { Index::Children }));
    object.add_to((kind == Kind::POD && object.owner().is_some()).then_some(Index::FileReaders));
    if let Some(resource) = object.resource() {
        object.add_to(tailkeeper_rules::claims(&resource, settings).into_iter().map(Index::Claim));
        object.add_to(tailkeeper_rules::dependency(&resource, settings).map(Index::Dependants));
    }

    for entry in NameRecord::unverified(object).iter().flat_map(NameRecord::all) {
        object.add_to([Index::Holders(entry.name.clone()), Index::TailnetUsers(entry.tailnet.clone())]);
    }
    let asked = object.claimed_name().filter(|_| names::is_finalized(object));
    object.add_to(asked.filter(|asked| object.held_names().all(|held| held != asked)).map(Index::Holders));
    if object.devices().is_some() && !kind.is_namespaced {
        object.add_to([Index::TailnetUsers(devices::tailnet_of(object))]);
    }

    if is_local {
        object.add_to(of_records(object));
    }

    let group = object.exposer().and_then(|exposer| (exposer.group)(object)).filter(|group| !group.is_empty());
    let is_member = kind.is_namespaced && object.may_be_ours(settings);
    object.add_to(group.filter(|_| is_member).map(|group| Index::GroupMembers(group.into())));
    let service = object.meta.label(labels::SLICE_SERVICE).filter(|_| kind == Kind::ENDPOINT_SLICE);
    object.add_to(service.map(|name| Index::Slices(Name::new(&object.meta.namespace, name))));
    object.add_to(object.body::<Event>().and_then(|event| event.involved_object.uid.clone()).map(Index::Events));
    object.add_to((kind == Kind::DISRUPTION_BUDGET && object.owner().is_none()).then_some(Index::ForeignBudgets));
    object.add_to(least_privilege::index(object));
    object.add_to(official::is_workload(object, json).then_some(Index::OfficialOperator));
    kinds.descriptors().for_each(|descriptor| (descriptor.index)(object, settings));
}

fn of_records(object: &Object) -> Vec<Index> {
    let mut indexes = Vec::from_iter(Deviations::read(object).into_iter().flat_map(Deviations::indexes));
    indexes.extend(Registration::read(object).iter().flat_map(|registration| registration.indexes()));
    let registered = Registration::read(object).filter(|it| !it.retain).map(|it| it.entry.tailnet.clone());
    let on = registered.or_else(|| Some(ParentRecord::of(&object.meta)?.tailnet));
    indexes.extend(on.filter(|tailnet| *tailnet != TailnetName::OWN).map(Index::TailnetRecords));
    let Some(secret) = object.body::<Secret>() else { return indexes };
    let retained = RetainedDevice::of(&object.meta);
    // One with no replica's name is somebody's copy.
    let of_replica = ParentRecord::of(&object.meta).filter(|_| ordinal(&object.meta.name).is_some());
    let (tailnet, asked) = of_replica.map(|it| (it.tailnet, it.hostname)).unzip();
    if let Some(tailnet) = retained.as_ref().map(|it| it.tailnet.clone()).or(tailnet) {
        indexes.extend(secret.state().device().map(|device| Index::Device(tailnet.clone(), device.clone())));
        // A replica that is between two devices is about to have the name that it asks for.
        let name = secret.state().endpoints.as_ref().map(|it| it.hostname().into()).or(asked);
        indexes.extend(name.map(|name| Index::DeviceName(tailnet, name)));
    }
    indexes.extend(retained.map(|it| Index::Retained(it.namespace, it.hostname)));
    indexes
}

/// The subject whose child this object of the proxies' namespace is.
fn owner_of(kind: Kind, meta: &Meta, kinds: Kinds) -> Option<Subject> {
    // Kubernetes copies a Service's labels onto the slices that it makes itself.
    if kind == Kind::ENDPOINT_SLICE && meta.label(labels::SLICE_MANAGER) != Some("tailscale.com") {
        return None;
    }
    // A certificate Secret has parent labels too, but is no child of the parent that they name.
    if labels::is_managed(meta) && meta.label(labels::DOMAIN).is_some() {
        return Some(ServiceName::new(meta.name.split_once('.')?.0).subject());
    }
    if let Some(component) = kinds.components.iter().find(|component| (component.is_child)(meta)) {
        return Some(component.task.on(""));
    }
    kinds.descriptors().find_map(|descriptor| (descriptor.parent_of)(kind, meta)).or_else(|| {
        let owner = meta.controller()?;
        let mut ours = kinds.descriptors().filter(|it| !it.kind.is_namespaced).map(|it| it.kind);
        let kind = ours.find(|kind| kind.name == &*owner.kind && kind.api_version == &*owner.api_version)?;
        Some(Subject::Parent(kind, Name::global(&owner.name)))
    })
}
