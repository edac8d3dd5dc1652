//! What we leave on a user's Service or Ingress. Our last finalizer stays until it is gone, or we would lose sight of it.

use tailkeeper_api::{Ingress, Service};

use super::external_name;
use crate::cache::{Object, View};
use crate::labels::PARENT_FINALIZERS;
use crate::reconciler::diff::is_ours;

/// Whether an object that is no longer ours has yet to be put back as it was.
pub fn remain(view: &View, object: &Object) -> bool {
    let is_dropped = |service: &Service| !view.settings.selects_service(service);
    let is_redirected = object.body().is_some_and(|service| is_dropped(&service)) && external_name::has_record(object);
    !object.meta.is_deleting() && (is_redirected || has_stale_address(view, object))
}

/// Whether `status.loadBalancer` is no longer ours to keep, yet holds what we wrote. The next controller's is left alone.
pub fn has_stale_address(view: &View, object: &Object) -> bool {
    let is_given_up = match (object.body::<Service>(), object.body::<Ingress>()) {
        (Some(service), _) => !service.is_load_balancer(view.settings.default_load_balancer),
        (_, Some(ingress)) => !view.settings.selects_ingress(&ingress),
        _ => false,
    };
    let is_held = PARENT_FINALIZERS.iter().any(|ours| object.meta.has_finalizer(ours));
    if !is_given_up || !is_held || object.status()["loadBalancer"]["ingress"][0].is_null() {
        return false;
    }
    let json = object.json();
    let mut entries = json["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.any(|entry| {
        entry["manager"].as_str().is_some_and(is_ours)
            && entry["fieldsV1"]["f:status"]["f:loadBalancer"]["f:ingress"].is_object()
    })
}
