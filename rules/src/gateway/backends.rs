//! Where a route's rules lead.

use std::sync::Arc;

use tailkeeper_api::gateway::{BackendRef, Route, RouteKind, Rule};
use tailkeeper_api::{Protocol, Service, ServicePort, ServiceType};

use super::{Reason, Refusal};
use crate::{FieldPath, Lookup, finding::quote};

pub struct Backend {
    pub service: Arc<Service>,
    pub port: u16,
    pub scheme: Scheme,
    pub field: FieldPath,
}

/// How a proxy calls the backend of an HTTPRoute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    /// Plain HTTP, to a backend that takes HTTP/2 without TLS. A proxy uses that for gRPC calls, and for no others.
    H2c,
    Https,
}

/// Those of the rule with this index that get traffic.
pub fn backends<'a>(
    route: &'a Route,
    index: usize,
    rule: &'a Rule,
    lookup: &'a dyn Lookup,
) -> impl Iterator<Item = Result<Backend, Refusal>> + 'a {
    rule.weighted_backends().map(move |(i, reference)| resolve(route, reference, backend_field(index, i), lookup))
}

/// Why the backends of weight 0 in the rule with this index could not be used, were they to get traffic.
pub fn idle_backend_refusals(route: &Route, index: usize, rule: &Rule, lookup: &dyn Lookup) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for (i, reference) in rule.backend_refs.iter().enumerate() {
        if reference.weight == Some(0)
            && let Err(refusal) = resolve(route, reference, backend_field(index, i), lookup)
        {
            refusals.push(refusal);
        }
    }
    refusals
}

fn backend_field(rule_index: usize, backend_index: usize) -> FieldPath {
    FieldPath::new("spec.rules").index(rule_index).field("backendRefs").index(backend_index)
}

fn resolve(route: &Route, reference: &BackendRef, field: FieldPath, lookup: &dyn Lookup) -> Result<Backend, Refusal> {
    let refuse = |reason, problem: String, fix: &str| Refusal::new(reason, field.clone(), problem, fix);
    // A Gateway resolves each of its routes' backends again and again, and nearly all need no message.
    let name = std::fmt::from_fn(|f| f.write_str(&quote(&reference.name)));
    let namespace = reference.namespace.as_deref().unwrap_or(&route.metadata.namespace);
    if !reference.is_service() {
        return Err(refuse(Reason::InvalidKind, format!("{name} is not a Service"), "name a Service"));
    }
    // This comes first, so that nothing is told of a namespace without its consent.
    if namespace != route.metadata.namespace
        && !lookup.reference_grants(namespace).iter().any(|grant| grant.permits(route, &reference.name))
    {
        let problem = format!("no ReferenceGrant in namespace {} lets this route use Service {name}", quote(namespace));
        return Err(refuse(Reason::RefNotPermitted, problem, "ask that namespace's owner for one"));
    }
    let Some(service) = lookup.service(namespace, &reference.name) else {
        return Err(refuse(
            Reason::BackendNotFound,
            format!("there is no Service {name}"),
            "create it, or correct the name",
        ));
    };
    if service.is_headless() || service.spec.type_ == ServiceType::ExternalName {
        return Err(refuse(
            Reason::InvalidKind,
            format!("Service {name} has no cluster IP"),
            "name a Service that has one",
        ));
    }
    let port = reference.port.unwrap_or_default();
    let Some(offered) = service.spec.ports.iter().find(|it| it.port == i32::from(port) && it.protocol == Protocol::Tcp)
    else {
        return Err(refuse(
            Reason::UnsupportedProtocol,
            format!("Service {name} has no TCP port {port}"),
            "name one that it has",
        ));
    };
    if lookup.must_be_verified(&service, &offered.name) {
        let problem = format!("a BackendTLSPolicy asks that Service {name} be verified, which proxies cannot do");
        return Err(refuse(
            Reason::UnsupportedProtocol,
            problem,
            "name a Service that has no such policy, or delete the policy",
        ));
    }
    let scheme = if route.kind == RouteKind::Tcp { Some(Scheme::Http) } else { scheme(offered) };
    let scheme = scheme.ok_or_else(|| {
        let protocol = quote(offered.app_protocol.as_deref().unwrap_or_default());
        refuse(
            Reason::UnsupportedProtocol,
            format!("port {port} of Service {name} speaks {protocol}"),
            "use a TCPRoute",
        )
    })?;
    Ok(Backend { service, port, scheme, field })
}

fn scheme(port: &ServicePort) -> Option<Scheme> {
    let Some(protocol) = &port.app_protocol else {
        return Some(if port.port == 443 || port.name == "https" { Scheme::Https } else { Scheme::Http });
    };
    match protocol.to_ascii_lowercase().trim_start_matches("kubernetes.io/") {
        "http" | "ws" | "tcp" => Some(Scheme::Http),
        "h2c" | "http2" | "grpc" => Some(Scheme::H2c),
        "https" | "wss" | "tls" => Some(Scheme::Https),
        _ => None,
    }
}
