//! The status of a TenantPolicy.

use std::collections::BTreeSet;

use tailkeeper_api::TenantPolicy;
use tailkeeper_engine::{Cached, Kind};

use crate::cache::View;
use crate::policy::{admit, violators};
use crate::status::Report;

const MAX_LISTED: usize = 20;

pub fn report(view: &View, policy: &Cached<TenantPolicy>) -> Report {
    let namespaces = view.batched(|| selected_namespaces(view, policy));
    let violators: BTreeSet<String> =
        view.batched(|| namespaces.iter().flat_map(|namespace| violators::in_namespace(view, namespace)).collect());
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
