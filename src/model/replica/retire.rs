//! Takes away a replica that is no longer wanted: first its Pod stops, then its device goes, then its Secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailkeeper_tailscale::api::DeviceId;

use super::devices::{self, DeviceTracker};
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
    is_empty: bool,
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

    /// Whether every unwanted replica is gone.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }
}

fn replica_of(parent: &Object, secret: &Object) -> Option<String> {
    let name = &secret.meta.name;
    let by_kind = (parent.devices()?.replica_with_key_in)(&parent.meta.name, name);
    let by_name = || Some(name.strip_suffix("-config").unwrap_or(name).to_owned()).filter(|it| ordinal(it).is_some());
    by_kind.or_else(by_name)
}

pub fn plan(
    view: &View,
    parent: &Arc<Object>,
    desired: Option<&DesiredReplicas>,
    surplus: &[&Arc<Object>],
    tracker: &mut DeviceTracker,
    plan: &mut Plan,
) -> Retained {
    let wanted: BTreeSet<&str> =
        desired.iter().flat_map(|desired| &desired.replicas).map(|r| r.name.as_str()).collect();
    let pods = view.members(&Index::Pods(parent.subject())).iter().map(|pod| pod.meta.name.to_string());
    let mut leaving: BTreeMap<String, Vec<&Arc<Object>>> =
        pods.chain(tracker.record.devices.keys().cloned()).map(|name| (name, Vec::new())).collect();
    for secret in surplus.iter().filter(|child| child.kind == Kind::SECRET) {
        replica_of(parent, secret).into_iter().for_each(|replica| leaving.entry(replica).or_default().push(secret));
    }
    leaving.retain(|replica, _| !wanted.contains(replica.as_str()));

    let is_empty = leaving.is_empty();
    let (stopped, running): (Vec<_>, Vec<_>) = leaving.into_iter().partition(|(replica, _)| has_stopped(view, replica));
    let in_use: BTreeSet<DeviceId> = wanted.iter().filter_map(|replica| tracker.device(replica).cloned()).collect();
    for (replica, secrets) in stopped {
        let recorded = secrets.iter().filter_map(|secret| secret.body::<Secret>()?.state().device().cloned());
        let devices = recorded.chain(tracker.device(&replica).cloned());
        let devices: BTreeSet<_> = devices.filter(|id| !in_use.contains(id) && !tracker.is_deleted(id)).collect();
        let Some(release) = release(view, parent, &tracker.record.tailnet, &devices, &secrets, plan) else { continue };
        if release.is_abandonment || devices.is_empty() {
            tracker.record.devices.remove(&replica);
        }
        let is_final = !release.steps.is_empty();
        let checks = [confirm_unedited(parent), Step::confirm_absent(Kind::POD, view.local_name(&replica))]
            .into_iter()
            .filter(|_| is_final);
        let deletions =
            secrets.iter().filter(|secret| !secret.meta.is_deleting()).map(|secret| Step::Delete((*secret).clone()));
        plan.add(checks.chain(release.steps).chain(deletions));
    }

    let has_workload = surplus.iter().any(|child| child.kind.is_workload());
    Retained {
        is_winding_down: desired.is_none() && (has_workload || !running.is_empty()),
        is_empty: is_empty
            || (running.is_empty() && tracker.record.devices.keys().all(|r| wanted.contains(r.as_str()))),
        running: running.into_iter().map(|(replica, _)| replica).collect(),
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

struct Release {
    steps: Vec<Step>,
    /// Whether the devices are left on the tailnet.
    is_abandonment: bool,
}

/// What gives a stopped replica's devices and unspent keys back; `None` while the tailnet is worth waiting for.
fn release(
    view: &View,
    parent: &Arc<Object>,
    tailnet: &TailnetName,
    devices: &BTreeSet<DeviceId>,
    secrets: &[&Arc<Object>],
    plan: &mut Plan,
) -> Option<Release> {
    let problem = match Cleanup::on(view, tailnet, [parent]) {
        Cleanup::Proceed(access) => {
            let keys = secrets.iter().filter_map(|secret| KeyRecord::of(&secret.meta));
            let deletions = devices.iter().map(|device| devices::delete(&access, device));
            let mut steps: Vec<_> =
                deletions.chain(keys.map(|record| devices::revoke_key(&access, &record.id))).collect();
            if secrets.iter().any(|secret| KeyRecord::of(&secret.meta).is_some()) {
                let states = secrets.iter().filter_map(|secret| secret.body::<Secret>());
                steps.extend(states.filter_map(|state| devices::delete_unrecorded(&access, &state)));
            }
            return Some(Release { steps, is_abandonment: false });
        }
        Cleanup::Wait(problem) if !devices.is_empty() => {
            plan.recheck_within(Cleanup::RECHECK);
            plan.problem.get_or_insert(problem);
            return None;
        }
        Cleanup::Wait(problem) | Cleanup::Abandon(problem) => problem,
    };
    let warn = |device| {
        let message = format_args!("device {device} is left on its tailnet; delete it in the admin console. {problem}");
        Step::Warn(parent.clone(), warning("DeviceLeftBehind", message))
    };
    Some(Release { steps: devices.iter().map(warn).collect(), is_abandonment: true })
}
