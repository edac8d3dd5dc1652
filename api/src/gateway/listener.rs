//! A Gateway's listeners, and the routes that each admits.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Unread;
use crate::NamespaceSelector;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListenerSpec {
    pub name: String,
    pub protocol: String,
    #[schemars(range(min = 1))]
    pub port: u16,
    pub hostname: Option<String>,
    #[serde(default)]
    pub tls: ListenerTls,
    #[serde(default)]
    pub allowed_routes: AllowedRoutes,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ListenerTls {
    pub mode: Option<String>,
    pub certificate_refs: Vec<Unread>,
    pub options: Option<Unread>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AllowedRoutes {
    pub namespaces: RouteNamespaces,
    /// Empty for all that fit the protocol.
    pub kinds: Vec<AllowedKind>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RouteNamespaces {
    #[schemars(extend("enum" = ["All", "Selector", "Same"]))]
    pub from: Option<String>,
    pub selector: Option<RouteSelector>,
}

/// The Gateway API's CRDs do not check a selector's operators. One that cannot be read selects nothing.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum RouteSelector {
    Valid(NamespaceSelector),
    Invalid(Unread),
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct AllowedKind {
    pub group: Option<String>,
    pub kind: String,
}
