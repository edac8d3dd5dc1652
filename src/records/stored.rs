//! What an object's status says. Right after a restart, and in a command, that is our only news of earlier passes.
//!
//! Decisions go by a condition's type, status and reason. Its message is only ever passed on.

use k8s_openapi::api::core::v1::{LoadBalancerIngress, LoadBalancerStatus};
use serde_json::Value;
use tailkeeper_engine::Object;

use super::{failure, health};
use crate::base::{Cause, Condition, Problem, READY, managers};
use crate::cache::ObjectExt;

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    load_balancer: LoadBalancerStatus,
}

pub fn conditions(object: &Object) -> Vec<Condition> {
    object.status::<Status>().conditions
}

pub fn condition(object: &Object, name: &str) -> Option<Condition> {
    conditions(object).into_iter().find(|condition| condition.name == name)
}

/// The condition, unless it speaks of an earlier spec.
pub fn current(object: &Object, name: &str) -> Option<Condition> {
    condition(object, name).filter(|it| it.observed_generation.is_none_or(|seen| seen == object.meta.generation))
}

/// What stood between the object and working: its `Ready` reason or, where it has no such condition, a failed pass.
pub fn problem(object: &Object) -> Option<Problem> {
    let ready = || {
        current(object, READY).and_then(|ready| Some(Problem::new(Cause::from_reason(&ready.reason)?, ready.message)))
    };
    if object.has_ready_condition() { ready() } else { failure::stored(object) }
}

/// What the status gives as the object's problem, of whatever cause.
pub fn verdict(object: &Object) -> Option<Problem> {
    problem(object).or_else(|| health::problem(object))
}

/// The addresses of a Service or Ingress.
pub fn addresses(object: &Object) -> Vec<LoadBalancerIngress> {
    object.status::<Status>().load_balancer.ingress.unwrap_or_default()
}

/// Whether an object that we still hold has an address that we wrote. The next controller's is left alone.
///
/// Our last finalizer stays until such an address is withdrawn, or we would lose sight of the object.
pub fn has_our_address(object: &Object) -> bool {
    let is_ours = |entry: &Value| {
        entry["manager"].as_str().is_some_and(managers::is_our_manager)
            && entry["fieldsV1"]["f:status"]["f:loadBalancer"]["f:ingress"].is_object()
    };
    object.has_our_finalizer()
        && !addresses(object).is_empty()
        && object.field::<Vec<Value>>(&["metadata", "managedFields"]).iter().any(is_ours)
}
