//! Deleting a ProxyGroup or ProxyClass that others use.

use tailkeeper_api::{IngressMode, ServiceMode};

use crate::{Finding, Lookup, Resource, RuleId, Settings};

/// An object that others name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Dependency {
    Group(String),
    Class(String),
}

/// The group or class that an object runs on. This depends on no other object, so a cache can index it.
pub fn dependency(resource: &Resource, settings: &Settings) -> Option<Dependency> {
    let default = settings.default_proxy_class.as_deref();
    let class = match resource {
        Resource::Connector(connector) => connector.proxy_class(),
        Resource::PeerRelay(relay) => relay.proxy_class(),
        Resource::ProxyGroup(group) => group.proxy_class().or(default),
        Resource::Ingress(ingress) => match ingress.mode(&settings.ingress_class) {
            IngressMode::NotOurs => None,
            IngressMode::Standalone => ingress.metadata.proxy_class(default),
            IngressMode::Group { group } => return Some(Dependency::Group(group.into())),
        },
        Resource::Service(service) => match service.mode(settings.default_load_balancer) {
            ServiceMode::GroupIngress { group } | ServiceMode::GroupEgress { group, .. } => {
                return Some(Dependency::Group(group.into()));
            }
            mode => service.metadata.proxy_class(default).filter(|_| mode.is_standalone()),
        },
        Resource::Gateway(gateway) => return gateway.metadata.proxy_group().map(|it| Dependency::Group(it.into())),
        _ => None,
    };
    class.map(|name| Dependency::Class(name.into()))
}

/// What deleting `resource` would break. It is never refused, as a whole cluster may be taken down in any order.
pub fn validate_deletion(resource: &Resource, settings: &Settings, lookup: &dyn Lookup) -> Vec<Finding> {
    let (deleted, effect) = match resource {
        Resource::ProxyGroup(_) => (Dependency::Group(resource.name().into()), "whose traffic stops"),
        Resource::ProxyClass(_) => {
            (Dependency::Class(resource.name().into()), "whose proxies can no longer be changed")
        }
        _ => return Vec::new(),
    };
    let users = lookup.dependants(&deleted);
    let problem = format!("is in use by {users} object{}, {effect}", if users == 1 { "" } else { "s" });
    let is_told = users > 0 && !resource.is_deleting() && !settings.disabled.contains(&RuleId::DeletionInUse);
    Vec::from_iter(is_told.then(|| Finding::new(RuleId::DeletionInUse, "metadata.name", problem)))
}
