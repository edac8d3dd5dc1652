//! TenantPolicy: its own entries, and the objects of the namespaces that it selects.

use tailkeeper_api::{
    LabelOperator, Metadata, ServiceType, TenantPolicy,
    annotations::{FUNNEL, HOSTNAME, OLD_TAILNET_IP, PROXY_CLASS, PROXY_GROUP, Switch, TAGS, TAILNET_FQDN, TAILNET_IP},
};

use super::{Review, names};
use crate::tenancy::{Aspect, Grants, NAMESPACE, range};
use crate::{FieldPath, Resource, RuleId, finding::quote};

pub fn check(review: &mut Review, policy: &TenantPolicy) {
    let spec = &policy.spec;
    for (i, requirement) in spec.namespace_selector.match_expressions.iter().enumerate() {
        let needs_values = matches!(requirement.operator, LabelOperator::In | LabelOperator::NotIn);
        if needs_values == requirement.values.is_empty() {
            let field = FieldPath::new("spec.namespaceSelector.matchExpressions").index(i).field("values");
            let fix = "give values with In and NotIn, and none with Exists and DoesNotExist";
            review.report_with_fix(RuleId::TenantPolicyEntry, field, "does not fit the operator", fix);
        }
    }
    type Row<'a> = (&'static str, &'a [String], fn(&str) -> bool, &'static str);
    let lists: [Row; 6] = [
        ("spec.tags", &spec.tags, is_tag_pattern, "tag:{namespace} or tag:team-*"),
        ("spec.hostnames", &spec.hostnames, |it| is_pattern(it, "-"), "{namespace}-*, without a domain"),
        ("spec.domains", &spec.domains, is_domain_pattern, "{namespace}.corp.example or *.corp.example"),
        ("spec.proxyGroups", &spec.proxy_groups, |it| is_pattern(it, "-."), "shared or {namespace}-*"),
        ("spec.proxyClasses", &spec.proxy_classes, |it| it.is_empty() || is_pattern(it, "-."), "small or team-*"),
        ("spec.egressTargets", &spec.egress_targets, is_target_pattern, "100.64.8.0/24 or *.tail1234.ts.net"),
    ];
    for (field, entries, is_valid, example) in lists {
        for (i, entry) in entries.iter().enumerate().filter(|(_, entry)| !is_valid(entry)) {
            let (field, problem) = (FieldPath::new(field).index(i), format!("{} can match nothing", quote(entry)));
            review.report_with_fix(RuleId::TenantPolicyEntry, field, problem, format!("write it like {example}"));
        }
    }
}

fn is_pattern(entry: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '*' || punctuation.contains(c);
    !entry.is_empty() && entry.replace(NAMESPACE, "").chars().all(is_allowed)
}

fn is_domain_pattern(entry: &str) -> bool {
    is_pattern(entry, "-.") && entry.contains(['.', '*'])
}

fn is_tag_pattern(entry: &str) -> bool {
    entry == "*" || entry.strip_prefix("tag:").is_some_and(|name| is_pattern(name, "-"))
}

/// A wildcard in an address is a range that was meant, and would match only names.
fn is_target_pattern(entry: &str) -> bool {
    entry == "*" || range(entry).is_some() || (is_pattern(entry, "-.") && entry.contains(char::is_alphabetic))
}

/// Holds an object to the policies that select its namespace.
pub fn confine(review: &mut Review) {
    let Review { resource, old, settings, lookup, .. } = *review;
    let Some(metadata) = resource.tenant_metadata() else { return };
    let Some(grants) = Grants::of(&metadata.namespace, settings, lookup) else { return };
    for found in grants.judge(resource, old, lookup) {
        review.report_with_fix(
            RuleId::TenantNotGranted,
            field(resource, metadata, found.aspect),
            found.problem,
            found.permitted,
        );
    }
}

/// Where the value in effect comes from.
fn field(resource: &Resource, metadata: &Metadata, aspect: Aspect) -> FieldPath {
    let annotation = |keys: &[&str]| {
        keys.iter().find(|key| metadata.annotations.non_empty(key).is_some()).map(|key| FieldPath::annotation(key))
    };
    match (aspect, resource) {
        _ if resource.route().is_some() => "spec.parentRefs".into(),
        (Aspect::Standalone | Aspect::Group, _) => FieldPath::annotation(PROXY_GROUP),
        (Aspect::Funnel, _) => FieldPath::annotation(FUNNEL),
        (Aspect::Tag, _) => FieldPath::annotation(TAGS),
        (Aspect::Class, _) if metadata.labels.get(PROXY_CLASS).is_some() => {
            FieldPath::new("metadata.labels").key(PROXY_CLASS)
        }
        (Aspect::Class, _) => FieldPath::annotation(PROXY_CLASS),
        (Aspect::Hostname, Resource::Ingress(ingress)) => {
            ingress.tls_host().map_or(names::NAME.into(), |_| super::ingress::tls_host())
        }
        (Aspect::Domain, _) => super::certificates::domain_field(resource),
        (Aspect::Hostname, _) => annotation(&[HOSTNAME]).unwrap_or(names::NAME.into()),
        (Aspect::Target, Resource::Service(service))
            if service.spec.type_ == ServiceType::ExternalName
                && metadata.is_on(Switch::EXPOSE)
                && metadata.proxy_group().is_none() =>
        {
            "spec.externalName".into()
        }
        (Aspect::Target, _) => {
            annotation(&[TAILNET_IP, OLD_TAILNET_IP, TAILNET_FQDN]).unwrap_or(FieldPath::annotation(TAILNET_IP))
        }
        (Aspect::EgressPorts, _) => "spec.ports".into(),
    }
}
