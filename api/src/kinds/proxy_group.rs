//! ProxyGroup: a set of proxies that many Ingresses and Services share.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{name_of, non_empty};
use crate::annotations::{CERTIFICATES, USERSPACE};
use crate::schema;

/// What the group's proxies do and how many there are.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tailscale.com", version = "v1alpha1", kind = "ProxyGroup", plural = "proxygroups")]
#[kube(shortname = "pg", status = "ProxyGroupStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A set of Tailscale proxies that Ingresses and Services share by naming it in their \
    tailscale.com/proxy-group annotation, or that puts the Kubernetes API server on the tailnet.")]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "ProxyGroupReady")].reason"#
))]
#[kube(printcolumn(name = "URL", type_ = "string", json_path = ".status.url"))]
#[kube(printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "Ready")].status"#
))]
#[serde(rename_all = "camelCase")]
pub struct ProxyGroupSpec {
    /// `egress` lets Pods reach the tailnet, `ingress` lets the tailnet reach Services, and `kube-apiserver` lets it
    /// reach the Kubernetes API. Cannot be changed.
    #[schemars(transform = schema::immutable_type)]
    #[serde(rename = "type")]
    pub type_: ProxyGroupType,
    /// ACL tags of the devices, such as `tag:k8s`. Defaults to the chart's `proxyConfig.defaultTags`. In the tailnet's
    /// policy, `tagOwners` must list the operator's tag as their owner. A change retags the running devices.
    #[schemars(inner(regex(pattern = schema::TAG)))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Number of proxy Pods. Defaults to 2, and the limit is 100.
    #[schemars(range(min = 0))]
    #[serde(default, deserialize_with = "super::replica_count", skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Replica i is named `<hostnamePrefix>-<i>` on the tailnet. Defaults to the group's name.
    #[schemars(regex(pattern = schema::HOSTNAME_PREFIX))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname_prefix: Option<String>,
    /// Name of the ProxyClass to apply to the Pods. Defaults to the chart's `proxyConfig.defaultProxyClass`, if set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy_class: Option<String>,
    /// Name of the Tailnet to join, if not the operator's own. Cannot be changed.
    #[schemars(transform = schema::immutable_tailnet)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tailnet: Option<String>,
    /// Settings for type `kube-apiserver`. Other types ignore them.
    #[serde(rename = "kubeAPIServer", skip_serializing_if = "Option::is_none")]
    pub kube_api_server: Option<KubeApiServer>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProxyGroupType {
    #[default]
    Egress,
    Ingress,
    #[serde(rename = "kube-apiserver")]
    KubeApiServer,
}

impl ProxyGroupType {
    /// The value as `spec.type` spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Egress => "egress",
            Self::Ingress => "ingress",
            Self::KubeApiServer => "kube-apiserver",
        }
    }
}

impl std::fmt::Display for ProxyGroupType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KubeApiServer {
    /// `auth`, the default, impersonates the caller's tailnet identity, and needs the chart's
    /// `apiServerProxyConfig.allowImpersonation`. `noauth` passes requests on as they are, so callers bring their own
    /// credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<KubeApiServerMode>,
    /// First label of the DNS name that all replicas serve. Defaults to the group's name.
    #[schemars(regex(pattern = r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KubeApiServerMode {
    #[default]
    Auth,
    NoAuth,
}

/// What the operator last saw of the group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyGroupStatus {
    /// Ready says whether the ProxyGroup works, and if not, why. ProxyGroupAvailable is true while any replica is on
    /// the tailnet, and ProxyGroupReady while all are and no rollout is under way. Type `kube-apiserver` adds
    /// KubeAPIServerProxyValid and KubeAPIServerProxyConfigured.
    #[schemars(transform = schema::conditions)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The replicas that have logged in to the tailnet.
    #[schemars(transform = schema::keyed_by(&["hostname"]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<ProxyGroupDevice>,
    /// Where a `kube-apiserver` group serves the Kubernetes API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyGroupDevice {
    /// The device's name on the tailnet.
    pub hostname: String,
    /// The device's tailnet addresses.
    #[serde(rename = "tailnetIPs", default, skip_serializing_if = "Vec::is_empty")]
    pub tailnet_ips: Vec<String>,
    /// The `address:port` pairs that the device advertises for direct connections.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub static_endpoints: Vec<String>,
}

impl ProxyGroup {
    pub const DEFAULT_REPLICAS: i32 = 2;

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

    /// What each replica's hostname starts with.
    pub fn hostname_prefix(&self) -> &str {
        non_empty(&self.spec.hostname_prefix).unwrap_or(name_of(self))
    }

    /// Whether this is a `kube-apiserver` group that impersonates its callers.
    pub fn is_auth_mode(&self) -> bool {
        let mode = self.spec.kube_api_server.as_ref().and_then(|settings| settings.mode);
        self.spec.type_ == ProxyGroupType::KubeApiServer && mode.unwrap_or_default() == KubeApiServerMode::Auth
    }

    /// Whether this is an ingress group whose proxies run with no privilege.
    pub fn is_userspace(&self) -> bool {
        self.ingress_annotation(USERSPACE) == Some("true")
    }

    /// The names of the TLS Secrets with which an ingress group serves domains of one's own, unchecked.
    pub fn certificate_secrets(&self) -> Vec<&str> {
        let names = self.ingress_annotation(CERTIFICATES).unwrap_or_default().split(',');
        names.map(str::trim).filter(|name| !name.is_empty()).collect()
    }

    fn ingress_annotation(&self, key: &str) -> Option<&str> {
        if self.spec.type_ != ProxyGroupType::Ingress {
            return None;
        }
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The hostname of a `kube-apiserver` group's Tailscale Service.
    pub fn api_server_hostname(&self) -> &str {
        self.spec.kube_api_server.as_ref().and_then(|settings| non_empty(&settings.hostname)).unwrap_or(name_of(self))
    }
}
