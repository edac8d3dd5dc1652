//! Where a setting belongs, when it is written where nothing reads it.

use tailkeeper_api::{
    ProxyGroupType, ServiceMode,
    annotations::{
        ACCEPT_APP_CAPS, EXPOSE, FORWARD_CLUSTER_TRAFFIC, FUNNEL, HOSTNAME, HTTP_ENDPOINT, HTTP_REDIRECT,
        OLD_TAILNET_IP, PROXY_CLASS, PROXY_GROUP, PROXY_PROTOCOL, SHARE_ACME_ACCOUNT, Switch, TAGS, TAILNET_FQDN,
        TAILNET_IP,
    },
};

use crate::{Resource, Settings, finding::quote};

const ON_INGRESS: [&str; 8] =
    [ACCEPT_APP_CAPS, TAGS, PROXY_GROUP, PROXY_CLASS, FUNNEL, FORWARD_CLUSTER_TRAFFIC, HTTP_REDIRECT, HTTP_ENDPOINT];
const ON_SERVICE: [&str; 9] =
    [PROXY_PROTOCOL, EXPOSE, HOSTNAME, TAGS, PROXY_CLASS, PROXY_GROUP, TAILNET_IP, OLD_TAILNET_IP, TAILNET_FQDN];
const ON_ROUTE: [&str; 2] = [ACCEPT_APP_CAPS, PROXY_PROTOCOL];
const ON_GATEWAY: [&str; 3] = [HOSTNAME, TAGS, PROXY_GROUP];

/// What the object is called, if no object of its kind reads the key. A narrower description would suggest that one does.
pub fn kind_that_never_reads(resource: &Resource, key: &str) -> Option<&'static str> {
    match resource {
        Resource::Ingress(_) if !ON_INGRESS.contains(&key) => Some("an Ingress"),
        Resource::Service(_) if !ON_SERVICE.contains(&key) => Some("a Service"),
        Resource::ProxyGroup(_) if key != SHARE_ACME_ACCOUNT => Some("a ProxyGroup"),
        Resource::Gateway(_) | Resource::GatewayClass(_) if !ON_GATEWAY.contains(&key) => {
            Some("a Gateway or its GatewayClass")
        }
        _ if resource.route().is_some() && !ON_GATEWAY.contains(&key) && !ON_ROUTE.contains(&key) => Some("a route"),
        _ => None,
    }
}

/// `None` if it has no place, or there is nothing better to do than to remove it.
pub fn advice(resource: &Resource, settings: &Settings, key: &str, value: &str) -> Option<String> {
    let in_spec = |field: &str| Some(format!("set {field} instead"));
    let on_group = |field: &str| Some(format!("set {field} of the ProxyGroup instead"));
    let group = resource.tenant_metadata().and_then(|metadata| metadata.proxy_group());
    // A switch that is off asks for nothing, so there is nothing to move.
    if Switch::ALL.iter().any(|switch| switch.key == key && switch.off == value) {
        return Some("remove it".into());
    }
    let fix = match (resource, key) {
        (Resource::ProxyClass(_), TAGS | HOSTNAME) => "set that on each object that uses this ProxyClass",
        (Resource::ProxyClass(_), PROXY_CLASS) => "remove it, as each object names its ProxyClass itself",
        (Resource::ProxyClass(_), SHARE_ACME_ACCOUNT) => "put it on an ingress ProxyGroup",
        (Resource::ProxyClass(_), _) => "put it on the Ingress or Service that it is meant for",
        (Resource::Recorder(_) | Resource::PeerRelay(_), TAGS) => return in_spec("spec.tags"),
        (Resource::PeerRelay(_), HOSTNAME) => return in_spec("spec.hostnamePrefix"),
        (Resource::PeerRelay(_), PROXY_CLASS) => return in_spec("spec.proxyClass"),
        (Resource::Recorder(_) | Resource::PeerRelay(_) | Resource::DnsConfig(_) | Resource::Tailnet(_), _) => {
            return None;
        }
        (Resource::Connector(connector), HOSTNAME) if connector.replicas() > 1 => {
            return in_spec("spec.hostnamePrefix");
        }
        (Resource::ProxyGroup(group), HOSTNAME) if group.spec.type_ == ProxyGroupType::KubeApiServer => {
            return in_spec("spec.kubeAPIServer.hostname");
        }
        (Resource::Connector(_), HOSTNAME) => return in_spec("spec.hostname"),
        (Resource::ProxyGroup(_), HOSTNAME) => return in_spec("spec.hostnamePrefix"),
        (Resource::Connector(_) | Resource::ProxyGroup(_), TAGS) => return in_spec("spec.tags"),
        (Resource::Connector(_) | Resource::ProxyGroup(_), PROXY_CLASS) => return in_spec("spec.proxyClass"),
        (Resource::Connector(_) | Resource::ProxyGroup(_), _) => return None,
        (Resource::Ingress(ingress), _)
            if ingress.spec.ingress_class_name.as_ref() != Some(&settings.ingress_class) =>
        {
            let class = &settings.ingress_class;
            return match key {
                EXPOSE => Some(format!("remove it; an Ingress is exposed by spec.ingressClassName: {class}")),
                HOSTNAME => Some(format!("remove it; an Ingress of class {class} is named by spec.tls[0].hosts[0]")),
                _ => None,
            };
        }
        (Resource::Ingress(ingress), HOSTNAME) if !ingress.hostname().eq_ignore_ascii_case(value) => {
            let name = quote(&ingress.hostname());
            return Some(format!("put the name in spec.tls[0].hosts[0], since it is now called {name}"));
        }
        (Resource::Ingress(_), TAILNET_IP | OLD_TAILNET_IP | TAILNET_FQDN) => {
            "put it on a Service of type ExternalName"
        }
        (Resource::Ingress(_), FUNNEL | FORWARD_CLUSTER_TRAFFIC) if value == "true" => {
            "remove this annotation, or remove tailscale.com/proxy-group to give this Ingress a proxy of its own"
        }
        (Resource::Ingress(_), HTTP_ENDPOINT) => "name a ProxyGroup, or use tailscale.com/http-redirect",
        (Resource::Service(_), FUNNEL | HTTP_REDIRECT | FORWARD_CLUSTER_TRAFFIC) => {
            "put it on an Ingress that leads to this Service"
        }
        (_, ACCEPT_APP_CAPS) => "put it on an Ingress or an HTTPRoute, which alone can send that header",
        (_, PROXY_PROTOCOL) => "put it on a TCPRoute, or on an exposed Service in userspace mode",
        (Resource::Service(_), HTTP_ENDPOINT) => "put it on an Ingress on a ProxyGroup that leads to this Service",
        (Resource::Gateway(_), HTTP_REDIRECT) => "add an HTTP listener, and an HTTPRoute with a RequestRedirect filter",
        (Resource::Gateway(_), HTTP_ENDPOINT) => "add an HTTP listener",
        (Resource::Ingress(_) | Resource::Gateway(_), SHARE_ACME_ACCOUNT) if group.is_some() => {
            "put it on the ProxyGroup"
        }
        (Resource::Service(service), _) if service.mode(settings.default_load_balancer) == ServiceMode::NotOurs => {
            return None;
        }
        (_, PROXY_CLASS) if group.is_some() => return on_group("spec.proxyClass"),
        (_, TAGS) if group.is_some() => return on_group("spec.tags"),
        _ => return None,
    };
    Some(fix.into())
}
