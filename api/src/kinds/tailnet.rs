//! Tailnet: credentials for a tailnet other than the operator's own.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::non_empty;
use crate::schema;

/// How to reach and log in to the tailnet's API.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tailscale.com", version = "v1alpha1", kind = "Tailnet", plural = "tailnets")]
#[kube(shortname = "tn", status = "TailnetStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A further tailnet that ProxyGroups, Connectors, Recorders and PeerRelays can join by naming it in \
    spec.tailnet.")]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "TailnetReady")].reason"#
))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type == "Ready")].status"#
))]
#[serde(rename_all = "camelCase")]
pub struct TailnetSpec {
    /// The operator's credentials for this tailnet.
    pub credentials: TailnetCredentials,
    /// URL of the control server. Defaults to `https://controlplane.tailscale.com`, whatever the chart's `loginServer`
    /// is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login_url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TailnetCredentials {
    /// A Secret in the operator's namespace that holds `client_id`, and either `client_secret` for OAuth or `audience`
    /// for workload identity.
    pub secret_name: String,
}

/// Whether the tailnet can be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TailnetStatus {
    /// TailnetReady is true when the credentials can list the tailnet's devices and auth keys. TailnetInUse appears
    /// while a deletion waits for objects that still use the Tailnet.
    #[schemars(transform = schema::conditions)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl Tailnet {
    pub const DEFAULT_LOGIN_URL: &str = "https://controlplane.tailscale.com";

    /// The control server. It does not follow the operator's own login server.
    pub fn login_url(&self) -> &str {
        non_empty(&self.spec.login_url).unwrap_or(Self::DEFAULT_LOGIN_URL)
    }
}
