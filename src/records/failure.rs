//! A failed pass over an Ingress, a Service or a Gateway, kept in an annotation for want of a `Ready` condition,
//! so that `status` can tell of it.

use tailkeeper_engine::Object;

use crate::base::{Cause, Problem, Source};

pub const ANNOTATION: &str = "tailkeeper.dev/failure";

pub fn stored(object: &Object) -> Option<Problem> {
    let (cause, message) = object.meta.annotation(ANNOTATION)?.split_once(": ")?;
    let cause = Cause::from_reason(cause).filter(|cause| cause.source() == Source::Call)?;
    Some(Problem::new(cause, message))
}

/// The annotation's value, if only a pass can show this problem.
pub fn text(problem: &Problem) -> Option<String> {
    (problem.cause.source() == Source::Call).then(|| format!("{}: {problem}", problem.cause))
}
