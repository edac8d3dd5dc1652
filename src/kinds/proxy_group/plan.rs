//! What a ProxyGroup wants.

use tailkeeper_api::{KubeApiServerMode, ProxyClass, ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Object};
use tailkeeper_rules::RuleId;
use tailkeeper_tailscale::proxy::{ApiServerConfig, CapVersion, Config, TailscaledConfig, config_secret_name};

use super::{acme, template};
use crate::apply::{Plan, Step, apply};
use crate::base::labels::{self, FINALIZER, SECRET_TYPE};
use crate::base::{Problem, count, replica_name, warning};
use crate::cache::{ObjectExt, View};
use crate::converge::unknown_children::Endings;
use crate::converge::{DesiredState, Parent};
use crate::group::{account, shared_config_name};
use crate::kinds::egress::network_policy;
use crate::policy::{findings, proxy_class, refuse};
use crate::records::devices;
use crate::replica::{DesiredReplica, DesiredReplicas};
use crate::tailnet::Access;
use crate::tailscale_service;
use crate::tailscale_service::group_config::GroupConfig;
use crate::workload::image::{self, Feature};
use crate::workload::static_endpoints::{Proxies, StaticEndpoints};
use crate::workload::{self, MetricsTarget, disruption_budget, metrics_children, rbac};

/// A group together with all that it depends on.
pub struct Group {
    pub resource: Cached<ProxyGroup>,
    pub access: Access,
    pub class: Option<Cached<ProxyClass>>,
    pub child_meta: ChildMeta,
    pub static_endpoints: Option<StaticEndpoints>,
    pub shares_acme_account: bool,
    /// Why it does not, although it is asked to.
    acme_refusal: Option<Problem>,
}

fn child_meta(group: &Cached<ProxyGroup>) -> ChildMeta {
    ChildMeta::owned_by(&group.object, labels::children_of("proxygroup", group.name()))
}

impl Group {
    /// Fails with the first thing that keeps the group from being provisioned.
    pub fn resolve(view: &View, resource: &Cached<ProxyGroup>) -> Result<Self, Problem> {
        let access = Access::to(view, &devices::tailnet_of(&resource.object))?;
        let class =
            proxy_class::resolve(view, resource.proxy_class().or(view.settings.default_proxy_class.as_deref()))?;
        let findings = findings(view, &resource.object);
        refuse(findings.iter().filter(|finding| finding.is_denial()))?;
        let node_ports = class.as_ref().and_then(|class| class.node_ports());
        let proxies = Proxies {
            parent: &resource.object,
            workload: resource.name(),
            replicas: count(resource.replicas()),
            config_secret: config_secret_name,
        };
        let static_endpoints = node_ports.map(|ports| StaticEndpoints::choose(view, &proxies, ports)).transpose()?;
        // Admission only warns of these, since the other object may yet change.
        let blocking = [RuleId::ProxyGroupAuthAccountMissing, RuleId::ProxyGroupClassMismatch];
        refuse(findings.iter().filter(|finding| blocking.contains(&finding.rule)))?;
        let (feature, default_image) = match resource.spec.type_ {
            ProxyGroupType::Egress => (Feature::EgressGroup, &view.settings.proxy_image),
            ProxyGroupType::Ingress => (Feature::IngressGroup, &view.settings.proxy_image),
            ProxyGroupType::KubeApiServer => (Feature::ApiServerGroup, &view.settings.k8s_proxy_image),
        };
        let image = image::of_class(class.as_deref()).unwrap_or(default_image);
        feature.check(image)?;
        let acme =
            acme::is_asked(view.settings, resource).then(|| acme::check(view, resource.name(), class.as_deref()));
        Ok(Self {
            child_meta: child_meta(resource),
            shares_acme_account: acme == Some(Ok(())),
            acme_refusal: acme.and_then(Result::err),
            resource: resource.clone(),
            access,
            class,
            static_endpoints,
        })
    }

    pub fn name(&self) -> &str {
        self.resource.name()
    }

    pub fn replicas(&self) -> u32 {
        count(self.resource.replicas())
    }

    pub fn class(&self) -> Option<&ProxyClass> {
        self.class.as_deref()
    }

    pub fn account(&self) -> &str {
        account(&self.resource)
    }

    fn replica(&self, view: &View, config: &GroupConfig, ordinal: u32) -> DesiredReplica {
        let name = replica_name(self.name(), ordinal);
        let config_name = config_secret_name(&name);
        let hostname = replica_name(self.resource.hostname_prefix(), ordinal);
        let static_endpoints = self.static_endpoints.as_ref().map(|chosen| chosen.of(ordinal)).unwrap_or_default();
        let advertise_services = config.advertised_by(ordinal);
        let config = match self.resource.spec.type_ {
            ProxyGroupType::KubeApiServer => Config::ApiServer(ApiServerConfig {
                state_secret: name.clone(),
                debug: view.settings.debug_proxies,
                server_url: self.access.login_url.clone(),
                metrics: self.class().and_then(|class| Some(class.spec.metrics.as_ref()?.enable)),
                hostname,
                accept_routes: self.class().and_then(|it| it.spec.tailscale.is_some().then(|| it.accepts_routes())),
                advertise_services,
                mode: if self.resource.is_auth_mode() { KubeApiServerMode::Auth } else { KubeApiServerMode::NoAuth },
                service_name: config.api_server_name.clone(),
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
        DesiredReplica {
            state_secret: Some(self.child_meta.child(Kind::SECRET, &name).label(SECRET_TYPE, "state")),
            key_secret: self.child_meta.child(Kind::SECRET, config_name).label(SECRET_TYPE, "config"),
            name,
            config,
        }
    }

    fn permissions(&self, view: &View) -> Vec<Child> {
        let ordinals = workload::account::active_ordinals(view, &self.resource.object.subject(), self.replicas());
        let replicas = ordinals.into_iter().map(|ordinal| replica_name(self.name(), ordinal));
        let secrets = replicas.flat_map(|replica| [config_secret_name(&replica), replica]);
        let needs_acme_account = self.shares_acme_account || acme::is_in_use(view, &self.resource);
        let secrets: Vec<String> = secrets.chain(needs_acme_account.then(|| acme::SECRET.into())).collect();
        let mut rules = rbac::state_rules(&secrets);
        if self.resource.spec.type_ == ProxyGroupType::KubeApiServer {
            rules.extend(rbac::config_watch_rule(&secrets));
        }
        let account =
            (!self.resource.is_auth_mode()).then(|| self.child_meta.child(Kind::SERVICE_ACCOUNT, self.name()));
        let grant = rbac::grant(view, &self.child_meta, self.name(), self.account(), rules);
        account.into_iter().chain(grant).collect()
    }

    /// The ConfigMap that tells every replica what to serve.
    fn shared_config(&self, config: &GroupConfig) -> Option<Child> {
        let map = self.child_meta.child(Kind::CONFIG_MAP, shared_config_name(&self.resource)?);
        Some(match self.resource.spec.type_ {
            ProxyGroupType::Egress => map.files([("hep-pings", (3 * u64::from(self.replicas())).to_string())]),
            _ => config.fill(map),
        })
    }
}

impl Parent for ProxyGroup {
    const CHILD_ENDINGS: Endings = &[(Kind::CONFIG_MAP, &["-egress-config", "-ingress-config"])];

    fn desired_state(view: &View, resource: &Cached<Self>) -> Result<DesiredState, Problem> {
        let group = Group::resolve(view, resource)?;
        let (child_meta, workload) = (&group.child_meta, template::workload(view, &group));
        let target = MetricsTarget {
            parent: &resource.object,
            proxy_type: "proxygroup",
            workload: group.name(),
            pod_labels: &child_meta.labels,
        };

        let mut extra = Plan::default();
        let config = GroupConfig::of(view, resource, &mut extra);
        let mut children = Vec::from_iter(group.static_endpoints.iter().flat_map(|chosen| chosen.services(child_meta)));
        children.extend(group.permissions(view));
        children.extend(network_policy::of_group(view, resource, child_meta));
        children.extend(group.shared_config(&config));
        children.extend(group.shares_acme_account.then(|| acme::secret(view)));
        children.push(workload.stateful_set(child_meta));
        children.extend(disruption_budget(view, &resource.object, child_meta, &workload));
        children.extend(metrics_children(view, &target, group.class()));

        if resource.spec.type_ == ProxyGroupType::KubeApiServer {
            // Its status says why it has no name yet.
            extra.add(tailscale_service::record_name(view, &resource.object).ok().flatten());
        }
        extra.add(acme::deletion_warning(view).filter(|_| group.shares_acme_account));
        let refusal = group
            .acme_refusal
            .as_ref()
            .map(|it| warning(it.cause, format_args!("each replica keeps its own account: {it}")));
        extra.add(refusal.map(|event| Step::Warn(resource.object.clone(), event)));
        let template_inputs = template::inputs(view.settings, &group);
        let desired = DesiredReplicas {
            tags: view.settings.tags_or_default(&resource.spec.tags),
            replicas: (0..group.replicas()).map(|ordinal| group.replica(view, &config, ordinal)).collect(),
            access: group.access,
        };
        Ok(DesiredState { finalizers: vec![FINALIZER], children, template_inputs, replicas: Some(desired), extra })
    }

    fn urgent_edits(view: &View, group: &Cached<Self>, is_blocked: bool) -> Plan {
        let mut plan = Plan::default();
        if is_blocked && !group.meta().is_deleting() {
            let edits = GroupConfig::of(view, group, &mut plan).edits(view, group);
            plan.add(edits);
            // Its Pods go on taking new Services, which may get the ports of former ones.
            let policy = network_policy::of_group(view, group, &child_meta(group));
            plan.add(apply(view, &group.object.subject(), policy).unwrap_or_default());
        }
        plan
    }

    fn still_needs(view: &View, group: &Object, finalizer: &str) -> bool {
        tailscale_service::guards(view, group, finalizer)
    }
}
