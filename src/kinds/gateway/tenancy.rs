//! Which Gateways are ours, and which routes TenantPolicies let attach to them.

use tailkeeper_api::gateway::{Gateway, Route};
use tailkeeper_engine::Object;
use tailkeeper_rules::gateway::{Parent, Reason, Refusal};
use tailkeeper_rules::{Lookup, RuleId};

use crate::base::Settings;
use crate::cache::{ObjectExt, View};
use crate::policy::tenancy;

/// Only its class tells whose a Gateway is, so any that can be read may be ours.
pub fn may_be_ours(object: &Object, _: &Settings) -> bool {
    object.decoded.is_ok()
}

pub fn is_ours(view: &View, object: &Object) -> bool {
    let Some(gateway) = object.body::<Gateway>() else { return false };
    if tailkeeper_rules::gateway::is_ours(&gateway, view) {
        return true;
    }
    // The finalizer stands in for a record that was lost along with the class.
    object.has_our_finalizer() && view.gateway_class(&gateway.spec.gateway_class_name).is_none()
}

/// Fails unless TenantPolicies let the route attach to this parent.
pub fn check_attachment(view: &View, object: &Object, route: &Route, parent: &Parent) -> Result<(), Refusal> {
    let is_served = route.was_accepted_by(parent.reference);
    if !is_served && let Err(waiting) = tenancy::check_known(view, object) {
        return Err(Refusal {
            reason: Reason::Pending,
            field: parent.field(),
            problem: waiting.to_string(),
            fix: "the route is attached once that is done".into(),
        });
    }

    let Some(grants) = tenancy::grants(view, object) else { return Ok(()) };
    // As for any object, a narrowed policy leaves what is served, unless it revokes.
    if is_served && !grants.revokes() {
        return Ok(());
    }
    let Some(violation) = grants.of_attachment(&parent.gateway) else { return Ok(()) };
    Err(Refusal {
        reason: Reason::NotAllowedByListeners,
        field: parent.field(),
        problem: violation.problem,
        fix: format!("{} [{}]", violation.permitted, RuleId::TenantNotGranted),
    })
}
