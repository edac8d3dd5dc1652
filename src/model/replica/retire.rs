//! Takes away a replica that is no longer wanted: first its Pod stops, then its device goes, then its Secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailkeeper_tailscale::api::DeviceId;

use super::ReplicaPlan;
use super::devices;
use super::key::KeyRecord;
use super::ordinal;
use crate::model::converge::confirm_unedited;
use crate::model::tailnet::access::Cleanup;
use crate::model::*;

/// The surplus children that must not simply be deleted.
pub struct Retained {
    /// The replicas whose Pods have yet to stop.
    running: Vec<String>,
    /// Whether the last Pods are on their way out, and need all that they had until they are gone.
    is_winding_down: bool,
    /// Whether every unwanted replica is gone.
    pub is_empty: bool,
}

impl Retained {
    pub fn holds(&self, child: &Object) -> bool {
        let serves = |replica: &String| {
            child.meta.name.strip_prefix(replica.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        child.kind == Kind::SECRET
            || (!child.kind.is_workload() && (self.is_winding_down || self.running.iter().any(serves)))
    }

    /// A Secret with our labels and no replica's name is someone's copy, not ours to delete.
    pub fn ignores(&self, parent: &Object, child: &Object) -> bool {
        child.kind == Kind::SECRET && replica_of(parent, child).is_none()
    }
}

fn replica_of(parent: &Object, secret: &Object) -> Option<String> {
    let name = &secret.meta.name;
    let by_kind = (parent.devices()?.replica_with_key_in)(&parent.meta.name, name);
    let by_name = || Some(name.strip_suffix("-config").unwrap_or(name).to_owned()).filter(|it| ordinal(it).is_some());
    by_kind.or_else(by_name)
}

impl ReplicaPlan<'_> {
    /// `surplus` are the parent's children that it no longer wants.
    pub fn retire(&mut self, desired: Option<&DesiredReplicas>, surplus: &[&Arc<Object>]) -> Retained {
        let (Self { best_effort: plan, tracker, .. }, mut running) = (self, Vec::new());
        let (view, parent) = (tracker.view, tracker.parent);
        let wanted: BTreeSet<&str> =
            desired.iter().flat_map(|desired| &desired.replicas).map(|r| r.name.as_str()).collect();
        let pods = view.members(&Index::Pods(parent.subject())).iter().map(|pod| pod.meta.name.to_string());
        let mut leaving: BTreeMap<String, Vec<&Arc<Object>>> =
            pods.chain(tracker.record.devices.keys().cloned()).map(|name| (name, Vec::new())).collect();
        for secret in surplus.iter().filter(|child| child.kind == Kind::SECRET) {
            replica_of(parent, secret).into_iter().for_each(|replica| leaving.entry(replica).or_default().push(secret));
        }
        leaving.retain(|replica, _| !wanted.contains(replica.as_str()));

        let in_use: BTreeSet<DeviceId> = wanted.iter().filter_map(|replica| tracker.device(replica).cloned()).collect();
        for (replica, secrets) in leaving {
            if !has_stopped(view, &replica) {
                running.push(replica);
                continue;
            }
            let recorded = secrets.iter().filter_map(|secret| secret.body::<Secret>()?.state().device().cloned());
            let devices = recorded.chain(tracker.device(&replica).cloned());
            let devices: BTreeSet<_> = devices.filter(|id| !in_use.contains(id) && !tracker.is_deleted(id)).collect();
            let (steps, is_abandoned) = match Cleanup::on(view, &tracker.record.tailnet, [parent]) {
                Cleanup::Proceed(access) => (release(&access, &devices, &secrets), false),
                Cleanup::Wait(problem) if !devices.is_empty() => {
                    plan.absorb(Plan { problem: Some(problem), ..Plan::after(Cleanup::RECHECK) });
                    continue;
                }
                Cleanup::Wait(why) | Cleanup::Abandon(why) => {
                    (devices.iter().map(|it| left_behind(parent, it, &why)).collect(), true)
                }
            };
            if is_abandoned || devices.is_empty() {
                tracker.record.devices.remove(&replica);
            }
            let checks = [confirm_unedited(parent), Step::confirm_absent(Kind::POD, view.local_name(&replica))];
            let checks = (!steps.is_empty()).then_some(checks).into_iter().flatten();
            let deletions = secrets
                .iter()
                .filter(|secret| !secret.meta.is_deleting())
                .map(|secret| Step::Delete((*secret).clone()));
            plan.add(checks.chain(steps).chain(deletions));
        }

        let has_workload = surplus.iter().any(|child| child.kind.is_workload());
        let is_winding_down = desired.is_none() && (has_workload || !running.is_empty());
        let is_empty = running.is_empty() && tracker.record.devices.keys().all(|it| wanted.contains(it.as_str()));
        Retained { is_winding_down, is_empty, running }
    }
}

/// Whether the replica has no Pod, and is not about to get one.
fn has_stopped(view: &View, replica: &str) -> bool {
    let workload = replica.rsplit_once('-').and_then(|(name, _)| view.local::<StatefulSet>(name));
    let may_return = workload.is_some_and(|workload| {
        let meta = workload.meta();
        let is_wanted = ordinal(replica).is_some_and(|ordinal| ordinal < workload.spec.replicas);
        is_wanted || meta.is_deleting() || workload.status.observed_generation < meta.generation
    });
    !may_return && view.object(Kind::POD, &view.local_name(replica)).is_none()
}

/// What gives a stopped replica's devices and unspent keys back.
fn release(access: &Access, devices: &BTreeSet<DeviceId>, secrets: &[&Arc<Object>]) -> Vec<Step> {
    let keys = Vec::from_iter(secrets.iter().filter_map(|secret| KeyRecord::of(&secret.meta)));
    let mut steps = Vec::from_iter(devices.iter().map(|device| devices::delete(access, device)));
    steps.extend(keys.iter().map(|record| devices::revoke_key(access, &record.id)));
    let states = secrets.iter().filter_map(|secret| secret.body::<Secret>()).filter(|_| !keys.is_empty());
    steps.extend(states.filter_map(|state| devices::delete_unrecorded(access, &state)));
    steps
}

fn left_behind(parent: &Arc<Object>, device: &DeviceId, why: &Problem) -> Step {
    let message = format_args!("device {device} is left on its tailnet; delete it in the admin console. {why}");
    Step::Warn(parent.clone(), warning("DeviceLeftBehind", message))
}
