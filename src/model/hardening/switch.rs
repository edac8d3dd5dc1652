//! Brings running proxies into the mode that is set, one workload at a time.
//!
//! The mode is no input of a Pod template, so a switch leaves every template inherited. This task then asks for one
//! refresh after another. If the mode does not suit the cluster, only the first workload finds out.

use std::sync::Arc;

use serde_json::json;

use crate::model::records::template::{ANNOTATION, TemplateRecord};
use crate::model::workload::inherit::REFRESH;
use crate::model::*;

/// On the workload that the others wait for.
pub const TURN: &str = "tailkeeper.dev/switching";

pub const TASK: Task =
    Task { title: "the switch of hardened mode", category: "Hardening", instances: Instances::One, plan };

/// Whether the workload has yet to switch, or is at it.
pub fn concerns(workload: &Object) -> bool {
    workload.meta.annotation(TURN).is_some() || awaited_mode(workload).is_some()
}

/// Whether its parent's last pass wanted it hardened, if it runs otherwise.
fn awaited_mode(workload: &Object) -> Option<bool> {
    // Most clusters never switch, and this runs for every change of a workload.
    workload.meta.annotation(ANNOTATION).filter(|record| record.contains("hardened"))?;
    let record = TemplateRecord::of(workload)?;
    (super::is_hardened(&record.inherited?.template) != record.hardened).then_some(record.hardened)
}

fn plan(view: &View, _: &str) -> Option<Plan> {
    let mut plan = Plan::default();
    let annotate = |workload: &Arc<Object>, entries| [Step::Annotate(workload.clone(), entries)];
    let is_asked = |workload: &Object| workload.meta.annotation(REFRESH).is_some();
    let is_blocked = |it: &Object| it.owner().is_some_and(|owner| LastPass::problem_of(view, owner).is_some());
    let is_due = |workload: &Object| awaited_mode(workload) == Some(view.settings.hardened) && !is_asked(workload);
    let all = view.members(&Index::Switching).iter().filter(|workload| !lifecycle::is_spared(view, workload));
    let (turns, others): (Vec<_>, Vec<_>) = all.partition(|workload| workload.meta.annotation(TURN).is_some());
    let mut is_free = true;
    for workload in turns {
        let is_over = || if is_asked(workload) { is_blocked(workload) } else { is_serving(view, workload) };
        if is_due(workload) {
            // The mode has been switched back under it.
            plan.add(annotate(workload, json!({ REFRESH: "true" })));
        } else if is_over() {
            plan.add(annotate(workload, json!({ TURN: null, REFRESH: null })));
            continue;
        }
        is_free = false;
    }
    // A parent that is blocked would not act on the request. One that is down has no traffic to lose, and may stay down.
    let mut due = others.into_iter().filter(|workload| is_free && is_due(workload) && !is_blocked(workload));
    plan.add(
        due.next().into_iter().flat_map(|next| {
            annotate(next, json!({ REFRESH: "true", TURN: is_serving(view, next).then_some("true") }))
        }),
    );
    Some(plan)
}

/// Whether every Pod is of the current template, ready and logged in.
fn is_serving(view: &View, workload: &Object) -> bool {
    let Some(set) = workload.body::<StatefulSet>() else { return false };
    let is_up = |ordinal| {
        let name = replica_name(&workload.meta.name, ordinal);
        let pod = view.local::<Pod>(&name).filter(|pod| pod.is_ready() && !pod.meta().is_deleting());
        pod.is_some() && view.local::<Secret>(&name).is_none_or(|state| state.state().device().is_some())
    };
    set.status.observed_generation == workload.meta.generation
        && set.status.updated_replicas >= set.spec.replicas
        && (0..set.spec.replicas).all(is_up)
}
