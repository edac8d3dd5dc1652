//! Which Gateways are ours, and which routes TenantPolicies let attach to them.

use tailkeeper_api::gateway::{Gateway, Route};
use tailkeeper_engine::Object;
use tailkeeper_rules::RuleId;
use tailkeeper_rules::gateway::{Parent, Reason, Refusal};

use crate::base::Settings;
use crate::cache::View;
use crate::policy::routes::{self, Permission};

/// Only its class tells whose a Gateway is, so any that can be read may be ours.
pub fn may_be_ours(object: &Object, _: &Settings) -> bool {
    object.decoded.is_ok()
}

pub fn is_ours(view: &View, object: &Object) -> bool {
    object.body::<Gateway>().is_some_and(|gateway| tailkeeper_rules::gateway::is_ours(&gateway, view))
}

/// Fails unless TenantPolicies let the route attach to this parent.
pub fn check_attachment(view: &View, object: &Object, route: &Route, parent: &Parent) -> Result<(), Refusal> {
    match routes::permission(view, object, route, parent.reference, &parent.gateway) {
        Permission::Permitted => Ok(()),
        Permission::Unknown(waiting) => Err(Refusal {
            reason: Reason::Pending,
            field: parent.field(),
            problem: waiting.to_string(),
            fix: "the route is attached once that is done".into(),
        }),
        Permission::Denied(violation) => Err(Refusal {
            reason: Reason::NotAllowedByListeners,
            field: parent.field(),
            problem: violation.problem,
            fix: format!("{} [{}]", violation.permitted, RuleId::TenantNotGranted),
        }),
    }
}
