//! Names that only one object can hold.

use jiff::Timestamp;
use tailkeeper_api::{IngressMode, ProxyGroupType, ServiceMode};

use crate::{MAX_REPLICAS, Resource, Settings, finding::quote};

/// A name that an object asks for. Hostnames are in lower case, as a tailnet ignores case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    /// A standalone device; `None` is the operator's own tailnet.
    DeviceHostname { tailnet: Option<String>, hostname: String },
    /// `svc:<hostname>`. Its tailnet is that of the claimant's ProxyGroup, and so no part of the claim.
    TailscaleService(String),
    /// An entry in the config of an egress ProxyGroup.
    EgressKey { group: String, key: String },
}

/// An object that asks for a name. Of those that ask for a free one, the least gets it.
///
/// The fields are compared in order. Kubernetes keeps whole seconds, so objects that are applied together often tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claimant<'a> {
    created: Timestamp,
    namespace: &'a str,
    name: &'a str,
    kind: &'a str,
}

impl<'a> Claimant<'a> {
    /// An object that is yet to be `created` is the newest.
    pub fn new(kind: &'a str, namespace: &'a str, name: &'a str, created: Option<Timestamp>) -> Self {
        Self { created: created.unwrap_or(Timestamp::MAX), namespace, name, kind }
    }

    pub fn of(resource: &'a Resource) -> Self {
        Self::new(resource.kind().as_str(), resource.namespace(), resource.name(), resource.created())
    }

    /// What an object in `namespace` may be told of this one. Another namespace's objects go unnamed.
    pub fn described_in(&self, namespace: &str) -> String {
        if self.namespace.is_empty() || self.namespace == namespace {
            format!("{} {}", self.kind, quote(self.name))
        } else {
            "an object in another namespace".into()
        }
    }
}

/// What an object claims. This depends on no other object, so a cache can index it.
pub fn claims(resource: &Resource, settings: &Settings) -> Vec<Claim> {
    let device = |tailnet: Option<&str>, hostname: String| Claim::DeviceHostname {
        tailnet: tailnet.map(str::to_owned),
        hostname: hostname.to_ascii_lowercase(),
    };
    let service = |hostname: &str| Claim::TailscaleService(hostname.to_ascii_lowercase());
    match resource {
        Resource::Connector(connector) => {
            let ordinals = 0..connector.replicas().min(MAX_REPLICAS);
            let mut claims: Vec<_> =
                ordinals.map(|i| device(connector.tailnet(), connector.device_hostname(i))).collect();
            claims.dedup();
            claims
        }
        Resource::ProxyGroup(group) if group.spec.type_ == ProxyGroupType::KubeApiServer => {
            vec![service(group.api_server_hostname())]
        }
        Resource::Ingress(ingress) => match ingress.mode(&settings.ingress_class) {
            IngressMode::NotOurs => vec![],
            IngressMode::Standalone => vec![device(None, ingress.hostname())],
            IngressMode::Group { .. } => vec![service(&ingress.hostname())],
        },
        Resource::Service(object) => match object.mode(settings.default_load_balancer) {
            ServiceMode::NotOurs | ServiceMode::Unserved => vec![],
            ServiceMode::ExposeIp | ServiceMode::ExposeName | ServiceMode::Egress(_) => {
                vec![device(None, object.hostname())]
            }
            ServiceMode::GroupIngress { .. } => vec![service(&object.hostname())],
            ServiceMode::GroupEgress { group, .. } => {
                vec![Claim::EgressKey { group: group.into(), key: object.egress_key() }]
            }
        },
        // It counts only if its class is ours, which a claim cannot tell.
        Resource::Gateway(gateway) if gateway.metadata.proxy_group().is_some() => vec![service(&gateway.hostname())],
        _ => vec![],
    }
}
