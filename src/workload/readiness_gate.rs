//! The Pod condition behind a readiness gate.

use serde_json::{Value, json};
use tailkeeper_engine::{Cached, Object, Part, clock};

use crate::apply::Step;
use crate::cache::Pod;

/// Whether the object is a Pod that waits for this gate, and is not being deleted.
pub fn is_closed(pod: &Object, gate: &str) -> bool {
    if pod.meta.is_deleting() {
        return false;
    }
    pod.body::<Pod>().is_some_and(|pod| pod.closed_gates().any(|closed| closed == gate))
}

/// The status write that opens this gate of the Pod.
pub fn open(pod: &Cached<Pod>, gate: &str) -> Step {
    let status = pod.object.status::<Value>();
    let mut conditions = status["conditions"].as_array().cloned().unwrap_or_default();
    conditions.retain(|condition| condition["type"] != gate);

    let now = format!("{:.0}", clock::now());
    conditions.push(json!({ "type": gate, "status": "True", "lastTransitionTime": now }));
    Step::Edit(pod.object.clone(), Part::Status, json!({ "status": { "conditions": conditions } }))
}
