//! The routes that each listener of a Gateway has.

use std::collections::BTreeMap;
use std::sync::Arc;

use tailkeeper_api::gateway::{Gateway, Route};
use tailkeeper_engine::{Name, Object};
use tailkeeper_rules::Resource;
use tailkeeper_rules::gateway::{self, Closeness, Listener, Listeners, Parent, Refusal};

use super::route_index::RouteIndex;
use super::tenancy::check_attachment;
use crate::cache::{ObjectExt, View};

/// A cached route of any kind.
#[derive(Clone)]
pub struct AnyRoute {
    pub object: Arc<Object>,
    resource: Resource,
}

impl AnyRoute {
    /// `None` for an object that is no route, or cannot be read.
    pub fn of(object: &Arc<Object>) -> Option<Self> {
        let resource = object.resource().filter(|resource| resource.route().is_some())?;
        Some(Self { object: object.clone(), resource })
    }

    pub fn body(&self) -> &Route {
        self.resource.route().expect("checked when it was made")
    }

    /// The listeners that take the route through this parent, as far as TenantPolicies let them.
    pub fn attach<'a>(
        &self,
        view: &View,
        parent: &Parent,
        listeners: &'a Listeners,
    ) -> Result<Vec<&'a Listener<'a>>, Refusal> {
        let attached = listeners.attach(self.body(), parent, view)?;
        check_attachment(view, &self.object, self.body(), parent)?;
        Ok(attached)
    }

    /// The listeners of this Gateway that take the route through any of its parents, each once and in their order.
    fn attached_listeners<'a>(&self, view: &View, listeners: &'a Listeners) -> Vec<&'a Listener<'a>> {
        let gateway = &listeners.gateway.metadata;
        let mut by_index = BTreeMap::new();
        for parent in gateway::parents(self.body(), view) {
            let is_this_gateway = self.body().gateway_of(parent.reference) == Some((&gateway.namespace, &gateway.name));
            if is_this_gateway && let Ok(attached) = self.attach(view, &parent, listeners) {
                by_index.extend(attached.into_iter().map(|listener| (listener.index, listener)));
            }
        }
        by_index.into_values().collect()
    }

    /// For each rule of the route, why it is not served. The list is empty for one that is.
    pub fn refusals_by_rule(&self) -> impl Iterator<Item = Vec<Refusal>> {
        let route = self.body();
        route.rules().iter().enumerate().map(move |(index, rule)| gateway::rule_refusals(route, index, rule))
    }

    pub fn serves_any_rule(&self) -> bool {
        self.refusals_by_rule().any(|refusals| refusals.is_empty())
    }
}

/// A route on one listener.
pub struct Attachment {
    pub route: AnyRoute,
    /// How closely the route's hostnames, on this listener, name the Gateway.
    pub closeness: Closeness,
    pub is_in_gateway_namespace: bool,
}

/// The routes on each listener of a Gateway.
pub struct Attachments {
    by_listener_index: BTreeMap<usize, Vec<Attachment>>,
}

impl Attachments {
    /// Attaches every route that names the Gateway.
    pub fn all(view: &View, listeners: &Listeners) -> Self {
        let routes = view.members(&RouteIndex::Parent(name_of(listeners.gateway)));
        Self::among(view, listeners, routes)
    }

    /// Attaches only these routes.
    pub fn among<'a>(view: &View, listeners: &Listeners, routes: impl IntoIterator<Item = &'a Arc<Object>>) -> Self {
        let mut by_listener_index: BTreeMap<usize, Vec<Attachment>> = BTreeMap::new();
        for object in routes {
            // Another controller's finalizer may hold a route for long.
            if object.meta.is_deleting() {
                continue;
            }
            let Some(route) = AnyRoute::of(object) else { continue };
            for listener in route.attached_listeners(view, listeners) {
                let attachment = Attachment {
                    route: route.clone(),
                    closeness: listeners.closeness(listener, route.body()),
                    is_in_gateway_namespace: object.meta.namespace == listeners.gateway.metadata.namespace,
                };
                by_listener_index.entry(listener.index).or_default().push(attachment);
            }
        }
        Self { by_listener_index }
    }

    pub fn on(&self, listener: &Listener) -> &[Attachment] {
        self.by_listener_index.get(&listener.index).map_or(&[], Vec::as_slice)
    }
}

pub fn name_of(gateway: &Gateway) -> Name {
    Name::new(&gateway.metadata.namespace, &gateway.metadata.name)
}
