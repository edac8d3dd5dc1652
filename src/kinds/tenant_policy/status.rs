//! The status of a TenantPolicy.

use tailkeeper_api::TenantPolicy;
use tailkeeper_engine::{Cached, Kind, Meta, Object};

use crate::cache::{Index, ObjectExt, View};
use crate::policy::{admit, tenancy};
use crate::status::Report;

const MOST_LISTED: usize = 20;

pub fn report(view: &View, policy: &Cached<TenantPolicy>) -> Report {
    let (namespaces, violators) = view.batched(|| {
        let selects = |it: &Meta| policy.spec.namespace_selector.selects(&it.name, Some(|key: &str| it.label(key)));
        let namespaces = Vec::from_iter(view.objects(Kind::NAMESPACE).map(|it| &it.meta).filter(|it| selects(it)));
        let tenants = namespaces.iter().flat_map(|it| view.members(&Index::Tenants(it.name.to_string())));
        let describe = |it: &Object| Some(format!("{}: {}", it.subject(), tenancy::violation(view, it)?.problem));
        (namespaces.len(), std::collections::BTreeSet::from_iter(tenants.filter_map(|it| describe(it))))
    });
    let mut report = Report::default();
    report.edit(&policy.status, |status| {
        (status.namespaces, status.violations) = (namespaces.try_into().ok(), violators.len().try_into().ok());
        status.violators = violators.into_iter().take(MOST_LISTED).collect();
    });
    report.set_verdict(view, &policy.object, admit(view, &policy.object).err());
    report
}
