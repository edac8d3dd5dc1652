//! The engine's cache, with the operator's settings and kinds.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use ::tailkeeper_engine as engine;
use tailkeeper_api::{Ingress, Service};

use crate::model::records::{failure, health};
use crate::model::*;

pub struct Cache {
    pub settings: Arc<Settings>,
    pub kinds: &'static [&'static Descriptor],
    pub engine: Arc<engine::Cache>,
}

impl Cache {
    pub fn new(settings: Settings, kinds: &'static [&'static Descriptor]) -> Arc<Self> {
        let settings = Arc::new(settings);
        let (for_parser, samples) = (settings.clone(), engine::Samples::default());
        let engine = engine::Cache::new(move |kind, json| parse(kind, json, &for_parser, kinds, &samples));
        Arc::new(Self { settings, kinds, engine })
    }

    pub fn view<'a>(&'a self, engine: &'a engine::View<'a>) -> View<'a> {
        View { settings: &self.settings, kinds: self.kinds, engine }
    }

    pub fn read<R>(&self, read: impl FnOnce(&View) -> R) -> R {
        self.engine.read(|view| read(&self.view(view)))
    }

    pub async fn until<R>(&self, look: impl Fn(&View) -> Option<R>) -> R {
        self.engine.until(|view| look(&self.view(view))).await
    }
}

/// Decides what is kept of an object: its JSON only if we may have to write it, and little of other namespaces.
fn parse(
    kind: Kind,
    json: &str,
    settings: &Settings,
    kinds: &[&'static Descriptor],
    samples: &engine::Samples,
) -> serde_json::Result<Object> {
    let descriptor = kinds.iter().copied().find(|descriptor| descriptor.kind == kind);
    let decoded = descriptor
        .map_or_else(|| coverage::decode(own_namespace::plain(kind), json), |descriptor| (descriptor.decode)(json));
    let mut object = Object::new(kind, json, decoded)?;
    object.descriptor = descriptor.map(|descriptor| descriptor as _);
    super::index::add_to_indexes(&mut object, json, settings, kinds);

    let is_local = object.meta.namespace == settings.namespace_of(kind);
    let is_foreign_slice = kind == Kind::ENDPOINT_SLICE && object.owner().is_none();
    let is_helm_release = object.meta.name.starts_with("sh.helm.release.");
    let may_be_child = !(is_foreign_slice || is_helm_release || [Kind::EVENT, Kind::INGRESS].contains(&kind));
    if (is_local && may_be_child) || object.may_be_ours(settings) || bears_traces(&object, json) {
        object.keep_json(json, samples);
    } else if !is_local && kind.is_namespaced {
        (object.meta.labels, object.meta.annotations, object.meta.owner_references) = Default::default();
        object.decoded = essence(&object).map_or(object.decoded, Ok);
    }
    Ok(object)
}

/// All that is read of an object that is none of ours.
fn essence(object: &Object) -> Option<Arc<dyn Any + Send + Sync>> {
    static NOT_OURS: LazyLock<Arc<Ingress>> = LazyLock::new(Arc::default);
    Some(match object.kind {
        kind if kind == Kind::ENDPOINT_SLICE => object.body::<EndpointSlice>()?.readiness_only(),
        // Any may be a backend. Unlike the parser's, a copy's lists have no room to spare.
        kind if kind == Kind::SERVICE => Arc::new(Service::clone(&*object.body()?)),
        kind if kind == Kind::INGRESS => NOT_OURS.clone(),
        _ => return None,
    })
}

fn bears_traces(object: &Object, json: &str) -> bool {
    object.descriptor().is_some()
        && (json.contains(r#""type":"Tailscale"#)
            || [failure::ANNOTATION, health::HEALTH].iter().any(|key| object.meta.annotation(key).is_some())
            || object.held_names().next().is_some()
            || object.has_our_finalizer())
}

/// All that plans, reports and rules know about the world. A pass runs again when anything it read here changes.
#[derive(derive_more::Deref)]
pub struct View<'a> {
    pub settings: &'a Settings,
    pub kinds: &'static [&'static Descriptor],
    #[deref(forward)]
    engine: &'a engine::View<'a>,
}

impl<'a> View<'a> {
    /// The name of an object in the proxies' namespace.
    pub fn local_name(&self, name: &str) -> Name {
        Name::new(&self.settings.namespace, name)
    }

    pub fn name_of(&self, child: &Child) -> Name {
        Name::new(self.settings.namespace_of(child.kind), &child.name)
    }

    pub fn get<T: Body>(&self, name: &Name) -> Option<Cached<T>> {
        Cached::of(self.object(T::KIND, name)?)
    }

    /// An object in the proxies' namespace.
    pub fn local<T: Body>(&self, name: &str) -> Option<Cached<T>> {
        self.get(&self.local_name(name))
    }

    /// A cluster-scoped object, for its spec and metadata: changes to its status wake nothing.
    pub fn spec<T: Body>(&self, name: &str) -> Option<Cached<T>> {
        Cached::of(self.spec_of(T::KIND, &Name::global(name))?)
    }

    pub fn all<T: Body>(&self) -> impl Iterator<Item = Cached<T>> + use<'a, T> {
        self.objects(T::KIND).filter_map(Cached::of)
    }

    /// The users' objects that get passes. A change to one wakes nothing.
    pub fn parents(&self) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.everything().filter(|object| object.is_parent())
    }
}
