//! The PodDisruptionBudget that keeps a node drain from taking a workload's replicas all at once.

use k8s_openapi::api::policy::v1::PodDisruptionBudgetSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};
use tailkeeper_engine::{Child, ChildMeta, Kind, Labels, Object};

use super::{Workload, pod};
use crate::cache::bodies::PodDisruptionBudget;
use crate::cache::{Index, View};

/// A budget of one unavailable Pod, for a workload that has several replicas and no budget of the user's.
pub fn disruption_budget(view: &View, parent: &Object, child_meta: &ChildMeta, workload: &Workload) -> Option<Child> {
    if !view.settings.disruption_budgets || workload.replicas < 2 {
        return None;
    }

    // Kubernetes refuses to evict a Pod that has two budgets, so a user's own takes the place of ours.
    let pod_labels = workload.template.metadata.as_ref()?.labels.as_ref()?;
    let mut users_budgets = view.members_of_kind::<PodDisruptionBudget>(&Index::ForeignBudgets);
    if users_budgets.any(|budget| budget.name() == workload.name || selects(&budget, pod_labels)) {
        return None;
    }

    // Owned, so that it is deleted with its parent even under an operator that does not know it.
    let budget = ChildMeta::owned_by(parent, child_meta.labels.clone()).child(Kind::DISRUPTION_BUDGET, &workload.name);
    Some(budget.spec(PodDisruptionBudgetSpec {
        max_unavailable: Some(IntOrString::Int(1)),
        min_available: None,
        selector: Some(pod::selector(workload.selector.clone())),
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
    }))
}

fn selects(budget: &PodDisruptionBudget, pod_labels: &Labels) -> bool {
    let Some(selector) = budget.spec.as_ref().and_then(|spec| spec.selector.clone()) else {
        return false;
    };
    Selector::try_from(selector).is_ok_and(|selector| selector.matches(pod_labels))
}
