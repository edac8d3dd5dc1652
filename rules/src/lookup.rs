//! What rules may ask about other objects.

use std::{collections::BTreeSet, sync::Arc};

use tailkeeper_api::gateway::{Gateway, GatewayClass, ReferenceGrant};
use tailkeeper_api::{
    DnsConfig, NamespaceSelector, ProxyClass, ProxyGroup, ProxyGroupPolicy, Recorder, Service, Tailnet, TenantPolicy,
};

use crate::{
    Claim, Dependency, Resource,
    tenancy::{Count, Limited, Tally, Tenant},
};

/// The rest of the cluster. No query may scan the Services or Ingresses of all namespaces, or call the API server.
///
/// Answers may include the object under review; rules leave it out themselves.
pub trait Lookup {
    fn proxy_group(&self, name: &str) -> Option<Arc<ProxyGroup>>;
    fn proxy_class(&self, name: &str) -> Option<Arc<ProxyClass>>;
    fn recorder(&self, name: &str) -> Option<Arc<Recorder>>;
    fn tailnet(&self, name: &str) -> Option<Arc<Tailnet>>;
    fn service(&self, namespace: &str, name: &str) -> Option<Arc<Service>>;
    fn policies(&self, namespace: &str) -> Vec<Arc<ProxyGroupPolicy>>;
    fn proxy_classes(&self) -> Vec<Arc<ProxyClass>>;
    fn dns_configs(&self) -> Vec<Arc<DnsConfig>>;
    /// A Secret in the proxies' namespace.
    fn secret(&self, name: &str) -> Fact<SecretFacts>;
    /// The DNS names of the certificate in such a Secret, if there is one that proxies can use and it can be read.
    fn certificate_names(&self, _secret: &str) -> Option<Vec<String>> {
        None
    }
    /// A ServiceAccount in the proxies' namespace.
    fn service_account(&self, name: &str) -> Fact<AccountFacts>;
    /// Whether the cluster serves Prometheus' ServiceMonitor kind.
    fn has_service_monitors(&self) -> bool;
    /// The first object whose [`claims`](crate::claims) include `claim`, and that passes `test`.
    fn find_claimant(&self, claim: &Claim, test: &dyn Fn(&Resource) -> bool) -> Option<Resource>;
    /// How many objects that are not being deleted have this [`dependency`](crate::dependency).
    fn dependants(&self, of: &Dependency) -> usize;
    /// The control server of the operator's own tailnet.
    fn login_url(&self) -> &str;
    /// Where the operator runs and keeps credentials, if that need not be [`Settings::namespace`](crate::Settings).
    fn own_namespace(&self) -> Option<&str>;
    /// A Secret in the namespace where the operator [keeps credentials](Self::own_namespace).
    fn credentials(&self, name: &str) -> Fact<SecretFacts>;
    /// The TenantPolicies that select a namespace.
    fn tenant_policies(&self, namespace: &str) -> Vec<Arc<TenantPolicy>>;
    /// A namespace's Ingresses, Services and Gateways that ask for anything, or may still have it.
    fn tenants(&self, namespace: &str) -> Vec<Tenant>;
    /// Quick bounds on what the namespace of `of` takes of a limit. With `None`, all [tenants](Self::tenants) are counted.
    fn tally(&self, of: &Resource, limited: Limited) -> Option<Tally>;
    /// The exact count, where it can be had without going through the [tenants](Self::tenants).
    fn count(&self, _of: &Resource, _limited: Limited) -> Option<Count> {
        None
    }
    fn gateway_class(&self, name: &str) -> Option<Arc<GatewayClass>>;
    fn gateway(&self, namespace: &str, name: &str) -> Option<Arc<Gateway>>;
    /// Whether a Gateway holds a Tailscale Service. Where our records can be seen, its own word does not count.
    fn holds_name(&self, gateway: &Gateway) -> bool;
    /// The ProxyGroups that serve a Gateway now, whichever it names.
    fn serving_groups(&self, gateway: &Gateway) -> Vec<String>;
    fn reference_grants(&self, namespace: &str) -> Vec<Arc<ReferenceGrant>>;
    /// Whether a BackendTLSPolicy asks that this port of a Service be verified.
    fn must_be_verified(&self, service: &Service, port: &str) -> bool;
    fn has_namespace(&self, name: &str) -> bool;
    /// Whether a namespace has the labels that a listener asks for.
    fn is_selected(&self, namespace: &str, selector: &NamespaceSelector) -> bool;
}

/// An answer about an object that the operator may not be allowed to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact<T> {
    /// It cannot be read, so rules that depend on it stay silent.
    Unknown,
    Absent,
    Present(T),
}

impl<T> From<Option<T>> for Fact<T> {
    fn from(found: Option<T>) -> Self {
        found.map_or(Self::Absent, Self::Present)
    }
}

/// All that rules learn of a Secret. Its values never reach them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SecretFacts {
    pub non_empty_keys: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AccountFacts {
    pub owners: Vec<Owner>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}
