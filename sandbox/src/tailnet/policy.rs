//! What a scenario adds to the tailnet's policy. Only real nodes heed it, through `lab/control/policy.go`.
//!
//! Devices are selected by a hostname or a `tag:`. There is no wildcard, as other scenarios share the tailnet.

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum PolicyRule {
    /// Gives the devices `from` a capability on the devices `to`. Those learn of it when they connect.
    Grant { from: String, to: String, capability: &'static str },
    /// Lets no others than the devices `from` reach the devices `to` and their Tailscale Services. Those learn of it
    /// when they connect.
    AllowOnly { from: String, to: String },
    /// Sets a node attribute of the devices `to`.
    Attribute { to: String, name: &'static str, values: Vec<Value> },
    /// Has the devices `from` resolve a domain through the app connectors `to`.
    AppDomain { from: String, to: String, domain: String },
}
