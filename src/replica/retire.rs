//! Removes a replica that is no longer wanted: first its Pod stops, then its device is deleted or retained, and last
//! its Secrets are deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Volume;
use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Check, Kind, Object};
use tailkeeper_tailscale::api::DeviceId;

use super::desired::DesiredReplicas;
use super::key::KeyRecord;
use super::plan::ReplicaPlan;
use super::proof::ClaimedDevice;
use super::tracker::DeviceTracker;
use super::{devices, retain, stray};
use crate::apply::{Confirmation, Plan, Step};
use crate::base::{Problem, ordinal, warning};
use crate::cache::{Body, Index, ObjectExt, Secret, StatefulSet, View};
use crate::policy::lifecycle;
use crate::records::Record;
use crate::tailnet::{Access, Cleanup};

/// How far the removal of a parent's unwanted replicas has come.
pub struct Retirement {
    /// The unwanted replicas whose Pods have yet to stop.
    running: Vec<String>,
    /// Whether the parent's last Pods are terminating. They need all that they had until they are gone.
    is_shutting_down: bool,
    /// Whether no unwanted replica has a Pod or a recorded device any longer.
    pub is_complete: bool,
}

impl Retirement {
    /// Whether this surplus child must not be pruned now.
    pub fn protects(&self, child: &Object) -> bool {
        // Only `ReplicaPlan::retire` deletes a Secret, after its device.
        if child.kind == Kind::SECRET {
            return true;
        }
        // Deleting the workload is what stops the Pods.
        if child.kind.is_workload() {
            return false;
        }
        self.is_shutting_down || self.running.iter().any(|replica| is_named_after(child, replica))
    }
}

fn is_named_after(child: &Object, replica: &str) -> bool {
    child.meta.name.strip_prefix(replica).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

/// Whether the child is a Secret with our labels and no replica's name. That is someone's copy, and not ours to delete.
pub fn is_copied_secret(parent: &Object, child: &Object) -> bool {
    child.kind == Kind::SECRET && replica_of(parent, child).is_none()
}

/// The replica that a Secret belongs to, going by its name.
fn replica_of(parent: &Object, secret: &Object) -> Option<String> {
    let name = &secret.meta.name;
    if let Some(replica) = (parent.devices()?.replica_with_key_in)(&parent.meta.name, name) {
        return Some(replica);
    }
    let replica = name.strip_suffix("-config").unwrap_or(name);
    if ordinal(replica).is_some() { Some(replica.to_owned()) } else { None }
}

/// A replica that is no longer wanted, and of which a Pod, a recorded device or a Secret is left.
struct UnwantedReplica<'a> {
    name: String,
    /// In order of name, so the state Secret is first.
    secrets: Vec<&'a Arc<Object>>,
}

impl ReplicaPlan<'_> {
    /// Plans the removal of each unwanted replica whose Pod has stopped.
    ///
    /// `surplus` are the children that the parent no longer wants. `unedited` confirms that it still does not.
    pub fn retire(
        &mut self,
        desired: Option<&DesiredReplicas>,
        surplus: &[&Arc<Object>],
        unedited: &Check,
    ) -> Retirement {
        let wanted: BTreeSet<&str> = match desired {
            Some(desired) => desired.replicas.iter().map(|replica| replica.name.as_str()).collect(),
            None => BTreeSet::new(),
        };
        let devices_in_use: BTreeSet<DeviceId> =
            wanted.iter().filter_map(|replica| self.tracker.device(replica).cloned()).collect();

        let mut running = Vec::new();
        for replica in unwanted_replicas(&self.tracker, &wanted, surplus) {
            if has_stopped(self.tracker.view, &replica.name) {
                self.remove_stopped(&replica, &devices_in_use, unedited);
            } else {
                running.push(replica.name);
            }
        }

        let has_surplus_workload = surplus.iter().any(|child| child.kind.is_workload());
        let has_unwanted_device = self.tracker.record.devices.keys().any(|replica| !wanted.contains(replica.as_str()));
        Retirement {
            is_shutting_down: desired.is_none() && (has_surplus_workload || !running.is_empty()),
            is_complete: running.is_empty() && !has_unwanted_device,
            running,
        }
    }

    /// Plans one sequence: retain or delete the replica's devices, and then delete its Secrets.
    fn remove_stopped(&mut self, replica: &UnwantedReplica, devices_in_use: &BTreeSet<DeviceId>, unedited: &Check) {
        let view = self.tracker.view;
        let parent = self.tracker.parent;
        let no_pod = Check::absent(Kind::POD, view.local_name(&replica.name));
        let confirmation = Confirmation::of(unedited.clone()).and([no_pod]);

        let to_delete = replica.devices_to_delete(&self.tracker, devices_in_use);
        let mut steps = replica.retain_devices(&self.tracker);
        let is_deleting_devices = match Cleanup::on(view, &self.tracker.record.tailnet, [parent]) {
            Cleanup::Proceed(access) => {
                steps.extend(replica.clean_up_tailnet(&access, &to_delete, &confirmation));
                !to_delete.is_empty()
            }
            Cleanup::Wait(problem) if !to_delete.is_empty() => {
                self.independent.absorb(Plan { problem: Some(problem), ..Plan::after(Cleanup::RECHECK) });
                return;
            }
            Cleanup::Wait(why) | Cleanup::Abandon(why) => {
                steps.extend(to_delete.iter().map(|device| left_behind_warning(parent, &device.id, &why)));
                false
            }
        };

        let mut sequence = Vec::new();
        // A device that is being deleted stays in the record until a later pass sees that it is gone, and its deletion
        // asks for the confirmation itself.
        if !is_deleting_devices {
            self.tracker.record.devices.remove(&replica.name);
            if !steps.is_empty() {
                sequence.extend(confirmation.steps());
            }
        }
        sequence.extend(steps);
        sequence.extend(replica.delete_secrets(view, parent));
        self.independent.add(sequence);
    }
}

/// Every replica that has a Pod, a recorded device or a surplus Secret, and is not `wanted`. In order of name.
fn unwanted_replicas<'a>(
    tracker: &DeviceTracker,
    wanted: &BTreeSet<&str>,
    surplus: &[&'a Arc<Object>],
) -> Vec<UnwantedReplica<'a>> {
    let mut secrets_by_replica: BTreeMap<String, Vec<&Arc<Object>>> = BTreeMap::new();
    for pod in tracker.view.members(&Index::Pods(tracker.parent.subject())) {
        secrets_by_replica.insert(pod.meta.name.to_string(), Vec::new());
    }
    for replica in tracker.record.devices.keys() {
        secrets_by_replica.insert(replica.clone(), Vec::new());
    }
    for &child in surplus {
        if child.kind == Kind::SECRET
            && let Some(replica) = replica_of(tracker.parent, child)
        {
            secrets_by_replica.entry(replica).or_default().push(child);
        }
    }

    secrets_by_replica.retain(|replica, _| !wanted.contains(replica.as_str()));
    secrets_by_replica.into_iter().map(|(name, secrets)| UnwantedReplica { name, secrets }).collect()
}

/// Whether the replica has no Pod, and is not about to get one.
fn has_stopped(view: &View, replica: &str) -> bool {
    !may_get_new_pod(view, replica) && view.object(Kind::POD, &view.local_name(replica)).is_none()
}

/// Whether the replica's StatefulSet may yet create its Pod.
fn may_get_new_pod(view: &View, replica: &str) -> bool {
    let Some((workload_name, _)) = replica.rsplit_once('-') else { return false };
    let Some(workload) = view.local::<StatefulSet>(workload_name) else { return false };

    let is_within_scale = ordinal(replica).is_some_and(|ordinal| ordinal < workload.spec.replicas);
    let is_controller_behind = workload.status.observed_generation < workload.meta().generation;
    is_within_scale || workload.meta().is_deleting() || is_controller_behind
}

/// Only the deletion of the parent retains devices. A scale-down deletes them, whatever the deletion policy.
fn retains_devices(parent: &Object) -> bool {
    parent.meta.is_deleting() && lifecycle::retains(parent)
}

impl UnwantedReplica<'_> {
    fn decoded_secrets(&self) -> impl Iterator<Item = Cached<Secret>> {
        self.secrets.iter().filter_map(|secret| Cached::<Secret>::of(secret))
    }

    /// The devices that the replica's Secrets or the record name, less those that must stay or are deleted already.
    fn devices_to_delete(&self, tracker: &DeviceTracker, in_use: &BTreeSet<DeviceId>) -> Vec<ClaimedDevice> {
        let in_secrets: BTreeSet<DeviceId> =
            self.decoded_secrets().filter_map(|secret| secret.state().device().cloned()).collect();
        let mut candidates = in_secrets.clone();
        if let Some(recorded) = tracker.device(&self.name) {
            candidates.insert(recorded.clone());
        }

        let mut to_delete = Vec::new();
        for id in &candidates {
            // A device whose state is lost cannot be retained.
            let is_retained = retains_devices(tracker.parent) && in_secrets.contains(id);
            if is_retained || in_use.contains(id) || tracker.is_deleted(id) {
                continue;
            }
            let device = tracker.device_with_proof(&self.name, id);
            if devices::may_delete(tracker.view, &tracker.record.tailnet, &device, &self.name) {
                to_delete.push(device);
            }
        }
        to_delete
    }

    /// The steps that copy each device's state to a Secret that outlasts the parent, if the parent retains devices.
    fn retain_devices(&self, tracker: &DeviceTracker) -> Vec<Step> {
        let DeviceTracker { view, parent, record } = tracker;
        if !retains_devices(parent) {
            return Vec::new();
        }
        self.decoded_secrets()
            .filter_map(|secret| retain::copy_state(view, parent, &record.tailnet, &secret, &self.secrets))
            .collect()
    }

    /// The steps that delete these devices, and revoke the auth keys that the replica's Secrets still hold.
    fn clean_up_tailnet(&self, access: &Access, to_delete: &[ClaimedDevice], confirmation: &Confirmation) -> Vec<Step> {
        let mut steps = Vec::new();
        for device in to_delete {
            steps.push(devices::delete(access, device.clone(), confirmation.clone()));
        }

        let keys: Vec<KeyRecord> = self.secrets.iter().filter_map(|secret| KeyRecord::of(&secret.meta)).collect();
        if keys.is_empty() {
            return steps;
        }
        for key in &keys {
            steps.push(stray::revoke_key(access, &key.id));
        }
        // The proxy may have spent a key on a login that it then failed to store.
        for secret in self.decoded_secrets() {
            if let Some(delete) = devices::delete_unrecorded(access, &secret, confirmation.clone()) {
                steps.push(delete);
            }
        }
        steps
    }

    /// The steps that delete the replica's Secrets. The state Secret goes last.
    ///
    /// One that another Pod mounts is only emptied. Without it, that Pod could not start again after its Node's reboot.
    fn delete_secrets(&self, view: &View, parent: &Object) -> Vec<Step> {
        let mut steps = Vec::new();
        for &secret in self.secrets.iter().rev().filter(|secret| !secret.meta.is_deleting()) {
            if !is_mounted_by_group(view, parent, secret) {
                steps.push(Step::Delete(secret.clone()));
            } else if secret.body::<Secret>().is_some_and(|secret| !secret.is_empty()) {
                let emptied = json!({ "metadata": { "annotations": { KeyRecord::KEY: null } }, "data": null });
                steps.push(Step::edit(secret, emptied));
            }
        }
        steps
    }
}

/// Whether a Pod of a group mounts the Secret. A group's Pods outlast a scale-down, and other kinds' are replaced.
fn is_mounted_by_group(view: &View, parent: &Object, secret: &Object) -> bool {
    if parent.kind != ProxyGroup::KIND || parent.meta.is_deleting() {
        return false;
    }
    view.members(&Index::Pods(parent.subject())).iter().any(|pod| {
        let volumes: Vec<Volume> = pod.field(&["spec", "volumes"]);
        let mut mounted = volumes.iter().filter_map(|volume| volume.secret.as_ref()?.secret_name.as_deref());
        mounted.any(|name| name == secret.meta.name)
    })
}

fn left_behind_warning(parent: &Arc<Object>, device: &DeviceId, why: &Problem) -> Step {
    let message = format_args!("device {device} is left on its tailnet; delete it in the admin console. {why}");
    Step::Warn(parent.clone(), warning("DeviceLeftBehind", message))
}
