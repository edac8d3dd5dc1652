//! Keeps a deleted parent's devices, and gives each back to the next replica of that namespace and hostname.

use std::sync::Arc;

use tailkeeper_engine::{Cached, Kind, Object};
use tailkeeper_tailscale::api::DeviceId;
use tailkeeper_tailscale::proxy::{Config, REISSUE_KEY};

use super::desired::{DesiredReplica, DesiredReplicas};
use super::proof::ClaimedDevice;
use super::{devices, hostname};
use crate::apply::{Plan, Step};
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::base::{TailnetName, labels, ordinal, problem};
use crate::cache::{Index, Secret, View};
use crate::policy::{lifecycle, served};
use crate::records::parent::ParentRecord;
use crate::records::retained::{self, RetainedDevice};

/// The files of a state Secret that make up the device's identity.
fn identity_files(state: &Secret) -> impl Iterator<Item = (&str, &[u8])> {
    let keys = state.data.keys().filter(|key| is_part_of_identity(key));
    keys.filter_map(|key| Some((key, state.data.get(key)?)))
}

/// What a device served, Funnel included, must not pass to its next parent. Nor must what belongs to its last Pod.
fn is_part_of_identity(key: &str) -> bool {
    !key.starts_with("_serve") && ![STANDALONE_SERVE_FILE, REISSUE_KEY, "pod_uid"].contains(&key)
}

/// Copies a stopped replica's state to a Secret that is no child. `secrets` are all that the replica has.
///
/// `None` if the state names no device, or has been copied already.
pub fn copy_state(
    view: &View,
    parent: &Object,
    tailnet: &TailnetName,
    state: &Cached<Secret>,
    secrets: &[&Arc<Object>],
) -> Option<Step> {
    let device = state.state().device()?;
    let naming_device = devices::secrets_naming(view, tailnet, device);
    if naming_device.iter().any(|other| other.meta.name != state.name() && is_retained_for(other, parent)) {
        return None;
    }

    let ParentRecord { hostname, tags, key_tags, usage, .. } = match ParentRecord::of(state.meta()) {
        Some(record) => record,
        None => {
            let hostname = configured_hostname(secrets).unwrap_or_else(|| state.name().into());
            ParentRecord { hostname, ..ParentRecord::default() }
        }
    };
    let mut other_tags = usage.unwrap_or_default().tags;
    other_tags.extend(key_tags);
    other_tags.retain(|tag| !tags.contains(tag));

    let record = RetainedDevice {
        kind: parent.kind.name.into(),
        namespace: parent.meta.namespace.to_string(),
        name: parent.meta.name.to_string(),
        ordinal: ordinal(state.name()).unwrap_or(0),
        hostname: hostname.to_ascii_lowercase(),
        tailnet: tailnet.clone(),
        tags,
        other_tags,
        taken_by: None,
    };

    let name =
        labels::record_name(retained::TYPE, &record.hostname, format!("{tailnet} {device} {}", record.namespace));
    let copy = labels::record(retained::TYPE).child(Kind::SECRET, &name);
    Some(Step::Create(view.local_name(&name), copy.with(record.patch()).files(identity_files(state))))
}

/// Whether the Secret is a retained state of the parent's namespace. Another namespace's proxy may have named the
/// device falsely.
fn is_retained_for(secret: &Object, parent: &Object) -> bool {
    RetainedDevice::of(&secret.meta).is_some_and(|record| record.namespace == parent.meta.namespace)
}

/// The hostname in the tailscaled config that one of these Secrets holds.
fn configured_hostname(secrets: &[&Arc<Object>]) -> Option<String> {
    secrets.iter().find_map(|secret| Config::stored_field(&secret.body::<Secret>()?.data, "/Hostname"))
}

/// A retained device that a replica may take.
struct Candidate {
    secret: Cached<Secret>,
    record: RetainedDevice,
}

impl Candidate {
    /// Whether the device has exactly this name on the tailnet, with no number added.
    fn has_name(&self, hostname: &str) -> bool {
        self.secret.state().endpoints.as_ref().is_some_and(|endpoints| endpoints.hostname() == hostname)
    }
}

/// The retained devices that this replica may take, the best first.
fn candidates(view: &View, parent: &Object, desired: &DesiredReplicas, replica: &DesiredReplica) -> Vec<Candidate> {
    let index = Index::Retained(parent.meta.namespace.to_string(), replica.hostname());
    let mut found = Vec::new();
    for secret in view.members_of_kind::<Secret>(&index) {
        let Some(record) = RetainedDevice::of(secret.meta()) else { continue };
        let fits = record.tailnet == desired.access.name
            && Some(record.ordinal) == ordinal(&replica.name)
            && (parent.kind.is_namespaced || record.kind == parent.kind.name);
        if fits && !is_taken_by_another(view, parent, &record) {
            found.push(Candidate { secret, record });
        }
    }

    // `false` sorts first: a device that someone has begun to take, and then one that has its name without a number.
    found.sort_by_key(|candidate| {
        (candidate.record.taken_by.is_none(), !candidate.has_name(&candidate.record.hostname))
    });
    found
}

/// Whether another parent has begun to take the device, and still exists.
fn is_taken_by_another(view: &View, parent: &Object, record: &RetainedDevice) -> bool {
    let Some(uid) = &record.taken_by else { return false };
    *uid != parent.meta.uid && view.parents().any(|other| other.meta.uid == *uid)
}

/// The next steps in giving a retained device to one of the parent's replicas. Nothing else may be made for the parent
/// until this is `None`.
pub fn take_back(view: &View, parent: &Object, desired: &DesiredReplicas) -> Option<Plan> {
    desired.replicas.iter().find_map(|replica| {
        let best = candidates(view, parent, desired, replica).into_iter().next()?;
        give_to_replica(view, parent, replica, best)
    })
}

fn give_to_replica(view: &View, parent: &Object, replica: &DesiredReplica, candidate: Candidate) -> Option<Plan> {
    let Candidate { secret: retained, mut record } = candidate;
    let device = retained.state().device()?;
    if let Some(state_secret) = view.local::<Secret>(&replica.name) {
        return delete_if_restored(&retained, device, &state_secret);
    }

    // While its former parent still has the state, that parent would retain the device a second time.
    let claim = ClaimedDevice::in_state(&retained)?;
    if devices::has_other_copy(view, &record.tailnet, &claim, retained.name()) {
        return Some(
            problem!(
                Progressing,
                "waiting to take over the retained device {}, until its former object is deleted",
                record.hostname
            )
            .into(),
        );
    }

    // Of two parents that ask at once, only one can write this.
    if record.taken_by.as_ref() != Some(&parent.meta.uid) {
        record.taken_by = Some(parent.meta.uid.clone());
        return Some(Plan::of([Step::edit(&retained.object, record.patch())]));
    }

    let empty_state = replica.state_secret.as_ref().unwrap_or(&replica.key_secret);
    let mut state_secret = empty_state.clone().files(identity_files(&retained));
    record_for_heir(view, parent, record).put_on(&mut state_secret);
    let restore = Step::Create(view.local_name(&replica.name), state_secret);
    Some(Plan::of([restore, Step::Delete(retained.object.clone())]))
}

/// The record for the state Secret of a device that is taken back. The device still has the tags that it was left with.
fn record_for_heir(view: &View, parent: &Object, retained: RetainedDevice) -> ParentRecord {
    let RetainedDevice { tailnet, hostname, tags, other_tags, .. } = retained;
    let mut record = lifecycle::parent_record(view, parent);
    served::add_tags(&mut record.usage, &tags, view.settings);
    served::add_tags(&mut record.usage, &other_tags, view.settings);
    ParentRecord { tailnet, hostname, tags, is_taken_back: true, ..record }
}

/// Deletes the retained copy of a device, if an earlier pass restored it to `state_secret` and got no further.
fn delete_if_restored(retained: &Cached<Secret>, device: &DeviceId, state_secret: &Secret) -> Option<Plan> {
    if state_secret.state().device() != Some(device) || retained.meta().is_deleting() {
        return None;
    }
    Some(Plan::of([Step::Delete(retained.object.clone())]))
}

/// Whether a lone replica became `name-1` beside a device that has since been retained. It then starts over with that.
pub fn must_start_over(view: &View, parent: &Object, desired: &DesiredReplicas) -> bool {
    let [replica] = &desired.replicas[..] else { return false };
    let wanted = replica.hostname();
    if !candidates(view, parent, desired, replica).iter().any(|candidate| candidate.has_name(&wanted)) {
        return false;
    }
    view.local::<Secret>(&replica.name).is_some_and(|secret| hostname::number(secret.state(), &wanted).is_some())
}
