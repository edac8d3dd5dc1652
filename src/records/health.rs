//! The health of an Ingress, a Service, a Gateway or a route, in annotations that its own team can read.
//!
//! Each is plain text, since Argo CD's health checks and kubectl's columns cannot parse more.

use tailkeeper_engine::Object;

use crate::base::{Cause, Problem, READY};

/// `Ready`, or the reason why the object is not.
pub const HEALTH: &str = "tailkeeper.dev/health";
const MESSAGE: &str = "tailkeeper.dev/health-message";
pub const ADDRESS: &str = "tailkeeper.dev/address";
pub const TAGS: &str = "tailkeeper.dev/tags";
pub const PUBLIC: &str = "tailkeeper.dev/public";
pub const ANNOTATIONS: [&str; 5] = [HEALTH, MESSAGE, ADDRESS, TAGS, PUBLIC];

pub fn is_ready(object: &Object) -> bool {
    object.meta.annotation(HEALTH) == Some(READY)
}

/// The problem that the health annotations report, if any.
pub fn problem(object: &Object) -> Option<Problem> {
    let cause = Cause::from_reason(object.meta.annotation(HEALTH)?)?;
    Some(Problem::new(cause, object.meta.annotation(MESSAGE).unwrap_or_default()))
}
