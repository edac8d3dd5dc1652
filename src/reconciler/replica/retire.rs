//! Takes away a replica that is no longer wanted: first its Pod stops, then its device goes, then its Secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::devices::{self, Books};
use super::key::Record;
use super::{Fleet, ordinal};
use crate::cache::{Index, Object, Secret, StatefulSet, View};
use crate::cluster::Kind;
use crate::reconciler::child::is_workload;
use crate::reconciler::plan::Expected;
use crate::reconciler::{Plan, Step, recorder};
use crate::tailnet::DeviceId;
use crate::tailnets::{Cleanup, TailnetName};
use crate::work::Subject;
use crate::writer::Notice;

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
        child.kind == Kind::Secret
            || (!is_workload(child.kind) && (self.is_winding_down || self.running.iter().any(serves)))
    }

    /// A Secret with our labels and no replica's name is someone's copy, not ours to delete.
    pub fn ignores(&self, child: &Object) -> bool {
        child.kind == Kind::Secret && replica_of(child).is_none()
    }

    /// Whether every unwanted replica is gone.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }
}

fn replica_of(secret: &Object) -> Option<String> {
    let name = &secret.meta.name;
    if let Some(Subject::Parent(Kind::Recorder, owner)) = &secret.owner
        && let Some(replica) = recorder::replica_with_key_in(&owner.name, name)
    {
        return Some(replica);
    }
    Some(name.strip_suffix("-config").unwrap_or(name).to_owned()).filter(|replica| ordinal(replica).is_some())
}

pub fn plan(
    view: &View,
    parent: &Arc<Object>,
    fleet: Option<&Fleet>,
    surplus: &[&Arc<Object>],
    books: &mut Books,
    plan: &mut Plan,
) -> Retained {
    let wanted: BTreeSet<&str> = fleet.iter().flat_map(|fleet| &fleet.replicas).map(|r| r.name.as_str()).collect();
    let pods = view.members(&Index::Pods(parent.subject())).iter().map(|pod| pod.meta.name.to_string());
    let mut leaving: BTreeMap<String, Vec<&Arc<Object>>> =
        pods.chain(books.ledger.devices.keys().cloned()).map(|name| (name, Vec::new())).collect();
    for secret in surplus.iter().filter(|child| child.kind == Kind::Secret) {
        replica_of(secret).into_iter().for_each(|replica| leaving.entry(replica).or_default().push(secret));
    }
    leaving.retain(|replica, _| !wanted.contains(replica.as_str()));

    let is_empty = leaving.is_empty();
    let (stopped, running): (Vec<_>, Vec<_>) = leaving.into_iter().partition(|(replica, _)| has_stopped(view, replica));
    let in_use: BTreeSet<DeviceId> = wanted.iter().filter_map(|replica| books.device(replica).cloned()).collect();
    for (replica, secrets) in stopped {
        let recorded = secrets.iter().filter_map(|secret| secret.body::<Secret>()?.state().device().cloned());
        let devices = recorded.chain(books.device(&replica).cloned());
        let devices: BTreeSet<_> = devices.filter(|id| !in_use.contains(id) && !books.is_deleted(id)).collect();
        let Some(release) = release(view, parent, &books.ledger.tailnet, &devices, &secrets, plan) else { continue };
        if release.is_abandonment || devices.is_empty() {
            books.ledger.devices.remove(&replica);
        }
        let pod = Step::Confirm { kind: Kind::Pod, name: view.local_name(&replica), expected: Expected::Absent };
        let spec =
            Step::Confirm { kind: parent.kind, name: parent.name(), expected: Expected::Unedited(parent.clone()) };
        let is_final = !release.steps.is_empty();
        let checks = [spec, pod].into_iter().filter(|_| is_final);
        let deletions =
            secrets.iter().filter(|secret| !secret.meta.is_deleting()).map(|secret| Step::Delete((*secret).clone()));
        plan.add(checks.chain(release.steps).chain(deletions));
    }

    let has_workload = surplus.iter().any(|child| is_workload(child.kind));
    Retained {
        is_winding_down: fleet.is_none() && (has_workload || !running.is_empty()),
        is_empty: is_empty || (running.is_empty() && books.ledger.devices.keys().all(|r| wanted.contains(r.as_str()))),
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
    !may_return && view.object(Kind::Pod, &view.local_name(replica)).is_none()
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
            let keys = secrets.iter().filter_map(|secret| Record::of(&secret.meta));
            let deletions = devices.iter().map(|device| devices::delete(&access, device));
            let mut steps: Vec<_> =
                deletions.chain(keys.map(|record| devices::revoke_key(&access, &record.id))).collect();
            if secrets.iter().any(|secret| Record::of(&secret.meta).is_some()) {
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
        Step::Notify { about: parent.clone(), notice: Notice::new("DeviceLeftBehind", message) }
    };
    Some(Release { steps: devices.iter().map(warn).collect(), is_abandonment: true })
}
