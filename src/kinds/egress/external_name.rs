//! Points a user's egress Service at its proxy, and back again when it stops being one.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_api::{Service, ServiceMode, ServiceType};
use tailkeeper_engine::{Cached, Labels, Object};

use crate::apply::Step;
use crate::cache::View;

const RECORD: &str = "tailkeeper.dev/original-spec";

/// The fields that a redirect overwrites. Without an external name, the Service had a cluster IP.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Original {
    #[serde(skip_serializing_if = "Option::is_none")]
    external_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<Labels>,
}

fn dns_name(view: &View, child: &str) -> String {
    format!("{child}.{}.svc.{}", view.settings.namespace, view.settings.cluster_domain)
}

/// Whether the Service is an alias of this Service in the proxies' namespace.
pub fn leads_to(view: &View, service: &Service, child: &str) -> bool {
    service.spec.type_ == ServiceType::ExternalName && service.spec.external_name == dns_name(view, child)
}

pub fn has_record(service: &Object) -> bool {
    service.meta.annotation(RECORD).is_some()
}

/// The edit that makes the Service an alias of `child`, and records what its owner had written.
pub fn redirect(view: &View, service: &Cached<Service>, child: &str) -> Option<Step> {
    redirect_patch(view, service, child).map(|patch| Step::edit(&service.object, patch))
}

pub fn redirect_patch(view: &View, service: &Cached<Service>, child: &str) -> Option<Value> {
    if leads_to(view, service, child) {
        return None;
    }
    let mut patch =
        json!({ "spec": { "type": "ExternalName", "externalName": dns_name(view, child), "selector": null } });
    if !service.leads_to_proxy(&view.settings.namespace) {
        let mut original: Original = service.object.field(&["spec"]);
        original.external_name.take_if(|_| service.spec.type_ != ServiceType::ExternalName);
        patch["metadata"]["annotations"][RECORD] = json!(json!(original).to_string());
    }
    Some(patch)
}

/// The edit that undoes a redirect, once the Service has no target. What its owner has written since stays.
pub fn restore(view: &View, service: &Cached<Service>) -> Option<Step> {
    use ServiceMode::{Egress, GroupEgress, Unserved};
    let record = service.meta().annotation(RECORD).filter(|_| !service.meta().is_deleting())?;
    if matches!(service.mode(view.settings.default_load_balancer), Egress(_) | GroupEgress { .. } | Unserved) {
        return None;
    }
    let original = serde_json::from_str(record).ok().filter(|_| service.leads_to_proxy(&view.settings.namespace));
    let spec = original.map_or(json!({}), |original| restored_spec(original, service));
    Some(Step::edit(&service.object, json!({ "metadata": { "annotations": { RECORD: null } }, "spec": spec })))
}

fn restored_spec(Original { external_name, selector }: Original, service: &Service) -> Value {
    let mut spec = match external_name {
        Some(name) => json!({ "externalName": name }),
        // The API server refuses a cluster IP without ports.
        None if service.spec.ports.is_empty() => return json!({}),
        // Never a node port or load balancer: the settings that restricted those are gone.
        None => json!({ "type": "ClusterIP", "externalName": null }),
    };
    if let Some(selector) = selector.filter(|_| !service.spec.has_selector) {
        spec["selector"] = json!(selector);
    }
    spec
}
