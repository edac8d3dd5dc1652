//! Where a setting belongs, when it is written where nothing reads it.

use tailkeeper_api::{
    ServiceMode,
    annotations::{
        ACCEPT_APP_CAPS, FORWARD_CLUSTER_TRAFFIC, FUNNEL, HOSTNAME, HTTP_ENDPOINT, HTTP_REDIRECT, OLD_TAILNET_IP,
        PROXY_CLASS, PROXY_PROTOCOL, SHARE_ACME_ACCOUNT, TAGS, TAILNET_FQDN, TAILNET_IP,
    },
};

use crate::{Resource, Settings, finding::quote};

/// `None` if it has no place, or there is nothing better to do than to remove it.
pub fn advice(resource: &Resource, settings: &Settings, key: &str, value: &str) -> Option<String> {
    let in_spec = |field: &str| Some(format!("set {field} instead"));
    let on_group = |field: &str| Some(format!("set {field} of the ProxyGroup instead"));
    let group = resource.tenant_metadata().and_then(|metadata| metadata.proxy_group());
    let fix = match (resource, key) {
        (Resource::Connector(_), HOSTNAME) => return in_spec("spec.hostname"),
        (Resource::ProxyGroup(_), HOSTNAME) => return in_spec("spec.hostnamePrefix"),
        (Resource::Connector(_) | Resource::ProxyGroup(_), TAGS) => return in_spec("spec.tags"),
        (Resource::Connector(_) | Resource::ProxyGroup(_), PROXY_CLASS) => return in_spec("spec.proxyClass"),
        (Resource::Connector(_) | Resource::ProxyGroup(_), _) => return None,
        (Resource::Ingress(ingress), _)
            if ingress.spec.ingress_class_name.as_ref() != Some(&settings.ingress_class) =>
        {
            return None;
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
        (Resource::Service(_), FUNNEL | HTTP_REDIRECT | HTTP_ENDPOINT | FORWARD_CLUSTER_TRAFFIC)
            if value != "false" =>
        {
            "put it on an Ingress that leads to this Service"
        }
        (_, ACCEPT_APP_CAPS) => "put it on an Ingress or an HTTPRoute, which alone can send that header",
        (_, PROXY_PROTOCOL) => "put it on a TCPRoute, or on an exposed Service in userspace mode",
        (Resource::Gateway(_), HTTP_REDIRECT) => "add an HTTP listener, and an HTTPRoute with a RequestRedirect filter",
        (Resource::Gateway(_), HTTP_ENDPOINT) => "add an HTTP listener",
        (_, SHARE_ACME_ACCOUNT) => "put it on the ProxyGroup",
        (Resource::Service(service), _) if service.mode(settings.default_load_balancer) == ServiceMode::NotOurs => {
            return None;
        }
        (_, PROXY_CLASS) if group.is_some() => return on_group("spec.proxyClass"),
        (_, TAGS) if group.is_some() => return on_group("spec.tags"),
        _ => return None,
    };
    Some(fix.into())
}
