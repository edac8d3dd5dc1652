//! The Role and RoleBinding that let proxies reach their Secrets.

use serde_json::{Value, json};

use super::{Child, Family};
use crate::cache::View;
use crate::cluster::Kind;

/// The ServiceAccount that the chart makes for standalone proxies and relays.
pub const PROXIES_ACCOUNT: &str = "proxies";

/// A rule on a resource of the core API group.
pub fn rule(resource: &str, verbs: &[&str]) -> Value {
    json!({ "apiGroups": [""], "resources": [resource], "verbs": verbs })
}

/// A rule on the named Secrets. With no names there is none, as it would apply to every Secret.
pub fn secrets_rule(names: &[String], verbs: &[&str]) -> Option<Value> {
    let mut rule = rule("secrets", verbs);
    rule["resourceNames"] = json!(names);
    (!names.is_empty()).then_some(rule)
}

pub fn grant(
    view: &View,
    family: &Family,
    name: &str,
    account: &str,
    rules: impl IntoIterator<Item = Value>,
) -> [Child; 2] {
    let role = family.child(Kind::Role, name).with(json!({ "rules": Vec::from_iter(rules) }));
    let binding = family.child(Kind::RoleBinding, name).with(json!({
        "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name },
        "subjects": [{ "kind": "ServiceAccount", "name": account, "namespace": view.settings.namespace }],
    }));
    [role, binding]
}
