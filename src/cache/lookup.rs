//! The cache as the rules see it.

use std::sync::Arc;

use tailkeeper_api::{DnsConfig, ProxyClass, ProxyGroup, ProxyGroupPolicy, Recorder, Service, Tailnet};
use tailkeeper_rules::{AccountFacts, Claim, Fact, Finding, Lookup, Owner, Resource, SecretFacts};

use super::{Definition, Index, Object, SERVICE_MONITOR_CRD, Secret, View};
use crate::cluster::{Kind, Name};

impl Object {
    /// The object as rules take it, if they judge its kind.
    pub fn resource(&self) -> Option<Resource> {
        match self.kind {
            Kind::ProxyGroup => self.body().map(Resource::ProxyGroup),
            Kind::ProxyClass => self.body().map(Resource::ProxyClass),
            Kind::Connector => self.body().map(Resource::Connector),
            Kind::DnsConfig => self.body().map(Resource::DnsConfig),
            Kind::Recorder => self.body().map(Resource::Recorder),
            Kind::PeerRelay => self.body().map(Resource::PeerRelay),
            Kind::Tailnet => self.body().map(Resource::Tailnet),
            Kind::ProxyGroupPolicy => self.body().map(Resource::ProxyGroupPolicy),
            Kind::Service => self.body().map(Resource::Service),
            Kind::Ingress => self.body().map(Resource::Ingress),
            _ => None,
        }
    }
}

impl View<'_> {
    /// What the rules say of an object as it stands.
    pub fn findings(&self, object: &Object) -> Vec<Finding> {
        let validate = |resource| tailkeeper_rules::validate(&resource, None, self.settings, self);
        object.resource().map(validate).unwrap_or_default()
    }

    pub fn has_service_monitor_crd(&self) -> bool {
        self.global::<Definition>(SERVICE_MONITOR_CRD).is_some_and(|crd| crd.is_established())
    }

    fn known<T>(&self, kind: Kind, found: Option<T>) -> Fact<T> {
        if self.knows(kind) { found.into() } else { Fact::Unknown }
    }
}

impl Lookup for View<'_> {
    fn proxy_group(&self, name: &str) -> Option<Arc<ProxyGroup>> {
        Some(self.spec(name)?.body)
    }

    fn proxy_class(&self, name: &str) -> Option<Arc<ProxyClass>> {
        Some(self.spec(name)?.body)
    }

    fn recorder(&self, name: &str) -> Option<Arc<Recorder>> {
        Some(self.spec(name)?.body)
    }

    fn tailnet(&self, name: &str) -> Option<Arc<Tailnet>> {
        Some(self.spec(name)?.body)
    }

    fn service(&self, namespace: &str, name: &str) -> Option<Arc<Service>> {
        Some(self.get(&Name::new(namespace, name))?.body)
    }

    fn policies(&self, namespace: &str) -> Vec<Arc<ProxyGroupPolicy>> {
        self.members_of_kind(&Index::Policies(namespace.into())).map(|policy| policy.body).collect()
    }

    fn proxy_classes(&self) -> Vec<Arc<ProxyClass>> {
        self.all().map(|class| class.body).collect()
    }

    fn dns_configs(&self) -> Vec<Arc<DnsConfig>> {
        self.all().map(|config| config.body).collect()
    }

    fn secret(&self, name: &str) -> Fact<SecretFacts> {
        let facts = self.local::<Secret>(name).map(|secret| {
            let keys = secret.data.keys().filter(|key| secret.data.get(key).is_some_and(|value| !value.is_empty()));
            SecretFacts { non_empty_keys: keys.map(str::to_owned).collect() }
        });
        self.known(Kind::Secret, facts)
    }

    fn service_account(&self, name: &str) -> Fact<AccountFacts> {
        let facts = self.object(Kind::ServiceAccount, &self.local_name(name)).map(|account| {
            let owners = account.meta.owner_references.iter();
            AccountFacts {
                owners: owners.map(|o| Owner { kind: o.kind.to_string(), name: o.name.to_string() }).collect(),
            }
        });
        self.known(Kind::ServiceAccount, facts)
    }

    fn has_service_monitors(&self) -> bool {
        self.has_service_monitor_crd()
    }

    fn claimants(&self, claim: &Claim) -> Vec<Resource> {
        self.members(&Index::Claim(claim.clone())).iter().filter_map(|object| object.resource()).collect()
    }
}
