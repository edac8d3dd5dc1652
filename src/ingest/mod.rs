//! What gets into the cache: the kinds that are watched, what is kept of each object, and the indexes that it joins.

mod coverage;
mod indexes;
mod oversized;

pub use coverage::Coverage;

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use tailkeeper_api::{Ingress, Service};
use tailkeeper_engine::{Kind, Object, Samples};

use crate::base::{Condition, Settings};
use crate::cache::{Cache, EndpointSlice, ObjectExt, own_namespace};
use crate::controller::Kinds;
use crate::records::{failure, health};

/// An empty cache for these kinds.
pub fn new_cache(settings: Settings, kinds: Kinds) -> Arc<Cache> {
    let settings = Arc::new(settings);
    let parser_settings = settings.clone();
    let samples = Samples::default();
    let engine = tailkeeper_engine::Cache::new(move |kind, json| parse(kind, json, &parser_settings, kinds, &samples));
    Arc::new(Cache { settings, kinds: kinds.descriptors().map(|descriptor| descriptor.kind).collect(), engine })
}

/// Decides what is kept of an object: its JSON only if we may have to write it, and little of other namespaces.
fn parse(kind: Kind, json: &str, settings: &Settings, kinds: Kinds, samples: &Samples) -> serde_json::Result<Object> {
    let descriptor = kinds.descriptors().find(|descriptor| descriptor.kind == kind);
    let decoded = match descriptor {
        Some(descriptor) => (descriptor.decode)(json),
        None => coverage::decode(own_namespace::plain(kind), json),
    };
    let mut object = Object::new(kind, json, decoded)?;
    object.descriptor = descriptor.map(|descriptor| descriptor as _);
    if descriptor.is_some() && kind.is_namespaced {
        oversized::drop_annotations(&mut object);
    }
    indexes::add_to_indexes(&mut object, json, settings, kinds);

    let is_local = object.meta.namespace == settings.namespace_of(kind);
    if (is_local && may_be_child(&object)) || object.may_be_ours(settings) || was_managed_by_us(&object, json) {
        object.keep_json(json, samples);
    } else if !is_local && kind.is_namespaced {
        strip_unmanaged(&mut object);
    }
    Ok(object)
}

/// Whether we may ever write this object of the proxies' namespace as a child.
fn may_be_child(object: &Object) -> bool {
    if object.kind == Kind::EVENT || object.kind == Kind::INGRESS {
        return false;
    }
    if object.kind == Kind::ENDPOINT_SLICE && object.owner().is_none() {
        return false;
    }
    !object.meta.name.starts_with("sh.helm.release.")
}

/// Whether a user's object still has something that we or the official operator wrote, and that we must clean up.
fn was_managed_by_us(object: &Object, json: &str) -> bool {
    if object.descriptor().is_none() {
        return false;
    }
    object.has_our_finalizer()
        || object.held_names().next().is_some()
        || object.meta.annotation(failure::ANNOTATION).is_some()
        || object.meta.annotation(health::HEALTH).is_some()
        || (object.kind == Kind::SERVICE && has_tailscale_condition(json))
}

/// The official conditions of a Service all begin with `Tailscale`.
fn has_tailscale_condition(json: &str) -> bool {
    #[derive(Deserialize)]
    struct WithStatus {
        status: Status,
    }
    #[derive(Deserialize)]
    struct Status {
        #[serde(default)]
        conditions: Vec<Condition>,
    }
    let Ok(WithStatus { status }) = serde_json::from_str(json) else { return false };
    status.conditions.iter().any(|condition| condition.name.starts_with("Tailscale"))
}

/// Drops all that is never read of another namespace's object that is none of ours.
fn strip_unmanaged(object: &mut Object) {
    static EMPTY_INGRESS: LazyLock<Arc<Ingress>> = LazyLock::new(Arc::default);
    object.meta.labels = Default::default();
    object.meta.annotations = Default::default();
    object.meta.owner_references = Default::default();

    if let Some(slice) = object.body::<EndpointSlice>() {
        object.decoded = Ok(slice.readiness_only());
    } else if let Some(service) = object.body::<Service>() {
        // Any Service may be a backend. A copy takes less memory, as its lists have no spare capacity.
        object.decoded = Ok(Arc::new(Service::clone(&service)));
    } else if object.kind == Kind::INGRESS {
        object.decoded = Ok(EMPTY_INGRESS.clone());
    }
}
