//! Keeps a deleted parent's devices, and gives each back to the next replica of that namespace and hostname.

use std::sync::Arc;

use tailkeeper_engine::{Cached, Kind, Object};
use tailkeeper_tailscale::proxy::{Config, REISSUE_KEY};

use super::devices::secrets_naming;
use super::{ClaimedDevice, DesiredReplica, DesiredReplicas, hostname};
use crate::apply::{Plan, Step};
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::base::{TailnetName, labels, ordinal, problem};
use crate::cache::{Index, Secret, View};
use crate::policy::lifecycle;
use crate::records::parent::ParentRecord;
use crate::records::retained::{self, RetainedDevice};

/// What it served, Funnel included, is no part of its identity.
fn identity(state: &Secret) -> impl Iterator<Item = (&str, &[u8])> {
    let is_kept =
        |key: &&str| !key.starts_with("_serve") && ![STANDALONE_SERVE_FILE, REISSUE_KEY, "pod_uid"].contains(key);
    state.data.keys().filter(is_kept).filter_map(|key| Some((key, state.data.get(key)?)))
}

/// Copies a stopped replica's state to a Secret that is no child. `secrets` are all that the replica has.
pub fn keep(
    view: &View,
    parent: &Object,
    tailnet: &TailnetName,
    state: &Cached<Secret>,
    secrets: &[&Arc<Object>],
) -> Option<Step> {
    let device = state.state().device()?;
    // Another namespace's proxy may have named the device falsely.
    let is_copy =
        |it: &Arc<Object>| RetainedDevice::of(&it.meta).is_some_and(|it| it.namespace == parent.meta.namespace);
    if secrets_naming(view, tailnet, device, state.name()).any(is_copy) {
        return None;
    }
    let (recorded, tags) = ParentRecord::of(state.meta()).map(|record| (record.hostname, record.tags)).unzip();
    let configured =
        || secrets.iter().find_map(|it| Config::stored_field::<String>(&it.body::<Secret>()?.data, "/Hostname"));
    let record = RetainedDevice {
        kind: parent.kind.name.into(),
        namespace: parent.meta.namespace.to_string(),
        name: parent.meta.name.to_string(),
        ordinal: ordinal(state.name()).unwrap_or(0),
        hostname: recorded.or_else(configured).unwrap_or_else(|| state.name().into()).to_ascii_lowercase(),
        tailnet: tailnet.clone(),
        tags: tags.unwrap_or_default(),
        taken_by: None,
    };
    let name =
        labels::record_name(retained::TYPE, &record.hostname, format!("{tailnet} {device} {}", record.namespace));
    let copy = labels::record(retained::TYPE).child(Kind::SECRET, &name).with(record.patch()).files(identity(state));
    Some(Step::Create(view.local_name(&name), copy))
}

/// The retained devices that this replica may have, the best first.
fn on_offer(
    view: &View,
    parent: &Object,
    desired: &DesiredReplicas,
    replica: &DesiredReplica,
) -> Vec<(Cached<Secret>, RetainedDevice)> {
    let is_free = |uid: &String| *uid == parent.meta.uid || view.parents().all(|other| other.meta.uid != *uid);
    let fits = |record: &RetainedDevice| {
        record.tailnet == desired.access.name
            && Some(record.ordinal) == ordinal(&replica.name)
            && (parent.kind.is_namespaced || record.kind == parent.kind.name)
            && record.taken_by.as_ref().is_none_or(is_free)
    };
    let secrets =
        view.members_of_kind::<Secret>(&Index::Retained(parent.meta.namespace.to_string(), replica.hostname()));
    let mut found =
        Vec::from_iter(secrets.filter_map(|it| Some((it.clone(), RetainedDevice::of(it.meta()).filter(fits)?))));
    found.sort_by_key(|(secret, record)| (record.taken_by.is_none(), !has_name(secret, &record.hostname)));
    found
}

fn has_name(state: &Secret, hostname: &str) -> bool {
    state.state().endpoints.as_ref().is_some_and(|endpoints| endpoints.hostname() == hostname)
}

/// What must come before anything else is made for the parent, while a device is on its way back.
pub fn take_back(view: &View, parent: &Object, desired: &DesiredReplicas) -> Option<Plan> {
    desired.replicas.iter().find_map(|replica| {
        let (secret, mut record) = on_offer(view, parent, desired, replica).into_iter().next()?;
        let (device, deletion) = (secret.state().device()?, Step::Delete(secret.object.clone()));
        if let Some(state) = view.local::<Secret>(&replica.name) {
            return (state.state().device() == Some(device) && !secret.meta().is_deleting())
                .then(|| Plan::of([deletion]));
        }
        // Until its former parent has let go, that would retain it a second time.
        let claim = ClaimedDevice::in_state(&secret)?;
        if secrets_naming(view, &record.tailnet, device, secret.name()).any(|other| claim.shares_key_with(other)) {
            return Some(problem!(Progressing, "waiting for the deletion that retains {}", record.hostname).into());
        }
        // Of two that ask at once, only one can write this.
        if record.taken_by.replace(parent.meta.uid.clone()).as_ref() != Some(&parent.meta.uid) {
            return Some(Plan::of([Step::edit(&secret.object, record.patch())]));
        }
        let mut state = replica.state_secret.as_ref().unwrap_or(&replica.key_secret).clone().files(identity(&secret));
        let RetainedDevice { tailnet, hostname, tags, .. } = record;
        ParentRecord { tailnet, hostname, tags, ..lifecycle::parent_record(view, parent) }.put_on(&mut state);
        Some(Plan::of([Step::Create(view.local_name(&replica.name), state), deletion]))
    })
}

/// Whether a lone replica became `name-1` beside a device that has since been retained. It then starts over with that.
pub fn must_start_over(view: &View, parent: &Object, desired: &DesiredReplicas) -> bool {
    let [replica] = &desired.replicas[..] else { return false };
    let wanted = replica.hostname();
    let is_numbered = |state: Cached<Secret>| hostname::number(state.state(), &wanted).is_some();
    on_offer(view, parent, desired, replica).iter().any(|(secret, _)| has_name(secret, &wanted))
        && view.local::<Secret>(&replica.name).is_some_and(is_numbered)
}
