//! The PodDisruptionBudget that keeps a node drain from taking a workload's replicas all at once.

use kube::core::{Selector, SelectorExt};
use serde_json::json;

use super::Workload;
use crate::cache::{DisruptionBudget, Index, Object, View};
use crate::cluster::Kind;
use crate::reconciler::{Child, Family};

pub fn disruption_budget(view: &View, parent: &Object, family: &Family, workload: &Workload) -> Option<Child> {
    if !view.settings.disruption_budgets || workload.replicas < 2 {
        return None;
    }
    // Kubernetes refuses to evict a Pod that has two budgets, so a user's own takes the place of ours.
    let pod_labels = workload.template.metadata.as_ref()?.labels.as_ref()?;
    let is_covered = view.members_of_kind::<DisruptionBudget>(&Index::ForeignBudgets).any(|budget| {
        let selector = budget.spec.selector.clone().and_then(|selector| Selector::try_from(selector).ok());
        budget.name() == workload.name || selector.is_some_and(|selector| selector.matches(pod_labels))
    });
    // Owned, so that it goes with its parent even under an operator that does not know it.
    let budget = Family::owned_by(parent, family.labels.clone()).child(Kind::PodDisruptionBudget, &workload.name);
    (!is_covered).then(|| {
        budget.with(json!({ "spec": {
            "maxUnavailable": 1,
            "selector": { "matchLabels": workload.selector },
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        } }))
    })
}
