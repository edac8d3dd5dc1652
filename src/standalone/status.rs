//! The status of the parents that have proxies of their own.

use tailkeeper_engine::Object;

use super::identity;
use crate::base::{Cause, Problem, problem};
use crate::cache::View;
use crate::replica::hostname;
use crate::status::{Provisioning, Replica, Replicas};
use crate::tailscale_service;

/// The name of the workload, and its replicas.
pub fn observe(view: &View, parent: &Object, wanted: u32) -> (String, Replicas) {
    let name = identity::name(view, parent);
    let replicas = Replicas::observe(view, parent, &name, wanted);
    (name, replicas)
}

/// For an object that leaves its group: why its own proxy cannot take over from the Tailscale Service yet.
pub fn not_ready_to_take_over(view: &View, parent: &Object) -> Option<Problem> {
    if !tailscale_service::hands_over_to_proxy(view, parent) {
        return None;
    }
    let (_, replicas) = observe(view, parent, 1);
    if replicas.all.first().is_some_and(|replica| can_take_over(view, parent, replica)) {
        return None;
    }
    Some(problem!(PodStarting, "waiting for its own proxy to log in"))
}

fn can_take_over(view: &View, parent: &Object, replica: &Replica) -> bool {
    let is_ready = replica.pod.as_ref().is_some_and(|pod| pod.is_ready() && !pod.meta().is_deleting());
    if !is_ready || !replica.is_logged_in() {
        return false;
    }
    // A device that is numbered gets its name only if it was recorded as waiting while the name was still ours.
    !hostname::has_unrecorded_wait(view, parent, &replica.name)
}

/// Whether the object's status keeps the address of its Tailscale Service, as its own proxy has yet to get the name.
pub fn is_taking_over(view: &View, parent: &Object) -> bool {
    tailscale_service::has_name(view, parent) || hostname::is_about_to_be_renamed(view, parent)
}

/// What an official readiness condition says, before it is given its kind's reasons.
pub enum Readiness {
    Ready,
    /// The message stays the same through the routine stages of a start, which saves a write for each.
    Waiting(String),
    Blocked(Problem),
    /// The proxies work, but the spec may not have reached them.
    Unchanged,
}

impl Readiness {
    /// Combines how far the spec has been applied with the most important problem of the replicas.
    pub fn of(view: &View, workload: &str, provisioning: &Provisioning, replica_problem: Option<&Problem>) -> Self {
        if let Provisioning::Failed(problem) = provisioning {
            return Self::Blocked(problem.clone());
        }

        // A device that had to take another name works all the same.
        if let Some(problem) = replica_problem
            && problem.cause != Cause::HostnameTaken
        {
            if !problem.cause.is_routine() {
                return Self::Waiting(problem.to_string());
            }
            let workload = view.local_name(workload);
            return Self::Waiting(format!("waiting for the Pods of StatefulSet {workload} to start and log in"));
        }

        if *provisioning == Provisioning::Underway { Self::Unchanged } else { Self::Ready }
    }
}
