//! The ServiceAccount of a standalone proxy or a PeerRelay, which reaches only that workload's state.

use std::collections::BTreeSet;

use tailkeeper_engine::{Child, ChildMeta, Kind, Object};

use super::{Workload, rbac};
use crate::base::{Subject, ordinal, replica_name};
use crate::cache::{Index, ObjectExt, View};

/// The ServiceAccount, its Role and its RoleBinding. Config Secrets are mounted, so the Role covers only the state.
pub fn children(view: &View, parent: &Object, meta: &ChildMeta, workload: &Workload) -> Vec<Child> {
    let name = &workload.name;
    let ordinals = active_ordinals(view, &parent.subject(), workload.replicas);
    let state_secrets: Vec<String> = ordinals.into_iter().map(|ordinal| replica_name(name, ordinal)).collect();
    let [role, binding] = rbac::grant(view, meta, name, name, rbac::state_rules(&state_secrets));
    vec![meta.child(Kind::SERVICE_ACCOUNT, name), role, binding]
}

/// The ordinals that need access to their Secrets: those wanted, and those whose Pods are still shutting down.
pub fn active_ordinals(view: &View, parent: &Subject, replicas: u32) -> Vec<u32> {
    let pods = view.members(&Index::Pods(parent.clone()));
    let existing = pods.iter().filter_map(|pod| ordinal(&pod.meta.name));
    let surplus: BTreeSet<u32> = existing.filter(|ordinal| *ordinal >= replicas).collect();
    (0..replicas).chain(surplus).collect()
}
