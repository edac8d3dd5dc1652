//! What gets into the cache: the kinds that are watched, what is kept of each object, and the indexes that it joins.

mod coverage;
mod indexes;

pub use coverage::Coverage;

use std::any::Any;
use std::sync::{Arc, LazyLock};

use tailkeeper_api::{Ingress, Service};
use tailkeeper_engine::Samples;
use tailkeeper_engine::{Kind, Object};

use crate::base::Settings;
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
    let decoded = descriptor
        .map_or_else(|| coverage::decode(own_namespace::plain(kind), json), |descriptor| (descriptor.decode)(json));
    let mut object = Object::new(kind, json, decoded)?;
    object.descriptor = descriptor.map(|descriptor| descriptor as _);
    indexes::add_to_indexes(&mut object, json, settings, kinds);

    let is_local = object.meta.namespace == settings.namespace_of(kind);
    let is_foreign_slice = kind == Kind::ENDPOINT_SLICE && object.owner().is_none();
    let is_helm_release = object.meta.name.starts_with("sh.helm.release.");
    let may_be_child = !(is_foreign_slice || is_helm_release || [Kind::EVENT, Kind::INGRESS].contains(&kind));
    if (is_local && may_be_child) || object.may_be_ours(settings) || was_managed_by_us(&object, json) {
        object.keep_json(json, samples);
    } else if !is_local && kind.is_namespaced {
        (object.meta.labels, object.meta.annotations, object.meta.owner_references) = Default::default();
        object.decoded = strip_unmanaged(&object).map_or(object.decoded, Ok);
    }
    Ok(object)
}

/// All that is read of an object that is none of ours.
fn strip_unmanaged(object: &Object) -> Option<Arc<dyn Any + Send + Sync>> {
    static NOT_OURS: LazyLock<Arc<Ingress>> = LazyLock::new(Arc::default);
    Some(match object.kind {
        kind if kind == Kind::ENDPOINT_SLICE => object.body::<EndpointSlice>()?.readiness_only(),
        // Any may be a backend. Unlike the parser's, a copy's lists have no room to spare.
        kind if kind == Kind::SERVICE => Arc::new(Service::clone(&*object.body()?)),
        kind if kind == Kind::INGRESS => NOT_OURS.clone(),
        _ => return None,
    })
}

fn was_managed_by_us(object: &Object, json: &str) -> bool {
    object.descriptor().is_some()
        && (json.contains(r#""type":"Tailscale"#)
            || [failure::ANNOTATION, health::HEALTH].iter().any(|key| object.meta.annotation(key).is_some())
            || object.held_names().next().is_some()
            || object.has_our_finalizer())
}
