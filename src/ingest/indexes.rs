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
use crate::records::turn::Turn;
use crate::records::{NameRecord, devices, names};

/// How many names of one record are indexed. Each gets a pass, and anyone can write a record.
///
/// A real one with more still drains: as each former name is released and erased, the next moves up.
const INDEXED_NAMES: usize = 4;

pub fn add_to_indexes(object: &mut Object, json: &str, settings: &Settings, kinds: Kinds) {
    // The later indexes go by the owner and the claims, so those come first.
    let is_local = object.meta.namespace == settings.namespace;
    if is_local && let Some(owner) = owner_of(object.kind, &object.meta, kinds) {
        if object.kind == Kind::POD {
            object.add_to([Index::Pods(owner), Index::FileReaders]);
        } else {
            object.add_to([Index::Children(owner)]);
            object.add_to(Turn::of(object).and_then(Turn::index));
        }
    }
    if let Some(resource) = object.resource() {
        object.add_to(tailkeeper_rules::claims(&resource, settings).into_iter().map(Index::Claim));
        object.add_to(tailkeeper_rules::dependency(&resource, settings).map(Index::Dependants));
    }

    object.add_to(of_parent(object, settings));
    if is_local {
        object.add_to(of_records(object));
        object.add_to(of_state_secret(object));
    }
    object.add_to(of_built_in_kind(object));
    object.add_to(least_privilege::index(object));
    if official::is_workload(object, json) {
        object.add_to([Index::OfficialOperator]);
    }
    for descriptor in kinds.descriptors() {
        (descriptor.index)(object, settings);
    }
}

/// The Tailscale Services, the tailnets and the group that a user's object is on.
fn of_parent(object: &Object, settings: &Settings) -> Vec<Index> {
    let mut indexes = Vec::new();
    if let Some(record) = NameRecord::unverified(object) {
        for entry in record.all().take(INDEXED_NAMES) {
            indexes.push(Index::Holders(entry.name.clone()));
            indexes.push(Index::TailnetUsers(entry.tailnet.clone()));
        }
    }
    // The official operator keeps no record. Its finalizer stands for the name that the object asks for.
    if let Some(name) = object.claimed_name()
        && names::is_finalized(object)
        && !indexes.contains(&Index::Holders(name.clone()))
    {
        indexes.push(Index::Holders(name));
    }

    if !object.kind.is_namespaced {
        if object.devices().is_some() {
            indexes.push(Index::TailnetUsers(devices::tailnet_of(object)));
        }
    } else if let Some(group) = object.exposer().and_then(|exposer| (exposer.group)(object))
        && !group.is_empty()
        && object.may_be_ours(settings)
    {
        indexes.push(Index::GroupMembers(group.into()));
    }
    indexes
}

fn of_built_in_kind(object: &Object) -> Option<Index> {
    if object.kind == Kind::ENDPOINT_SLICE {
        let service = object.meta.label(labels::SLICE_SERVICE)?;
        return Some(Index::Slices(Name::new(&object.meta.namespace, service)));
    }
    if object.kind == Kind::DISRUPTION_BUDGET && object.owner().is_none() {
        return Some(Index::ForeignBudgets);
    }
    let event = object.body::<Event>()?;
    Some(Index::Events(event.involved_object.uid.clone()?))
}

/// For an object of the proxies' namespace that is, or has, one of our records.
fn of_records(object: &Object) -> Vec<Index> {
    let mut indexes = Vec::new();
    if let Some(deviations) = Deviations::read(object) {
        indexes.extend(deviations.indexes());
    }
    let registration = Registration::read(object);
    if let Some(registration) = &registration {
        indexes.extend(registration.indexes());
    }

    // A retained name does not keep its Tailnet from being deleted.
    let tailnet = match registration {
        Some(registration) if !registration.retain => Some(registration.entry.tailnet.clone()),
        _ => ParentRecord::of(&object.meta).map(|record| record.tailnet),
    };
    if let Some(tailnet) = tailnet
        && tailnet != TailnetName::OWN
    {
        indexes.push(Index::TailnetRecords(tailnet));
    }
    indexes
}

/// For the Secret with the state of a replica, or of a retained device.
fn of_state_secret(object: &Object) -> Vec<Index> {
    let mut indexes = Vec::new();
    let Some(secret) = object.body::<Secret>() else { return indexes };
    // One with no replica's name is somebody's copy.
    let has_replica_name = ordinal(&object.meta.name).is_some();
    let of_replica = if has_replica_name { ParentRecord::of(&object.meta) } else { None };
    if has_replica_name && labels::is_managed(&object.meta) && secret.state().device().is_some() {
        indexes.push(Index::ReplicaStates);
    }

    let tailnet = match (RetainedDevice::of(&object.meta), &of_replica) {
        (Some(retained), _) => {
            indexes.push(Index::Retained(retained.namespace, retained.hostname));
            retained.tailnet
        }
        (None, Some(record)) => record.tailnet.clone(),
        (None, None) => return indexes,
    };
    if let Some(device) = secret.state().device() {
        indexes.push(Index::Device(tailnet.clone(), device.clone()));
    }
    if let Some(endpoints) = &secret.state().endpoints {
        indexes.push(Index::DeviceName(tailnet, endpoints.hostname().into()));
    } else if let Some(record) = of_replica {
        // A replica that is between two devices is about to have the name that it asks for.
        indexes.push(Index::DeviceName(tailnet, record.hostname));
    }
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
    if let Some(parent) = kinds.descriptors().find_map(|descriptor| (descriptor.parent_of)(kind, meta)) {
        return Some(parent);
    }

    // With no labels of ours, it may still have one of our cluster-scoped resources as its controller.
    let controller = meta.controller()?;
    for descriptor in kinds.descriptors() {
        let kind = descriptor.kind;
        if !kind.is_namespaced && kind.name == &*controller.kind && kind.api_version == &*controller.api_version {
            return Some(Subject::Parent(kind, Name::global(&controller.name)));
        }
    }
    None
}
