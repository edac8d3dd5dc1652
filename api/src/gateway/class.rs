//! GatewayClass and Gateway.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CONTROLLER, ListenerSpec, Unread, also};
use crate::{Metadata, annotations::HOSTNAME};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct GatewayClass {
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: GatewayClassSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = also(&["description"]))]
pub struct GatewayClassSpec {
    pub controller_name: String,
    pub parameters_ref: Option<Unread>,
}

impl GatewayClass {
    pub fn is_ours(&self) -> bool {
        self.spec.controller_name == CONTROLLER
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Gateway {
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: GatewaySpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GatewaySpec {
    pub gateway_class_name: String,
    pub listeners: Vec<ListenerSpec>,
    #[serde(default)]
    pub addresses: Vec<GatewayAddress>,
    #[serde(default)]
    pub infrastructure: Infrastructure,
    #[serde(default)]
    pub tls: GatewayTls,
    pub allowed_listeners: Option<Unread>,
    pub default_scope: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GatewayAddress {
    #[serde(rename = "type")]
    pub type_: Option<String>,
    /// Empty where any address of that type will do.
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Infrastructure {
    pub labels: Option<Unread>,
    pub annotations: Option<Unread>,
    pub parameters_ref: Option<Unread>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct GatewayTls {
    /// Which client certificates to ask for.
    pub frontend: Option<Unread>,
    /// Which to present to backends.
    pub backend: Option<Unread>,
}

impl Gateway {
    /// The name of its Tailscale Service, unchecked.
    pub fn hostname(&self) -> String {
        let Metadata { annotations, namespace, name, .. } = &self.metadata;
        annotations.get(HOSTNAME).map_or_else(|| format!("{namespace}-{name}"), str::to_owned)
    }
}
