//! The Role and RoleBinding that let proxies reach their Secrets.

use k8s_openapi::api::rbac::v1::{self, PolicyRule, Role, RoleBinding, RoleRef};

use crate::model::*;

/// The ServiceAccount that the chart makes for standalone proxies and relays.
pub const PROXIES_ACCOUNT: &str = "proxies";

/// A rule on a resource of the core API group.
pub fn rule(resource: &str, verbs: &[&str]) -> PolicyRule {
    let verbs = verbs.iter().map(ToString::to_string).collect();
    PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec![resource.into()]),
        verbs,
        ..Default::default()
    }
}

/// A daemon reports on its state Secret in Events.
pub fn events_rule() -> PolicyRule {
    rule("events", &["create", "patch", "get"])
}

/// A rule on the named Secrets. With no names there is none, as it would apply to every Secret.
pub fn secrets_rule(names: &[String], verbs: &[&str]) -> Option<PolicyRule> {
    (!names.is_empty()).then(|| PolicyRule { resource_names: Some(names.to_vec()), ..rule("secrets", verbs) })
}

pub fn grant(view: &View, meta: &ChildMeta, name: &str, account: &str, rules: Vec<PolicyRule>) -> [Child; 2] {
    let role_ref = RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: "Role".into(), name: name.into() };
    let namespace = Some(view.settings.namespace.clone());
    let subject = v1::Subject { kind: "ServiceAccount".into(), name: account.into(), namespace, api_group: None };
    let binding = RoleBinding { role_ref, subjects: Some(vec![subject]), ..Default::default() };
    let role = Role { rules: Some(rules), ..Default::default() };
    [meta.child(Kind::ROLE, name).with(role), meta.child(Kind::ROLE_BINDING, name).with(binding)]
}
