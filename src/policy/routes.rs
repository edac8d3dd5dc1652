//! Which routes TenantPolicies let a Gateway serve.

use std::collections::BTreeSet;

use tailkeeper_api::gateway::{Gateway, ParentRef, Route};
use tailkeeper_engine::{IndexKey, Name, Object};
use tailkeeper_rules::tenancy::Violation;

use super::{served, tenancy};
use crate::base::Problem;
use crate::cache::{Body, ObjectExt, View};

/// The routes that name this Gateway.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RoutesOf(pub Name);

impl IndexKey for RoutesOf {}

/// The indexes of the Gateways that a route names.
pub fn indexes(route: &Route) -> Vec<RoutesOf> {
    let gateways: BTreeSet<(&str, &str)> = route.gateways().collect();
    gateways.into_iter().map(|(namespace, name)| RoutesOf(Name::new(namespace, name))).collect()
}

/// What TenantPolicies say of a route on one Gateway.
pub enum Permission {
    Permitted,
    /// It is not yet known which policies select the route's namespace.
    Unknown(Problem),
    Denied(Violation),
}

/// As for any object, a narrowed policy leaves a route that is served, unless it revokes.
pub fn permission(view: &View, object: &Object, route: &Route, parent: &ParentRef, gateway: &Gateway) -> Permission {
    let is_served = || route.was_accepted_by(parent) && has_served(view, gateway, &object.meta.namespace);

    if let Err(waiting) = tenancy::check_known(view, object)
        && !is_served()
    {
        return Permission::Unknown(waiting);
    }
    let Some(grants) = tenancy::grants(view, object) else { return Permission::Permitted };
    match grants.of_attachment(gateway) {
        Some(violation) if grants.revokes() || !is_served() => Permission::Denied(violation),
        _ => Permission::Permitted,
    }
}

/// Whether the Gateway's registration bears out a route's status, which the route's owner may be able to write.
fn has_served(view: &View, gateway: &Gateway, namespace: &str) -> bool {
    let name = Name::new(&gateway.metadata.namespace, &gateway.metadata.name);
    let Some(gateway) = view.spec_of(Gateway::KIND, &name) else { return false };
    // An earlier release's registration has no list, until the name's next pass makes one from status.
    served::registrations(view, gateway)
        .any(|registration| registration.route_namespaces.as_ref().is_none_or(|listed| listed.contains(namespace)))
}

/// The namespaces with a route that is permitted on the holder. `None` unless that is a Gateway.
pub fn permitted_namespaces(view: &View, holder: &Object) -> Option<BTreeSet<String>> {
    let gateway = holder.body::<Gateway>()?;
    let mut namespaces = BTreeSet::new();
    view.batched(|| {
        for route in view.members(&RoutesOf(holder.name())) {
            if !namespaces.contains(route.meta.namespace.as_str()) && is_permitted(view, route, &gateway) {
                namespaces.insert(route.meta.namespace.to_string());
            }
        }
    });
    Some(namespaces)
}

fn is_permitted(view: &View, object: &Object, gateway: &Gateway) -> bool {
    let Some(resource) = object.resource() else { return false };
    let Some(route) = resource.route() else { return false };
    route.spec.parent_refs.iter().any(|parent| {
        route.gateway_of(parent) == Some((&gateway.metadata.namespace, &gateway.metadata.name))
            && matches!(permission(view, object, route, parent, gateway), Permission::Permitted)
    })
}
