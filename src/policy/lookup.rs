//! The cache as the rules see it.

use std::sync::Arc;

use tailkeeper_api::gateway::{BackendTlsPolicy, Gateway, GatewayClass, ReferenceGrant};
use tailkeeper_api::{
    DnsConfig, NamespaceSelector, ProxyClass, ProxyGroup, ProxyGroupPolicy, Recorder, Service, Tailnet, TenantPolicy,
};
use tailkeeper_engine::{Cached, Kind, Name, Object};
use tailkeeper_rules::tenancy::{Limited, Tally, Tenant};
use tailkeeper_rules::{AccountFacts, Claim, Dependency, Fact, Lookup, Owner, Resource, SecretFacts};

use super::{tally, tenancy};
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
        known(self, Kind::SECRET, self.local(name).map(facts_of))
    }

    fn credentials(&self, name: &str) -> Fact<SecretFacts> {
        known(self, own_namespace::kind(self.settings, Kind::SECRET), self.own_secret(name).map(facts_of))
    }

    fn own_namespace(&self) -> Option<&str> {
        Some(&self.settings.own_namespace)
    }

    fn service_account(&self, name: &str) -> Fact<AccountFacts> {
        let facts = self.object(Kind::SERVICE_ACCOUNT, &self.local_name(name)).map(|account| {
            let owners = account.meta.owner_references.iter();
            AccountFacts {
                owners: owners.map(|o| Owner { kind: o.kind.to_string(), name: o.name.to_string() }).collect(),
            }
        });
        known(self, Kind::SERVICE_ACCOUNT, facts)
    }

    fn has_service_monitors(&self) -> bool {
        self.has_crd(Kind::SERVICE_MONITOR)
    }

    fn login_url(&self) -> &str {
        &self.settings.login_url
    }

    fn tenant_policies(&self, namespace: &str) -> Vec<Arc<TenantPolicy>> {
        if self.objects(TenantPolicy::KIND).next().is_none() {
            return Vec::new();
        }
        let found = self.object(Kind::NAMESPACE, &Name::global(namespace));
        let labels = found.into_iter().flat_map(|it| it.meta.labels.iter());
        let labels = labels
            .filter(|(key, _)| *key != NamespaceSelector::NAME_LABEL)
            .chain([(NamespaceSelector::NAME_LABEL, namespace)]);
        let indexes =
            labels.map(|(key, value)| Some((key.into(), value.into()))).chain([None]).map(Index::TenantPolicies);
        let policies = indexes.flat_map(|index| self.members(&index)).filter_map(|policy| policy.body());
        policies.filter(|it: &Arc<TenantPolicy>| self.is_selected(namespace, &it.spec.namespace_selector)).collect()
    }

    fn tenants(&self, namespace: &str) -> Vec<Tenant> {
        // Beside the official operator there are no records of ours.
        let served = |it: &Object| installation::is_reconciled(self).then(|| tenancy::served(self, it));
        let tenant = |it: &Arc<Object>| Some(Tenant { resource: it.resource()?, served: served(it) });
        self.batched(|| self.members(&Index::Tenants(namespace.into())).iter().filter_map(tenant).collect())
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
        selector.selects(namespace, found.map(|it| |key: &str| it.meta.label(key)))
    }

    fn find_claimant(&self, claim: &Claim, test: &dyn Fn(&Resource) -> bool) -> Option<Resource> {
        self.members(&Index::Claim(claim.clone())).iter().filter_map(|object| object.resource()).find(test)
    }

    fn dependants(&self, of: &Dependency) -> usize {
        self.members(&Index::Dependants(of.clone()))
            .iter()
            .filter(|it| !it.meta.is_deleting() && it.is_ours(self))
            .count()
    }
}

fn facts_of(secret: Cached<Secret>) -> SecretFacts {
    let keys = secret.data.keys().filter(|key| secret.data.get(key).is_some_and(|value| !value.is_empty()));
    SecretFacts { non_empty_keys: keys.map(str::to_owned).collect() }
}

fn known<T>(view: &View, kind: Kind, found: Option<T>) -> Fact<T> {
    if view.knows(kind) { found.into() } else { Fact::Unknown }
}
