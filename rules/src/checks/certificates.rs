//! Own domains: the certificates that a ProxyGroup names, and whether they cover a host.

use tailkeeper_api::annotations::CERTIFICATES;
use tailkeeper_api::{ProxyGroup, ProxyGroupType};

use super::{Review, ingress, syntax};
use crate::{Fact, FieldPath, Resource, RuleId, finding::quote, own_domain};

/// The proxies' Pod template holds the CA of each.
const MAX_SECRETS: usize = 10;

pub(super) fn check(review: &mut Review) {
    match review.resource {
        Resource::ProxyGroup(group) if group.spec.type_ == ProxyGroupType::Ingress => named_secrets(review, group),
        resource if resource.annotation(CERTIFICATES).is_some() => {
            let (field, fix) = (FieldPath::annotation(CERTIFICATES), "put it on a ProxyGroup of type ingress");
            review.report_with_fix(RuleId::AnnotationIgnored, field, "has no effect here", fix);
        }
        _ => {}
    }
    coverage(review);
}

fn named_secrets(review: &mut Review, group: &ProxyGroup) {
    let field = || FieldPath::annotation(CERTIFICATES);
    let names = group.certificate_secrets();
    if names.len() > MAX_SECRETS {
        let problem = format!("names {} Secrets, and {MAX_SECRETS} is the most", names.len());
        let fix = "use a wildcard, or one certificate for several names";
        return review.report_with_fix(RuleId::CertificatesInvalid, field(), problem, fix);
    }
    for name in names {
        if !syntax::is_dns_subdomain(name) {
            review.report(RuleId::CertificatesInvalid, field(), format!("no Secret can be named {}", quote(name)));
        } else if review.lookup.secret(name) == Fact::Absent {
            let namespace = &review.settings.namespace;
            let problem = format!("there is no Secret {} in namespace {namespace}", quote(name));
            let fix = "have the certificate issued in that namespace, or correct the name";
            review.report_with_fix(RuleId::SecretMissing, field(), problem, fix);
        }
    }
}

/// Warns only if every certificate of the group can be read, since any other may be the one.
fn coverage(review: &mut Review) {
    let Review { resource, lookup, .. } = *review;
    let Some(domain) = own_domain::of(resource, lookup) else { return };
    let Some(name) = resource.tenant_metadata().and_then(|metadata| metadata.proxy_group()) else { return };
    let Some(group) = lookup.proxy_group(name) else { return };

    for secret in group.certificate_secrets() {
        if lookup.certificate_names(secret).is_none_or(|names| own_domain::is_covered(domain, &names)) {
            return;
        }
    }
    let problem = format!("no certificate of ProxyGroup {} covers {}", quote(name), quote(domain));
    review.report(RuleId::DomainNotCovered, domain_field(resource), problem);
}

/// Where an Ingress or Gateway names its own domain.
pub(super) fn domain_field(resource: &Resource) -> FieldPath {
    match resource {
        Resource::Ingress(_) => ingress::tls_host(),
        _ => "spec.listeners".into(),
    }
}
