//! The smallest merge patch that makes a live object what a plan wants.
//!
//! Server-side apply cannot do this job: it refuses the repeated variable names that users may ask for, and
//! only a write shows whether it would change anything.

use serde_json::{Map, Value};

use super::equal::{equal, is_default, keys};

/// Tells which fields of a live object are ours, and so are removed once no plan wants them.
pub struct FieldOwner {
    pub is_our_manager: fn(&str) -> bool,
    /// Keys that one plan keeps on another plan's child.
    pub keys_set_by_other_plans: &'static [&'static str],
}

/// How a map that others may add to is kept.
#[derive(Clone, Copy, PartialEq)]
enum Shared {
    /// Keys that the plan does not name are left alone.
    AddOnly,
    /// Such keys are removed if we set them.
    Pruned,
}

/// How the map at this path is shared with other writers. `None` for a value that is ours whole.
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
        let entries = live["metadata"]["managedFields"].as_array().map(Vec::as_slice).unwrap_or_default();
        let mut owned = Vec::new();
        for entry in entries {
            if entry["manager"].as_str().is_some_and(self.is_our_manager) {
                owned.push(&entry["fieldsV1"]);
            }
        }
        self.patch_shared(&mut Vec::new(), desired, live, &owned)
    }

    /// The patch for the shared map at `path`. `owned` holds what each of our `managedFields` entries has at that path.
    fn patch_shared<'a>(
        &self,
        path: &mut Vec<&'a str>,
        desired: &'a Value,
        live: &'a Value,
        owned: &[&Value],
    ) -> Option<Value> {
        let is_pruned = sharing(path) == Some(Shared::Pruned);
        let parent_key = path.last().copied().unwrap_or_default();
        let only_live = keys(live).filter(|key| desired.get(key).is_none());

        let mut patch = Map::new();
        for key in keys(desired).chain(only_live) {
            let managed_key = format!("f:{key}");
            let owned_below: Vec<&Value> = owned.iter().filter_map(|fields| fields.get(&managed_key)).collect();
            let have = &live[key];

            path.push(key);
            let change = match desired.get(key) {
                Some(Value::Null) if have.is_null() => None,
                Some(Value::Null) => Some(Value::Null),
                _ if sharing(path).is_some() => self.patch_shared(path, &desired[key], have, &owned_below),
                Some(want) if equal(parent_key, key, want, have) => None,
                Some(want) => Some(replacement(want, have)),
                None => {
                    let is_ours = !owned_below.is_empty() && !self.keys_set_by_other_plans.contains(&key.as_str());
                    if is_pruned && is_ours && !is_default(parent_key, key, live) { Some(Value::Null) } else { None }
                }
            };
            path.pop();

            if let Some(change) = change {
                patch.insert(key.clone(), change);
            }
        }
        if patch.is_empty() { None } else { Some(Value::Object(patch)) }
    }
}

/// A merge patch that leaves exactly `want`.
fn replacement(want: &Value, have: &Value) -> Value {
    let (Value::Object(wanted), Value::Object(had)) = (want, have) else { return want.clone() };
    let mut patch = Map::new();
    for key in had.keys() {
        patch.insert(key.clone(), Value::Null);
    }
    for (key, value) in wanted {
        patch.insert(key.clone(), replacement(value, &have[key]));
    }
    Value::Object(patch)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::MANAGER;

    fn patch(desired: &Value, live: &Value) -> Option<Value> {
        let is_our_manager = |manager: &str| [MANAGER, "operator"].contains(&manager);
        FieldOwner { is_our_manager, keys_set_by_other_plans: &[] }.patch(desired, live)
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
        let parent_key = |context| with_pod(json!({ "spec": { "containers": [{ "securityContext": context }] } }));
        assert!(patch(&parent_key(json!({ "allowPrivilegeEscalation": false })), &parent_key(json!({}))).is_some());
        assert!(patch(&json!({ "metadata": { "labels": { "a": "" } } }), &json!({ "metadata": {} })).is_some());
    }

    #[test]
    fn a_pull_policy_that_is_no_longer_asked_for_goes() {
        let parent_key = |parent_key| with_pod(json!({ "spec": { "containers": [parent_key] } }));
        let live = parent_key(json!({ "image": "p:v1", "imagePullPolicy": "Always" }));
        assert!(patch(&parent_key(json!({ "image": "p:v1" })), &live).is_some());
    }
}
