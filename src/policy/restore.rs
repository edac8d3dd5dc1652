//! Waits for the rest of a backup, when an object's records name things that are not there yet.
//!
//! To make those anew would give it other devices, and the restore would then skip the originals as existing.

use std::time::Duration;

use jiff::Timestamp;
use tailkeeper_engine::{Kind, Object};

use crate::base::{Listener, Problem, generated_names, problem};
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::records::registration::Registration;
use crate::records::{DeviceRecord, NameEntry, NameRecord, seal};

/// What a restore has yet to bring, and how much longer it is waited for.
pub struct Awaited {
    pub problem: Problem,
    pub rest: Duration,
}

pub fn awaited(view: &View, parent: &Object) -> Option<Awaited> {
    let (now, created) = (Timestamp::now(), parent.meta.creation_timestamp.filter(|_| !parent.meta.is_deleting())?);
    // The seal's key is as old as the operator's namespace has been in use.
    let key_made = seal::key_made(view).unwrap_or(Some(now));
    let since = key_made.map_or(created, |made| made.max(created));
    let rest =
        view.settings.restore_wait.checked_sub(Duration::try_from(now.duration_since(since)).unwrap_or_default())?;
    let (devices, names) = (DeviceRecord::unverified(parent), NameRecord::as_written(parent));
    let uid = devices.as_ref().map(DeviceRecord::uid).or(names.as_ref().map(NameRecord::uid))?;
    if uid == parent.meta.uid && !(since > created && has_lost_all(view, parent)) {
        return None;
    }
    let missing = devices.as_ref().and_then(|record| missing_state(view, parent, record));
    let missing = missing.or_else(|| missing_of_name(view, parent, names.as_ref()?))?;
    let seconds = view.settings.restore_wait.as_secs();
    let problem =
        problem!(AwaitingRestore, "waiting up to {seconds} s for {missing} to be restored, before making it anew");
    Some(Awaited { problem, rest })
}

/// Whether nothing that we have made for it is left, as when the operator's namespace was deleted.
fn has_lost_all(view: &View, parent: &Object) -> bool {
    let is_sealed = || DeviceRecord::verified(view, parent).is_some() || NameRecord::verified(view, parent).is_some();
    let is_key_restored = || view.own_secret(seal::SECRET).is_some_and(|key| key.object.may_be_restored());
    (!parent.kind.is_namespaced || !is_sealed() || is_key_restored())
        && view.members(&Index::Children(parent.subject())).iter().all(|child| child.may_be_restored())
}

/// A copy under another name is no restore.
fn missing_state(view: &View, parent: &Object, record: &DeviceRecord) -> Option<String> {
    let mut replicas =
        record.devices.keys().filter(|replica| replica.contains(generated_names::stem(&parent.meta.name)));
    replicas.find(|replica| view.local::<Secret>(replica).is_none()).map(|replica| format!("Secret {replica}"))
}

fn missing_of_name(view: &View, parent: &Object, record: &NameRecord) -> Option<String> {
    let NameEntry { name, tailnet, .. } = record.current.as_ref()?;
    parent.requested_name(view).filter(|asked| asked == name)?;
    if Registration::of(view, name, tailnet).is_none() {
        return Some(format!("ConfigMap {}", Registration::config_map_name(name, tailnet)));
    }
    let listeners = (parent.exposer()?.listeners)(view, parent, None).unwrap_or_default();
    let has_secret = view.members(&Index::Children(name.subject())).iter().any(|child| child.kind == Kind::SECRET);
    (!has_secret && listeners.iter().any(Listener::needs_certificate)).then(|| format!("the certificate of {name}"))
}
