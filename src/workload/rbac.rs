//! The Role and RoleBinding that let proxies reach their Secrets.

use k8s_openapi::api::rbac::v1::{self, PolicyRule, Role, RoleBinding, RoleRef};
use tailkeeper_engine::{Child, ChildMeta, Kind};

use crate::cache::View;

/// The chart's ServiceAccount, and its Role. Inherited standalone proxies run as it, and all Pods take its pull secrets.
pub const SHARED_ACCOUNT: &str = "proxies";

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

/// The rule that lets a proxy report on its state Secret in Events.
pub fn events_rule() -> PolicyRule {
    rule("events", &["create", "patch", "get"])
}

/// A rule on the named Secrets. With no names there is none, as it would apply to every Secret.
pub fn secrets_rule(names: &[String], verbs: &[&str]) -> Option<PolicyRule> {
    if names.is_empty() {
        return None;
    }
    Some(PolicyRule { resource_names: Some(names.to_vec()), ..rule("secrets", verbs) })
}

/// The rules on state Secrets and Events, which are all that a proxy needs if its config is mounted.
pub fn state_rules(state_secrets: &[String]) -> Vec<PolicyRule> {
    let mut rules = Vec::new();
    if let Some(rule) = secrets_rule(state_secrets, &["get", "patch", "update"]) {
        rules.push(rule);
    }
    rules.push(events_rule());
    rules
}

/// The rule that lets an API server proxy watch its config by name. `secrets` are all those of its group.
pub fn config_watch_rule(secrets: &[String]) -> Option<PolicyRule> {
    let configs: Vec<String> = secrets.iter().filter(|name| name.ends_with("-config")).cloned().collect();
    secrets_rule(&configs, &["watch"])
}

/// A Role with these rules and its RoleBinding to the ServiceAccount `account`. Both are called `name`.
pub fn grant(view: &View, meta: &ChildMeta, name: &str, account: &str, rules: Vec<PolicyRule>) -> [Child; 2] {
    let role = Role { rules: Some(rules), ..Default::default() };

    let role_ref = RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: "Role".into(), name: name.into() };
    let namespace = Some(view.settings.namespace.clone());
    let subject = v1::Subject { kind: "ServiceAccount".into(), name: account.into(), namespace, api_group: None };
    let binding = RoleBinding { role_ref, subjects: Some(vec![subject]), ..Default::default() };

    [meta.child(Kind::ROLE, name).with(role), meta.child(Kind::ROLE_BINDING, name).with(binding)]
}
