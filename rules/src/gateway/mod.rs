//! What the stock proxies make of Gateways and routes. Admission, the serve config and status all go by these verdicts.

mod attachment;
mod backends;
mod host;
mod listeners;
mod rules;

use std::{fmt, sync::Arc};

use tailkeeper_api::gateway::{DEFAULT_CLASS, Gateway, GatewayClass, ParentRef, Route};

use crate::{FieldPath, Lookup, Resource, finding::quote};
pub use backends::{Backend, Scheme, backends, idle_backend_refusals};
pub use host::{Closeness, Host};
pub use listeners::{Listener, Listeners, Protocol};
pub use rules::{is_exact, is_guard, literal_prefix, mount, proxy_protocol, rule_refusals};

pub(crate) const OWN_DOMAINS: &str = "for a domain of your own, see docs/own-domains.md";

/// The reasons that the Gateway API has for a false condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    BackendNotFound,
    HostnameConflict,
    InvalidCertificateRef,
    InvalidKind,
    InvalidParameters,
    InvalidRouteKinds,
    NoMatchingListenerHostname,
    NoMatchingParent,
    NotAllowedByListeners,
    Pending,
    PortUnavailable,
    ProtocolConflict,
    RefNotPermitted,
    UnsupportedAddress,
    UnsupportedProtocol,
    UnsupportedValue,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Why a part of an object is not served.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {problem}; {fix}")]
pub struct Refusal {
    pub reason: Reason,
    pub field: FieldPath,
    pub problem: String,
    pub fix: String,
}

impl Refusal {
    fn new(reason: Reason, field: impl Into<FieldPath>, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { reason, field: field.into(), problem: problem.into(), fix: fix.into() }
    }
}

/// Whether we serve the Gateway, and so whether policies judge it.
///
/// A class may be absent, as it is from most manifests, and people give other controllers' classes the chart's name too.
/// A deleted class must not cost its Gateways their names.
pub fn is_ours(gateway: &Gateway, lookup: &dyn Lookup) -> bool {
    let (name, metadata) = (&gateway.spec.gateway_class_name, &gateway.metadata);
    match lookup.gateway_class(name) {
        Some(class) => class.is_ours(),
        None => (name == DEFAULT_CLASS && metadata.proxy_group().is_some()) || lookup.holds_name(gateway),
    }
}

/// Whether it is of the Gateway API, and nothing that we serve.
pub fn is_foreign(resource: &Resource, lookup: &dyn Lookup) -> bool {
    match resource {
        Resource::GatewayClass(class) => !class.is_ours(),
        Resource::Gateway(gateway) => !is_ours(gateway, lookup),
        Resource::ReferenceGrant(_) => true,
        _ => resource.route().is_some_and(|route| parents(route, lookup).is_empty()),
    }
}

/// A Gateway of ours that a route names.
pub struct Parent<'a> {
    pub reference: &'a ParentRef,
    pub index: usize,
    pub gateway: Arc<Gateway>,
}

impl Parent<'_> {
    pub fn field(&self) -> FieldPath {
        FieldPath::new("spec.parentRefs").index(self.index)
    }
}

pub fn parents<'a>(route: &'a Route, lookup: &dyn Lookup) -> Vec<Parent<'a>> {
    let parent = |(index, reference)| {
        let (namespace, name) = route.gateway_of(reference)?;
        let gateway = lookup.gateway(namespace, name).filter(|gateway| is_ours(gateway, lookup))?;
        Some(Parent { reference, index, gateway })
    };
    route.spec.parent_refs.iter().enumerate().filter_map(parent).collect()
}

fn no_parameters(field: &'static str) -> Refusal {
    Refusal::new(Reason::InvalidParameters, field, "no kind of parameters is read", "remove it")
}

pub fn class_refusal(class: &GatewayClass) -> Option<Refusal> {
    class.spec.parameters_ref.map(|_| no_parameters("spec.parametersRef"))
}

/// What keeps a whole Gateway from being served as written.
pub fn gateway_refusals(gateway: &Gateway) -> Vec<Refusal> {
    let spec = &gateway.spec;
    let is_ours_to_choose = |type_: Option<&str>| type_.is_none_or(|it| ["IPAddress", "Hostname"].contains(&it));
    let addresses = spec.addresses.iter().enumerate();
    let fixed = addresses.filter(|(_, it)| !it.value.is_empty() || !is_ours_to_choose(it.type_.as_deref()));
    let mut refusals = Vec::from_iter(fixed.map(|(i, address)| {
        let problem = format!("{} cannot be asked for, as the tailnet assigns addresses", quote(&address.value));
        let fix = "remove it, and choose the name with tailscale.com/hostname";
        Refusal::new(Reason::UnsupportedAddress, FieldPath::new("spec.addresses").index(i), problem, fix)
    }));
    refusals.extend(spec.infrastructure.parameters_ref.map(|_| no_parameters("spec.infrastructure.parametersRef")));
    refusals.extend(spec.tls.backend.map(|_| {
        Refusal::new(Reason::UnsupportedValue, "spec.tls.backend", "proxies present no client certificate", "remove it")
    }));
    refusals
}
