//! ReferenceGrant: a namespace's consent to being a backend of another's routes.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{GROUP, Route};
use crate::Metadata;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ReferenceGrant {
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: ReferenceGrantSpec,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct ReferenceGrantSpec {
    pub from: Vec<GrantFrom>,
    pub to: Vec<GrantTo>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct GrantFrom {
    pub group: String,
    pub kind: String,
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct GrantTo {
    pub group: String,
    pub kind: String,
    /// `None` for every object of the kind.
    pub name: Option<String>,
}

impl ReferenceGrant {
    /// Whether the route may lead to this Service of the grant's namespace.
    pub fn permits(&self, route: &Route, service: &str) -> bool {
        let is_route = |from: &GrantFrom| {
            from.group == GROUP && from.kind == route.kind.as_str() && from.namespace == route.metadata.namespace
        };
        let is_service = |to: &GrantTo| {
            to.group.is_empty() && to.kind == "Service" && to.name.as_ref().is_none_or(|it| it == service)
        };
        self.spec.from.iter().any(is_route) && self.spec.to.iter().any(is_service)
    }
}
