//! Constraints that the kinds put on their fields' schemas.

use schemars::Schema;
use serde_json::{Value, json};

pub(crate) const TAG: &str = "^tag:[a-zA-Z][a-zA-Z0-9-]*$";
pub(crate) const HOSTNAME_PREFIX: &str = "^[a-z0-9][a-z0-9-]{0,61}$";

/// A rule that the API server enforces by itself. `id` is that of the admission rule which says the same.
pub(crate) struct CelRule {
    pub id: &'static str,
    pub rule: &'static str,
    pub message: &'static str,
}

pub(crate) fn cel(rules: &[CelRule]) -> impl FnMut(&mut Schema) {
    move |schema| {
        let rules = rules.iter().map(|r| json!({"rule": r.rule, "message": format!("{} [{}]", r.message, r.id)}));
        schema.insert("x-kubernetes-validations".into(), rules.collect());
    }
}

pub(crate) fn immutable_tailnet(schema: &mut Schema) {
    let message = "devices cannot move to another tailnet; delete this object and create it anew";
    cel(&[CelRule { id: "tailnet-immutable", rule: "self == oldSelf", message }])(schema);
}

pub(crate) fn immutable_type(schema: &mut Schema) {
    let message = "a group keeps its type; create a second ProxyGroup for the other type";
    cel(&[CelRule { id: "proxygroup-type-immutable", rule: "self == oldSelf", message }])(schema);
}

pub(crate) fn keyed_by(keys: &[&str]) -> impl FnMut(&mut Schema) {
    move |schema| {
        schema.insert("x-kubernetes-list-type".into(), "map".into());
        schema.insert("x-kubernetes-list-map-keys".into(), keys.into());
    }
}

pub(crate) fn routes(schema: &mut Schema) {
    schema.insert("minItems".into(), 1.into());
    schema.insert("items".into(), json!({"type": "string", "format": "cidr"}));
}

pub(crate) fn label_values(schema: &mut Schema) {
    let value = json!({"type": "string", "maxLength": 63, "pattern": "^(([a-zA-Z0-9][-._a-zA-Z0-9]*)?[a-zA-Z0-9])?$"});
    schema.insert("additionalProperties".into(), value);
}

pub(crate) fn unbounded(schema: &mut Schema) {
    schema.remove("format");
}

/// The limits that Kubernetes sets on `metav1.Condition`, which its published OpenAPI leaves out.
pub(crate) fn conditions(schema: &mut Schema) {
    keyed_by(&["type"])(schema);
    let items: Value = json!({
        "type": "object",
        "description": "One aspect of the object's state.",
        "required": ["lastTransitionTime", "message", "reason", "status", "type"],
        "properties": {
            "lastTransitionTime": {"description": "When `status` last changed.", "type": "string", "format": "date-time"},
            "message": {"description": "The details, for people.", "type": "string", "maxLength": 32768},
            "observedGeneration": {
                "description": "The `metadata.generation` that this condition describes.",
                "type": "integer",
                "format": "int64",
                "minimum": 0,
            },
            "reason": {
                "description": "The cause as one CamelCase word, for programs.",
                "type": "string",
                "minLength": 1,
                "maxLength": 1024,
                "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$",
            },
            "status": {"description": "Whether it holds.", "type": "string", "enum": ["True", "False", "Unknown"]},
            "type": {
                "description": "Name of the condition.",
                "type": "string",
                "maxLength": 316,
                "pattern": r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$",
            },
        },
    });
    schema.insert("items".into(), items);
}
