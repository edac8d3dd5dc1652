//! The cache as the rules see it.

use std::sync::Arc;

use tailkeeper_api::gateway::{BackendTlsPolicy, Gateway, GatewayClass, ReferenceGrant};
use tailkeeper_api::{
    DnsConfig, NamespaceSelector, ProxyClass, ProxyGroup, ProxyGroupPolicy, Recorder, Service, Tailnet, TenantPolicy,
};
use tailkeeper_engine::{Cached, Kind, Name, Object};
use tailkeeper_rules::tenancy::{Limited, Tally, Tenant};
use tailkeeper_rules::{AccountFacts, Claim, Dependency, Fact, Lookup, Owner, Resource, SecretFacts};

use super::{served, tally};
use crate::cache::{Body, Index, ObjectExt, Secret, View, own_namespace};
use crate::records::installation;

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
        let facts = self.local(name).map(secret_facts);
        fact_if_known(self, Kind::SECRET, facts)
    }

    fn certificate_names(&self, secret: &str) -> Option<Vec<String>> {
        let dns_names = |secret: &Object| {
            let secret = secret.body::<Secret>()?;
            Some(secret.own_certificate().as_ref().ok()?.dns_names.clone())
        };
        self.aspect(Kind::SECRET, &self.local_name(secret), dns_names)?
    }

    fn credentials(&self, name: &str) -> Fact<SecretFacts> {
        let facts = self.own_secret(name).map(secret_facts);
        fact_if_known(self, own_namespace::kind(self.settings, Kind::SECRET), facts)
    }

    fn own_namespace(&self) -> Option<&str> {
        Some(&self.settings.own_namespace)
    }

    fn service_account(&self, name: &str) -> Fact<AccountFacts> {
        let account = self.object(Kind::SERVICE_ACCOUNT, &self.local_name(name));
        let facts = account.map(|account| account_facts(account));
        fact_if_known(self, Kind::SERVICE_ACCOUNT, facts)
    }

    fn has_service_monitors(&self) -> bool {
        self.has_crd(Kind::SERVICE_MONITOR)
    }

    fn login_url(&self) -> &str {
        &self.settings.login_url
    }

    fn tenant_policies(&self, namespace: &str) -> Vec<Arc<TenantPolicy>> {
        if !self.has_any(TenantPolicy::KIND) {
            return Vec::new();
        }

        let mut policies = Vec::new();
        for index in tenant_policy_indexes(self, namespace) {
            for candidate in self.members(&index) {
                let Some(policy) = candidate.body::<TenantPolicy>() else { continue };
                if self.is_selected(namespace, &policy.spec.namespace_selector) {
                    policies.push(policy);
                }
            }
        }
        policies
    }

    fn tenants(&self, namespace: &str) -> Vec<Tenant> {
        self.batched(|| {
            let objects = self.members(&Index::Tenants(namespace.into()));
            objects.iter().filter_map(|object| as_tenant(self, object)).collect()
        })
    }

    fn tally(&self, of: &Resource, limited: Limited) -> Option<Tally> {
        Some(self.batched(|| tally::of(self, of, limited)))
    }

    fn gateway_class(&self, name: &str) -> Option<Arc<GatewayClass>> {
        Some(self.spec(name)?.body)
    }

    fn gateway(&self, namespace: &str, name: &str) -> Option<Arc<Gateway>> {
        self.spec_of(Gateway::KIND, &Name::new(namespace, name))?.body()
    }

    fn holds_name(&self, gateway: &Gateway) -> bool {
        served::holds_name(self, Gateway::KIND, &Name::new(&gateway.metadata.namespace, &gateway.metadata.name))
    }

    fn serving_groups(&self, gateway: &Gateway) -> Vec<String> {
        let name = Name::new(&gateway.metadata.namespace, &gateway.metadata.name);
        let Some(gateway) = self.spec_of(Gateway::KIND, &name) else { return Vec::new() };
        served::registrations(self, gateway).map(|registration| registration.entry.group.clone()).collect()
    }

    fn reference_grants(&self, namespace: &str) -> Vec<Arc<ReferenceGrant>> {
        let grants = self.members_of_kind::<ReferenceGrant>(&Index::Grants(namespace.into()));
        grants.filter(|grant| !grant.meta().is_deleting()).map(|grant| grant.body).collect()
    }

    fn must_be_verified(&self, service: &Service, port: &str) -> bool {
        let index = Index::TlsPolicies(Name::new(&service.metadata.namespace, &service.metadata.name));
        self.members_of_kind::<BackendTlsPolicy>(&index).any(|policy| policy.covers(&service.metadata.name, port))
    }

    fn has_namespace(&self, name: &str) -> bool {
        self.aspect(Kind::NAMESPACE, &Name::global(name), |_| ()).is_some()
    }

    fn is_selected(&self, namespace: &str, selector: &NamespaceSelector) -> bool {
        let found = self.object(Kind::NAMESPACE, &Name::global(namespace));
        let label_lookup = found.map(|object| |key: &str| object.meta.label(key));
        selector.selects(namespace, label_lookup)
    }

    fn find_claimant(&self, claim: &Claim, test: &dyn Fn(&Resource) -> bool) -> Option<Resource> {
        self.members(&Index::Claim(claim.clone())).iter().filter_map(|object| object.resource()).find(test)
    }

    fn dependants(&self, of: &Dependency) -> usize {
        let dependants = self.members(&Index::Dependants(of.clone()));
        dependants.iter().filter(|object| !object.meta.is_deleting() && object.is_ours(self)).count()
    }
}

/// The indexes that hold every TenantPolicy that may select this namespace.
///
/// A policy is indexed by the first label that its selector asks for, or by `None` if it asks for none.
fn tenant_policy_indexes(view: &View, namespace: &str) -> Vec<Index> {
    let by_label = |key: &str, value: &str| Index::TenantPolicies(Some((key.into(), value.into())));

    let mut indexes = Vec::new();
    if let Some(object) = view.object(Kind::NAMESPACE, &Name::global(namespace)) {
        for (key, value) in object.meta.labels.iter() {
            if key != NamespaceSelector::NAME_LABEL {
                indexes.push(by_label(key, value));
            }
        }
    }
    // The name label is known even while the Namespace is not in the cache.
    indexes.push(by_label(NamespaceSelector::NAME_LABEL, namespace));
    indexes.push(Index::TenantPolicies(None));
    indexes
}

fn as_tenant(view: &View, object: &Arc<Object>) -> Option<Tenant> {
    let resource = object.resource()?;
    // Beside the official operator there are no records of ours, so what is served is not known.
    let served = if installation::is_reconciled(view) { Some(served::usages(view, object)) } else { None };
    Some(Tenant { resource, served })
}

fn secret_facts(secret: Cached<Secret>) -> SecretFacts {
    let keys = secret.data.keys().filter(|key| secret.data.get(key).is_some_and(|value| !value.is_empty()));
    SecretFacts { non_empty_keys: keys.map(str::to_owned).collect() }
}

fn account_facts(account: &Object) -> AccountFacts {
    let references = account.meta.owner_references.iter();
    let owners = references.map(|owner| Owner { kind: owner.kind.to_string(), name: owner.name.to_string() });
    AccountFacts { owners: owners.collect() }
}

/// What a lookup found. If the cache does not know this kind, finding nothing proves nothing.
fn fact_if_known<T>(view: &View, kind: Kind, found: Option<T>) -> Fact<T> {
    if view.knows(kind) { found.into() } else { Fact::Unknown }
}
