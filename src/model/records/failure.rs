//! A failed pass over an Ingress or a Service, kept in an annotation for want of a `Ready` condition,
//! so that `status` can tell of it.

use serde_json::{Value, json};

use crate::model::*;

pub const ANNOTATION: &str = "tailkeeper.dev/failure";

pub fn stored(object: &Object) -> Option<Problem> {
    let (cause, message) = object.meta.annotation(ANNOTATION)?.split_once(": ")?;
    let cause = Cause::named(cause).filter(|cause| cause.only_a_pass_shows())?;
    Some(Problem::new(cause, message))
}

/// The patch that stores this problem, or removes an earlier one, if that is a change.
pub fn patch(object: &Object, problem: Option<&Problem>) -> Option<Value> {
    let failure = problem.filter(|problem| !object.has_ready_condition() && problem.cause.only_a_pass_shows());
    let text = failure.map(|failure| format!("{}: {failure}", failure.cause));
    (text.as_deref() != object.meta.annotation(ANNOTATION))
        .then(|| json!({ "metadata": { "annotations": { ANNOTATION: text } } }))
}
