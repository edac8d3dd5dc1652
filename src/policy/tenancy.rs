//! What is served for a tenant, and what its policies say of that.
//!
//! A refused or suspended object keeps what it has, whatever its spec says now. So both are judged.

use tailkeeper_api::TenantPolicy;
use tailkeeper_engine::{Kind, Missing, Name, Object};
use tailkeeper_rules::RuleId;
use tailkeeper_rules::tenancy::{Grants, Usage, Violation};

use crate::base::{Problem, Settings, problem};
use crate::cache::{Body, Index, ObjectExt, View};
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;

/// What the object asks for.
pub fn usage(settings: &Settings, object: &Object) -> Option<Usage> {
    Usage::of(&object.resource()?, settings)
}

/// A tailnet may refuse new tags, and then the former ones stay in use.
pub fn keep_tags(usage: &mut Option<Usage>, former: Option<&Usage>) {
    let (Some(usage), Some(former)) = (usage, former) else { return };
    let dropped = Vec::from_iter(former.tags.iter().filter(|tag| !usage.tags.contains(tag)).cloned());
    usage.tags.extend(dropped);
}

/// What it asked for when each of its proxies, routes and names was last applied.
pub fn served(view: &View, object: &Object) -> Vec<Usage> {
    let mut usages = Vec::new();
    for child in view.members(&Index::Children(object.subject())) {
        usages.extend(ParentRecord::of(&child.meta).and_then(|record| record.usage));
    }
    for registration in Registration::in_index(view, &Index::RegisteredBy(object.meta.uid.clone())) {
        usages.extend(registration.usage.clone());
    }
    usages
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

fn of_spec_or_served(view: &View, grants: &Grants, object: &Object) -> Option<Violation> {
    if let Some(violation) = of_spec(view, grants, object) {
        return Some(violation);
    }
    served(view, object).iter().flat_map(|usage| grants.violations(usage)).next()
}

/// Whether it asks only for what is granted.
pub fn fits(view: &View, object: &Object) -> bool {
    grants(view, object).is_none_or(|grants| of_spec(view, &grants, object).is_none())
}

/// The first thing that it asks for or has, and that is not granted.
pub fn violation(view: &View, object: &Object) -> Option<Violation> {
    of_spec_or_served(view, &grants(view, object)?, object)
}

/// Why an object must not keep what it has.
pub fn revocation(view: &View, object: &Object) -> Option<Problem> {
    let grants = grants(view, object).filter(Grants::revokes)?;
    let Violation { problem, permitted, .. } = of_spec_or_served(view, &grants, object)?;
    Some(problem!(Revoked, "it is not served: {problem}; {permitted} [{}]", RuleId::TenantNotGranted))
}

/// Fails until we know which policies select the object's namespace. What is served once stays served.
pub fn check_known(view: &View, object: &Object) -> Result<(), Problem> {
    if !object.kind.is_namespaced {
        return Ok(());
    }
    check_listable(view, object, TenantPolicy::KIND)?;
    if view.objects(TenantPolicy::KIND).next().is_none() {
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
