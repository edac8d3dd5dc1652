//! Proxies that serve one parent: a headless Service, a StatefulSet, and one Secret each for config and state.

pub mod external_name;
pub mod identity;
pub mod ingress;
pub mod service;
mod template;
pub mod traces;

use std::sync::Arc;

use serde_json::json;
use tailkeeper_api::{Metadata, ProxyClass};

use super::replica::{Fleet, Replica};
use super::workload::{MetricsTarget, disruption_budget, metrics_children};
use super::{Blueprint, Family, proxy_class};
use crate::cache::{Cached, Object, View};
use crate::cluster::Kind;
use crate::labels::{self, FINALIZER, PARENT_NAMESPACE};
use crate::problem::Problem;
use crate::proxy::{AppConnector, CapVersion, Config, TailscaledConfig};
use crate::tailnets::{Access, TailnetName};

/// What a proxy is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Connector,
    ExposeIp(String),
    ExposeName(String),
    EgressIp(String),
    EgressFqdn(String),
    Ingress { forwards_cluster_traffic: bool },
}

impl Role {
    fn parent_type(&self) -> &'static str {
        match self {
            Role::Connector => "connector",
            Role::Ingress { .. } => "ingress",
            _ => "svc",
        }
    }

    /// An egress proxy forwards every port, so it has none left for metrics.
    fn metrics_type(&self) -> Option<&'static str> {
        match self {
            Role::Connector => Some("connector"),
            Role::ExposeIp(_) | Role::ExposeName(_) => Some("ingress_service"),
            Role::Ingress { .. } => Some("ingress_resource"),
            Role::EgressIp(_) | Role::EgressFqdn(_) => None,
        }
    }
}

/// A parent's proxies, together with all that they depend on.
pub struct Proxy {
    /// The name of the StatefulSet and the headless Service.
    pub name: String,
    parent: Arc<Object>,
    role: Role,
    family: Family,
    access: Access,
    class: Option<Cached<ProxyClass>>,
    tags: Vec<String>,
}

impl Proxy {
    /// Fails with the first thing that keeps the parent from being provisioned.
    pub fn resolve(
        view: &View,
        parent: &Arc<Object>,
        role: Role,
        class: Option<&str>,
        tags: &[impl AsRef<str>],
    ) -> Result<Self, Problem> {
        super::admit(view, parent)?;
        let access = Access::to(view, &TailnetName::of(parent))?;
        let class = proxy_class::resolve(view, class)?;
        let mut labels = labels::children_of(role.parent_type(), &parent.meta.name);
        labels.insert(PARENT_NAMESPACE.into(), parent.meta.namespace.to_string());
        Ok(Self {
            name: identity::name(view, parent),
            parent: parent.clone(),
            family: Family::labelled(labels),
            tags: view.settings.tags_or_default(tags),
            role,
            access,
            class,
        })
    }

    /// For a Service or Ingress, whose class and tags are in its metadata.
    fn annotated(view: &View, parent: &Arc<Object>, metadata: &Metadata, role: Role) -> Result<Self, Problem> {
        let class = metadata.proxy_class(view.settings.default_proxy_class.as_deref());
        let proxy = Self::resolve(view, parent, role, class, &metadata.tags().unwrap_or_default())?;
        // This comes last: a Tailscale Service is released only once nothing else is in the way.
        super::tailscale_service::check_released(view, parent).map(|()| proxy)
    }

    pub fn replica_name(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.name)
    }

    /// The config that every role starts from.
    pub fn config(&self, hostname: String) -> TailscaledConfig {
        TailscaledConfig {
            server_url: self.access.login_url.clone(),
            hostname,
            accept_routes: self.class.as_deref().is_some_and(ProxyClass::accepts_routes),
            app_connector: Some(AppConnector { advertise: false }),
            no_stateful_filtering: Some(true),
            ..TailscaledConfig::default()
        }
    }

    pub fn replica(&self, ordinal: u32, config: TailscaledConfig) -> Replica {
        let name = self.replica_name(ordinal);
        Replica {
            // A proxy whose Secret is deleted under it makes another, without labels.
            key_secret: self.family.child(Kind::Secret, &name).adoptable(),
            state_secret: None,
            config: Config::Tailscaled(&[CapVersion(95), CapVersion(107)], config),
            name,
        }
    }

    pub fn blueprint(self, view: &View, replicas: Vec<Replica>) -> Blueprint {
        let selector = identity::selector(view, &self.parent, &self.name);
        let workload = template::workload(view.settings, &self, replicas.len() as u32, selector);
        let headless = self.family.child(Kind::Service, &self.name).with(json!({ "spec": {
            "selector": workload.selector,
            "ipFamilyPolicy": "PreferDualStack",
        } }));
        let mut children =
            vec![headless.initially(json!({ "spec": { "clusterIP": "None" } })), workload.stateful_set(&self.family)];
        children.extend(disruption_budget(view, &self.parent, &self.family, &workload));
        if let Some(proxy_type) = self.role.metrics_type() {
            let target = MetricsTarget {
                parent: &self.parent,
                proxy_type,
                workload: &self.name,
                pod_labels: &self.family.labels,
            };
            children.extend(metrics_children(view, &target, self.class.as_deref()));
        }
        let fleet = Fleet { access: self.access, tags: self.tags, replicas };
        Blueprint { finalizers: vec![FINALIZER], children, fleet: Some(fleet), ..Blueprint::default() }
    }
}
