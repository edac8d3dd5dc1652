//! A failed pass over an Ingress, kept in an annotation for want of a condition, so that `status` can tell of it.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::cache::Object;
use crate::cluster::Kind;
use crate::problem::{Cause, Problem};

pub const ANNOTATION: &str = "tailkeeper.dev/failure";

pub fn stored(object: &Object) -> Option<Problem> {
    let (cause, message) = object.meta.annotation(ANNOTATION)?.split_once(": ")?;
    let cause = Cause::deserialize(json!(cause)).ok().filter(|cause| only_a_pass_shows(*cause))?;
    Some(Problem::new(cause, message))
}

/// The patch that stores this problem, or removes an earlier one, if that is a change.
pub fn patch(object: &Object, problem: Option<&Problem>) -> Option<Value> {
    let failure = problem.filter(|problem| object.kind == Kind::Ingress && only_a_pass_shows(problem.cause));
    let text = failure.map(|failure| format!("{}: {failure}", failure.cause));
    (text.as_deref() != object.meta.annotation(ANNOTATION))
        .then(|| json!({ "metadata": { "annotations": { ANNOTATION: text } } }))
}

fn only_a_pass_shows(cause: Cause) -> bool {
    use Cause::*;
    matches!(
        cause,
        NameTaken | WriteFailed | CredentialsRefused | TagNotPermitted | TailscaleApiFailed | TailscaleServiceTaken
    )
}
