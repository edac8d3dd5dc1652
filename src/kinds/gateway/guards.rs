//! Closes wider paths for the rules whose own paths cannot be put in a table.

use std::collections::HashMap;

use tailkeeper_api::Service;

use super::attached_rule::AttachedRule;
use super::attachments::{AnyRoute, Attachment, ListenerSet};
use super::paths::FirstSegment;
use crate::base::listener::Room;

/// A path of one listener that leads to a backend.
pub struct OpenPath<'p, 'a> {
    pub mount: &'p str,
    pub route: &'a AnyRoute,
    pub service: &'a Service,
}

/// Nobody can tell which paths a pattern guards, so it closes every path that its author is entitled to close.
///
/// From the Gateway's namespace, that is each path with a backend. From another namespace, it is the paths of that
/// namespace's routes and Services, and those that lead to a backend of the guard itself.
#[derive(Default)]
pub struct PatternGuards<'a> {
    of_gateway: Option<&'a AnyRoute>,
    by_namespace: HashMap<&'a str, &'a AnyRoute>,
    /// By the Service's namespace and name.
    by_backend: HashMap<(&'a str, &'a str), &'a AnyRoute>,
}

impl<'a> PatternGuards<'a> {
    pub fn add(&mut self, guard: &'a AttachedRule<'a>) {
        let route = &guard.attachment.route;
        if guard.attachment.is_in_gateway_namespace {
            self.of_gateway.get_or_insert(route);
        }
        self.by_namespace.entry(route.namespace()).or_insert(route);
        for backend in &guard.guarded_backends {
            let service = &backend.service.metadata;
            self.by_backend.entry((&service.namespace, &service.name)).or_insert(route);
        }
    }

    /// The route that closes the path, if any does.
    pub fn closing(&self, path: &OpenPath<'_, 'a>) -> Option<&'a AnyRoute> {
        let service = &path.service.metadata;
        self.of_gateway
            .or_else(|| self.by_namespace.get(path.route.namespace()).copied())
            .or_else(|| self.by_namespace.get(service.namespace.as_str()).copied())
            .or_else(|| self.by_backend.get(&(&service.namespace, &service.name)).copied())
    }
}

/// The routes of a Gateway that have no room even to fail their paths. Each closes what might get its requests instead.
///
/// Those are paths of its own namespace's routes, so that a full namespace closes nothing of another. If it has a guard
/// that is not in the table, they are also the paths to its namespace's Services, or from the Gateway's namespace all.
#[derive(Default)]
pub struct UnlistedRoutes<'a> {
    by_scope: HashMap<Scope<'a>, Overlap<'a>>,
}

/// Whose paths may be closed.
#[derive(PartialEq, Eq, Hash)]
enum Scope<'a> {
    RoutesIn(&'a str),
    ServicesIn(&'a str),
    Gateway,
}

/// The listeners on which each path may get requests that are for unlisted routes.
struct Overlap<'a> {
    /// The oldest of those routes.
    route: &'a AnyRoute,
    root: ListenerSet,
    by_first_segment: HashMap<FirstSegment, ListenerSet>,
    every_path: ListenerSet,
}

impl<'a> UnlistedRoutes<'a> {
    pub fn add(&mut self, attachment: &'a Attachment, room: Room) {
        if matches!(room, Room::Served | Room::Failing) {
            return;
        }
        let namespace = attachment.route.namespace();
        self.add_to(Scope::RoutesIn(namespace), attachment);
        if room == Room::None && attachment.route.summary().has_guard {
            let scope = if attachment.is_in_gateway_namespace { Scope::Gateway } else { Scope::ServicesIn(namespace) };
            self.add_to(scope, attachment);
        }
    }

    fn add_to(&mut self, scope: Scope<'a>, attachment: &'a Attachment) {
        let Attachment { route, listeners, .. } = attachment;
        let overlap = self.by_scope.entry(scope).or_insert_with(|| Overlap {
            route,
            root: ListenerSet::default(),
            by_first_segment: HashMap::new(),
            every_path: ListenerSet::default(),
        });
        overlap.root.add(*listeners);
        for segment in &route.summary().first_segments {
            overlap.by_first_segment.entry(*segment).or_default().add(*listeners);
        }
        if route.summary().has_pattern_guard {
            overlap.every_path.add(*listeners);
        }
    }

    /// The route that closes the path on the listener with this index, if any does.
    pub fn closing(&self, listener: usize, path: &OpenPath<'_, 'a>) -> Option<&'a AnyRoute> {
        let scopes = [
            Scope::RoutesIn(path.route.namespace()),
            Scope::ServicesIn(&path.service.metadata.namespace),
            Scope::Gateway,
        ];
        let mut overlaps = scopes.iter().filter_map(|scope| self.by_scope.get(scope));
        overlaps.find(|overlap| overlap.has(listener, path.mount)).map(|overlap| overlap.route)
    }
}

impl Overlap<'_> {
    fn has(&self, listener: usize, mount: &str) -> bool {
        if mount == "/" {
            return self.root.contains(listener);
        }
        let same_segment = self.by_first_segment.get(&FirstSegment::of(mount));
        self.every_path.contains(listener) || same_segment.is_some_and(|listeners| listeners.contains(listener))
    }
}
