//! The smallest merge patch that makes a live object what a plan wants.
//!
//! Server-side apply cannot do this job: it refuses the repeated variable names that users may ask for, and
//! only a write shows whether it would change anything.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::equal::{equal, is_default};

/// Tells which fields of a live object are ours, and so are removed once no plan wants them.
pub struct FieldOwner {
    pub is_our_manager: fn(&str) -> bool,
    /// Keys that one plan keeps on another plan's child.
    pub visiting_keys: &'static [&'static str],
}

/// How a map that others may add to is kept.
#[derive(Clone, Copy, PartialEq)]
enum Shared {
    /// Keys that the plan does not name are left alone.
    AddOnly,
    /// Such keys are removed if we set them.
    Pruned,
}

/// All other values are ours whole.
fn sharing(path: &[&str]) -> Option<Shared> {
    match path.strip_prefix(&["spec", "template"]) {
        Some([] | ["metadata"]) => Some(Shared::AddOnly),
        Some(["spec"] | ["metadata", "labels" | "annotations"]) => Some(Shared::Pruned),
        Some(_) => None,
        None => match path {
            [] | ["metadata" | "spec" | "data" | "binaryData"] => Some(Shared::AddOnly),
            ["metadata", "labels" | "annotations"] => Some(Shared::Pruned),
            _ => None,
        },
    }
}

impl FieldOwner {
    /// The patch that gives `live` the fields of `desired`, if it needs one.
    pub fn patch(&self, desired: &Value, live: &Value) -> Option<Value> {
        let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
        let ours = entries.filter(|entry| entry["manager"].as_str().is_some_and(self.is_our_manager));
        self.patch_shared(&mut Vec::new(), desired, live, &ours.map(|entry| &entry["fieldsV1"]).collect::<Vec<_>>())
    }

    fn patch_shared<'a>(
        &self,
        path: &mut Vec<&'a str>,
        desired: &'a Value,
        live: &'a Value,
        owned: &[&Value],
    ) -> Option<Value> {
        let is_pruned = sharing(path) == Some(Shared::Pruned);
        let keys = |map: &'a Value| map.as_object().into_iter().flat_map(Map::keys);
        let mut patch = Map::new();
        for key in keys(desired).chain(keys(live).filter(|key| desired.get(key).is_none())) {
            let (container, field) = (path.last().copied().unwrap_or_default(), format!("f:{key}"));
            let owned: Vec<&Value> = owned.iter().filter_map(|fields| fields.get(&field)).collect();
            let have = &live[key];
            path.push(key);
            let change = match desired.get(key) {
                Some(Value::Null) => (!have.is_null()).then_some(Value::Null),
                _ if sharing(path).is_some() => self.patch_shared(path, &desired[key], have, &owned),
                Some(want) => (!equal(container, key, want, have)).then(|| replacement(want, have)),
                None => {
                    let is_stale = is_pruned && !owned.is_empty() && !self.visiting_keys.contains(&key.as_str());
                    (is_stale && !is_default(container, key, live)).then_some(Value::Null)
                }
            };
            path.pop();
            patch.extend(change.map(|change| (key.clone(), change)));
        }
        (!patch.is_empty()).then_some(Value::Object(patch))
    }
}

/// A merge patch that leaves exactly `want`.
fn replacement(want: &Value, have: &Value) -> Value {
    let (Value::Object(want), Value::Object(have)) = (want, have) else { return want.clone() };
    let removed = have.keys().map(|key| (key.clone(), Value::Null));
    let set = want.iter().map(|(key, value)| (key.clone(), replacement(value, have.get(key).unwrap_or(&Value::Null))));
    Value::Object(removed.chain(set).collect())
}

/// The paths of the fields that a patch changes. Only images come with their values, since others may be secret.
pub fn changed_fields(patch: &Value, live: &Value) -> Vec<String> {
    let mut fields = Vec::new();
    for (key, want) in patch.as_object().into_iter().flatten() {
        collect_changes(key, ("", key), want, &live[key], &mut fields);
    }
    fields
}

fn collect_changes(path: &str, (container, key): (&str, &str), want: &Value, have: &Value, fields: &mut Vec<String>) {
    let found = fields.len();
    match (want, have) {
        (Value::Object(wanted), Value::Object(_) | Value::Null) => {
            for (inner, value) in wanted {
                collect_changes(&format!("{path}.{inner}"), (key, inner), value, &have[inner], fields);
            }
            // A patch names what it removes from a map, but replaces a list's items whole.
            let is_in_list = path.contains('[');
            let had = have.as_object().into_iter().flat_map(Map::keys);
            let dropped = had.filter(|inner| is_in_list && !wanted.contains_key(*inner));
            fields.extend(dropped.filter(|inner| !is_default(key, inner, have)).map(|inner| format!("{path}.{inner}")));
        }
        _ if equal(container, key, want, have) => {}
        (Value::Array(wanted), Value::Array(had)) => {
            let named = |items: &[Value], name: &str| items.iter().rfind(|item| item["name"] == name).cloned();
            let names: BTreeSet<&str> = wanted.iter().chain(had).filter_map(|item| item["name"].as_str()).collect();
            for name in names {
                let item = format!("{path}[{name}]");
                match named(wanted, name).zip(named(had, name)) {
                    Some((want, have)) => collect_changes(&item, (container, key), &want, &have, fields),
                    None => fields.push(item),
                }
            }
            fields.extend((fields.len() == found).then(|| path.to_owned()));
        }
        _ if key == "image" => fields.push(format!("{path} ({have} to {want})")),
        _ => fields.push(path.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::MANAGER;

    fn patch(desired: &Value, live: &Value) -> Option<Value> {
        let is_our_manager = |manager: &str| [MANAGER, "operator"].contains(&manager);
        FieldOwner { is_our_manager, visiting_keys: &[] }.patch(desired, live)
    }

    fn with_pod(pod: Value) -> Value {
        json!({ "spec": { "template": pod } })
    }

    fn managed(mut object: Value, manager: &str, fields: Value) -> Value {
        object["metadata"]["managedFields"] = json!([{ "manager": manager, "fieldsV1": fields }]);
        object
    }

    #[test]
    fn server_defaults_are_no_difference() {
        let desired = with_pod(json!({ "spec": { "containers": [{
            "image": "p:v1", "env": [{ "name": "A", "value": "" }], "resources": { "requests": { "cpu": "0.5" } },
        }] } }));
        let live = with_pod(json!({ "spec": { "dnsPolicy": "ClusterFirst", "securityContext": {}, "containers": [{
            "image": "p:v1", "imagePullPolicy": "IfNotPresent", "terminationMessagePolicy": "File",
            "env": [{ "name": "A" }], "resources": { "requests": { "cpu": "500m" } },
        }] } }));
        let fields =
            json!({ "f:spec": { "f:template": { "f:spec": { "f:dnsPolicy": {}, "f:securityContext": {} } } } });
        assert_eq!(patch(&desired, &managed(live, MANAGER, fields)), None);
    }

    #[test]
    fn what_our_predecessor_set_is_removed_and_what_others_set_stays() {
        let live = with_pod(json!({
            "metadata": { "annotations": { "from-class": "1", "kubectl.kubernetes.io/restartedAt": "now" } },
            "spec": { "nodeSelector": { "zone": "a" }, "hostAliases": [{ "ip": "192.0.2.1" }] },
        }));
        let fields = json!({ "f:spec": { "f:template": {
            "f:metadata": { "f:annotations": { "f:from-class": {} } }, "f:spec": { "f:nodeSelector": {} },
        } } });
        assert_eq!(
            patch(&with_pod(json!({ "spec": {} })), &managed(live, "operator", fields)),
            Some(with_pod(
                json!({ "metadata": { "annotations": { "from-class": null } }, "spec": { "nodeSelector": null } })
            ))
        );
    }

    #[test]
    fn a_value_that_is_ours_whole_loses_added_keys() {
        let (desired, live) =
            (json!({ "spec": { "selector": { "a": "1" } } }), json!({ "spec": { "selector": { "a": "1", "b": "" } } }));
        assert_eq!(patch(&desired, &live), Some(json!({ "spec": { "selector": { "a": "1", "b": null } } })));
    }

    #[test]
    fn data_is_only_removed_on_request() {
        let live =
            managed(json!({ "data": { "a": "1", "b": "2" } }), MANAGER, json!({ "f:data": { "f:a": {}, "f:b": {} } }));
        assert_eq!(patch(&json!({ "metadata": {} }), &live), None);
        assert_eq!(patch(&json!({ "data": { "b": null } }), &live), Some(json!({ "data": { "b": null } })));
    }

    #[test]
    fn false_and_empty_labels_are_not_absent() {
        let container = |context| with_pod(json!({ "spec": { "containers": [{ "securityContext": context }] } }));
        assert!(patch(&container(json!({ "allowPrivilegeEscalation": false })), &container(json!({}))).is_some());
        assert!(patch(&json!({ "metadata": { "labels": { "a": "" } } }), &json!({ "metadata": {} })).is_some());
    }

    #[test]
    fn a_pull_policy_that_is_no_longer_asked_for_goes() {
        let container = |container| with_pod(json!({ "spec": { "containers": [container] } }));
        let live = container(json!({ "image": "p:v1", "imagePullPolicy": "Always" }));
        assert!(patch(&container(json!({ "image": "p:v1" })), &live).is_some());
    }
}
