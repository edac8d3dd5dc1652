//! The readiness gate that keeps a new egress Pod unready until it routes every Service of its group.

use serde_json::json;
use tailkeeper_api::ProxyGroup;

use crate::cache::{Cached, Index, Pod, View};
use crate::cluster::Part;
use crate::reconciler::{Plan, Step};

pub const GATE: &str = "tailscale.com/egress-services";

pub fn plan(view: &View, group: &Cached<ProxyGroup>) -> Plan {
    let mut plan = Plan::default();
    if !view.members(&Index::GroupMembers(group.name().into())).is_empty() {
        return plan;
    }
    let pods = view.members_of_kind::<Pod>(&Index::Pods(group.object.subject()));
    for pod in pods.filter(|pod| !pod.meta().is_deleting() && pod.closed_gates().any(|gate| gate == GATE)) {
        plan.add([open(&pod)]);
    }
    plan
}

fn open(pod: &Cached<Pod>) -> Step {
    let mut conditions = pod.object.status()["conditions"].as_array().cloned().unwrap_or_default();
    conditions.retain(|condition| condition["type"] != GATE);
    conditions.push(
        json!({ "type": GATE, "status": "True", "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now()) }),
    );
    Step::Edit {
        live: pod.object.clone(),
        part: Part::Status,
        patch: json!({ "status": { "conditions": conditions } }),
    }
}
