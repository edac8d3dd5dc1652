//! The status of a TenantPolicy.

use std::collections::BTreeSet;
use std::sync::Arc;

use tailkeeper_api::{NamespaceSelector, TenantPolicy};
use tailkeeper_engine::{Cached, IndexKey, Kind, Name, Object};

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

/// The index of the Namespaces that have a label with this key and value.
#[derive(PartialEq, Eq, Hash)]
struct Labelled(String, String);

impl IndexKey for Labelled {}

pub fn index_namespace(namespace: &mut Object) {
    let labels = namespace.meta.labels.iter().filter(|(key, _)| *key != NamespaceSelector::NAME_LABEL);
    let indexes = Vec::from_iter(labels.map(|(key, value)| Labelled(key.into(), value.into())));
    namespace.add_to(indexes);
}

fn selected_namespaces<'a>(view: &View<'a>, policy: &TenantPolicy) -> Vec<&'a str> {
    let selector = &policy.spec.namespace_selector;
    // Where the selector allows, the policy is not woken by the namespaces of all the others.
    let candidates: Vec<&Arc<Object>> = match selector.match_labels.first_key_value() {
        Some((key, name)) if key == NamespaceSelector::NAME_LABEL => {
            view.object(Kind::NAMESPACE, &Name::global(name)).into_iter().collect()
        }
        Some((key, value)) => view.members(&Labelled(key.into(), value.into())).iter().collect(),
        None => view.objects(Kind::NAMESPACE).collect(),
    };

    let mut selected = Vec::new();
    for namespace in candidates {
        let meta = &namespace.meta;
        if selector.selects(&meta.name, Some(|key: &str| meta.label(key))) {
            selected.push(meta.name.as_str());
        }
    }
    selected
}
