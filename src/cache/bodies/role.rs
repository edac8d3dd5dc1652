//! A Role, cut down to what it says of Secrets.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;

use super::or_default;

#[derive(Deserialize)]
#[serde(from = "WireRole")]
pub struct Role {
    pub reaches_a_secret: bool,
    pub reaches_every_secret: bool,
}

#[derive(Deserialize)]
struct WireRole {
    #[serde(default, deserialize_with = "or_default")]
    rules: Vec<PolicyRule>,
}

impl Role {
    /// The entries of `resources` that stand for Secrets.
    pub const SECRETS: [&str; 2] = ["secrets", "*"];

    pub fn is_about_secrets(rule: &PolicyRule) -> bool {
        rule.api_groups.iter().flatten().any(|group| ["", "*"].contains(&group.as_str()))
            && rule.resources.iter().flatten().any(|resource| Self::SECRETS.contains(&resource.as_str()))
    }
}

impl From<WireRole> for Role {
    fn from(WireRole { mut rules }: WireRole) -> Self {
        rules.retain(Self::is_about_secrets);
        let names_none = |rule: &PolicyRule| rule.resource_names.as_ref().is_none_or(Vec::is_empty);
        Self { reaches_a_secret: !rules.is_empty(), reaches_every_secret: rules.iter().any(names_none) }
    }
}
