//! The routes that each listener of a Gateway has.

use std::collections::BTreeMap;
use std::sync::Arc;

use tailkeeper_api::gateway::Route;
use tailkeeper_engine::{Name, Object};
use tailkeeper_rules::gateway::{self, Closeness, Listeners, Parent, Reason, Refusal};
use tailkeeper_rules::{Resource, RuleId};

use super::route::RouteIndex;
use crate::cache::{ObjectExt, View};
use crate::policy::tenancy;

/// A cached route of any kind.
#[derive(Clone)]
pub struct AnyRoute {
    pub object: Arc<Object>,
    resource: Resource,
}

impl AnyRoute {
    pub fn of(object: &Arc<Object>) -> Option<Self> {
        Some(Self { object: object.clone(), resource: object.resource().filter(|it| it.route().is_some())? })
    }

    pub fn route(&self) -> &Route {
        self.resource.route().expect("checked when it was made")
    }

    /// The listeners that take it through this parent, as far as TenantPolicies let them.
    pub fn attach<'a>(
        &self,
        view: &View,
        parent: &Parent,
        listeners: &'a Listeners,
    ) -> Result<Vec<&'a gateway::Listener<'a>>, Refusal> {
        let taking = listeners.attach(self.route(), parent, view)?;
        // As for any object, a narrowed policy leaves what is served, unless it revokes.
        let is_served = self.route().was_accepted_by(parent.reference);
        let refuse = |reason, problem, fix| Err(Refusal { reason, field: parent.field(), problem, fix });
        if !is_served && let Err(waiting) = tenancy::check_known(view, &self.object) {
            return refuse(Reason::Pending, waiting.to_string(), "wait".into());
        }
        let grants = tenancy::grants(view, &self.object).filter(|grants| !is_served || grants.revokes());
        match grants.and_then(|grants| grants.of_attachment(&parent.gateway)) {
            Some(it) => refuse(
                Reason::NotAllowedByListeners,
                it.problem,
                format!("{} [{}]", it.permitted, RuleId::TenantNotGranted),
            ),
            None => Ok(taking),
        }
    }

    /// The refusals of each of its rules.
    pub fn refusals(&self) -> impl Iterator<Item = Vec<Refusal>> {
        let route = self.route();
        route.rules().iter().enumerate().map(move |(index, rule)| gateway::rule_refusals(route, index, rule))
    }
}

pub struct Attachment {
    pub route: AnyRoute,
    pub closeness: Closeness,
    /// Whether it is in its Gateway's namespace.
    pub is_beside_gateway: bool,
}

/// By the index of the listener.
pub struct Attachments(BTreeMap<usize, Vec<Attachment>>);

impl Attachments {
    pub fn all(view: &View, listeners: &Listeners) -> Self {
        Self::among(view, listeners, view.members(&RouteIndex::Parent(name_of(listeners))))
    }

    pub fn among<'a>(view: &View, listeners: &Listeners, routes: impl IntoIterator<Item = &'a Arc<Object>>) -> Self {
        let (mut attachments, gateway) = (BTreeMap::<usize, Vec<Attachment>>::new(), &listeners.gateway.metadata);
        // Another controller's finalizer may hold a route for long.
        for route in routes.into_iter().filter(|route| !route.meta.is_deleting()).filter_map(AnyRoute::of) {
            let mut parents = gateway::parents(route.route(), view);
            parents.retain(|it| route.route().gateway_of(it.reference) == Some((&gateway.namespace, &gateway.name)));
            let taking = parents.iter().flat_map(|parent| route.attach(view, parent, listeners)).flatten();
            for (index, listener) in BTreeMap::from_iter(taking.map(|listener| (listener.index, listener))) {
                let closeness = listeners.closeness(listener, route.route());
                let is_beside_gateway = route.object.meta.namespace == gateway.namespace;
                attachments.entry(index).or_default().push(Attachment {
                    route: route.clone(),
                    closeness,
                    is_beside_gateway,
                });
            }
        }
        Self(attachments)
    }

    pub fn on(&self, listener: &gateway::Listener) -> &[Attachment] {
        self.0.get(&listener.index).map_or(&[], Vec::as_slice)
    }
}

pub fn name_of(listeners: &Listeners) -> Name {
    Name::new(&listeners.gateway.metadata.namespace, &listeners.gateway.metadata.name)
}
