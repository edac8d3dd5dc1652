//! All of an object that a TenantPolicy judges, as it takes effect.

use serde::{Deserialize, Serialize};
use tailkeeper_api::{Ingress, IngressMode, Metadata, Service, ServiceMode, Target};

use crate::{Resource, Settings};

/// The operator stores it with what it serves, so its JSON is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    /// `None` for a proxy of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Of its device or Tailscale Service, in lower case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// Those that it names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The one that it names. Empty where it opts out of the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// The address or name that its proxy connects to, where that is no Service of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub funnel: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress_ports: Option<usize>,
}

impl Usage {
    /// `None` for an object that asks nothing of a tailnet, or is no tenant's to write.
    pub fn of(resource: &Resource, settings: &Settings) -> Option<Self> {
        match resource {
            Resource::Ingress(ingress) => Self::of_ingress(ingress, settings),
            Resource::Service(service) => Self::of_service(service, settings),
            Resource::Gateway(gateway) => {
                let group = Some(gateway.metadata.proxy_group()?.into());
                Some(Self { group, ..Self::named(&gateway.metadata, &gateway.hostname()) })
            }
            _ => None,
        }
    }

    fn of_ingress(ingress: &Ingress, settings: &Settings) -> Option<Self> {
        let named = || Self::named(&ingress.metadata, &ingress.hostname());
        match ingress.mode(&settings.ingress_class) {
            IngressMode::NotOurs => None,
            IngressMode::Standalone => {
                Some(Self { class: class(&ingress.metadata, settings), funnel: ingress.funnel(), ..named() })
            }
            IngressMode::Group { group } => Some(Self { group: Some(group.into()), ..named() }),
        }
    }

    fn of_service(service: &Service, settings: &Settings) -> Option<Self> {
        // Anyone can give a Service the labels of our children, and the official operator may serve it all the same.
        if service.metadata.is_managed() && service.metadata.namespace == settings.namespace {
            return None;
        }
        let named = || Self::named(&service.metadata, &service.hostname());
        let standalone = || Self { class: class(&service.metadata, settings), ..named() };
        let egress = |(Target::Ip(target) | Target::Fqdn(target)): Target, usage| Self {
            target: Some(canonical(target)),
            egress_ports: Some(service.spec.ports.len().max(1)),
            ..usage
        };
        Some(match service.asked_mode(settings.default_load_balancer) {
            ServiceMode::NotOurs | ServiceMode::Unserved => return None,
            ServiceMode::ExposeIp => standalone(),
            // The name may resolve to a tailnet address, which makes this an egress.
            ServiceMode::ExposeName => Self { target: Some(canonical(&service.spec.external_name)), ..standalone() },
            ServiceMode::Egress(target) => egress(target, standalone()),
            ServiceMode::GroupIngress { group } => Self { group: Some(group.into()), ..named() },
            ServiceMode::GroupEgress { group, target } => {
                egress(target, Self { group: Some(group.into()), ..Self::default() })
            }
        })
    }

    fn named(metadata: &Metadata, hostname: &str) -> Self {
        let tags = metadata.tags().into_iter().flatten().map(str::to_owned).collect();
        Self { hostname: Some(hostname.to_ascii_lowercase()), tags, ..Self::default() }
    }
}

fn class(metadata: &Metadata, settings: &Settings) -> Option<String> {
    let default = settings.default_proxy_class.as_deref().filter(|name| !name.is_empty());
    let effective = metadata.proxy_class(default);
    (effective != default).then(|| effective.unwrap_or_default().into())
}

pub(super) fn canonical(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}
