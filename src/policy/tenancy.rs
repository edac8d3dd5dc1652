//! What is served for a tenant, and cutting off what its policies revoke.
//!
//! A refused or suspended object keeps what it has, whatever its spec says now. So both are judged.

use tailkeeper_api::TenantPolicy;
use tailkeeper_engine::{Kind, Name, Object};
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
    if let Some((usage, former)) = usage.as_mut().zip(former) {
        let dropped = Vec::from_iter(former.tags.iter().filter(|tag| !usage.tags.contains(tag)).cloned());
        usage.tags.extend(dropped);
    }
}

/// What it asked for when each of its proxies, routes and names was last applied.
pub fn served(view: &View, object: &Object) -> Vec<Usage> {
    let children = view.members(&Index::Children(object.subject())).iter();
    let names = Registration::among(view, &Index::RegisteredBy(object.meta.uid.clone()));
    children
        .filter_map(|child| ParentRecord::of(&child.meta)?.usage)
        .chain(names.filter_map(|it| it.usage.clone()))
        .collect()
}

/// `None` for an object that no policy confines.
pub fn grants<'a>(view: &'a View, object: &'a Object) -> Option<Grants<'a>> {
    let applies = object.kind.is_namespaced && !view.settings.disabled.contains(&RuleId::TenantNotGranted);
    applies.then(|| Grants::of(&object.meta.namespace, view.settings, view))?
}

fn of_spec(view: &View, grants: &Grants, object: &Object) -> Option<Violation> {
    grants.judge(&object.resource()?, None, view).into_iter().next()
}

fn of_spec_or_served(view: &View, grants: &Grants, object: &Object) -> Option<Violation> {
    of_spec(view, grants, object).or_else(|| served(view, object).iter().flat_map(|it| grants.violations(it)).next())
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
    let namespace = &object.meta.namespace;
    let is_needed = object.kind.is_namespaced && view.objects(TenantPolicy::KIND).next().is_some();
    if is_needed && view.aspect(Kind::NAMESPACE, &Name::global(namespace), |_| ()).is_none() {
        return Err(problem!(Progressing, "waiting for Namespace {namespace}, whose labels TenantPolicies select by"));
    }
    Ok(())
}
