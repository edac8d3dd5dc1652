//! The rules' verdict on an object that is already in the cluster.

use tailkeeper_engine::Object;
use tailkeeper_rules::Finding;

use super::tenancy;
use crate::base::{Cause, Problem};
use crate::cache::{ObjectExt, View};

/// What the rules say of an object as it stands.
pub fn findings(view: &View, object: &Object) -> Vec<Finding> {
    let Some(resource) = object.resource() else { return Vec::new() };
    tailkeeper_rules::validate(&resource, None, view.settings, view)
}

/// Fails with the words that admission would have used, if there are any findings.
pub fn refuse<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Result<(), Problem> {
    let lines: Vec<String> = findings.into_iter().map(Finding::to_string).collect();
    if lines.is_empty() { Ok(()) } else { Err(Problem::new(Cause::Invalid, lines.join("\n"))) }
}

/// Fails if admission would deny the object, and no part of it can be served.
pub fn admit(view: &View, object: &Object) -> Result<(), Problem> {
    let findings = findings(view, object);
    let denials = findings.iter().filter(|finding| finding.is_denial() && !finding.rule.refuses_only_a_part());
    refuse(denials)?;
    tenancy::check_known(view, object)
}
