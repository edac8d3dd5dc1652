//! A Service as the operator sees it, and the one decision of what is done with it.

use std::collections::BTreeMap;

use compact_str::CompactString;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};

use crate::{
    Metadata, Reach,
    annotations::{HOSTNAME, OLD_TAILNET_IP, PROXY_GROUP, Switch, TAILNET_FQDN, TAILNET_IP},
    metadata::or_default,
};

/// The parts of a core Service that rules and plans read. Absent text is empty.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Service {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    #[serde(rename = "type", deserialize_with = "or_default")]
    pub type_: ServiceType,
    /// Empty until the API server has allocated it.
    #[serde(rename = "clusterIP", deserialize_with = "or_default")]
    pub cluster_ip: CompactString,
    #[serde(rename = "clusterIPs", deserialize_with = "or_default")]
    pub cluster_ips: Box<[CompactString]>,
    #[serde(deserialize_with = "or_default")]
    pub external_name: String,
    pub load_balancer_class: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub ports: Box<[ServicePort]>,
    #[serde(rename = "selector", deserialize_with = "has_entries")]
    pub has_selector: bool,
    #[serde(rename = "loadBalancerSourceRanges", deserialize_with = "reach")]
    pub source_ranges: Reach,
    #[serde(deserialize_with = "or_default")]
    pub health_check_node_port: i32,
    #[serde(rename = "ipFamilies", deserialize_with = "has_several")]
    pub lists_two_families: bool,
    #[serde(rename = "ipFamilyPolicy", deserialize_with = "is_require_dual_stack")]
    pub requires_dual_stack: bool,
    #[serde(rename = "loadBalancerIP", deserialize_with = "has_text")]
    pub has_load_balancer_ip: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ServiceType {
    #[default]
    #[serde(alias = "")]
    ClusterIP,
    NodePort,
    LoadBalancer,
    ExternalName,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    #[serde(deserialize_with = "or_default")]
    pub name: CompactString,
    #[serde(deserialize_with = "or_default")]
    pub protocol: Protocol,
    pub app_protocol: Option<Box<str>>,
    pub port: i32,
    pub target_port: Option<IntOrString>,
    #[serde(deserialize_with = "or_default")]
    pub node_port: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    #[serde(alias = "")]
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
            Self::Sctp => "SCTP",
        }
    }
}

/// What the operator does with a Service. The mode says what was asked for; the rules say whether it is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceMode<'a> {
    NotOurs,
    /// A standalone proxy forwards from the tailnet to the cluster IP.
    ExposeIp,
    /// A standalone proxy forwards from the tailnet to `externalName`.
    ExposeName,
    /// A standalone proxy forwards from the cluster to the target.
    Egress(Target<'a>),
    /// A Tailscale Service on an ingress ProxyGroup.
    GroupIngress {
        group: &'a str,
    },
    /// An egress ProxyGroup forwards from the cluster to the target.
    GroupEgress {
        group: &'a str,
        target: Target<'a>,
    },
    /// The proxy-group annotation rules out a standalone proxy, yet no group can serve the Service either.
    Unserved,
}

impl ServiceMode<'_> {
    pub fn is_standalone(self) -> bool {
        matches!(self, Self::ExposeIp | Self::ExposeName | Self::Egress(_))
    }
}

/// Where on the tailnet an egress Service leads, as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    Ip(&'a str),
    Fqdn(&'a str),
}

impl Service {
    /// The `loadBalancerClass` that asks for a proxy.
    pub const LOAD_BALANCER_CLASS: &'static str = "tailscale";
    /// The port that the operator adds to what an egress Service on a group leads to.
    pub const HEALTH_PORT_NAME: &'static str = "tailscale-health-check";

    /// Whether it is an alias of a Service that the operator made in its own namespace.
    pub fn leads_to_proxy(&self, operator_namespace: &str) -> bool {
        let labels: Vec<&str> = self.spec.external_name.splitn(4, '.').collect();
        self.spec.type_ == ServiceType::ExternalName
            && matches!(labels[..], [child, namespace, "svc", _] if child.starts_with("ts-") && namespace == operator_namespace)
    }

    pub fn mode(&self, default_load_balancer: bool) -> ServiceMode<'_> {
        if self.metadata.is_managed() { ServiceMode::NotOurs } else { self.asked_mode(default_load_balancer) }
    }

    /// The mode that it would have if it did not bear the labels of the operator's children.
    pub fn asked_mode(&self, default_load_balancer: bool) -> ServiceMode<'_> {
        let annotations = &self.metadata.annotations;
        let exposed = self.is_exposed(default_load_balancer);
        let by_name = self.spec.type_ == ServiceType::ExternalName;
        let ip = annotations.non_empty(TAILNET_IP).map(Target::Ip);
        let old_ip = annotations.non_empty(OLD_TAILNET_IP).map(Target::Ip);
        let fqdn = annotations.non_empty(TAILNET_FQDN).map(Target::Fqdn);
        let standalone = match (exposed, by_name) {
            (true, true) => ServiceMode::ExposeName,
            (true, false) => ServiceMode::ExposeIp,
            (false, _) => ip.or(old_ip).or(fqdn).map_or(ServiceMode::NotOurs, ServiceMode::Egress),
        };
        match (annotations.get(PROXY_GROUP), standalone, ip.or(fqdn)) {
            (None, ..) | (_, ServiceMode::NotOurs, _) => standalone,
            (Some(""), ..) => ServiceMode::Unserved,
            (Some(group), ServiceMode::ExposeIp, _) => ServiceMode::GroupIngress { group },
            (Some(group), _, Some(target)) => ServiceMode::GroupEgress { group, target },
            (Some(_), _, None) => ServiceMode::Unserved,
        }
    }

    /// Whether the Service asks to be reachable from the tailnet.
    pub fn is_exposed(&self, default_load_balancer: bool) -> bool {
        self.is_load_balancer(default_load_balancer) || self.metadata.is_on(Switch::EXPOSE)
    }

    /// Whether the operator owns `status.loadBalancer`.
    pub fn is_load_balancer(&self, default_load_balancer: bool) -> bool {
        let class = self.spec.load_balancer_class.as_deref();
        self.spec.type_ == ServiceType::LoadBalancer
            && class.map_or(default_load_balancer, |class| class == Self::LOAD_BALANCER_CLASS)
    }

    /// The ports that a proxy in userspace mode can forward.
    pub fn tcp_ports(&self) -> impl Iterator<Item = u16> {
        let ports = self.spec.ports.iter().filter(|port| port.protocol == Protocol::Tcp);
        ports.filter_map(|port| u16::try_from(port.port).ok())
    }

    pub fn is_headless(&self) -> bool {
        self.spec.cluster_ip == "None" || self.spec.cluster_ips.first().is_some_and(|ip| ip == "None")
    }

    /// The name of its device or Tailscale Service, unchecked.
    pub fn hostname(&self) -> String {
        self.metadata.annotations.get(HOSTNAME).map_or_else(|| self.egress_key(), str::to_owned)
    }

    /// Its key in the config of an egress ProxyGroup.
    pub fn egress_key(&self) -> String {
        Self::egress_key_of(&self.metadata.namespace, &self.metadata.name)
    }

    /// The [`Self::egress_key`] of a Service that may no longer exist.
    pub fn egress_key_of(namespace: &str, name: &str) -> String {
        format!("{namespace}-{name}")
    }
}

fn has_entries<'de, D: Deserializer<'de>>(map: D) -> Result<bool, D::Error> {
    Ok(!or_default::<_, BTreeMap<String, IgnoredAny>>(map)?.is_empty())
}

fn has_several<'de, D: Deserializer<'de>>(list: D) -> Result<bool, D::Error> {
    Ok(or_default::<_, Vec<IgnoredAny>>(list)?.len() > 1)
}

fn is_require_dual_stack<'de, D: Deserializer<'de>>(policy: D) -> Result<bool, D::Error> {
    Ok(or_default::<_, CompactString>(policy)? == "RequireDualStack")
}

fn has_text<'de, D: Deserializer<'de>>(text: D) -> Result<bool, D::Error> {
    Ok(!or_default::<_, CompactString>(text)?.is_empty())
}

fn reach<'de, D: Deserializer<'de>>(ranges: D) -> Result<Reach, D::Error> {
    Ok(Reach::of(or_default::<_, Vec<String>>(ranges)?.iter().map(String::as_str)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{ServiceMode::*, Target::*, *};
    use crate::annotations::EXPOSE;

    fn service(annotations: Value, spec: Value) -> Service {
        let metadata = json!({"name": "db", "namespace": "shop", "annotations": annotations});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn classifies_every_combination() {
        let named = || json!({"type": "ExternalName", "externalName": "placeholder"});
        let balancer = |class: Value| json!({"type": "LoadBalancer", "loadBalancerClass": class});
        for (annotations, spec, mode) in [
            (json!(null), json!(null), NotOurs),
            (json!({EXPOSE: "True"}), json!({}), NotOurs),
            (json!({PROXY_GROUP: "g"}), json!({}), NotOurs),
            (json!({}), balancer(json!(null)), NotOurs),
            (json!({}), balancer(json!("tailscale")), ExposeIp),
            (json!({EXPOSE: "true", TAILNET_IP: "a"}), json!({}), ExposeIp),
            (json!({EXPOSE: "true"}), named(), ExposeName),
            (json!({TAILNET_IP: "a", OLD_TAILNET_IP: "b"}), named(), Egress(Ip("a"))),
            (json!({OLD_TAILNET_IP: "b", TAILNET_FQDN: "c"}), named(), Egress(Ip("b"))),
            (json!({TAILNET_IP: "", TAILNET_FQDN: "c"}), named(), Egress(Fqdn("c"))),
            (json!({PROXY_GROUP: "g", EXPOSE: "true", TAILNET_IP: "a"}), json!({}), GroupIngress { group: "g" }),
            (
                json!({PROXY_GROUP: "g", EXPOSE: "true", TAILNET_IP: "a"}),
                named(),
                GroupEgress { group: "g", target: Ip("a") },
            ),
            (json!({PROXY_GROUP: "", EXPOSE: "true"}), json!({}), Unserved),
            (json!({PROXY_GROUP: "g", EXPOSE: "true"}), named(), Unserved),
            (json!({PROXY_GROUP: "g", OLD_TAILNET_IP: "b"}), named(), Unserved),
        ] {
            assert_eq!(service(annotations.clone(), spec).mode(false), mode, "{annotations}");
        }
        assert_eq!(service(json!({}), balancer(json!(null))).mode(true), ExposeIp);
        assert_eq!(service(json!({}), balancer(json!("other"))).mode(true), NotOurs);
    }

    #[test]
    fn keeps_nothing_that_belongs_to_others() {
        assert_eq!(service(json!({"example.com/note": "x"}), json!({})), service(json!(null), json!({})));
    }
}
