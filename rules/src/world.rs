//! A [`Lookup`] over objects held in memory.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use serde::Deserialize;
use serde_json::Value;
use tailkeeper_api::annotations::TAILSCALE_SERVICES;
use tailkeeper_api::gateway::{Gateway, GatewayClass, ReferenceGrant};
use tailkeeper_api::{
    DnsConfig, NamespaceSelector, ProxyClass, ProxyGroup, ProxyGroupPolicy, Recorder, Service, Tailnet, TenantPolicy,
};

use crate::tenancy::{Count, Ledger, Limited, Tally, Tenant};
use crate::{AccountFacts, Claim, Dependency, Fact, Kind, Lookup, Resource, SecretFacts, Settings, claims, dependency};

/// An object is compared with no more others than this, so that the work grows in step with their number.
const MAX_PEERS: usize = 1000;

/// A cluster in which only the inserted objects exist.
#[derive(Clone, Debug, Default)]
pub struct World {
    settings: Settings,
    /// By kind and namespace, then by name.
    objects: HashMap<(Kind, String), BTreeMap<String, Resource>>,
    claimants: HashMap<Claim, Vec<Resource>>,
    /// By namespace, which is empty if a manifest names none, and name.
    secrets: HashMap<(String, String), SecretFacts>,
    own_namespace: Option<String>,
    accounts: HashMap<String, AccountFacts>,
    namespace_labels: HashMap<String, BTreeMap<String, String>>,
    service_monitors: bool,
    login_url: Option<String>,
    secrets_and_accounts_hidden: bool,
    /// By namespace. It is worked out when first needed, and forgotten at each change.
    tenancies: OnceLock<HashMap<String, Tenancy>>,
}

/// What all objects of a namespace are held to, worked out once for them all.
#[derive(Clone, Debug)]
struct Tenancy {
    policies: Vec<Arc<TenantPolicy>>,
    ledgers: HashMap<Limited, Ledger>,
}

impl World {
    pub fn new(settings: &Settings) -> Self {
        Self { settings: settings.clone(), ..Self::default() }
    }

    /// Says that the operator runs in another namespace than its proxies.
    pub fn set_own_namespace(&mut self, namespace: &str) {
        self.own_namespace = Some(namespace.into());
    }

    fn secret_in(&self, namespace: &str, name: &str) -> Fact<SecretFacts> {
        self.fact(["", namespace].into_iter().find_map(|namespace| self.secrets.get(&(namespace.into(), name.into()))))
    }

    /// Adds an object, and returns the version that it replaces.
    pub fn insert(&mut self, resource: Resource) -> Option<Resource> {
        let old = self.insert_without_claims(resource.clone());
        for claim in claims(&resource, &self.settings) {
            let claimants = self.claimants.entry(claim).or_insert_with(|| Vec::with_capacity(1));
            claimants.extend((claimants.len() < MAX_PEERS).then(|| resource.clone()));
        }
        old
    }

    /// Adds an object that others can refer to, but that contests no hostname with them.
    pub fn insert_without_claims(&mut self, resource: Resource) -> Option<Resource> {
        self.tenancies.take();
        let peers = self.objects.entry((resource.kind(), resource.namespace().into())).or_default();
        let old = peers.insert(resource.name().into(), resource.clone());
        for claim in old.iter().flat_map(|old| claims(old, &self.settings)) {
            self.claimants.entry(claim).or_default().retain(|claimant| !claimant.is_same_object(&resource));
        }
        old
    }

    /// Takes note of a manifest that rules read but do not judge: a Secret, a ServiceAccount in the operator's
    /// namespace (or in none), a Namespace, or the ServiceMonitor CRD. Anything else is ignored.
    pub fn insert_context(&mut self, manifest: &Value) {
        self.tenancies.take();
        let metadata = &manifest["metadata"];
        let name = metadata["name"].as_str().unwrap_or_default();
        let ours = metadata["namespace"].as_str().is_none_or(|namespace| namespace == self.settings.namespace);
        match manifest["kind"].as_str() {
            Some("Secret") => {
                let entries = ["data", "stringData"].into_iter().filter_map(|map| manifest[map].as_object()).flatten();
                let filled = entries.filter(|(_, value)| !value.is_null() && *value != "");
                let non_empty_keys = filled.map(|(key, _)| key.clone()).collect();
                let namespace = metadata["namespace"].as_str().unwrap_or_default();
                self.secrets.insert((namespace.into(), name.into()), SecretFacts { non_empty_keys });
            }
            Some("ServiceAccount") if ours => {
                let owners = Vec::deserialize(&metadata["ownerReferences"]).unwrap_or_default();
                self.accounts.insert(name.into(), AccountFacts { owners });
            }
            Some("Namespace") => {
                let labels = BTreeMap::deserialize(&metadata["labels"]).unwrap_or_default();
                self.namespace_labels.insert(name.into(), labels);
            }
            Some("CustomResourceDefinition") => {
                self.service_monitors |= name == "servicemonitors.monitoring.coreos.com"
            }
            _ => {}
        }
    }

    /// Makes every Secret and ServiceAccount [unknown](Fact::Unknown), as for a reader who may not list them.
    pub fn hide_secrets_and_accounts(&mut self) {
        self.secrets_and_accounts_hidden = true;
    }

    /// Names the control server of the operator's own tailnet, which is otherwise Tailscale's.
    pub fn set_login_url(&mut self, url: &str) {
        self.login_url = Some(url.into());
    }

    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Resource> {
        self.objects.get(&(kind, namespace.into()))?.get(name)
    }

    fn list(&self, kind: Kind, namespace: &str) -> impl Iterator<Item = &Resource> {
        self.objects.get(&(kind, namespace.into())).into_iter().flat_map(BTreeMap::values)
    }

    /// The names of all objects, each with its kind and namespace.
    pub fn names(&self) -> impl Iterator<Item = (Kind, &str, &str)> {
        self.objects.values().flat_map(BTreeMap::values).map(|it| (it.kind(), it.namespace(), it.name()))
    }

    fn tenant_objects(&self, namespace: &str) -> impl Iterator<Item = &Resource> {
        [Kind::Ingress, Kind::Service, Kind::Gateway].into_iter().flat_map(move |kind| self.list(kind, namespace))
    }

    fn selecting_policies(&self, namespace: &str) -> Vec<Arc<TenantPolicy>> {
        let labels = self.namespace_labels.get(namespace).map(|all| move |key: &str| all.get(key).map(String::as_str));
        let mut selecting = Vec::new();
        for resource in self.list(Kind::TenantPolicy, "") {
            if let Resource::TenantPolicy(policy) = resource
                && policy.spec.namespace_selector.selects(namespace, labels)
            {
                selecting.push(policy.clone());
            }
        }
        selecting
    }

    /// `None` for a namespace that has no objects.
    fn tenancy(&self, namespace: &str) -> Option<&Tenancy> {
        let all = self.tenancies.get_or_init(|| {
            let mut all = HashMap::new();
            for (_, namespace) in self.objects.keys() {
                all.entry(namespace.clone()).or_insert_with(|| self.work_out_tenancy(namespace));
            }
            all
        });
        all.get(namespace)
    }

    fn work_out_tenancy(&self, namespace: &str) -> Tenancy {
        let policies = self.selecting_policies(namespace);
        let mut ledgers = HashMap::new();
        if policies.iter().any(|policy| policy.spec.limits.is_some()) {
            for &limited in Limited::ALL {
                let objects = self.tenant_objects(namespace).cloned().collect();
                ledgers.insert(limited, Ledger::new(objects, limited, &self.settings, self));
            }
        }
        Tenancy { policies, ledgers }
    }

    fn fact<T: Clone>(&self, found: Option<&T>) -> Fact<T> {
        if self.secrets_and_accounts_hidden { Fact::Unknown } else { found.cloned().into() }
    }
}

/// A function from a [`Resource`] to its object, if it is of this variant.
macro_rules! only {
    ($variant:ident) => {
        |resource| if let Resource::$variant(object) = resource { Some(object.clone()) } else { None }
    };
}

impl Lookup for World {
    fn proxy_group(&self, name: &str) -> Option<Arc<ProxyGroup>> {
        self.get(Kind::ProxyGroup, "", name).and_then(only!(ProxyGroup))
    }

    fn proxy_class(&self, name: &str) -> Option<Arc<ProxyClass>> {
        self.get(Kind::ProxyClass, "", name).and_then(only!(ProxyClass))
    }

    fn recorder(&self, name: &str) -> Option<Arc<Recorder>> {
        self.get(Kind::Recorder, "", name).and_then(only!(Recorder))
    }

    fn tailnet(&self, name: &str) -> Option<Arc<Tailnet>> {
        self.get(Kind::Tailnet, "", name).and_then(only!(Tailnet))
    }

    fn service(&self, namespace: &str, name: &str) -> Option<Arc<Service>> {
        self.get(Kind::Service, namespace, name).and_then(only!(Service))
    }

    fn policies(&self, namespace: &str) -> Vec<Arc<ProxyGroupPolicy>> {
        self.list(Kind::ProxyGroupPolicy, namespace).filter_map(only!(ProxyGroupPolicy)).collect()
    }

    fn proxy_classes(&self) -> Vec<Arc<ProxyClass>> {
        self.list(Kind::ProxyClass, "").take(MAX_PEERS).filter_map(only!(ProxyClass)).collect()
    }

    fn dns_configs(&self) -> Vec<Arc<DnsConfig>> {
        self.list(Kind::DnsConfig, "").take(MAX_PEERS).filter_map(only!(DnsConfig)).collect()
    }

    fn secret(&self, name: &str) -> Fact<SecretFacts> {
        self.secret_in(&self.settings.namespace, name)
    }

    fn own_namespace(&self) -> Option<&str> {
        self.own_namespace.as_deref()
    }

    fn credentials(&self, name: &str) -> Fact<SecretFacts> {
        self.secret_in(self.own_namespace().unwrap_or(&self.settings.namespace), name)
    }

    fn service_account(&self, name: &str) -> Fact<AccountFacts> {
        self.fact(self.accounts.get(name))
    }

    fn has_service_monitors(&self) -> bool {
        self.service_monitors
    }

    fn login_url(&self) -> &str {
        self.login_url.as_deref().unwrap_or(Tailnet::DEFAULT_LOGIN_URL)
    }

    fn tenant_policies(&self, namespace: &str) -> Vec<Arc<TenantPolicy>> {
        match self.tenancy(namespace) {
            Some(tenancy) => tenancy.policies.clone(),
            None => self.selecting_policies(namespace),
        }
    }

    fn tenants(&self, namespace: &str) -> Vec<Tenant> {
        self.tenant_objects(namespace).map(|resource| Tenant { resource: resource.clone(), served: None }).collect()
    }

    /// A world has the exact count at hand, and needs no bounds.
    fn tally(&self, _of: &Resource, _limited: Limited) -> Option<Tally> {
        None
    }

    fn count(&self, of: &Resource, limited: Limited) -> Option<Count> {
        let ledger = self.tenancy(of.namespace())?.ledgers.get(&limited)?;
        Some(ledger.count(self.get(of.kind(), of.namespace(), of.name())))
    }

    fn gateway_class(&self, name: &str) -> Option<Arc<GatewayClass>> {
        self.get(Kind::GatewayClass, "", name).and_then(only!(GatewayClass))
    }

    fn gateway(&self, namespace: &str, name: &str) -> Option<Arc<Gateway>> {
        self.get(Kind::Gateway, namespace, name).and_then(only!(Gateway))
    }

    /// A world holds none of the operator's records, so the Gateway's annotation must do.
    fn holds_name(&self, gateway: &Gateway) -> bool {
        gateway.metadata.annotations.get(TAILSCALE_SERVICES).is_some()
    }

    fn serving_groups(&self, _gateway: &Gateway) -> Vec<String> {
        Vec::new()
    }

    fn reference_grants(&self, namespace: &str) -> Vec<Arc<ReferenceGrant>> {
        self.list(Kind::ReferenceGrant, namespace).take(MAX_PEERS).filter_map(only!(ReferenceGrant)).collect()
    }

    /// A world holds no BackendTLSPolicies, so `check` cannot see this fault.
    fn must_be_verified(&self, _service: &Service, _port: &str) -> bool {
        false
    }

    fn has_namespace(&self, name: &str) -> bool {
        self.namespace_labels.contains_key(name)
    }

    /// A namespace that is not known may have any labels.
    fn is_selected(&self, namespace: &str, selector: &NamespaceSelector) -> bool {
        let labels = self.namespace_labels.get(namespace).map(|all| move |key: &str| all.get(key).map(String::as_str));
        labels.is_none() || selector.selects(namespace, labels)
    }

    fn find_claimant(&self, claim: &Claim, test: &dyn Fn(&Resource) -> bool) -> Option<Resource> {
        self.claimants.get(claim)?.iter().find(|claimant| test(claimant)).cloned()
    }

    fn dependants(&self, of: &Dependency) -> usize {
        let all = self.objects.values().flat_map(BTreeMap::values).filter(|it| !it.is_deleting());
        let all = all.filter(|it| !crate::gateway::is_foreign(it, self));
        all.filter(|it| dependency(it, &self.settings).as_ref() == Some(of)).count()
    }
}
