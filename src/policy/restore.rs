//! Waits for the rest of a backup, when an object's records name things that are not there yet.
//!
//! To make those anew would give it other devices, and the restore would then skip the originals as existing.

use std::time::Duration;

use jiff::Timestamp;
use tailkeeper_engine::{Kind, Object, clock};

use crate::base::{Listener, Problem, generated_names, problem};
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::records::registration::Registration;
use crate::records::seal::{self, KeyCreation};
use crate::records::{DeviceRecord, NameEntry, NameRecord};

/// What a restore has yet to bring, and how much longer it is waited for.
pub struct RestoreWait {
    pub problem: Problem,
    pub remaining: Duration,
}

/// The wait for the rest of this parent's backup, if it seems to be restored and something is still missing.
pub fn wait_for(view: &View, parent: &Object) -> Option<RestoreWait> {
    if parent.meta.is_deleting() {
        return None;
    }
    let now = clock::now();
    let created = parent.meta.creation_timestamp?;
    let wait_start = wait_start(view, created, now);
    let waited = Duration::try_from(now.duration_since(wait_start)).unwrap_or_default();
    let remaining = view.settings.restore_wait.checked_sub(waited)?;

    let devices = DeviceRecord::unverified(parent);
    let names = NameRecord::as_written(parent);
    let recorded_uid = match &devices {
        Some(devices) => devices.uid(),
        None => names.as_ref()?.uid(),
    };
    // A restored parent has a new UID. One that kept its UID waits only if the operator's namespace is being restored.
    if recorded_uid == parent.meta.uid {
        let is_namespace_newer = wait_start > created;
        if !is_namespace_newer || !has_lost_everything(view, parent) {
            return None;
        }
    }

    let missing = first_missing(view, parent, devices.as_ref(), names.as_ref())?;
    if !view.is_before(now.checked_add(remaining).ok()?) {
        return None;
    }
    let seconds = view.settings.restore_wait.as_secs();
    let problem = problem!(
        AwaitingRestore,
        "waiting up to {seconds} s for {missing} to be restored, before making it anew, which can mean new devices, \
         addresses or certificates; restore it now, or raise the operator's --restore-wait-seconds to wait longer"
    );
    Some(RestoreWait { problem, remaining })
}

/// When the parent was created or the operator's namespace came into use, whichever is later.
fn wait_start(view: &View, parent_created: Timestamp, now: Timestamp) -> Timestamp {
    // The seal's key is made as soon as the namespace is in use.
    match seal::key_creation(view) {
        KeyCreation::Pending => parent_created.max(now),
        KeyCreation::At(key_created) => parent_created.max(key_created),
        KeyCreation::Undated => parent_created,
    }
}

/// Whether nothing that we have made for the parent is left, as when the operator's namespace was deleted.
fn has_lost_everything(view: &View, parent: &Object) -> bool {
    // A seal that still verifies shows that the key was not lost, unless the key has itself been restored.
    if parent.kind.is_namespaced && has_verified_record(view, parent) && !may_key_be_restored(view) {
        return false;
    }
    let children = view.members(&Index::Children(parent.subject()));
    children.iter().all(|child| child.may_be_restored())
}

fn has_verified_record(view: &View, parent: &Object) -> bool {
    DeviceRecord::verified(view, parent).is_some() || NameRecord::verified(view, parent).is_some()
}

fn may_key_be_restored(view: &View) -> bool {
    view.own_secret(seal::SECRET).is_some_and(|secret| secret.object.may_be_restored())
}

/// Names, for a message, the first thing that the parent's records imply and that is not there.
fn first_missing(
    view: &View,
    parent: &Object,
    devices: Option<&DeviceRecord>,
    names: Option<&NameRecord>,
) -> Option<String> {
    if let Some(devices) = devices
        && let Some(secret) = missing_state_secret(view, parent, devices)
    {
        return Some(secret);
    }
    missing_for_name(view, parent, names?)
}

/// The first state Secret of a recorded device that is not there.
fn missing_state_secret(view: &View, parent: &Object, record: &DeviceRecord) -> Option<String> {
    let stem = generated_names::stem(&parent.meta.name);
    for replica in record.devices.keys() {
        // A copy of the parent under another name is no restore.
        let is_named_after_parent = replica.contains(stem);
        if is_named_after_parent && view.local::<Secret>(replica).is_none() {
            return Some(format!("Secret {replica}"));
        }
    }
    None
}

/// The registration or the certificate of the recorded name, if it is not there and the parent still asks for the name.
fn missing_for_name(view: &View, parent: &Object, record: &NameRecord) -> Option<String> {
    let NameEntry { name, tailnet, .. } = record.current.as_ref()?;
    if parent.requested_name(view)? != *name {
        return None;
    }
    if Registration::of(view, name, tailnet).is_none() {
        return Some(format!("ConfigMap {}", Registration::config_map_name(name, tailnet)));
    }

    let exposer = parent.exposer()?;
    let listeners = (exposer.listeners)(view, parent, None).unwrap_or_default();
    let needs_certificate = listeners.iter().any(Listener::needs_certificate);
    let has_secret = view.members(&Index::Children(name.subject())).iter().any(|child| child.kind == Kind::SECRET);
    if needs_certificate && !has_secret {
        return Some(format!("the certificate of {name}"));
    }
    None
}
