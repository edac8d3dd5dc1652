//! PeerRelay: relays for devices that cannot connect directly.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{name_of, non_empty};
use crate::schema;

/// The relays and their load balancers.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tailscale.com", version = "v1alpha1", kind = "PeerRelay", plural = "peerrelays")]
#[kube(shortname = "pr", status = "PeerRelayStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Tailscale devices that relay traffic between peers that cannot connect directly. Each replica \
    gets a UDP load balancer of its own.")]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "PeerRelayReady")].reason"#
))]
#[kube(printcolumn(name = "Endpoints", type_ = "string", json_path = ".status.endpoints[*].address"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "Ready")].status"#
))]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::cel(RULES))]
pub struct PeerRelaySpec {
    /// ACL tags of the devices. Defaults to the chart's `proxyConfig.defaultTags`. Peers use the relays only if a grant
    /// in the tailnet's policy allows it.
    #[schemars(inner(regex(pattern = schema::TAG)))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Replica i is named `<hostnamePrefix>-<i>` on the tailnet. Defaults to the PeerRelay's name.
    #[schemars(regex(pattern = schema::HOSTNAME_PREFIX))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname_prefix: Option<String>,
    /// Number of relays, each with a Pod and a load balancer of its own. Defaults to 1, and the limit is 100.
    #[schemars(range(min = 0), extend("default" = 1))]
    #[serde(default, deserialize_with = "super::replica_count", skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Name of the ProxyClass to apply to the Pods. The operator's default ProxyClass does not apply to a PeerRelay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy_class: Option<String>,
    /// Name of the Tailnet to join, if not the operator's own. Cannot be changed.
    #[schemars(transform = schema::immutable_tailnet)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tailnet: Option<String>,
    /// Changes to each replica's LoadBalancer Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<PeerRelayService>,
    /// Extra `ip:port` pairs that every replica advertises, such as that of a router which forwards to the load
    /// balancer. Write an IPv6 address in brackets. If an entry has the load balancer's own address, its port is
    /// advertised in place of the Service's.
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub static_endpoints: Vec<String>,
    /// Settings for the AWS Load Balancer Controller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aws: Option<PeerRelayAws>,
}

const RULES: &[schema::CelRule] = &[schema::CelRule {
    id: "peerrelay-eip-count",
    rule: "!has(self.aws) || self.replicas <= size(self.aws.elasticIPs)",
    message: "each replica needs an Elastic IP of its own; add to aws.elasticIPs, or lower replicas",
}];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerRelayService {
    /// Annotations to add to each Service. They cannot override the operator's own, which make the load balancer public
    /// on AWS and Azure and set its type and health check on AWS.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The UDP port of each relay and of its Service. Defaults to 41641.
    #[schemars(range(min = 1, max = 65535))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i32>,
    /// Whether each Service has one IP family or both. Defaults to one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip_family_policy: Option<IpFamilyPolicy>,
    /// The IP families of each Service, the primary one first. Defaults to the cluster's.
    #[schemars(length(max = 2), extend("x-kubernetes-list-type" = "atomic"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ip_families: Vec<IpFamily>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum IpFamilyPolicy {
    SingleStack,
    PreferDualStack,
    RequireDualStack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum IpFamily {
    #[serde(rename = "IPv4")]
    V4,
    #[serde(rename = "IPv6")]
    V6,
}

impl PeerRelayService {
    /// Whether the policy lets a Service have both families.
    pub fn is_dual_stack(&self) -> bool {
        self.ip_family_policy.is_some_and(|policy| policy != IpFamilyPolicy::SingleStack)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerRelayAws {
    /// The Elastic IPs of the load balancers. Entry i is for replica i, so list at least as many as there are replicas.
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "atomic"))]
    #[serde(rename = "elasticIPs")]
    pub elastic_ips: Vec<ElasticIp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ElasticIp {
    /// The Elastic IP's allocation, such as `eipalloc-0a1b2c3d`.
    #[schemars(regex(pattern = r"^eipalloc-[0-9a-f]+$"))]
    #[serde(rename = "allocationID")]
    pub allocation_id: String,
    /// The public subnet to put the load balancer in, such as `subnet-0a1b2c3d`.
    #[schemars(regex(pattern = r"^subnet-[0-9a-f]+$"))]
    #[serde(rename = "subnetID")]
    pub subnet_id: String,
}

/// What the operator last saw of the relays.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerRelayStatus {
    /// PeerRelayReady is true when every replica has an address to advertise, has a ready Pod and has logged in.
    #[schemars(transform = schema::conditions)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The public addresses at which peers reach the relays.
    #[schemars(transform = schema::keyed_by(&["replica", "address"]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<PeerRelayEndpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerRelayEndpoint {
    /// Ordinal of the replica behind this address.
    pub replica: i32,
    /// An address of the replica's load balancer, or a static one.
    pub address: String,
    /// The UDP port.
    pub port: i32,
}

impl PeerRelay {
    pub const DEFAULT_REPLICAS: i32 = 1;
    pub const DEFAULT_PORT: u16 = 41641;
    /// The annotation under `service.beta.kubernetes.io/` with which a user may ask AWS for a dual-stack load balancer.
    pub const ADDRESS_TYPE: &str = "aws-load-balancer-ip-address-type";
    /// What the operator sets under `service.beta.kubernetes.io/` on every relay's load balancer, whatever the spec says.
    pub const FORCED_ANNOTATIONS: &[(&str, &str)] = &[
        ("azure-load-balancer-internal", "false"),
        ("aws-load-balancer-type", "external"),
        ("aws-load-balancer-nlb-target-type", "ip"),
        ("aws-load-balancer-scheme", "internet-facing"),
        ("aws-load-balancer-healthcheck-protocol", "http"),
        ("aws-load-balancer-healthcheck-port", "9002"),
        ("aws-load-balancer-healthcheck-path", "/healthz"),
    ];

    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(Self::DEFAULT_REPLICAS)
    }

    /// The UDP port. The rules refuse one that is out of range.
    pub fn port(&self) -> u16 {
        let written = self.spec.service.as_ref().and_then(|service| service.port);
        written.and_then(|port| u16::try_from(port).ok()).filter(|port| *port != 0).unwrap_or(Self::DEFAULT_PORT)
    }

    /// The well-formed entries of `spec.staticEndpoints`. The rules refuse the others.
    pub fn static_endpoints(&self) -> impl Iterator<Item = SocketAddr> {
        self.spec.static_endpoints.iter().filter_map(|endpoint| endpoint.parse().ok())
    }

    /// The Tailnet to join, or `None` for the operator's own.
    pub fn tailnet(&self) -> Option<&str> {
        non_empty(&self.spec.tailnet)
    }

    /// The ProxyClass that the spec names.
    pub fn proxy_class(&self) -> Option<&str> {
        non_empty(&self.spec.proxy_class)
    }

    /// What each replica's hostname starts with.
    pub fn hostname_prefix(&self) -> &str {
        non_empty(&self.spec.hostname_prefix).unwrap_or(name_of(self))
    }
}
