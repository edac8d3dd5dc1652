//! A failed pass over an Ingress, a Service or a Gateway, kept in an annotation for want of a `Ready` condition,
//! so that `status` can tell of it.

use tailkeeper_engine::Object;

use crate::base::{Cause, Problem, Source};

pub const ANNOTATION: &str = "tailkeeper.dev/failure";

/// The failure that the object's annotation holds, as `<reason>: <message>`.
pub fn stored(object: &Object) -> Option<Problem> {
    let (reason, message) = object.meta.annotation(ANNOTATION)?.split_once(": ")?;
    let cause = Cause::from_reason(reason)?;
    if cause.source() != Source::Call {
        return None;
    }
    Some(Problem::new(cause, message))
}

/// The annotation's value for this problem. Only a failed call is stored, as the cache shows all other problems.
pub fn annotation_value(problem: &Problem) -> Option<String> {
    if problem.cause.source() != Source::Call {
        return None;
    }
    Some(format!("{}: {problem}", problem.cause))
}
