//! The status of the parents that have proxies of their own.

use tailkeeper_engine::Object;

use super::identity;
use crate::base::{Cause, Problem};
use crate::cache::View;
use crate::status::{Provisioning, Replicas};

/// The name of the workload, and its replicas.
pub fn observe(view: &View, parent: &Object, wanted: u32) -> (String, Replicas) {
    let name = identity::name(view, parent);
    let replicas = Replicas::observe(view, parent, &name, wanted);
    (name, replicas)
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
