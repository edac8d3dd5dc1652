//! Replaces a group's outdated Pods, one at a time.
//!
//! The StatefulSet has the strategy `OnDelete`. Kubernetes would replace every Pod for a change of size, and always
//! start with the last one, which has the Tailscale Services since the rollout before.

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Object};

use super::next_pod::{self, Next};
use super::scaling;
use crate::apply::{Instances, Plan, Step, Task};
use crate::base::labels::ORIGINAL_MIN_READY_SECONDS;
use crate::cache::{Body, ObjectExt, StatefulSet, View};
use crate::status::{Replica, Replicas};
use crate::workload::is_status_current;

pub const TASK: Task = Task {
    title: "the rollout of ProxyGroup ",
    category: "Rollout",
    instances: Instances::each::<ProxyGroup>(),
    skips_suspended: true,
    plan,
};

fn plan(view: &View, name: &str) -> Option<Plan> {
    let group = view.spec::<ProxyGroup>(name)?;
    let Some(workload) = stateful_set(view, &group) else { return Some(Plan::default()) };
    if let Some(mut patch) = restore_min_ready_seconds(&workload.object) {
        // Otherwise Kubernetes would go on with the rollout that was being held up.
        if !workload.spec.is_partitioned() {
            patch["spec"]["updateStrategy"] = json!({ "type": "OnDelete", "rollingUpdate": null });
        }
        return Some(Plan::of([Step::edit(&workload.object, patch)]));
    }
    if !workload.spec.updates_on_delete() || !is_status_current(&workload) || group.meta().is_deleting() {
        return Some(Plan::default());
    }

    let replicas = Replicas::observe(view, &group.object, name, workload.spec.replicas);
    let relabel = scaling::relabel_pods(&workload, &replicas);
    if !relabel.is_empty() {
        return Some(Plan::of(relabel));
    }

    let mut plan = match next_pod::choose(view, &group, &replicas) {
        Next::Replace(pod) => Plan::of([Step::Delete(pod)]),
        Next::After(delay) => Plan::after(delay),
        Next::None => Plan::default(),
    };
    for remaining in replicas.all.iter().filter_map(Replica::login_grace_left) {
        plan.recheck_within(remaining);
    }
    Some(plan)
}

/// The group's StatefulSet in the cluster.
pub(super) fn stateful_set(view: &View, group: &Cached<ProxyGroup>) -> Option<Cached<StatefulSet>> {
    let workload = view.local::<StatefulSet>(group.name())?;
    if workload.object.owner() == Some(&group.object.subject()) { Some(workload) } else { None }
}

/// Whether the object is a group's StatefulSet whose rollouts go no further without the operator.
pub fn is_paused(object: &Object) -> bool {
    let Some(workload) = object.body::<StatefulSet>() else { return false };
    let is_of_group = object.parent(ProxyGroup::KIND).is_some();
    (is_of_group && workload.spec.updates_on_delete()) || object.meta.annotation(ORIGINAL_MIN_READY_SECONDS).is_some()
}

/// The patch that hands a paused StatefulSet's rollouts back to Kubernetes.
pub fn resume(view: &View, object: &Object) -> Option<Value> {
    let workload = view.local::<StatefulSet>(&object.meta.name)?;
    if !is_paused(object) {
        return None;
    }
    let mut patch = restore_min_ready_seconds(object).unwrap_or_else(|| json!({}));
    if workload.spec.updates_on_delete() {
        patch["spec"]["updateStrategy"] = json!({ "type": "RollingUpdate", "rollingUpdate": { "partition": 0 } });
    }
    Some(patch)
}

/// Earlier releases held up a rollout by raising `minReadySeconds`. This patch undoes that, if one has left it raised.
fn restore_min_ready_seconds(workload: &Object) -> Option<Value> {
    let own_seconds: u32 = workload.meta.annotation(ORIGINAL_MIN_READY_SECONDS)?.parse().unwrap_or(0);
    Some(json!({
        "metadata": { "annotations": { ORIGINAL_MIN_READY_SECONDS: null } },
        "spec": { "minReadySeconds": own_seconds },
    }))
}
