//! Reads what a manifest's roles grant.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;

#[derive(Deserialize)]
struct Role {
    kind: String,
    metadata: Metadata,
    rules: Vec<PolicyRule>,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

/// The rules of the Role or ClusterRole with this kind and name, in YAML as Helm renders it.
pub fn rules_of(manifest: &str, kind: &str, name: &str) -> Vec<PolicyRule> {
    // The CRDs beside the roles are long, and need not be parsed.
    for document in manifest.split("\n---\n").filter(|document| document.contains("\nrules:")) {
        if let Ok(role) = serde_saphyr::from_str::<Role>(document)
            && role.kind == kind
            && role.metadata.name == name
        {
            return role.rules;
        }
    }
    Vec::new()
}
