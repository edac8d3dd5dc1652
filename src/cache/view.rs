//! The engine's cache, with the operator's settings and kinds.

use std::sync::Arc;

use ::tailkeeper_engine as engine;
use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Cached, Child, Kind, Name};

use super::bodies::{Body, Secret};
use super::own_namespace;
use crate::base::{Settings, TailnetName};

pub struct Cache {
    pub settings: Arc<Settings>,
    /// The kinds that users write.
    pub kinds: Vec<Kind>,
    pub engine: Arc<engine::Cache>,
}

impl Cache {
    pub fn view<'a>(&'a self, engine: &'a engine::View<'a>) -> View<'a> {
        View { settings: &self.settings, kinds: &self.kinds, engine }
    }

    pub fn read<R>(&self, read: impl FnOnce(&View) -> R) -> R {
        self.engine.read(|view| read(&self.view(view)))
    }

    pub async fn until<R>(&self, look: impl Fn(&View) -> Option<R>) -> R {
        self.engine.until(|view| look(&self.view(view))).await
    }
}

/// All that plans, reports and rules know about the world. A pass runs again when anything it read here changes.
#[derive(derive_more::Deref)]
pub struct View<'a> {
    pub settings: &'a Settings,
    pub kinds: &'a [Kind],
    #[deref(forward)]
    engine: &'a engine::View<'a>,
}

impl<'a> View<'a> {
    /// The name of an object in the proxies' namespace.
    pub fn local_name(&self, name: &str) -> Name {
        Name::new(&self.settings.namespace, name)
    }

    /// The name of an object in the operator's own namespace.
    pub fn own_name(&self, name: &str) -> Name {
        Name::new(&self.settings.own_namespace, name)
    }

    pub fn own_secret(&self, name: &str) -> Option<Cached<Secret>> {
        Cached::of(self.object(own_namespace::kind(self.settings, Kind::SECRET), &self.own_name(name))?)
    }

    /// Whether this is the operator's own tailnet, or its Tailnet exists.
    pub fn has_tailnet(&self, tailnet: &TailnetName) -> bool {
        tailnet.resource().is_none_or(|name| self.object(Tailnet::KIND, &Name::global(name)).is_some())
    }

    /// Where a child is, or will be.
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
}
