//! The indexes by which the routes of a Gateway are found.

use std::collections::BTreeSet;

use tailkeeper_engine::{IndexKey, Name, Object};
use tailkeeper_rules::gateway;

use crate::base::Settings;
use crate::cache::ObjectExt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RouteIndex {
    /// The routes that name this Gateway.
    Parent(Name),
    /// The routes of this Gateway with a rule for this mount point, or for a pattern if that is `None`. With it, one
    /// route's status need not read all other routes.
    Mount(Name, Option<String>),
}

impl IndexKey for RouteIndex {}

/// Indexes a route of any kind under each Gateway that it names.
pub fn index_route(object: &mut Object, _: &Settings) {
    let Some(resource) = object.resource() else { return };
    let Some(route) = resource.route() else { return };

    let matches = route.rules().iter().flat_map(|rule| rule.matches());
    let mounts: BTreeSet<Option<String>> = matches.map(|matcher| gateway::mount(&matcher.path)).collect();
    let gateways: BTreeSet<(&str, &str)> = route.gateways().collect();
    for (namespace, name) in gateways {
        let gateway = Name::new(namespace, name);
        object.add_to(mounts.iter().map(|mount| RouteIndex::Mount(gateway.clone(), mount.clone())));
        object.add_to([RouteIndex::Parent(gateway)]);
    }
}
