//! What the objects' records and the registrations say of names. None of it decides between two objects.

use std::sync::Arc;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Object;

use crate::base::{ServiceName, TailnetName};
use crate::cache::{Index, ObjectExt, View};
use crate::policy::lifecycle;
use crate::records::registration::{Registered, Registration};
use crate::records::{NameEntry, NameRecord, devices, names, seal};

/// The names that an object holds: by a record that we wrote or, with none, by its unverified finalizer or annotation.
pub fn name_record(view: &View, object: &Object) -> NameRecord {
    trusted_record(view, object).unwrap_or_else(|| implied_record(view, object))
}

/// The object's sealed record, with any name that is registered to it and has gone from its annotation.
pub fn trusted_record(view: &View, object: &Object) -> Option<NameRecord> {
    let mut record = NameRecord::verified(view, object);
    let requested = object.requested_name(view);
    let is_requested = |entry: &NameEntry| requested.as_ref() == Some(&entry.name);

    // The requested name goes last, so that it becomes the next name of an object that is being renamed.
    let mut registrations: Vec<Registered> =
        Registration::in_index(view, &Index::RegisteredBy(object.meta.uid.clone())).collect();
    registrations.sort_by_key(|registration| is_requested(&registration.entry));

    for registration in registrations {
        let entry = &registration.entry;
        let record = record.get_or_insert_with(|| NameRecord::new(object, None));
        if record.all().any(|held| held.is(&entry.name, &entry.tailnet)) {
            continue;
        }
        if is_requested(entry) {
            record.enter(entry.clone());
        } else {
            record.recover(entry.clone());
        }
        if record.current.as_ref() == Some(entry) {
            record.inherited_tags = registration.inherited_tags.clone();
        }
    }
    record
}

/// The record of an object that has no trusted one. It is only the object's own word.
fn implied_record(view: &View, object: &Object) -> NameRecord {
    let unsealed = record_with_lost_seal(view, object);
    NameRecord::new(object, implied_entry(view, object, unsealed.as_ref()))
}

/// The record in the object's annotation, if we may have written it under a seal that has just been lost.
pub fn record_with_lost_seal(view: &View, object: &Object) -> Option<NameRecord> {
    let written = NameRecord::unverified(object)?;
    if seal::may_be_lost(view, object) { Some(written) } else { None }
}

/// The name that the object's finalizer stands for. The official operator leaves only that finalizer, and then it is
/// the name that the object asks for. A record that has lost its seal says better which name it is.
fn implied_entry(view: &View, object: &Object, unsealed: Option<&NameRecord>) -> Option<NameEntry> {
    let name = match unsealed.and_then(|record| record.current.as_ref()) {
        Some(current) => current.name.clone(),
        None => object.requested_name(view)?,
    };
    if !names::is_finalized(object) {
        return None;
    }
    let group = group_name(object)?;
    let tailnet = view.spec::<ProxyGroup>(group).map(|group| devices::tailnet_of(&group.object));
    Some(NameEntry { name, tailnet: tailnet.unwrap_or_default(), group: group.into() })
}

/// The ProxyGroup that the object asks to be served by.
pub fn group_name(object: &Object) -> Option<&str> {
    (object.exposer()?.group)(object)
}

/// The objects of ours that ask for the name.
pub fn claimants<'a>(view: &View<'a>, name: &ServiceName) -> Vec<&'a Arc<Object>> {
    view.members(&Index::Claim(name.claim())).iter().filter(|object| object.is_ours(view)).collect()
}

/// The objects that have the name by their own word, or by its registration.
pub fn holders<'a>(view: &View<'a>, name: &ServiceName) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
    let mut only_registered = Vec::new();
    for registration in Registration::in_index(view, &Index::Registrations(name.clone())) {
        if let Some(holder) = registration.live_holder(view)
            && holder.held_names().all(|held| held != name)
        {
            only_registered.push(holder);
        }
    }
    view.members(&Index::Holders(name.clone())).iter().chain(only_registered)
}

/// The name that an object which is being deleted asks to leave on its tailnet.
pub fn retained_by<'a>(object: &Object, record: &'a NameRecord) -> Option<&'a NameEntry> {
    if object.meta.is_deleting() && lifecycle::retains(object) { record.current.as_ref() } else { None }
}

/// The one namespace that may have a name whose holder has retained it, or has yet to be restored.
pub fn reserved_for(view: &View, name: &ServiceName, tailnet: &TailnetName) -> Option<String> {
    let registration = Registration::of(view, name, tailnet)?;
    let is_reserved = match registration.live_holder(view) {
        Some(holder) => {
            let record = name_record(view, holder);
            retained_by(holder, &record).is_some_and(|retained| retained.is(name, tailnet))
        }
        None => {
            // The holder may well exist, if its kind cannot be listed.
            let is_kind_unlisted = registration.holder_ref(view).is_none_or(|(kind, _)| view.is_missing(kind));
            registration.retain || is_kind_unlisted || registration.config_map.may_be_restored()
        }
    };
    if is_reserved { Some(registration.holder.namespace.clone()) } else { None }
}
