//! The CRDs of the Gateway API, which this repository does not hold.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::sandbox::read_manifest;

/// Names a folder of the project's own CRDs, such as its `config/crd/standard`.
const GATEWAY_CRDS: &str = "TAILKEEPER_GATEWAY_CRDS";
const GROUP: &str = "gateway.networking.k8s.io";

/// Those of [`GATEWAY_CRDS`], or else stand-ins.
pub fn gateway_crds() -> Result<Vec<Value>> {
    let Some(folder) = std::env::var_os(GATEWAY_CRDS).map(PathBuf::from) else {
        let kinds = ["GatewayClass", "Gateway", "HTTPRoute", "TCPRoute", "GRPCRoute"].map(|kind| (kind, "v1"));
        return Ok(kinds
            .into_iter()
            .chain([("ReferenceGrant", "v1beta1")])
            .map(|(kind, version)| gateway_crd(kind, version))
            .collect());
    };
    let mut crds = Vec::new();
    for file in folder.read_dir().with_context(|| format!("read {}, which {GATEWAY_CRDS} names", folder.display()))? {
        let path = file?.path();
        // The folder may also hold a licence or a README.
        if path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml" || extension == "json") {
            crds.extend(read_manifest(&path)?.into_iter().filter(|object| object["spec"]["group"] == GROUP));
        }
    }
    Ok(crds)
}

/// A stand-in, which neither checks an object nor fills in its defaults.
pub fn gateway_crd(kind: &str, version: &str) -> Value {
    let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": GROUP,
            "scope": if kind == "GatewayClass" { "Cluster" } else { "Namespaced" },
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
        },
    })
}
