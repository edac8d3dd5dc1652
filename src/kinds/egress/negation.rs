//! Label selectors for the namespaces that none of some other selectors selects.
//!
//! A NetworkPolicy can only allow, and a selector has no "not". A namespace escapes a selector by failing one of its
//! requirements, so there is one result for each way to escape them all.

use std::collections::{BTreeMap, BTreeSet};

use tailkeeper_api::{LabelOperator, LabelRequirement, NamespaceSelector};
use tailkeeper_rules::{is_label_key, is_label_value};

/// Their number can double with each selector that is negated.
const MAX_SELECTORS: usize = 32;

/// A requirement in a form that the API server accepts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Requirement<'a> {
    In(&'a str, Vec<&'a str>),
    NotIn(&'a str, Vec<&'a str>),
    Exists(&'a str),
    DoesNotExist(&'a str),
}

/// What a namespace must be like to fail a requirement.
enum Failure<'a> {
    Always,
    Never,
    If(Requirement<'a>),
}

/// Requirements that must all hold.
type AllOf<'a> = BTreeSet<Requirement<'a>>;

/// Selectors of which one matches a namespace exactly if none of these does. `None` if that takes too many.
pub fn negate<'a>(selectors: impl IntoIterator<Item = &'a NamespaceSelector>) -> Option<Vec<NamespaceSelector>> {
    let mut escapes_by_selector: Vec<_> = selectors.into_iter().filter_map(escapes_from).collect();
    // Those that leave no choice go first, as they may settle the others.
    escapes_by_selector.sort_by_key(Vec::len);

    let mut alternatives = vec![AllOf::new()];
    for escapes in &escapes_by_selector {
        alternatives = with_one_of(alternatives, escapes);
        if alternatives.len() > MAX_SELECTORS {
            return None;
        }
    }
    Some(alternatives.iter().map(to_selector).collect())
}

/// The requirements of which a namespace must meet one not to be selected. `None` if the selector selects nothing.
fn escapes_from(selector: &NamespaceSelector) -> Option<Vec<Requirement<'_>>> {
    let mut failures = Vec::new();
    for (key, value) in &selector.match_labels {
        failures.push(failure_of(key, LabelOperator::In, std::slice::from_ref(value)));
    }
    for requirement in &selector.match_expressions {
        failures.push(failure_of(&requirement.key, requirement.operator, &requirement.values));
    }

    let mut escapes = Vec::new();
    for failure in failures {
        match failure {
            Failure::Always => return None,
            Failure::Never => {}
            Failure::If(requirement) => escapes.push(requirement),
        }
    }
    Some(escapes)
}

/// No namespace has a malformed key or value. One that got into a NetworkPolicy would have all of it refused.
fn failure_of<'a>(key: &'a str, operator: LabelOperator, values: &'a [String]) -> Failure<'a> {
    let values: Vec<&str> = values.iter().map(String::as_str).filter(|value| is_label_value(value)).collect();
    let can_exist = is_label_key(key);
    let can_be_listed = can_exist && !values.is_empty();
    match operator {
        LabelOperator::In if can_be_listed => Failure::If(Requirement::NotIn(key, values)),
        LabelOperator::NotIn if can_be_listed => Failure::If(Requirement::In(key, values)),
        LabelOperator::Exists if can_exist => Failure::If(Requirement::DoesNotExist(key)),
        LabelOperator::DoesNotExist if can_exist => Failure::If(Requirement::Exists(key)),
        LabelOperator::In | LabelOperator::Exists => Failure::Always,
        LabelOperator::NotIn | LabelOperator::DoesNotExist => Failure::Never,
    }
}

/// Narrows the alternatives to what also meets one of `escapes`.
fn with_one_of<'a>(alternatives: Vec<AllOf<'a>>, escapes: &[Requirement<'a>]) -> Vec<AllOf<'a>> {
    let mut candidates = Vec::new();
    for alternative in alternatives {
        if escapes.iter().any(|escape| alternative.contains(escape)) {
            candidates.push(alternative);
            continue;
        }
        for escape in escapes {
            let mut narrowed = alternative.clone();
            narrowed.insert(escape.clone());
            candidates.push(narrowed);
        }
    }

    // One that asks for all that another does adds no namespace.
    candidates.sort_by_key(AllOf::len);
    let mut needed: Vec<AllOf> = Vec::new();
    for candidate in candidates {
        if !needed.iter().any(|wider| wider.is_subset(&candidate)) {
            needed.push(candidate);
        }
    }
    needed
}

fn to_selector(requirements: &AllOf) -> NamespaceSelector {
    let mut match_expressions = Vec::new();
    // With a policy for each team, these differ only in their values.
    let mut excluded = BTreeMap::<&str, Vec<&str>>::new();
    for requirement in requirements {
        match requirement {
            Requirement::In(key, values) => match_expressions.push(expression(key, LabelOperator::In, values)),
            Requirement::NotIn(key, values) => excluded.entry(key).or_default().extend(values),
            Requirement::Exists(key) => match_expressions.push(expression(key, LabelOperator::Exists, &[])),
            Requirement::DoesNotExist(key) => match_expressions.push(expression(key, LabelOperator::DoesNotExist, &[])),
        }
    }
    for (key, values) in excluded {
        match_expressions.push(expression(key, LabelOperator::NotIn, &values));
    }
    NamespaceSelector { match_expressions, ..NamespaceSelector::default() }
}

pub fn expression(key: &str, operator: LabelOperator, values: &[&str]) -> LabelRequirement {
    let sorted: BTreeSet<String> = values.iter().map(ToString::to_string).collect();
    LabelRequirement { key: key.into(), operator, values: sorted.into_iter().collect() }
}
