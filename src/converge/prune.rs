//! Deletes the children that a parent no longer wants, or may no longer have.

use std::collections::HashSet;
use std::sync::Arc;

use tailkeeper_engine::{Kind, Object};

use super::desired::{DesiredState, Parent};
use super::unknown_children;
use crate::apply::{Plan, Step};
use crate::cache::{Index, ObjectExt, View};
use crate::policy::tenancy;
use crate::replica::{Retirement, is_copied_secret};

/// The children that a parent has in the cluster, and that are not in its desired state.
pub struct UnwantedChildren<'a> {
    /// Those that are to be deleted.
    pub surplus: Vec<&'a Arc<Object>>,
    /// Those that a newer release of the official operator made. They stay for as long as the parent does.
    unknown: Vec<&'a Arc<Object>>,
}

impl<'a> UnwantedChildren<'a> {
    pub fn of<T: Parent>(view: &View<'a>, parent: &Object, desired: &DesiredState) -> Self {
        let mut wanted: HashSet<(Kind, &str)> =
            desired.children.iter().map(|child| (child.kind, child.name.as_str())).collect();
        if let Some(replicas) = &desired.replicas {
            wanted.extend(replicas.secrets().into_iter().map(|secret| (secret.kind, secret.name.as_str())));
        }
        let workload = desired.children.iter().find(|child| child.kind.is_workload());
        let workload_name = workload.map(|workload| workload.name.as_str());

        let mut unwanted = Self { surplus: Vec::new(), unknown: Vec::new() };
        for child in view.members(&Index::Children(parent.subject())) {
            if wanted.contains(&(child.kind, child.meta.name.as_str())) {
                continue;
            }
            let is_served = !parent.meta.is_deleting() && parent.is_ours(view);
            if is_served && unknown_children::is_unknown(parent, workload_name, T::CHILD_ENDINGS, child) {
                unwanted.unknown.push(child);
            } else {
                unwanted.surplus.push(child);
            }
        }
        unwanted
    }

    /// A warning on the parent for each unknown child.
    pub fn warn_of_unknown(&self, parent: &Arc<Object>) -> Vec<Step> {
        self.unknown.iter().map(|child| Step::Warn(parent.clone(), unknown_children::warning_of(child))).collect()
    }

    /// Deletes the surplus children that no replica needs any longer. One that fails does not hold up the others.
    pub fn prune(&self, retirement: &Retirement) -> Plan {
        let mut plan = Plan::default();
        for &child in &self.surplus {
            if !child.meta.is_deleting() && !retirement.protects(child) {
                plan.add([Step::Delete(child.clone())]);
            }
        }
        plan
    }

    /// Whether no surplus child is left that is ours to delete.
    pub fn are_all_pruned(&self, parent: &Object) -> bool {
        self.surplus.iter().all(|child| is_copied_secret(parent, child))
    }
}

/// Deletes the Pods and the route of an object that a TenantPolicy revokes. Its Secrets are its identity, and stay.
/// So does its NetworkPolicy, since a Pod may not stop.
pub fn stop_serving_if_revoked(view: &View, object: &Object) -> Vec<Step> {
    if tenancy::revocation(view, object).is_none() {
        return Vec::new();
    }
    let children = view.members(&Index::Children(object.subject()));
    let kept = [Kind::SECRET, Kind::NETWORK_POLICY];
    let serving = children.iter().filter(|child| !kept.contains(&child.kind) && !child.meta.is_deleting());
    serving.cloned().map(Step::Delete).collect()
}
