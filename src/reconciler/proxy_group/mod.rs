//! ProxyGroup: a StatefulSet of proxies, with its Secrets, RBAC and shared config.

mod acme;
pub mod availability;
pub mod pace;
mod static_endpoints;
mod template;

use tailkeeper_api::{KubeApiServerMode, ProxyClass, ProxyGroup, ProxyGroupType};
use tailkeeper_rules::RuleId;

use super::replica::{self, Fleet, Replica};
use super::tailscale_service::{self, Traffic};
use super::workload::{MetricsTarget, disruption_budget, metrics_children};
use super::{Blueprint, Child, Family, Parent, Plan, proxy_class, rbac};
use crate::cache::{Cached, View};
use crate::cluster::Kind;
use crate::labels::{self, FINALIZER, SECRET_TYPE};
use crate::problem::Problem;
use crate::proxy::{ApiServerConfig, CapVersion, Config, TailscaledConfig};
use crate::tailnets::{Access, TailnetName};
use static_endpoints::StaticEndpoints;
pub use static_endpoints::advertised as advertised_endpoints;

/// The account that the chart lets impersonate users, for API server proxies in auth mode.
const AUTH_PROXY_ACCOUNT: &str = "kube-apiserver-auth-proxy";

/// A group together with all that it depends on.
pub struct Group {
    pub resource: Cached<ProxyGroup>,
    pub access: Access,
    pub class: Option<Cached<ProxyClass>>,
    family: Family,
    static_endpoints: Option<StaticEndpoints>,
    shares_acme_account: bool,
}

impl Group {
    /// Fails with the first thing that keeps the group from being provisioned.
    pub fn resolve(view: &View, resource: &Cached<ProxyGroup>) -> Result<Self, Problem> {
        let access = Access::to(view, &TailnetName::of(&resource.object))?;
        let class =
            proxy_class::resolve(view, resource.proxy_class().or(view.settings.default_proxy_class.as_deref()))?;
        let findings = view.findings(&resource.object);
        super::refuse(findings.iter().filter(|finding| finding.is_denial()))?;
        let node_ports = class.as_ref().and_then(|class| class.node_ports());
        let static_endpoints = node_ports.map(|ports| StaticEndpoints::choose(view, resource, ports)).transpose()?;
        // Admission only warns of these, since the other object may yet change.
        let blocking = [RuleId::ProxyGroupAuthAccountMissing, RuleId::ProxyGroupClassMismatch];
        super::refuse(findings.iter().filter(|finding| blocking.contains(&finding.rule)))?;
        Ok(Self {
            family: Family::owned_by(&resource.object, labels::children_of("proxygroup", resource.name())),
            shares_acme_account: acme::is_shared(view.settings, resource),
            resource: resource.clone(),
            access,
            class,
            static_endpoints,
        })
    }

    fn name(&self) -> &str {
        self.resource.name()
    }

    fn replicas(&self) -> u32 {
        super::count(self.resource.replicas())
    }

    fn class(&self) -> Option<&ProxyClass> {
        self.class.as_deref()
    }

    fn account(&self) -> &str {
        account(&self.resource)
    }

    fn replica(&self, view: &View, traffic: &Traffic, ordinal: u32) -> Replica {
        let (name, config_name) = (replica_name(self.name(), ordinal), config_secret_name(self.name(), ordinal));
        let hostname = replica_name(self.resource.hostname_prefix(), ordinal);
        let static_endpoints = self.static_endpoints.as_ref().map(|chosen| chosen.of(ordinal)).unwrap_or_default();
        let advertise_services = traffic.advertised_by(ordinal);
        let config = match self.resource.spec.type_ {
            ProxyGroupType::KubeApiServer => Config::ApiServer(ApiServerConfig {
                state_secret: name.clone(),
                debug: view.settings.debug_proxies,
                server_url: self.access.login_url.clone(),
                metrics: self.class().and_then(|class| Some(class.spec.metrics.as_ref()?.enable)),
                hostname,
                accept_routes: self
                    .class()
                    .filter(|class| class.spec.tailscale.is_some())
                    .map(ProxyClass::accepts_routes),
                advertise_services,
                mode: if self.resource.is_auth_mode() { KubeApiServerMode::Auth } else { KubeApiServerMode::NoAuth },
                service_name: traffic.api_server_name.clone(),
                issues_certificates: ordinal == 0,
                static_endpoints,
            }),
            _ => Config::Tailscaled(
                &[CapVersion(106)],
                TailscaledConfig {
                    server_url: self.access.login_url.clone(),
                    hostname,
                    accept_routes: self.class().is_some_and(ProxyClass::accepts_routes),
                    advertise_services,
                    static_endpoints,
                    ..TailscaledConfig::default()
                },
            ),
        };
        Replica {
            state_secret: Some(self.family.child(Kind::Secret, &name).label(SECRET_TYPE, "state")),
            key_secret: self.family.child(Kind::Secret, config_name).label(SECRET_TYPE, "config"),
            name,
            config,
        }
    }

    fn permissions(&self, view: &View) -> Vec<Child> {
        let ordinals = replica::active_ordinals(view, &self.resource.object.subject(), self.replicas());
        let secrets =
            ordinals.into_iter().flat_map(|i| [config_secret_name(self.name(), i), replica_name(self.name(), i)]);
        let secrets: Vec<String> = secrets.chain(self.shares_acme_account.then(|| acme::SECRET.into())).collect();
        let rules = [
            Some(rbac::rule("secrets", &["list", "watch"])),
            rbac::secrets_rule(&secrets, &["get", "patch", "update"]),
            Some(rbac::rule("events", &["create", "patch", "get"])),
        ];
        let account = (!self.resource.is_auth_mode()).then(|| self.family.child(Kind::ServiceAccount, self.name()));
        let grant = rbac::grant(view, &self.family, self.name(), self.account(), rules.into_iter().flatten());
        account.into_iter().chain(grant).collect()
    }

    /// The ConfigMap that tells every replica what to serve.
    fn shared_config(&self, traffic: &Traffic) -> Option<Child> {
        let config = self.family.child(Kind::ConfigMap, shared_config_name(&self.resource)?);
        Some(match self.resource.spec.type_ {
            ProxyGroupType::Egress => config.files([("hep-pings", (3 * u64::from(self.replicas())).to_string())]),
            _ => traffic.fill(config),
        })
    }
}

impl Parent for ProxyGroup {
    fn blueprint(view: &View, resource: &Cached<Self>) -> Result<Blueprint, Problem> {
        let group = Group::resolve(view, resource)?;
        let (family, workload) = (&group.family, template::workload(view.settings, &group));
        let target = MetricsTarget {
            parent: &resource.object,
            proxy_type: "proxygroup",
            workload: group.name(),
            pod_labels: &family.labels,
        };

        let mut extra = Plan::default();
        let traffic = Traffic::of(view, resource, &mut extra);
        let mut children = Vec::from_iter(group.static_endpoints.iter().flat_map(|chosen| chosen.services(&group)));
        children.extend(group.permissions(view));
        children.extend(group.shared_config(&traffic));
        children.extend(group.shares_acme_account.then(|| acme::secret(view)));
        children.push(workload.stateful_set(family));
        children.extend(disruption_budget(view, &resource.object, family, &workload));
        children.extend(metrics_children(view, &target, group.class()));

        if resource.spec.type_ == ProxyGroupType::KubeApiServer {
            // Its status says why it has no name yet.
            extra.add(tailscale_service::enrol(view, &resource.object).ok().flatten());
        }
        extra.add(acme::warning(view).filter(|_| group.shares_acme_account));
        let fleet = Fleet {
            tags: view.settings.tags_or_default(&resource.spec.tags),
            replicas: (0..group.replicas()).map(|ordinal| group.replica(view, &traffic, ordinal)).collect(),
            access: group.access,
        };
        Ok(Blueprint { finalizers: vec![FINALIZER], children, fleet: Some(fleet), extra })
    }

    fn safeguards(view: &View, group: &Cached<Self>, is_held_up: bool) -> Plan {
        let mut plan = Plan::default();
        if is_held_up && !group.meta().is_deleting() {
            let edits = Traffic::of(view, group, &mut plan).edits(view, group);
            plan.add(edits);
        }
        plan
    }
}

/// The ServiceAccount of the group's Pods.
pub fn account(group: &Cached<ProxyGroup>) -> &str {
    if group.is_auth_mode() { AUTH_PROXY_ACCOUNT } else { group.name() }
}

pub fn replica_name(group: &str, ordinal: u32) -> String {
    format!("{group}-{ordinal}")
}

pub fn config_secret_name(group: &str, ordinal: u32) -> String {
    crate::proxy::config_secret_name(&replica_name(group, ordinal))
}

pub fn shared_config_name(group: &Cached<ProxyGroup>) -> Option<String> {
    (group.spec.type_ != ProxyGroupType::KubeApiServer).then(|| format!("{}-{}-config", group.name(), group.spec.type_))
}
