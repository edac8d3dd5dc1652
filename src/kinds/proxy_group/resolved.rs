//! A ProxyGroup together with all that it depends on.

use tailkeeper_api::{ProxyClass, ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Cached, ChildMeta};
use tailkeeper_rules::RuleId;
use tailkeeper_tailscale::proxy::config_secret_name;

use super::{PARENT_TYPE, acme};
use crate::base::{Problem, Settings, count, labels};
use crate::cache::View;
use crate::group::{account, userspace};
use crate::policy::{findings, proxy_class, refuse};
use crate::records::devices;
use crate::tailnet::Access;
use crate::workload::image::{self, Feature};
use crate::workload::static_endpoints::{Proxies, StaticEndpoints};

/// Rules that block provisioning, although admission only warns of them, since the other object may yet change.
const BLOCKING_WARNINGS: [RuleId; 2] = [RuleId::ProxyGroupAuthAccountMissing, RuleId::ProxyGroupClassMismatch];

/// A ProxyGroup that can be provisioned.
pub struct Group {
    pub resource: Cached<ProxyGroup>,
    pub access: Access,
    pub class: Option<Cached<ProxyClass>>,
    pub child_meta: ChildMeta,
    pub static_endpoints: Option<StaticEndpoints>,
    pub acme_sharing: acme::Sharing,
}

impl Group {
    /// Fails with the first thing that keeps the group from being provisioned.
    pub fn resolve(view: &View, resource: &Cached<ProxyGroup>) -> Result<Self, Problem> {
        let access = Access::to(view, &devices::tailnet_of(&resource.object))?;
        let class_name = resource.proxy_class().or(view.settings.default_proxy_class.as_deref());
        let class = match resource.spec.type_ {
            ProxyGroupType::KubeApiServer => proxy_class::resolve_for_api_server(view, class_name)?,
            ProxyGroupType::Egress | ProxyGroupType::Ingress => proxy_class::resolve(view, class_name)?,
        };

        let findings = findings(view, &resource.object);
        refuse(findings.iter().filter(|finding| finding.is_denial()))?;
        let static_endpoints = choose_static_endpoints(view, resource, class.as_deref())?;
        refuse(findings.iter().filter(|finding| BLOCKING_WARNINGS.contains(&finding.rule)))?;
        check_image(view.settings, resource, class.as_deref())?;
        view.batched(|| userspace::check_members(view, resource))?;

        let acme_sharing = acme::Sharing::of(view, resource, class.as_deref());
        Ok(Self {
            resource: resource.clone(),
            access,
            class,
            child_meta: child_meta(resource),
            static_endpoints,
            acme_sharing,
        })
    }

    /// Fails unless the group can be provisioned.
    pub fn check(view: &View, resource: &Cached<ProxyGroup>) -> Result<(), Problem> {
        Self::resolve(view, resource)?;
        Ok(())
    }

    pub fn name(&self) -> &str {
        self.resource.name()
    }

    pub fn type_(&self) -> ProxyGroupType {
        self.resource.spec.type_
    }

    pub fn replicas(&self) -> u32 {
        count(self.resource.replicas())
    }

    pub fn class(&self) -> Option<&ProxyClass> {
        self.class.as_deref()
    }

    /// The ServiceAccount of the group's Pods.
    pub fn account(&self) -> &str {
        account(&self.resource)
    }

    pub fn shares_acme_account(&self) -> bool {
        matches!(self.acme_sharing, acme::Sharing::On)
    }
}

/// The owner and the labels of a group's children.
pub fn child_meta(group: &Cached<ProxyGroup>) -> ChildMeta {
    ChildMeta::owned_by(&group.object, labels::children_of(PARENT_TYPE, group.name()))
}

/// `None` unless the class asks for node ports.
fn choose_static_endpoints(
    view: &View,
    group: &Cached<ProxyGroup>,
    class: Option<&ProxyClass>,
) -> Result<Option<StaticEndpoints>, Problem> {
    let Some(node_ports) = class.and_then(|class| class.node_ports()) else { return Ok(None) };
    let proxies = Proxies {
        parent: &group.object,
        workload: group.name(),
        replicas: count(group.replicas()),
        config_secret: config_secret_name,
    };
    Ok(Some(StaticEndpoints::choose(view, &proxies, node_ports)?))
}

/// Fails if the image is too old for this type of group.
fn check_image(settings: &Settings, group: &Cached<ProxyGroup>, class: Option<&ProxyClass>) -> Result<(), Problem> {
    let (feature, default_image) = match group.spec.type_ {
        ProxyGroupType::Egress => (Feature::EgressGroup, &settings.proxy_image),
        ProxyGroupType::Ingress => (Feature::IngressGroup, &settings.proxy_image),
        ProxyGroupType::KubeApiServer => (Feature::ApiServerGroup, &settings.k8s_proxy_image),
    };
    feature.check(image::of_class(class).unwrap_or(default_image))
}
