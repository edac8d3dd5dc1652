//! Takes away a replica that is no longer wanted: first its Pod stops, then its device goes or is retained, then its Secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailkeeper_engine::{Cached, Check, Kind, Object};
use tailkeeper_tailscale::api::DeviceId;

use super::key::KeyRecord;
use super::{ClaimedDevice, DesiredReplicas, ReplicaPlan, devices, retain};
use crate::apply::{Confirmation, Plan, Step};
use crate::base::{Problem, ordinal, warning};
use crate::cache::{Index, ObjectExt, Secret, StatefulSet, View};
use crate::policy::lifecycle;
use crate::tailnet::{Access, Cleanup};

/// The surplus children that must not simply be deleted.
pub struct Leaving {
    /// The replicas whose Pods have yet to stop.
    running: Vec<String>,
    /// Whether the last Pods are on their way out, and need all that they had until they are gone.
    is_winding_down: bool,
    /// Whether every unwanted replica is gone.
    pub is_empty: bool,
}

impl Leaving {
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
    /// `surplus` are the parent's children that it no longer wants. `unedited` confirms that.
    pub fn retire(&mut self, desired: Option<&DesiredReplicas>, surplus: &[&Arc<Object>], unedited: &Check) -> Leaving {
        let (Self { best_effort: plan, tracker, .. }, mut running) = (self, Vec::new());
        let (view, parent) = (tracker.view, tracker.parent);
        let wanted: BTreeSet<&str> =
            desired.iter().flat_map(|desired| &desired.replicas).map(|r| r.name.as_str()).collect();
        let pods = view.members(&Index::Pods(parent.subject())).iter().map(|pod| pod.meta.name.to_string());
        let mut unwanted: BTreeMap<String, Vec<&Arc<Object>>> =
            pods.chain(tracker.record.devices.keys().cloned()).map(|name| (name, Vec::new())).collect();
        for secret in surplus.iter().filter(|child| child.kind == Kind::SECRET) {
            replica_of(parent, secret)
                .into_iter()
                .for_each(|replica| unwanted.entry(replica).or_default().push(secret));
        }
        unwanted.retain(|replica, _| !wanted.contains(replica.as_str()));

        let in_use: BTreeSet<DeviceId> = wanted.iter().filter_map(|replica| tracker.device(replica).cloned()).collect();
        for (replica, secrets) in unwanted {
            if !has_stopped(view, &replica) {
                running.push(replica);
                continue;
            }
            let tailnet = &tracker.record.tailnet;
            let states =
                secrets.iter().filter_map(|it| Cached::<Secret>::of(it)).filter(|it| it.state().device().is_some());
            let (kept, states): (Vec<_>, Vec<_>) =
                states.partition(|_| parent.meta.is_deleting() && lifecycle::retains(parent));
            let device = |state: &Cached<Secret>| state.state().device().cloned();
            let mut ids =
                BTreeSet::from_iter(states.iter().filter_map(device).chain(tracker.device(&replica).cloned()));
            ids.retain(|id| {
                let is_kept = kept.iter().any(|state| state.state().device() == Some(id));
                !(is_kept || in_use.contains(id) || tracker.is_deleted(id))
            });
            let mut devices = Vec::from_iter(ids.iter().map(|id| tracker.claim(&replica, id)));
            devices.retain(|device| devices::may_delete(view, tailnet, device, &replica));
            let confirmation =
                Confirmation::of(unedited.clone()).and([Check::absent(Kind::POD, view.local_name(&replica))]);
            let mut steps =
                Vec::from_iter(kept.iter().filter_map(|state| retain::keep(view, parent, tailnet, state, &secrets)));
            let is_done = match Cleanup::on(view, tailnet, [parent]) {
                Cleanup::Proceed(access) => {
                    steps.extend(release(&access, &devices, &secrets, &confirmation));
                    devices.is_empty()
                }
                Cleanup::Wait(problem) if !devices.is_empty() => {
                    plan.absorb(Plan { problem: Some(problem), ..Plan::after(Cleanup::RECHECK) });
                    continue;
                }
                Cleanup::Wait(why) | Cleanup::Abandon(why) => {
                    steps.extend(devices.iter().map(|it| left_behind(parent, &it.id, &why)));
                    true
                }
            };
            if is_done {
                tracker.record.devices.remove(&replica);
            }
            // A device's deletion makes the checks itself. The state Secret goes last.
            let checks = (is_done && !steps.is_empty()).then(|| confirmation.steps()).into_iter().flatten();
            let deletions = secrets.iter().rev().filter(|secret| !secret.meta.is_deleting());
            plan.add(checks.chain(steps).chain(deletions.map(|secret| Step::Delete((*secret).clone()))));
        }

        let has_workload = surplus.iter().any(|child| child.kind.is_workload());
        let is_winding_down = desired.is_none() && (has_workload || !running.is_empty());
        let is_empty = running.is_empty() && tracker.record.devices.keys().all(|it| wanted.contains(it.as_str()));
        Leaving { is_winding_down, is_empty, running }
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
fn release(
    access: &Access,
    devices: &[ClaimedDevice],
    secrets: &[&Arc<Object>],
    confirmation: &Confirmation,
) -> Vec<Step> {
    let keys = Vec::from_iter(secrets.iter().filter_map(|secret| KeyRecord::of(&secret.meta)));
    let mut steps =
        Vec::from_iter(devices.iter().map(|device| devices::delete(access, device.clone(), confirmation.clone())));
    steps.extend(keys.iter().map(|record| devices::revoke_key(access, &record.id)));
    let states = secrets.iter().filter_map(|secret| secret.body::<Secret>()).filter(|_| !keys.is_empty());
    steps.extend(states.filter_map(|state| devices::delete_unrecorded(access, &state, confirmation.clone())));
    steps
}

fn left_behind(parent: &Arc<Object>, device: &DeviceId, why: &Problem) -> Step {
    let message = format_args!("device {device} is left on its tailnet; delete it in the admin console. {why}");
    Step::Warn(parent.clone(), warning("DeviceLeftBehind", message))
}
