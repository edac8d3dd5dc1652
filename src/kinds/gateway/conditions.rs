//! The condition types that the kinds of the Gateway API share.

use tailkeeper_rules::gateway::Refusal;

use crate::base::Condition;

pub const ACCEPTED: &str = "Accepted";
pub const PROGRAMMED: &str = "Programmed";
pub const RESOLVED_REFS: &str = "ResolvedRefs";

/// A condition that is false if there is a refusal, and true otherwise.
pub fn true_unless_refused(condition_type: &str, refusal: Option<&Refusal>) -> Condition {
    match refusal {
        Some(refusal) => Condition::new(condition_type, false, refusal.reason, refusal),
        None => Condition::met(condition_type, condition_type),
    }
}
