//! The status of a TenantPolicy.

use std::collections::BTreeSet;

use tailkeeper_api::TenantPolicy;
use tailkeeper_engine::{Cached, Kind};

use crate::cache::{Index, ObjectExt, View};
use crate::policy::{admit, tenancy};
use crate::status::Report;

const MAX_LISTED: usize = 20;

pub fn report(view: &View, policy: &Cached<TenantPolicy>) -> Report {
    let namespaces = view.batched(|| selected_namespaces(view, policy));
    let violators = view.batched(|| violators(view, &namespaces));
    let mut report = Report::default();
    report.edit(&policy.status, |status| {
        status.namespaces = namespaces.len().try_into().ok();
        status.violations = violators.len().try_into().ok();
        status.violators = violators.into_iter().take(MAX_LISTED).collect();
    });
    report.set_verdict(view, &policy.object, admit(view, &policy.object).err());
    report
}

fn selected_namespaces<'a>(view: &View<'a>, policy: &TenantPolicy) -> Vec<&'a str> {
    let mut selected = Vec::new();
    for namespace in view.objects(Kind::NAMESPACE) {
        let meta = &namespace.meta;
        if policy.spec.namespace_selector.selects(&meta.name, Some(|key: &str| meta.label(key))) {
            selected.push(meta.name.as_str());
        }
    }
    selected
}

/// Each object that asks for or has more than is granted, with the first such thing.
fn violators(view: &View, namespaces: &[&str]) -> BTreeSet<String> {
    let mut violators = BTreeSet::new();
    for namespace in namespaces {
        for object in view.members(&Index::Tenants(namespace.to_string())) {
            if let Some(violation) = tenancy::violation(view, object) {
                violators.insert(format!("{}: {}", object.subject(), violation.problem));
            }
        }
    }
    violators
}
