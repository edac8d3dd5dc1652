//! The Pod condition behind the egress readiness gate.

use serde_json::{Value, json};
use tailkeeper_engine::{Cached, Object, Part, clock};

use crate::apply::Step;
use crate::cache::Pod;

/// The condition type of an egress Pod's readiness gate.
pub const GATE: &str = "tailscale.com/egress-services";

/// Whether the object is a Pod that waits for the gate, and is not being deleted.
pub fn is_closed(pod: &Object) -> bool {
    if pod.meta.is_deleting() {
        return false;
    }
    pod.body::<Pod>().is_some_and(|pod| pod.closed_gates().any(|gate| gate == GATE))
}

/// The status write that opens the Pod's gate.
pub fn open(pod: &Cached<Pod>) -> Step {
    let status = pod.object.status::<Value>();
    let mut conditions = status["conditions"].as_array().cloned().unwrap_or_default();
    conditions.retain(|condition| condition["type"] != GATE);

    let now = format!("{:.0}", clock::now());
    conditions.push(json!({ "type": GATE, "status": "True", "lastTransitionTime": now }));
    Step::Edit(pod.object.clone(), Part::Status, json!({ "status": { "conditions": conditions } }))
}
