//! Reading and writing objects as the cluster's administrator.

use std::path::Path;

use serde_json::{Value, json};
use tailkeeper_sandbox::{ApiError, ObjectExt, Reply, parse_yaml};

use super::World;

impl World {
    /// Applies every document on the server, and gives the last object as stored. As with kubectl, the default
    /// namespace is `default`.
    #[track_caller]
    pub fn apply(&self, yaml: &str) -> Value {
        self.must(format_args!("apply\n{yaml}\n"), self.try_apply(yaml)).object
    }

    #[track_caller]
    pub fn apply_json(&self, object: &Value) -> Value {
        self.must(format_args!("apply {object}"), self.cluster().apply(object)).object
    }

    /// Applies a file, given from the root of the repository.
    #[track_caller]
    pub fn apply_file(&self, path: &str) -> Value {
        self.apply(&self.read_file(path))
    }

    /// Applies a file, and has the operator act on each document before the next exists. Otherwise it may see objects of
    /// different kinds in any order.
    #[track_caller]
    pub fn apply_file_in_order(&self, path: &str) {
        for object in self.must(path, parse_yaml(&self.read_file(path))) {
            self.apply_json(&object);
            self.settle(object.name());
        }
    }

    #[track_caller]
    fn read_file(&self, path: &str) -> String {
        self.must(path, std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)))
    }

    /// Puts a device on the tailnet at the IPv4 address that an egress Service is to lead to.
    #[track_caller]
    pub fn add_target(&self, address: &str) {
        self.tailnet().add_target(self.must(address, address.parse()));
    }

    /// Gives the first refusal, or else the reply to the last document with its warnings.
    #[track_caller]
    pub fn try_apply(&self, yaml: &str) -> Result<Reply, ApiError> {
        let objects = self.must(format_args!("parse\n{yaml}\n"), parse_yaml(yaml));
        let mut replies = objects.iter().map(|object| self.cluster().apply(object)).collect::<Result<Vec<_>, _>>()?;
        Ok(replies.pop().expect("the YAML holds no object"))
    }

    /// Creates a namespace, and waits until Pods can be made in it.
    #[track_caller]
    pub fn namespace(&self, name: &str) {
        self.apply_json(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        self.wait_exists("ServiceAccount", &format!("{name}/default"));
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.must(format_args!("get {kind} {name}"), self.try_get(kind, name).ok_or("not found"))
    }

    #[track_caller]
    pub fn try_get(&self, kind: &str, name: &str) -> Option<Value> {
        self.must(format_args!("get {kind} {name}"), self.cluster().get(kind, name))
    }

    /// The objects in any namespace that match a label selector.
    #[track_caller]
    pub fn list(&self, kind: &str, labels: &str) -> Vec<Value> {
        self.must(format_args!("list {kind}"), self.cluster().list(kind, labels))
    }

    /// The objects of a kind whose label `tailscale.com/parent-resource` is `parent`.
    #[track_caller]
    pub fn children(&self, kind: &str, parent: &str) -> Vec<Value> {
        self.list(kind, &format!("tailscale.com/parent-resource={parent}"))
    }

    /// A JSON merge patch, or a JSON patch if `patch` is an array.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.must(format_args!("patch {kind} {name}"), self.cluster().patch(kind, name, &patch)).object
    }

    /// Sets one key of a Secret, or with `None` removes it.
    #[track_caller]
    pub fn set_secret_key(&self, name: &str, key: &str, value: Option<&str>) -> Value {
        let field = if value.is_some() { "stringData" } else { "data" };
        self.patch("Secret", name, json!({field: {key: value}}))
    }

    /// Asks for the deletion of an object that exists, without waiting for it.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        let existed = self.must(format_args!("delete {kind} {name}"), self.cluster().delete(kind, name));
        assert!(existed, "there is no {kind} {name} to delete");
    }

    #[track_caller]
    pub fn delete_and_wait(&self, kind: &str, name: &str) {
        self.delete(kind, name);
        self.wait_gone(kind, name);
    }

    /// The Events about an object, in their core form (`reason`, `message`, `type`).
    #[track_caller]
    pub fn events(&self, kind: &str, name: &str) -> Vec<Value> {
        self.list("Event", "").into_iter().filter(|event| is_about(event, kind, name)).collect()
    }
}

pub(super) fn is_about(event: &Value, kind: &str, name: &str) -> bool {
    let subject = &event["involvedObject"];
    let (namespace, name) = name.split_once('/').unwrap_or((subject["namespace"].text(), name));
    subject["kind"] == kind && subject["name"] == name && subject["namespace"].text() == namespace
}

/// The Role `proxies` and its binding, as the official chart and earlier releases have them.
pub fn broad_role() -> [Value; 2] {
    let (api_version, metadata) = (
        "rbac.authorization.k8s.io/v1",
        json!({"name": "proxies", "namespace": "tailscale", "labels": {"from": "chart"}}),
    );
    let verbs = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
    let rules = json!([
        {"apiGroups": [""], "resources": ["secrets"], "verbs": verbs},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch", "get"]},
    ]);
    [
        json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": api_version, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "proxies"},
            "subjects": [{"kind": "ServiceAccount", "name": "proxies", "namespace": "tailscale"}],
        }),
    ]
}
