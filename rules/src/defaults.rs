//! The changes that admission makes to an object.

use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::PointerBuf};
use serde::Deserialize;
use serde_json::{Value, json};
use tailkeeper_api::{Connector, DnsConfig, ProxyGroup, Recorder, Service, ServiceMode, ServiceType};

use crate::{Kind, Settings};

/// The JSON patch for `object`; `old` is the stored version on an update.
///
/// It adds absent fields, outside lists, and is empty for its own result. The only value that it replaces is the
/// placeholder `externalName` of an egress Service.
pub fn defaults(kind: Kind, object: &Value, old: Option<&Value>, settings: &Settings) -> Patch {
    let spec = &object["spec"];
    // Adding to a spec that the update leaves alone would raise its generation and make the API server check it anew.
    if old.is_some_and(|old| old["spec"] == *spec) || !object["metadata"]["deletionTimestamp"].is_null() {
        return Patch::default();
    }
    let absent = |path: &[&str], value: Value| add_if_absent(spec, path, value);
    let operations = match kind {
        Kind::ProxyGroup if spec["type"] == "kube-apiserver" => [
            absent(&["replicas"], json!(ProxyGroup::DEFAULT_REPLICAS)),
            absent(&["kubeAPIServer", "mode"], json!("auth")),
        ],
        Kind::ProxyGroup => [absent(&["replicas"], json!(ProxyGroup::DEFAULT_REPLICAS)), None],
        Kind::Connector => [absent(&["replicas"], json!(Connector::DEFAULT_REPLICAS)), None],
        Kind::DnsConfig if spec["nameserver"].is_object() => {
            [absent(&["nameserver", "replicas"], json!(DnsConfig::DEFAULT_REPLICAS)), None]
        }
        Kind::Recorder => [absent(&["tags"], json!([Recorder::DEFAULT_TAG])), None],
        Kind::Service => [old.and_then(|old| keep_external_name(object, old, settings)), None],
        _ => [None, None],
    };
    Patch(operations.into_iter().flatten().collect())
}

/// Adds `value` with any parents that it lacks. A parent of the wrong type is left for the schema to refuse.
fn add_if_absent(spec: &Value, path: &[&str], value: Value) -> Option<PatchOperation> {
    let mut parent = spec;
    for (depth, name) in path.iter().enumerate() {
        match parent.as_object()?.get(*name) {
            Some(child) if !child.is_null() => parent = child,
            _ => {
                let (reached, missing) = path.split_at(depth + 1);
                return Some(add(reached, missing.iter().rfold(value, |value, name| json!({*name: value}))));
            }
        }
    }
    None
}

fn add(path_in_spec: &[&str], value: Value) -> PatchOperation {
    let path = PointerBuf::from_tokens(["spec"].iter().chain(path_in_spec).copied());
    PatchOperation::Add(AddOperation { path, value })
}

/// A GitOps tool re-applies the manifest's placeholder, which would cut traffic until the operator's next pass.
fn keep_external_name(object: &Value, old: &Value, settings: &Settings) -> Option<PatchOperation> {
    let as_egress = |object: &Value| {
        let service = Service::deserialize(object).ok()?;
        let mode = service.mode(settings.default_load_balancer);
        let is_egress = matches!(mode, ServiceMode::Egress(_) | ServiceMode::GroupEgress { .. });
        (is_egress && service.spec.type_ == ServiceType::ExternalName).then_some(service)
    };
    let (applied, stored) = (as_egress(object)?, as_egress(old)?);
    let is_undone = stored.leads_to_proxy(&settings.namespace) && !applied.leads_to_proxy(&settings.namespace);
    is_undone.then(|| add(&["externalName"], stored.spec.external_name.into()))
}
