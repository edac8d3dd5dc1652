//! The one race of the official operator that a comparison allows for.
//!
//! Its controllers share an egress Service's children, such as the EndpointSlices. The one that configures the Service
//! reports a conflict in `TailscaleEgressSvcConfigured` and does not retry. Writing that condition wakes it once more,
//! but a second conflict has the same words, so nothing is written and it stays false until the Service next changes.

use serde_json::{Value, json};
use tailkeeper_sandbox::ObjectExt;

use crate::harness::World;

const CONFLICT: &str = "the object has been modified; please apply your changes to the latest version and try again";
const NUDGE: &str = "example.com/nudge";

pub fn is_lost(object: &Value) -> bool {
    let condition = object.condition("TailscaleEgressSvcConfigured");
    condition["status"] == "False"
        && condition["reason"].text().starts_with("ConfigurationFailed:")
        && condition["message"].text().ends_with(CONFLICT)
}

/// Makes the official operator look at the Service again, and leaves no trace on it.
pub fn nudge(w: &World, service: &Value) {
    println!("the official operator lost its race on Service {}, and is woken again", service.key());
    for value in [json!("now"), Value::Null] {
        w.patch("Service", &service.key(), json!({"metadata": {"annotations": {NUDGE: value}}}));
    }
}
