//! Connector: a subnet router, exit node or app connector.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{name_of, non_empty};
use crate::schema;

/// The Connector's roles and identity. Set `subnetRouter`, `exitNode` or both, or else `appConnector` alone.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tailscale.com", version = "v1alpha1", kind = "Connector", plural = "connectors")]
#[kube(shortname = "cn", status = "ConnectorStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Tailscale devices in the cluster that act as a subnet router, an exit node or an app connector.")]
#[kube(printcolumn(name = "SubnetRoutes", type_ = "string", json_path = ".status.subnetRoutes"))]
#[kube(printcolumn(name = "IsExitNode", type_ = "string", json_path = ".status.isExitNode"))]
#[kube(printcolumn(name = "IsAppConnector", type_ = "string", json_path = ".status.isAppConnector"))]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "ConnectorReady")].reason"#
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "Ready")].status"#
))]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::cel(RULES))]
pub struct ConnectorSpec {
    /// ACL tags of the devices, such as `tag:k8s`. Defaults to the chart's `proxyConfig.defaultTags`. To have routes
    /// approved automatically, list these tags under `autoApprovers` in the tailnet's policy.
    #[schemars(inner(regex(pattern = schema::TAG)))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The device's name on the tailnet, for a single replica. Defaults to `<name>-connector`.
    #[schemars(regex(pattern = r"^[a-z0-9][a-z0-9-]{0,61}[a-z0-9]$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// Replica i is named `<hostnamePrefix>-<i>` on the tailnet. Use it in place of `hostname` with several replicas.
    #[schemars(regex(pattern = schema::HOSTNAME_PREFIX))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname_prefix: Option<String>,
    /// Number of Pods, each of which is a device on the tailnet. Defaults to 1, and the limit is 100. With more than 1,
    /// set `hostnamePrefix`.
    #[schemars(range(min = 0))]
    #[serde(default, deserialize_with = "super::replica_count", skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Name of the ProxyClass to apply to the Pods. The operator's default ProxyClass does not apply to a Connector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy_class: Option<String>,
    /// Name of the Tailnet to join, if not the operator's own. Cannot be changed.
    #[schemars(transform = schema::immutable_tailnet)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tailnet: Option<String>,
    /// Advertise the devices as exit nodes, which carry other devices' internet traffic. Defaults to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_node: Option<bool>,
    /// Give the tailnet access to address ranges that the cluster can reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subnet_router: Option<SubnetRouter>,
    /// Carry traffic for the domains that the tailnet's policy assigns to this Connector's tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_connector: Option<AppConnector>,
}

const RULES: &[schema::CelRule] = &[
    schema::CelRule {
        id: "connector-no-role",
        rule: "has(self.subnetRouter) || has(self.appConnector) || (has(self.exitNode) && self.exitNode)",
        message: "the Connector has no role; set subnetRouter, appConnector or exitNode: true",
    },
    schema::CelRule {
        id: "connector-app-exclusive",
        rule: "!has(self.appConnector) || !(has(self.subnetRouter) || (has(self.exitNode) && self.exitNode))",
        message: "an app connector can have no other role; move subnetRouter and exitNode to a second Connector",
    },
    schema::CelRule {
        id: "connector-hostname-replicas",
        rule: "!has(self.hostname) || !has(self.replicas) || self.replicas <= 1",
        message: "several replicas cannot share one hostname; use hostnamePrefix in its place",
    },
    schema::CelRule {
        id: "connector-hostname-and-prefix",
        rule: "!has(self.hostname) || !has(self.hostnamePrefix)",
        message: "hostname and hostnamePrefix are both set; remove one",
    },
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubnetRouter {
    /// Ranges to advertise, in CIDR form with no host bits, such as `10.40.0.0/14`. 4via6 ranges are allowed.
    #[schemars(transform = schema::routes)]
    pub advertise_routes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AppConnector {
    /// Ranges to advertise from the start, in CIDR form. Others are learnt from DNS answers.
    #[schemars(transform = schema::routes)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<String>,
}

/// What the operator last saw of the Connector.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectorStatus {
    /// Ready says whether the Connector works, and if not, why. ConnectorReady says whether it is set up.
    #[schemars(transform = schema::conditions)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The advertised ranges, joined by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subnet_routes: Option<String>,
    /// Whether the devices offer to be exit nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_exit_node: Option<bool>,
    /// Whether the devices are app connectors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_app_connector: Option<bool>,
    /// The first replica's name on the tailnet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// The first replica's tailnet addresses.
    #[serde(rename = "tailnetIPs", default, skip_serializing_if = "Vec::is_empty")]
    pub tailnet_ips: Vec<String>,
    /// The replicas that have logged in to the tailnet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<ConnectorDevice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectorDevice {
    /// The device's name on the tailnet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// The device's tailnet addresses.
    #[serde(rename = "tailnetIPs", default, skip_serializing_if = "Vec::is_empty")]
    pub tailnet_ips: Vec<String>,
    /// The `address:port` pairs that the device advertises for direct connections.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub static_endpoints: Vec<String>,
}

impl Connector {
    pub const DEFAULT_REPLICAS: i32 = 1;

    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(Self::DEFAULT_REPLICAS)
    }

    /// The Tailnet to join, or `None` for the operator's own.
    pub fn tailnet(&self) -> Option<&str> {
        non_empty(&self.spec.tailnet)
    }

    /// The ProxyClass that the spec names.
    pub fn proxy_class(&self) -> Option<&str> {
        non_empty(&self.spec.proxy_class)
    }

    pub fn is_exit_node(&self) -> bool {
        self.spec.exit_node.unwrap_or(false)
    }

    /// The hostname that the replica with this ordinal asks for.
    pub fn device_hostname(&self, ordinal: i32) -> String {
        match (non_empty(&self.spec.hostname_prefix), non_empty(&self.spec.hostname)) {
            (Some(prefix), _) => format!("{prefix}-{ordinal}"),
            (None, Some(hostname)) => hostname.to_owned(),
            (None, None) => format!("{}-connector", name_of(self)),
        }
    }
}
