//! The changes that admission makes to an object.

use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde::Deserialize;
use serde_json::{Value, json};
use tailkeeper_api::{Connector, DnsConfig, ProxyGroup, Recorder, Service, ServiceMode, ServiceType};

use crate::{Kind, Settings};

/// The JSON patch for `object`; `old` is the stored version on an update.
///
/// It adds absent fields, outside lists, and is empty for its own result. The only values that it replaces are those
/// that would take an egress Service off its proxy.
pub fn defaults(kind: Kind, object: &Value, old: Option<&Value>, settings: &Settings) -> Patch {
    let spec = &object["spec"];
    // Adding to a spec that the update leaves alone would raise its generation and make the API server check it anew.
    if old.is_some_and(|old| old["spec"] == *spec) || !object["metadata"]["deletionTimestamp"].is_null() {
        return Patch::default();
    }
    if let (Kind::Service, Some(old)) = (kind, old) {
        return Patch(keep_redirect(object, old, settings));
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

/// A GitOps tool applies an egress Service's manifest again, which would cut traffic until the operator's next pass.
fn keep_redirect(object: &Value, old: &Value, settings: &Settings) -> Vec<PatchOperation> {
    let (Ok(applied), Ok(stored)) = (Service::deserialize(object), Service::deserialize(old)) else {
        return Vec::new();
    };
    let was_redirected = is_egress(&stored, settings) && stored.leads_to_proxy(&settings.namespace);
    if !was_redirected || !is_egress(&applied, settings) || applied.leads_to_proxy(&settings.namespace) {
        return Vec::new();
    }

    let mut operations = vec![add(&["externalName"], stored.spec.external_name.into())];
    if applied.spec.type_ == ServiceType::ExternalName {
        return operations;
    }
    if !can_stay_an_external_name(&applied, &object["spec"], settings) {
        return Vec::new();
    }
    operations.push(add(&["type"], json!("ExternalName")));
    if !object["spec"]["selector"].is_null() {
        operations
            .push(PatchOperation::Remove(RemoveOperation { path: PointerBuf::from_tokens(["spec", "selector"]) }));
    }
    operations
}

fn is_egress(service: &Service, settings: &Settings) -> bool {
    matches!(service.mode(settings.default_load_balancer), ServiceMode::Egress(_) | ServiceMode::GroupEgress { .. })
}

/// On a group, another type is a fault to report. The API server refuses an ExternalName that asks for a cluster IP.
fn can_stay_an_external_name(applied: &Service, spec: &Value, settings: &Settings) -> bool {
    let is_standalone = matches!(applied.mode(settings.default_load_balancer), ServiceMode::Egress(_));
    let address_fields = ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"];
    let asks_for_address = address_fields.iter().any(|field| !spec[field].is_null());
    is_standalone && applied.spec.type_ == ServiceType::ClusterIP && !asks_for_address
}
