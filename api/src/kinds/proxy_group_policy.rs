//! ProxyGroupPolicy: which ProxyGroups a namespace may use.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema;

/// The groups that are allowed. An empty or absent list allows none, and there are no wildcards.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tailscale.com", version = "v1alpha1", kind = "ProxyGroupPolicy", plural = "proxygrouppolicies")]
#[kube(namespaced, shortname = "pgp", status = "ProxyGroupPolicyStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Limits the ProxyGroups that a namespace's Ingresses and Services may use. A namespace with no \
    policy may use any group; one with several may use what any of them allows.")]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct ProxyGroupPolicySpec {
    /// Names of the ingress ProxyGroups that Ingresses, Gateways and exposed Services may use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ingress: Vec<String>,
    /// Names of the egress ProxyGroups that egress Services may use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub egress: Vec<String>,
}

/// Empty: a policy takes effect as soon as it exists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProxyGroupPolicyStatus {
    /// No condition is set.
    #[schemars(transform = schema::conditions)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
