//! Which namespaces may use each other's egress routes.

use std::sync::Arc;

use serde_json::json;
use tailkeeper_api::{LabelOperator, NamespaceSelector, TenantPolicy};
use tailkeeper_engine::{IndexKey, Kind, Missing, Object};
use tailkeeper_rules::{Lookup, RuleId};

use super::negation;
use crate::cache::{Body, View};

/// The most that the negated selectors may take up, since each NetworkPolicy repeats them.
const MAX_SELECTOR_BYTES: usize = 64 * 1024;
/// The most namespaces that are listed by name in their place.
const MAX_NAMES: usize = 1000;

/// The index of every TenantPolicy.
#[derive(PartialEq, Eq, Hash)]
pub struct AllTenantPolicies;

impl IndexKey for AllTenantPolicies {}

/// How far egress routes are kept from other namespaces.
pub enum Isolation {
    /// Any Pod may use any route.
    Off,
    /// A namespace uses its own routes, and those that share also use each other's.
    On(Sharing),
    /// We may not list the TenantPolicies, or the Namespaces that they select.
    Unknown,
}

impl Isolation {
    pub fn of(view: &View) -> Self {
        if view.settings.egress_network_policies {
            return Self::On(Sharing { selectors: Vec::new() });
        }
        if view.settings.disabled.contains(&RuleId::TenantNotGranted) {
            return Self::Off;
        }

        if is_forbidden(view, TenantPolicy::KIND) {
            return Self::Unknown;
        }
        if view.members(&AllTenantPolicies).is_empty() {
            return Self::Off;
        }
        if is_forbidden(view, Kind::NAMESPACE) {
            return Self::Unknown;
        }
        Self::On(Sharing::among_unselected(view))
    }
}

/// The namespaces that use each other's routes.
pub struct Sharing {
    /// Each such namespace matches one of these. There are none if nothing is shared.
    pub selectors: Vec<NamespaceSelector>,
}

impl Sharing {
    /// By labels where possible, so that a new or relabelled namespace is confined without waiting for us.
    fn among_unselected(view: &View) -> Self {
        let negated = view.summary(&AllTenantPolicies, negated_selectors);
        match negated.as_ref() {
            Some(selectors) => Self { selectors: selectors.clone() },
            None => Self { selectors: unselected_by_name(view) },
        }
    }

    /// Whether this namespace's routes are shared. They are not while its labels are unknown.
    pub fn includes(&self, view: &View, namespace: &str) -> bool {
        if self.selectors.is_empty() || !view.has_namespace(namespace) {
            return false;
        }
        self.selectors.iter().any(|selector| view.is_selected(namespace, selector))
    }
}

fn is_forbidden(view: &View, kind: Kind) -> bool {
    view.why_missing(kind) == Some(Missing::Forbidden)
}

/// Selectors for the namespaces that none of the policies selects. `None` if they would be too large.
fn negated_selectors(policies: &[Arc<Object>]) -> Option<Vec<NamespaceSelector>> {
    let policies: Vec<_> = policies.iter().filter_map(|policy| policy.body::<TenantPolicy>()).collect();
    let negated = negation::negate(policies.iter().map(|policy| &policy.spec.namespace_selector))?;
    if json!(negated).to_string().len() > MAX_SELECTOR_BYTES {
        return None;
    }
    Some(negated)
}

/// It names those that share, not those that are confined, so a namespace that is left out reaches only its own routes.
fn unselected_by_name(view: &View) -> Vec<NamespaceSelector> {
    let mut namespaces: Vec<_> = view.batched(|| view.objects(Kind::NAMESPACE)).collect();
    // The pass already watches every Namespace and every policy.
    view.unwatched(|| namespaces.retain(|namespace| view.tenant_policies(&namespace.meta.name).is_empty()));
    if namespaces.is_empty() {
        return Vec::new();
    }

    // A new namespace displaces none.
    namespaces.sort_by(|a, b| a.meta.seniority().cmp(&b.meta.seniority()));
    let names: Vec<&str> = namespaces.iter().take(MAX_NAMES).map(|namespace| namespace.meta.name.as_str()).collect();
    let is_named = negation::expression(NamespaceSelector::NAME_LABEL, LabelOperator::In, &names);
    vec![NamespaceSelector { match_expressions: vec![is_named], ..NamespaceSelector::default() }]
}
