//! ProxyClass: reusable settings for proxy Pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodDNSConfig, PodSecurityContext, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pod::{Container, Placement};
use crate::schema;

/// Settings that override the operator's defaults for each proxy that uses this ProxyClass.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tailscale.com", version = "v1alpha1", kind = "ProxyClass", plural = "proxyclasses")]
#[kube(status = "ProxyClassStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Reusable settings for proxy Pods. A ProxyGroup, Connector or PeerRelay names a class in \
    spec.proxyClass; an Ingress or Service names it in the tailscale.com/proxy-class label or annotation.")]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "ProxyClassReady")].reason"#
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct ProxyClassSpec {
    /// Changes to the proxy's StatefulSet and its Pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stateful_set: Option<ProxyStatefulSet>,
    /// Prometheus metrics of the proxies. PeerRelays, standalone egress proxies and Ingresses that forward cluster
    /// traffic ignore this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Metrics>,
    /// Settings of the Tailscale client in each proxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tailscale: Option<TailscaleSettings>,
    /// Get certificates from Let's Encrypt's staging service, which has higher rate limits and which clients do not
    /// trust. Defaults to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub use_lets_encrypt_staging_environment: Option<bool>,
    /// Fixed addresses at which peers can reach the replicas of a ProxyGroup or Connector directly. Other proxies
    /// ignore it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub static_endpoints: Option<StaticEndpoints>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyStatefulSet {
    /// Labels to add to the StatefulSet. The operator's own labels win.
    #[schemars(transform = schema::label_values)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to add to the StatefulSet.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Changes to the Pod template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<ProxyPod>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyPod {
    /// Labels to add to each Pod. The operator's own labels win.
    #[schemars(transform = schema::label_values)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to add to each Pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    pub placement: Placement,
    /// Run every Pod on this node, bypassing the scheduler.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    /// Name of the Pods' PriorityClass. A ProxyClass that sets anything under `pod` turns the chart's
    /// `proxyConfig.priorityClassName` off for its proxies, so repeat that name here to keep it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
    /// Security settings for the whole Pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<PodSecurityContext>,
    /// How to spread the Pods over zones or nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topology_spread_constraints: Vec<TopologySpreadConstraint>,
    /// Where the Pods get their DNS settings. `None` needs nameservers in `dnsConfig`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dns_policy: Option<DnsPolicy>,
    /// DNS settings to add to those that `dnsPolicy` gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dns_config: Option<PodDNSConfig>,
    /// Changes to the container that runs Tailscale.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tailscale_container: Option<ProxyContainer>,
    /// Changes to the init container that turns on IP forwarding. A `kube-apiserver` ProxyGroup has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tailscale_init_container: Option<ProxyContainer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DnsPolicy {
    ClusterFirstWithHostNet,
    ClusterFirst,
    Default,
    None,
}

impl DnsPolicy {
    /// The value as a Pod spec spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ClusterFirstWithHostNet => "ClusterFirstWithHostNet",
            Self::ClusterFirst => "ClusterFirst",
            Self::Default => "Default",
            Self::None => "None",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyContainer {
    #[serde(flatten)]
    pub container: Container,
    /// Debugging endpoints. Not allowed on the init container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug: Option<DebugSettings>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DebugSettings {
    /// Serve Tailscale's profiling data and internal metrics on port 9001 of the Pod, with no authentication. Defaults
    /// to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enable: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::cel(METRICS_RULES))]
pub struct Metrics {
    /// Serve `/metrics` on port 9002 of each Pod, with a Service in front.
    pub enable: bool,
    /// A Prometheus Operator ServiceMonitor for that Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_monitor: Option<ServiceMonitorSettings>,
}

const METRICS_RULES: &[schema::CelRule] = &[schema::CelRule {
    id: "proxyclass-monitor-needs-metrics",
    rule: "self.enable || !has(self.serviceMonitor) || !self.serviceMonitor.enable",
    message: "the ServiceMonitor would have nothing to scrape; set enable: true, or turn serviceMonitor off",
}];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceMonitorSettings {
    /// Create the ServiceMonitor. Needs `metrics.enable` and the Prometheus Operator's CRDs.
    pub enable: bool,
    /// Labels to add to the ServiceMonitor, such as those that your Prometheus selects.
    #[schemars(transform = schema::label_values)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TailscaleSettings {
    /// Use the subnet routes that other devices advertise. Defaults to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accept_routes: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaticEndpoints {
    /// Give each replica a NodePort Service, and advertise that port on nodes' external addresses.
    pub node_port: NodePortSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePortSettings {
    /// The node ports to choose from. Each replica that uses this ProxyClass takes one. They must be in the cluster's
    /// NodePort range, and must not overlap those of another ProxyClass.
    #[schemars(length(min = 1))]
    pub ports: Vec<PortRange>,
    /// Selects nodes by their labels. Each replica advertises up to two of their ExternalIPs, or of their InternalIPs
    /// if no selected node has an ExternalIP. Defaults to all nodes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub selector: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PortRange {
    /// A port, or the first of a range.
    #[schemars(transform = schema::unbounded)]
    pub port: i64,
    /// The last port of the range. Leave it out for a single port.
    #[schemars(transform = schema::unbounded)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_port: Option<i64>,
}

impl PortRange {
    /// The last port, inclusive. An `endPort` of 0 counts as absent.
    pub fn last(&self) -> i64 {
        self.end_port.filter(|end| *end != 0).unwrap_or(self.port)
    }
}

/// Whether the class can be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyClassStatus {
    /// ProxyClassReady is true when the class is valid. Proxies wait for that.
    #[schemars(transform = schema::conditions)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl ProxyClass {
    pub fn pod(&self) -> Option<&ProxyPod> {
        self.spec.stateful_set.as_ref()?.pod.as_ref()
    }

    pub fn tailscale_container(&self) -> Option<&ProxyContainer> {
        self.pod()?.tailscale_container.as_ref()
    }

    pub fn metrics_enabled(&self) -> bool {
        self.spec.metrics.as_ref().is_some_and(|metrics| metrics.enable)
    }

    /// The ServiceMonitor's settings, if it is turned on.
    pub fn service_monitor(&self) -> Option<&ServiceMonitorSettings> {
        self.spec.metrics.as_ref()?.service_monitor.as_ref().filter(|monitor| monitor.enable)
    }

    /// Whether the debug endpoints are on.
    pub fn debug_enabled(&self) -> bool {
        let debug = self.tailscale_container().and_then(|container| container.debug.as_ref());
        debug.is_some_and(|debug| debug.enable == Some(true))
    }

    pub fn accepts_routes(&self) -> bool {
        self.spec.tailscale.as_ref().and_then(|settings| settings.accept_routes).unwrap_or(false)
    }

    pub fn uses_staging_certificates(&self) -> bool {
        self.spec.use_lets_encrypt_staging_environment.unwrap_or(false)
    }

    pub fn node_ports(&self) -> Option<&NodePortSettings> {
        self.spec.static_endpoints.as_ref().map(|endpoints| &endpoints.node_port)
    }
}

impl NodePortSettings {
    /// How many ports the ranges hold.
    pub fn count(&self) -> i128 {
        self.ports.iter().map(|range| (i128::from(range.last()) - i128::from(range.port) + 1).max(0)).sum()
    }

    /// The NodePort Service of a replica of this ProxyGroup or Connector.
    pub fn service_name(parent: &str, ordinal: u32) -> String {
        format!("{parent}-{ordinal}-nodeport")
    }
}
