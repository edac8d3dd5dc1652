//! Proxies that serve one parent: a headless Service, a StatefulSet, and one Secret each for config and state.

pub mod identity;
mod login_order;
mod role;
pub mod status;
mod template;

pub use role::{ForwardTarget, ProxyRole, Traffic};

use std::sync::Arc;

use k8s_openapi::api::core::v1::ServiceSpec;
use tailkeeper_api::{Metadata, ProxyClass};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Labels, Object};
use tailkeeper_tailscale::proxy::{AppConnector, CapVersion, Config, TailscaledConfig};

use crate::apply::Plan;
use crate::base::labels::{self, FINALIZER, PARENT_NAMESPACE};
use crate::base::{Problem, replica_name};
use crate::cache::View;
use crate::converge::DesiredState;
use crate::policy::{admit, proxy_class};
use crate::records::devices;
use crate::replica::{DesiredReplica, DesiredReplicas};
use crate::tailnet::Access;
use crate::tailscale_service;
use crate::workload::{MetricsTarget, Workload, account, disruption_budget, metrics_children};

/// A parent's proxies, together with all that they depend on.
pub struct StandaloneProxy {
    /// The name of the StatefulSet and the headless Service.
    pub name: String,
    parent: Arc<Object>,
    pub role: ProxyRole,
    /// The UDP port for direct connections, if it is fixed.
    pub listen_port: Option<u16>,
    pub child_meta: ChildMeta,
    access: Access,
    pub class: Option<Cached<ProxyClass>>,
    tags: Vec<String>,
}

impl StandaloneProxy {
    /// Looks up all that the parent's proxies depend on, and fails with the first thing that blocks them.
    pub fn resolve(
        view: &View,
        parent: &Arc<Object>,
        role: ProxyRole,
        class: Option<&str>,
        tags: &[impl AsRef<str>],
    ) -> Result<Self, Problem> {
        admit(view, parent)?;
        let access = Access::to(view, &devices::tailnet_of(parent))?;
        let class = proxy_class::resolve(view, class)?;
        login_order::check_turn(view, parent)?;

        let mut labels = labels::children_of(role.parent_type, &parent.meta.name);
        labels.insert(PARENT_NAMESPACE.into(), parent.meta.namespace.to_string());
        Ok(Self {
            name: identity::name(view, parent),
            parent: parent.clone(),
            child_meta: ChildMeta::labelled(labels),
            tags: view.settings.tags_or_default(tags),
            listen_port: None,
            role,
            access,
            class,
        })
    }

    /// Resolves the proxy of a Service or Ingress, whose class and tags are in its metadata.
    pub fn annotated(view: &View, parent: &Arc<Object>, metadata: &Metadata, role: ProxyRole) -> Result<Self, Problem> {
        let class = metadata.proxy_class(view.settings.default_proxy_class.as_deref());
        let proxy = Self::resolve(view, parent, role, class, &metadata.tags().unwrap_or_default())?;
        // This comes last, so that a fault of the spec is reported first.
        tailscale_service::check_released(view, parent)?;
        Ok(proxy)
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

    /// The replica with this ordinal and config. One Secret holds both its config and its state.
    pub fn replica(&self, ordinal: u32, config: TailscaledConfig) -> DesiredReplica {
        let name = replica_name(&self.name, ordinal);
        DesiredReplica {
            // A proxy whose Secret is deleted under it makes another, without labels.
            key_secret: self.child_meta.child(Kind::SECRET, &name).adoptable(),
            state_secret: None,
            config: Config::Tailscaled(&[CapVersion(95), CapVersion(107)], config),
            name,
        }
    }

    /// All that should exist for these replicas, in the cluster and on the tailnet.
    pub fn desired_state(self, view: &View, replicas: Vec<DesiredReplica>) -> DesiredState {
        let selector = identity::selector(view, &self.parent, &self.name);
        let workload = template::workload(view, &self, replicas.len() as u32, selector);
        let children = self.children(view, &workload);
        let template_inputs = template::inputs(view.settings, &self, workload.replicas);
        let replicas = Some(DesiredReplicas { access: self.access, tags: self.tags, replicas });
        DesiredState { finalizers: vec![FINALIZER], children, template_inputs, replicas, extra: Plan::default() }
    }

    fn children(&self, view: &View, workload: &Workload) -> Vec<Child> {
        let mut children = vec![self.headless_service(&workload.selector)];
        children.extend(account::children(view, &self.parent, &self.child_meta, workload));
        children.push(workload.stateful_set(&self.child_meta));
        if let Some(budget) = disruption_budget(view, &self.parent, &self.child_meta, workload) {
            children.push(budget);
        }
        if let Some(proxy_type) = self.role.metrics_type {
            let target = MetricsTarget {
                parent: &self.parent,
                proxy_type,
                workload: &self.name,
                pod_labels: &self.child_meta.labels,
            };
            children.extend(metrics_children(view, &target, self.class.as_deref()));
        }
        children
    }

    fn headless_service(&self, selector: &Labels) -> Child {
        let spec = ServiceSpec {
            cluster_ip: Some("None".into()),
            selector: Some(selector.clone()),
            ip_family_policy: Some("PreferDualStack".into()),
            ..Default::default()
        };
        self.child_meta.child(Kind::SERVICE, &self.name).spec(spec).immutable(&["clusterIP"])
    }
}
