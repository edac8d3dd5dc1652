//! Finds a path that a route asks for, but that another route gets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tailkeeper_api::Matching;
use tailkeeper_api::gateway::RouteKind;
use tailkeeper_engine::{Name, Object};
use tailkeeper_rules::gateway::{Listener, Listeners};
use tailkeeper_tailscale::proxy::mounts::prefixes;

use super::attachments::{AnyRoute, Attachments, name_of};
use super::route_index::RouteIndex;
use super::table::{Table, literal_path};
use crate::base::{Problem, problem};
use crate::cache::View;

/// The first path that the route loses to another, on the listeners that it is `attached` to.
pub fn problem(view: &View, route: &AnyRoute, listeners: &Listeners, attached: &[&Listener]) -> Option<Problem> {
    let matches = route.body().rules().iter().flat_map(|rule| rule.matches());
    let paths: BTreeSet<Matching> = matches.filter_map(|matcher| literal_path(&matcher.path)).collect();

    view.batched(|| {
        let competitors = competing_routes(view, &name_of(listeners.gateway), &paths);
        let attachments = Attachments::among(view, listeners, competitors);
        attached.iter().find_map(|listener| {
            let table = Table::of(view, attachments.on(listener));
            first_lost_path(route, &paths, listener, &table)
        })
    })
}

/// The Gateway's routes that could get any of these paths: by a rule for it, for a prefix of it, or for a pattern.
fn competing_routes<'a>(view: &'a View, gateway: &Name, paths: &BTreeSet<Matching>) -> Vec<&'a Arc<Object>> {
    let any_pattern = None;
    let mut mounts = BTreeSet::from([any_pattern]);
    for path in paths {
        mounts.extend(prefixes(path.mount()).map(Some));
    }

    let mut routes_by_uid = BTreeMap::new();
    for mount in mounts {
        for route in view.members(&RouteIndex::Mount(gateway.clone(), mount.map(String::from))) {
            routes_by_uid.insert(&route.meta.uid, route);
        }
    }
    routes_by_uid.into_values().collect()
}

fn first_lost_path(
    route: &AnyRoute,
    paths: &BTreeSet<Matching>,
    listener: &Listener,
    table: &Table,
) -> Option<Problem> {
    for path in paths {
        let Some(entry) = table.get(path) else { continue };
        let winner = &entry.route.object;
        if winner.meta.uid != route.object.meta.uid {
            return Some(lost_to(route, winner, path, listener));
        }
    }
    None
}

fn lost_to(route: &AnyRoute, winner: &Object, path: &Matching, listener: &Listener) -> Problem {
    // The names in one namespace are not for the readers of another.
    let winner = if winner.meta.namespace == route.object.meta.namespace {
        format!("{} {:?}", winner.kind, winner.meta.name)
    } else {
        "a route in another namespace".into()
    };
    let lost = if route.body().kind == RouteKind::Tcp { "the port".into() } else { format!("path {:?}", path.mount()) };
    let listener = &listener.spec.name;
    problem!(Superseded, "{winner} takes precedence for {lost} of listener {listener:?}; change one of the two")
}
