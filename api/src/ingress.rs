//! An Ingress as the operator sees it, and which of its paths are served.

use std::fmt;

use serde::Deserialize;

use crate::{Matching, Metadata, Protocol, Service, ServicePort, annotations::Switch, metadata::or_default};

/// The parts of a `networking.k8s.io/v1` Ingress that rules and plans read. Absent text is empty.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Ingress {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub spec: IngressSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressSpec {
    pub ingress_class_name: Option<String>,
    pub default_backend: Option<Backend>,
    #[serde(deserialize_with = "or_default")]
    pub tls: Box<[IngressTls]>,
    #[serde(deserialize_with = "or_default")]
    pub rules: Box<[IngressRule]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressTls {
    #[serde(deserialize_with = "or_default")]
    pub hosts: Box<[String]>,
    #[serde(deserialize_with = "or_default")]
    pub secret_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct IngressRule {
    #[serde(deserialize_with = "or_default")]
    pub host: String,
    pub http: Option<HttpRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct HttpRule {
    #[serde(deserialize_with = "or_default")]
    pub paths: Box<[HttpPath]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpPath {
    #[serde(deserialize_with = "or_default")]
    pub path: String,
    pub path_type: Option<PathType>,
    #[serde(deserialize_with = "or_default")]
    pub backend: Backend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum PathType {
    Exact,
    Prefix,
    ImplementationSpecific,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Backend {
    /// `None` for a `resource` backend, which no proxy can serve.
    pub service: Option<ServiceBackend>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ServiceBackend {
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub port: BackendPort,
}

/// A port by name or, where the name is empty, by number.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct BackendPort {
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub number: i32,
}

impl BackendPort {
    /// The Service's TCP port that this names, if it has one.
    pub fn find_in<'a>(&self, service: &'a Service) -> Option<&'a ServicePort> {
        let mut tcp_ports = service.spec.ports.iter().filter(|port| port.protocol == Protocol::Tcp);
        tcp_ports.find(|port| if self.name.is_empty() { port.port == self.number } else { port.name == self.name })
    }

    /// Whether a proxy calls this port, whose number is given, over HTTPS. It is the official operator's rule.
    pub fn is_https(&self, number: i32) -> bool {
        number == 443 || self.name == "https"
    }
}

impl fmt::Display for BackendPort {
    /// Completes "port".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() { write!(f, "{}", self.number) } else { write!(f, "named {:?}", self.name) }
    }
}

/// What the operator does with an Ingress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IngressMode<'a> {
    NotOurs,
    /// It has a proxy of its own.
    Standalone,
    /// A Tailscale Service on an ingress ProxyGroup.
    Group {
        group: &'a str,
    },
}

/// A path that the proxy is asked to serve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeptPath<'a> {
    /// Never empty. Of two equal mounts, the later wins.
    pub mount: &'a str,
    pub backend: &'a Backend,
    pub path_type: Option<PathType>,
    /// The indexes of its rule and path; `None` for the default backend.
    pub position: Option<(usize, usize)>,
}

impl KeptPath<'_> {
    pub fn matching(&self) -> Matching {
        Matching::of(self.mount, self.path_type)
    }
}

impl Ingress {
    /// The controller that our IngressClass names.
    pub const CONTROLLER: &str = "tailscale.com/ts-ingress";

    pub fn mode(&self, class: &str) -> IngressMode<'_> {
        if self.spec.ingress_class_name.as_deref() != Some(class) {
            return IngressMode::NotOurs;
        }
        self.metadata.proxy_group().map_or(IngressMode::Standalone, |group| IngressMode::Group { group })
    }

    /// `spec.tls[0].hosts[0]`, the only host that is served.
    pub fn tls_host(&self) -> Option<&str> {
        Some(self.spec.tls.first()?.hosts.first()?)
    }

    /// The name of its device or Tailscale Service, unchecked.
    pub fn hostname(&self) -> String {
        match self.tls_host() {
            Some(host) => host.split_once('.').map_or(host, |(label, _)| label).to_owned(),
            None => format!("{}-{}-ingress", self.metadata.namespace, self.metadata.name),
        }
    }

    /// Whether it is open to the internet. A ProxyGroup has no Funnel.
    pub fn funnel(&self) -> bool {
        self.is_standalone_with(Switch::FUNNEL)
    }

    pub fn forwards_cluster_traffic(&self) -> bool {
        self.is_standalone_with(Switch::FORWARD_CLUSTER_TRAFFIC)
    }

    /// Whether port 80 serves the same paths as port 443, which only a ProxyGroup does.
    pub fn http_endpoint(&self) -> bool {
        self.metadata.proxy_group().is_some() && self.metadata.is_on(Switch::HTTP_ENDPOINT)
    }

    /// Whether port 80 redirects to HTTPS. An HTTP endpoint wins over it.
    pub fn http_redirect(&self) -> bool {
        self.metadata.is_on(Switch::HTTP_REDIRECT) && !self.http_endpoint()
    }

    fn is_standalone_with(&self, switch: Switch) -> bool {
        self.metadata.proxy_group().is_none() && self.metadata.is_on(switch)
    }

    /// Whether a rule with this host is served: it has none, or the TLS host, or on a group `<hostname>.<tailnet_domain>`.
    /// Where that domain is not known, any domain passes.
    fn serves_rule_host(&self, host: &str, tailnet_domain: Option<&str>) -> bool {
        if host.is_empty() || self.tls_host() == Some(host) {
            return true;
        }
        let Some((label, domain)) = host.split_once('.') else { return false };
        self.metadata.proxy_group().is_some()
            && label.eq_ignore_ascii_case(&self.hostname())
            && tailnet_domain.is_none_or(|known| known == domain)
    }

    /// The rules that are [served](Self::serves_rule_host), with their indexes.
    pub fn kept_rules(&self, tailnet_domain: Option<&str>) -> Vec<(usize, &IngressRule)> {
        let rules = self.spec.rules.iter().enumerate();
        rules.filter(|(_, rule)| self.serves_rule_host(&rule.host, tailnet_domain)).collect()
    }

    /// The default backend, then the paths of the [kept rules](Self::kept_rules), in order.
    pub fn kept_paths(&self, tailnet_domain: Option<&str>) -> Vec<KeptPath<'_>> {
        let default = self.spec.default_backend.iter();
        let mut kept: Vec<_> =
            default.map(|backend| KeptPath { mount: "/", backend, path_type: None, position: None }).collect();
        for (i, rule) in self.kept_rules(tailnet_domain) {
            kept.extend(rule.http.iter().flat_map(|http| &http.paths).enumerate().map(|(j, path)| KeptPath {
                mount: if path.path.is_empty() { "/" } else { &path.path },
                backend: &path.backend,
                path_type: path.path_type,
                position: Some((i, j)),
            }));
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::annotations::PROXY_GROUP;

    fn on_group(group: &str) -> Ingress {
        let rule = |host, path| json!({"host": host, "http": {"paths": [{"path": path}]}});
        let rules = [rule("", ""), rule("web", "/short"), rule("web.a.ts.net", "/full"), rule("api", "/other")];
        let spec = json!({"ingressClassName": "tailscale", "tls": [{"hosts": ["web"]}], "rules": rules});
        serde_json::from_value(json!({"metadata": {"annotations": {PROXY_GROUP: group}}, "spec": spec})).unwrap()
    }

    #[test]
    fn an_empty_group_means_standalone() {
        assert_eq!(on_group("").mode("tailscale"), IngressMode::Standalone);
        assert_eq!(on_group("g").mode("tailscale"), IngressMode::Group { group: "g" });
        assert_eq!(on_group("g").mode("other"), IngressMode::NotOurs);
    }

    #[test]
    fn the_tls_host_is_served_in_both_modes_and_the_full_name_on_a_group() {
        for (group, domain, mounts) in [
            ("", None, &["/", "/short"][..]),
            ("g", None, &["/", "/short", "/full"]),
            ("g", Some("a.ts.net"), &["/", "/short", "/full"]),
            ("g", Some("b.ts.net"), &["/", "/short"]),
        ] {
            assert_eq!(on_group(group).kept_paths(domain).iter().map(|path| path.mount).collect::<Vec<_>>(), mounts);
        }
    }
}
