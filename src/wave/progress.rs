//! Whether a workload works with the Pod template that it has.

use std::sync::Arc;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Object};

use crate::apply::Plan;
use crate::base::{Cause, Problem, Subject};
use crate::cache::{Body, Index, ObjectExt, Pod, StatefulSet, View};
use crate::records::devices;
use crate::status::diagnosis::{diagnose, pod_problem};
use crate::status::{Replicas, tailnet_faults};
use crate::workload::has_old_revision;

pub enum Progress {
    /// Every Pod has the latest template, is ready and has logged in.
    Working,
    /// A Pod is being replaced, or is about to be.
    Replacing,
    /// No Pod is left to replace, and one has yet to come up.
    Starting,
    Failing(Problem),
}

impl Progress {
    /// `plan` gets a requeue if the answer changes with time alone.
    pub fn of(view: &View, workload: &Arc<Object>, plan: &mut Plan) -> Self {
        let (Some(stateful_set), Some(owner)) = (Cached::<StatefulSet>::of(workload), workload.owner()) else {
            return Self::Working;
        };
        if let Subject::Parent(kind, name) = owner
            && let Some(parent) = view.object(*kind, name)
        {
            let replicas = Replicas::observe(view, parent, &workload.meta.name, stateful_set.spec.replicas);
            return Self::of_replicas(view, parent, &replicas, plan);
        }
        Self::of_pods(view, owner, &stateful_set)
    }

    fn of_replicas(view: &View, parent: &Object, replicas: &Replicas, plan: &mut Plan) -> Self {
        let tailnet = devices::tailnet_of(parent);
        let mut problems = Vec::new();
        for replica in &replicas.all {
            if let Some(remaining) = replica.login_grace_left() {
                plan.recheck_within(remaining);
            }
            // A device that had to take another name works all the same.
            if let Some(problem) = diagnose(view, replicas, replica)
                && problem.cause != Cause::HostnameTaken
            {
                problems.push(problem);
            }
            if let Some(problem) = tailnet_faults::of_device(view, &tailnet, replica) {
                problems.push(problem);
            }
        }
        match Problem::most_important(problems) {
            Some(problem) if !problem.cause.is_routine() => Self::Failing(problem),
            _ if replicas.is_rolling() && !is_rolled_by_hand(replicas) => Self::Replacing,
            Some(_) => Self::Starting,
            None => Self::Working,
        }
    }

    /// For a workload without a parent, such as the API server proxy's, only the Pods tell.
    fn of_pods(view: &View, owner: &Subject, workload: &Cached<StatefulSet>) -> Self {
        let pods: Vec<Cached<Pod>> = view.members_of_kind::<Pod>(&Index::Pods(owner.clone())).collect();
        if let Some(problem) = Problem::most_important(pods.iter().filter_map(|pod| pod_problem(view, pod)))
            && !problem.cause.is_routine()
        {
            return Self::Failing(problem);
        }

        let observed = workload.status.observed_generation;
        let has_unobserved_update = observed > 0 && observed < workload.meta().generation;
        if has_unobserved_update || pods.iter().any(|pod| pod.meta().is_deleting() || has_old_revision(pod, workload)) {
            return Self::Replacing;
        }
        let ready = pods.iter().filter(|pod| pod.is_ready()).count();
        if ready < workload.spec.replicas as usize { Self::Starting } else { Self::Working }
    }
}

/// Whether a person holds the old Pods back, so that waiting for their replacement would never end.
fn is_rolled_by_hand(replicas: &Replicas) -> bool {
    let Some(workload) = &replicas.workload else { return false };
    // A group has the strategy `OnDelete` because we replace its Pods.
    let is_of_group = workload.object.parent(ProxyGroup::KIND).is_some();
    workload.spec.is_partitioned() || (workload.spec.updates_on_delete() && !is_of_group)
}
