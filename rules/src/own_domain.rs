//! The name under a domain of one's own that an Ingress or Gateway is served under, besides its tailnet name.

use tailkeeper_api::gateway::Gateway;
use tailkeeper_api::{Ingress, Metadata};

use crate::{Lookup, Resource};

/// The object's own domain, whether or not a certificate covers it.
pub fn of<'a>(resource: &'a Resource, lookup: &dyn Lookup) -> Option<&'a str> {
    match resource {
        Resource::Ingress(ingress) => of_ingress(ingress, lookup),
        Resource::Gateway(gateway) => of_gateway(gateway, lookup),
        _ => None,
    }
}

/// The TLS host.
pub fn of_ingress<'a>(ingress: &'a Ingress, lookup: &dyn Lookup) -> Option<&'a str> {
    let host = ingress.tls_host().filter(|host| is_own_domain(host))?;
    if group_takes_own_domains(&ingress.metadata, lookup) { Some(host) } else { None }
}

/// The first hostname of a listener whose first label is the Gateway's name.
pub fn of_gateway<'a>(gateway: &'a Gateway, lookup: &dyn Lookup) -> Option<&'a str> {
    let name = gateway.hostname();
    for hostname in gateway.spec.listeners.iter().filter_map(|listener| listener.hostname.as_deref()) {
        let has_our_label = hostname.split_once('.').is_some_and(|(label, _)| label.eq_ignore_ascii_case(&name));
        if has_our_label && is_own_domain(hostname) {
            return if group_takes_own_domains(&gateway.metadata, lookup) { Some(hostname) } else { None };
        }
    }
    None
}

/// Whether the host has a domain, and that is not Tailscale's.
pub fn is_own_domain(host: &str) -> bool {
    host.contains('.') && !host.ends_with(".ts.net")
}

/// A group that does not exist yet may turn out to have certificates, and serves nothing until then.
fn group_takes_own_domains(metadata: &Metadata, lookup: &dyn Lookup) -> bool {
    let Some(name) = metadata.proxy_group() else { return false };
    lookup.proxy_group(name).is_none_or(|group| !group.certificate_secrets().is_empty())
}

/// Whether a certificate with these DNS names is valid for the domain. A wildcard stands for exactly one label.
pub fn is_covered(domain: &str, dns_names: &[String]) -> bool {
    let Some((_, parent)) = domain.split_once('.') else { return false };
    dns_names.iter().any(|name| match name.strip_prefix("*.") {
        Some(wildcard_parent) => wildcard_parent.eq_ignore_ascii_case(parent),
        None => name.eq_ignore_ascii_case(domain),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_one_label() {
        let names = ["*.Corp.example".to_owned(), "shop.other.example".to_owned()];
        for (domain, expected) in [
            ("shop.corp.example", true),
            ("shop.other.example", true),
            ("corp.example", false),
            ("a.shop.corp.example", false),
            ("shop.notcorp.example", false),
            ("blog.other.example", false),
            ("shop", false),
        ] {
            assert_eq!(is_covered(domain, &names), expected, "{domain}");
        }
    }
}
