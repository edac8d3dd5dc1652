//! What its policies say of a tenant's object: of what it asks for, and of what is [served] for it.

use tailkeeper_api::TenantPolicy;
use tailkeeper_engine::{Kind, Missing, Name, Object};
use tailkeeper_rules::RuleId;
use tailkeeper_rules::tenancy::{Grants, Usage, Violation};

use super::served;
use crate::base::{Problem, Settings, problem};
use crate::cache::{Body, ObjectExt, View};

/// What the object asks for.
pub fn usage(settings: &Settings, object: &Object) -> Option<Usage> {
    Usage::of(&object.resource()?, settings)
}

/// `None` for an object that no policy confines.
pub fn grants<'a>(view: &'a View, object: &'a Object) -> Option<Grants<'a>> {
    if !is_subject_to_policies(view, object) {
        return None;
    }
    Grants::of(&object.meta.namespace, view.settings, view)
}

fn is_subject_to_policies(view: &View, object: &Object) -> bool {
    object.kind.is_namespaced && !view.settings.disabled.contains(&RuleId::TenantNotGranted)
}

fn of_spec(view: &View, grants: &Grants, object: &Object) -> Option<Violation> {
    grants.judge(&object.resource()?, None, view).into_iter().next()
}

fn of_served(view: &View, grants: &Grants, object: &Object) -> Option<Violation> {
    let usages = served::usages(view, object);
    let mut tags = served::tags_left_on_name(view, object).unwrap_or_default();
    tags.extend(usages.iter().flat_map(|usage| &usage.tags).cloned());
    if let Some(mut violation) = grants.of_tags(&tags) {
        violation.problem.push_str(", which it has until the tailnet accepts a change of its tags");
        return Some(violation);
    }
    usages.iter().flat_map(|usage| grants.violations(usage)).next()
}

fn of_spec_or_served(view: &View, grants: &Grants, object: &Object) -> Option<Violation> {
    of_spec(view, grants, object).or_else(|| of_served(view, grants, object))
}

/// Whether it asks only for what is granted.
pub fn fits(view: &View, object: &Object) -> bool {
    grants(view, object).is_none_or(|grants| of_spec(view, &grants, object).is_none())
}

/// The first thing that it asks for or has, and that is not granted.
pub fn violation(view: &View, object: &Object) -> Option<Violation> {
    of_spec_or_served(view, &grants(view, object)?, object)
}

/// The first thing that it has and is not granted, whatever it asks for.
pub fn ungranted_holding(view: &View, object: &Object) -> Option<Problem> {
    let Violation { problem, permitted, .. } = of_served(view, &grants(view, object)?, object)?;
    Some(problem!(Invalid, "{problem}; {permitted} [{}]", RuleId::TenantNotGranted))
}

/// Why an object must not keep what it has. It does not tell whether the object has been cut off yet.
pub fn revocation(view: &View, object: &Object) -> Option<Problem> {
    let grants = grants(view, object).filter(Grants::revokes)?;
    let Violation { problem, permitted, .. } = of_spec_or_served(view, &grants, object)?;
    Some(problem!(Revoked, "its access is revoked: {problem}; {permitted} [{}]", RuleId::TenantNotGranted))
}

/// Fails until we know which policies select the object's namespace. What is served once stays served.
pub fn check_known(view: &View, object: &Object) -> Result<(), Problem> {
    if !object.kind.is_namespaced {
        return Ok(());
    }
    check_listable(view, object, TenantPolicy::KIND)?;
    if !view.has_any(TenantPolicy::KIND) {
        return Ok(());
    }

    check_listable(view, object, Kind::NAMESPACE)?;
    let namespace = &object.meta.namespace;
    if view.aspect(Kind::NAMESPACE, &Name::global(namespace), |_| ()).is_none() {
        return Err(problem!(Progressing, "waiting for Namespace {namespace}, whose labels TenantPolicies select by"));
    }
    Ok(())
}

/// Policies that we may not list do not count as none.
fn check_listable(view: &View, object: &Object, kind: Kind) -> Result<(), Problem> {
    // The rights of a command's user say nothing of the operator's.
    if view.settings.is_command || !is_subject_to_policies(view, object) {
        return Ok(());
    }
    if view.why_missing(kind) == Some(Missing::Forbidden) {
        return Err(problem!(
            PoliciesUnreadable,
            "the operator may not list {}, so it cannot tell what this namespace is granted; the object keeps what it \
             has and gets nothing new. Apply the ClusterRole of this release's chart or install.yaml",
            kind.resource()
        ));
    }
    Ok(())
}
