//! The routes that each listener of a Gateway has.

use std::collections::HashMap;
use std::sync::Arc;

use tailkeeper_api::gateway::{Gateway, Route};
use tailkeeper_engine::{Name, Object};
use tailkeeper_rules::Resource;
use tailkeeper_rules::gateway::{self, Closeness, Listener, Listeners, Parent, Refusal};

use super::route_summary::RouteSummary;
use super::tenancy::check_attachment;
use crate::cache::{ObjectExt, View};
use crate::policy::routes::RoutesOf;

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
        object.indexes::<RouteSummary>().next()?;
        Some(Self { object: object.clone(), resource })
    }

    pub fn body(&self) -> &Route {
        self.resource.route().expect("checked when it was made")
    }

    pub fn summary(&self) -> &RouteSummary {
        self.object.indexes().next().expect("checked when it was made")
    }

    pub fn namespace(&self) -> &str {
        &self.object.meta.namespace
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

    /// For each rule of the route, why it is not served. The list is empty for one that is.
    pub fn refusals_by_rule(&self) -> impl Iterator<Item = Vec<Refusal>> {
        let route = self.body();
        route.rules().iter().enumerate().map(move |(index, rule)| gateway::rule_refusals(route, index, rule))
    }
}

/// Some listeners of one Gateway, by their indexes. No more than 64 are ever read.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ListenerSet(u64);

impl ListenerSet {
    pub fn of(indexes: impl IntoIterator<Item = usize>) -> Self {
        let mut bits = 0;
        for index in indexes {
            bits |= 1u64.unbounded_shl(index as u32);
        }
        Self(bits)
    }

    pub fn contains(self, index: usize) -> bool {
        self.count_among(Self::of([index])) > 0
    }

    /// How many listeners are in both sets.
    pub fn count_among(self, other: Self) -> usize {
        (self.0 & other.0).count_ones() as usize
    }

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

/// A route on a Gateway.
pub struct Attachment {
    pub route: AnyRoute,
    /// The listeners that take it, even refused ones.
    pub listeners: ListenerSet,
    /// How closely the route's own hostnames name the Gateway.
    pub closeness: Closeness,
    pub is_in_gateway_namespace: bool,
}

/// Leaves out the routes that only refused listeners take.
pub fn on_served_listeners(mut attachments: Vec<Attachment>, listeners: &Listeners) -> Vec<Attachment> {
    let served = listeners.all.iter().filter(|listener| listener.served().is_some());
    let served = ListenerSet::of(served.map(|listener| listener.index));
    attachments.retain(|attachment| attachment.listeners.count_among(served) > 0);
    attachments
}

/// The routes that a Gateway's listeners take, the oldest first.
pub fn attachments(view: &View, gateway: &Arc<Gateway>, listeners: &Listeners) -> Vec<Attachment> {
    if !gateway::is_ours(gateway, view) {
        return Vec::new();
    }
    let mut attacher = Attacher { view, gateway, listeners, admitting: HashMap::new() };
    let mut attachments = Vec::new();
    for object in view.members(&RoutesOf(name_of(gateway))) {
        // Another controller's finalizer may hold a route for long.
        if !object.meta.is_deleting()
            && let Some(attachment) = attacher.attach(object)
        {
            attachments.push(attachment);
        }
    }
    attachments.sort_by(|a, b| a.route.object.meta.seniority().cmp(&b.route.object.meta.seniority()));
    attachments
}

struct Attacher<'a> {
    view: &'a View<'a>,
    gateway: &'a Arc<Gateway>,
    listeners: &'a Listeners<'a>,
    /// Most routes of a namespace ask the same, so each listener's selector is not tried for each of them.
    admitting: HashMap<Request<'a>, ListenerSet>,
}

/// All that decides which listeners admit a route whose hostnames fit.
#[derive(PartialEq, Eq, Hash)]
struct Request<'a> {
    namespace: &'a str,
    kind: &'static str,
    section_name: Option<String>,
    port: Option<u16>,
    has_hostnames: bool,
}

impl<'a> Attacher<'a> {
    /// `None` unless some listener takes the route.
    fn attach(&mut self, object: &'a Arc<Object>) -> Option<Attachment> {
        let route = AnyRoute::of(object)?;
        let body = route.body();
        let closeness = self.listeners.closeness_of(body)?;
        let gateway = &self.gateway.metadata;

        let mut attached = ListenerSet::default();
        for (index, reference) in body.spec.parent_refs.iter().enumerate() {
            if body.gateway_of(reference) != Some((&gateway.namespace, &gateway.name)) {
                continue;
            }
            let parent = Parent { reference, index, gateway: self.gateway.clone() };
            let admitting = self.admitting(&object.meta.namespace, body, &parent);
            if !attached.includes(admitting) && check_attachment(self.view, object, body, &parent).is_ok() {
                attached.add(admitting);
            }
        }
        if attached == ListenerSet::default() {
            return None;
        }
        let is_in_gateway_namespace = object.meta.namespace == gateway.namespace;
        Some(Attachment { route, listeners: attached, closeness, is_in_gateway_namespace })
    }

    fn admitting(&mut self, namespace: &'a str, route: &Route, parent: &Parent) -> ListenerSet {
        let request = Request {
            namespace,
            kind: route.kind.as_str(),
            section_name: parent.reference.section_name.clone(),
            port: parent.reference.port,
            has_hostnames: !route.spec.hostnames.is_empty(),
        };
        *self.admitting.entry(request).or_insert_with(|| {
            let admitting = self.listeners.attach(route, parent, self.view).unwrap_or_default();
            ListenerSet::of(admitting.iter().map(|listener| listener.index))
        })
    }
}

pub fn name_of(gateway: &Gateway) -> Name {
    Name::new(&gateway.metadata.namespace, &gateway.metadata.name)
}
