//! Limits on the lists that a tenant writes. They are checked before any work is done for each item.
//!
//! A finding gives the limit and not the size, so that an object which is already past one can be edited, and closed.

use tailkeeper_api::{Ingress, Metadata, annotations::TAGS};

use crate::{FieldPath, Finding, RuleId, Settings};

/// The most paths that an Ingress may have, and also the most rules and TLS hosts.
pub const MAX_INGRESS_PATHS: usize = 1000;
const MAX_TAGS: usize = 100;
const MAX_TAGS_BYTES: usize = 4096;

/// The first limit that the Ingress's spec is past, unless the rule is switched off.
pub fn of_ingress(ingress: &Ingress, settings: &Settings) -> Option<Finding> {
    if settings.disabled.contains(&RuleId::SizeLimit) {
        return None;
    }
    let rules = &ingress.spec.rules;
    let paths: usize = rules.iter().filter_map(|rule| rule.http.as_ref()).map(|http| http.paths.len()).sum();
    if paths > MAX_INGRESS_PATHS || rules.len() > MAX_INGRESS_PATHS {
        let problem = format!("has more than {MAX_INGRESS_PATHS} paths or rules");
        let finding = Finding::new(RuleId::SizeLimit, "spec.rules", problem);
        return Some(finding.with_fix("serve several paths by one prefix, or split the Ingress"));
    }

    let tls_hosts: usize = ingress.spec.tls.iter().map(|tls| tls.hosts.len().max(1)).sum();
    if tls_hosts > MAX_INGRESS_PATHS {
        let finding = Finding::new(RuleId::SizeLimit, "spec.tls", format!("has more than {MAX_INGRESS_PATHS} hosts"));
        return Some(finding.with_fix("keep the first, as no other is served"));
    }
    None
}

/// The limit that the tags annotation is past, unless the rule is switched off.
pub(crate) fn of_tags(metadata: &Metadata, settings: &Settings) -> Option<Finding> {
    let tags = metadata.annotations.get(TAGS)?;
    let is_within_limits = tags.len() <= MAX_TAGS_BYTES && tags.split(',').count() <= MAX_TAGS;
    if is_within_limits || settings.disabled.contains(&RuleId::SizeLimit) {
        return None;
    }
    let problem = format!("has more than {MAX_TAGS} tags or {MAX_TAGS_BYTES} bytes");
    Some(Finding::new(RuleId::SizeLimit, FieldPath::annotation(TAGS), problem).with_fix("remove some tags"))
}
