//! DNSConfig: the in-cluster nameserver for tailnet names.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::non_empty;
use super::pod::Placement;
use crate::schema;

/// The nameserver to run.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tailscale.com", version = "v1alpha1", kind = "DNSConfig", plural = "dnsconfigs")]
#[kube(root = "DnsConfig", shortname = "dc", status = "DnsConfigStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A nameserver that resolves the ts.net names of egress targets and Ingresses for Pods. Point the \
    cluster's DNS at status.nameserver.ip for the ts.net zone. A cluster has one DNSConfig at most.")]
#[kube(printcolumn(name = "NameserverIP", type_ = "string", json_path = ".status.nameserver.ip"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "Ready")].status"#
))]
pub struct DnsConfigSpec {
    /// Settings of the nameserver. `{}` takes every default.
    pub nameserver: Nameserver,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Nameserver {
    /// The image to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<NameserverImage>,
    /// Number of nameserver Pods. Defaults to 1, and the limit is 100.
    #[schemars(range(min = 0))]
    #[serde(default, deserialize_with = "super::replica_count", skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The Service in front of the Pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<NameserverService>,
    /// Where the Pods run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Placement>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NameserverImage {
    /// Repository, with no tag. Defaults to `tailscale/k8s-nameserver`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    /// The image's tag. Defaults to the Tailscale release that this version of the operator uses by default, whatever
    /// the chart's `proxyConfig.image.tag` is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NameserverService {
    /// A fixed cluster IP for the Service `nameserver`. By default Kubernetes picks one. A change takes effect only
    /// when you delete that Service, which the operator then creates again.
    #[serde(rename = "clusterIP", skip_serializing_if = "Option::is_none")]
    pub cluster_ip: Option<String>,
}

/// What the operator last saw of the nameserver.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DnsConfigStatus {
    /// Ready says whether the nameserver runs, and if not, why. NameserverReady says whether it is set up.
    #[schemars(transform = schema::conditions)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Where the nameserver listens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nameserver: Option<NameserverStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NameserverStatus {
    /// The cluster IP to forward `ts.net` queries to. It changes if you delete and recreate the DNSConfig, unless
    /// `spec.nameserver.service.clusterIP` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip: Option<String>,
}

impl DnsConfig {
    pub const DEFAULT_REPLICAS: i32 = 1;

    pub fn replicas(&self) -> i32 {
        self.spec.nameserver.replicas.unwrap_or(Self::DEFAULT_REPLICAS)
    }

    /// The image reference, after defaults.
    pub fn image(&self) -> String {
        let image = self.spec.nameserver.image.as_ref();
        let repo =
            image.and_then(|image| non_empty(&image.repo)).unwrap_or(crate::images::DEFAULT_NAMESERVER_REPOSITORY);
        let tag = self.named_tag().unwrap_or(crate::images::DEFAULT_RELEASE);
        format!("{repo}:{tag}")
    }

    /// The image's tag, if the spec names one.
    pub fn named_tag(&self) -> Option<&str> {
        non_empty(&self.spec.nameserver.image.as_ref()?.tag)
    }

    /// The cluster IP that the spec asks for.
    pub fn cluster_ip(&self) -> Option<&str> {
        non_empty(&self.spec.nameserver.service.as_ref()?.cluster_ip)
    }
}
