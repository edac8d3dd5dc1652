//! What an object's status says. Right after a restart, and in a command, that is all we know of earlier passes.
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

/// The condition of this type, whichever generation it observed.
pub fn condition(object: &Object, name: &str) -> Option<Condition> {
    conditions(object).into_iter().find(|condition| condition.name == name)
}

/// The condition of this type, unless it is stale: observed at another generation than the object's.
pub fn current_condition(object: &Object, name: &str) -> Option<Condition> {
    let condition = condition(object, name)?;
    let is_stale = condition.observed_generation.is_some_and(|observed| observed != object.meta.generation);
    if is_stale { None } else { Some(condition) }
}

/// Why the object was not ready: its `Ready` reason or, if its kind has no such condition, its last failed pass.
pub fn problem(object: &Object) -> Option<Problem> {
    if !object.has_ready_condition() {
        return failure::stored(object);
    }
    let ready = current_condition(object, READY)?;
    let cause = Cause::from_reason(&ready.reason)?;
    Some(Problem::new(cause, ready.message))
}

/// The object's stored [`problem`] or, failing that, the one in its health annotations.
pub fn reported_problem(object: &Object) -> Option<Problem> {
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
    if !object.has_our_finalizer() || addresses(object).is_empty() {
        return false;
    }
    let managed_fields: Vec<Value> = object.field(&["metadata", "managedFields"]);
    managed_fields.iter().any(is_our_address_write)
}

/// Whether this entry of `managedFields` is ours, and covers `status.loadBalancer.ingress`.
fn is_our_address_write(entry: &Value) -> bool {
    entry["manager"].as_str().is_some_and(managers::is_our_manager)
        && entry["fieldsV1"]["f:status"]["f:loadBalancer"]["f:ingress"].is_object()
}
