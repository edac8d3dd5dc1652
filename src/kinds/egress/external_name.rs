//! Points a user's egress Service at its proxy, and back again when it stops being one.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_api::{Service, ServiceMode, ServiceType};
use tailkeeper_engine::{Cached, Labels, Object};

use crate::apply::Step;
use crate::cache::View;
use crate::records::Record;

/// The fields of the spec that a redirect overwrites. Without an external name, the Service had a cluster IP.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Original {
    #[serde(skip_serializing_if = "Option::is_none")]
    external_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<Labels>,
}

impl Record for Original {
    const KEY: &str = "tailkeeper.dev/original-spec";
}

impl Original {
    /// What the Service's spec has now.
    fn of(service: &Cached<Service>) -> Self {
        let mut original: Self = service.object.field(&["spec"]);
        if service.spec.type_ != ServiceType::ExternalName {
            original.external_name = None;
        }
        original
    }

    /// The patch for the Service's spec that puts these fields back.
    fn into_spec_patch(self, service: &Service) -> Value {
        let mut spec = match self.external_name {
            Some(name) => json!({ "externalName": name }),
            // The API server refuses a cluster IP without ports.
            None if service.spec.ports.is_empty() => return json!({}),
            // Never a node port or load balancer: the settings that restricted those are gone.
            None => json!({ "type": "ClusterIP", "externalName": null }),
        };
        if !service.spec.has_selector
            && let Some(selector) = self.selector
        {
            spec["selector"] = json!(selector);
        }
        spec
    }
}

fn dns_name(view: &View, child: &str) -> String {
    format!("{child}.{}.svc.{}", view.settings.namespace, view.settings.cluster_domain)
}

/// Whether the Service is an alias of `child`, a Service in the proxies' namespace.
pub fn leads_to(view: &View, service: &Service, child: &str) -> bool {
    service.spec.type_ == ServiceType::ExternalName && service.spec.external_name == dns_name(view, child)
}

/// Whether the Service has the annotation that a redirect leaves, readable or not.
pub fn has_record(service: &Object) -> bool {
    service.meta.annotation(Original::KEY).is_some()
}

/// The edit that makes the Service an alias of `child`. `None` if it is one already.
pub fn redirect(view: &View, service: &Cached<Service>, child: &str) -> Option<Step> {
    let patch = redirect_patch(view, service, child)?;
    Some(Step::edit(&service.object, patch))
}

/// The patch that makes the Service an alias of `child`, and records what the user had written.
pub fn redirect_patch(view: &View, service: &Cached<Service>, child: &str) -> Option<Value> {
    if leads_to(view, service, child) {
        return None;
    }

    let spec = json!({ "type": "ExternalName", "externalName": dns_name(view, child), "selector": null });
    let mut patch = json!({ "spec": spec });
    // A spec that leads to another proxy of ours is not what the user wrote.
    if !service.leads_to_proxy(&view.settings.namespace) {
        let record = json!(Original::of(service)).to_string();
        patch["metadata"]["annotations"][Original::KEY] = json!(record);
    }
    Some(patch)
}

/// The edit that undoes a redirect, once the Service has no target. What the user has written since stays.
pub fn restore(view: &View, service: &Cached<Service>) -> Option<Step> {
    if !has_record(&service.object) || service.meta().is_deleting() {
        return None;
    }
    let mode = service.mode(view.settings.default_load_balancer);
    if matches!(mode, ServiceMode::Egress(_) | ServiceMode::GroupEgress { .. } | ServiceMode::Unserved) {
        return None;
    }

    let spec = match Original::in_annotation(service.meta()) {
        Some(original) if service.leads_to_proxy(&view.settings.namespace) => original.into_spec_patch(service),
        _ => json!({}),
    };
    let patch = json!({ "metadata": { "annotations": { Original::KEY: null } }, "spec": spec });
    Some(Step::edit(&service.object, patch))
}
