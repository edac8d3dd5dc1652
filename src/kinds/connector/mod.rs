//! Connector: standalone proxies that advertise routes.

mod advertised_routes;
mod plan;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tailkeeper_api::Connector;
use tailkeeper_engine::{Cached, Kind, Meta, Object};

use crate::base::Subject;
use crate::base::labels::FINALIZER;
use crate::cache::{Body, Crd, Descriptor, Devices, Listing, Ownership, StatusOwner, View, as_resource, custom_kind};
use crate::controller::Controller;
use crate::converge;
use crate::status::Report;

custom_kind!(Connector, "Connector", "connectors", is_namespaced: false);

const DESCRIPTOR: Descriptor = Descriptor {
    kind: Connector::KIND,
    crd: Crd::Required,
    decode: Connector::decode,
    resource: as_resource::<Connector>,
    ownership: Ownership::ALL,
    parent_of,
    index: |_, _| {},
    finalizers: &[FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::Always("cn"),
    devices: Some(Devices { tailnet, needs_approved_routes, ..Devices::proxies(tags) }),
    exposer: None,
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<Connector>,
    close: |_, _| Vec::new(),
    tasks: &[],
    report,
};

fn parent_of(_: Kind, meta: &Meta) -> Option<Subject> {
    Subject::labelled(meta, Connector::KIND, plan::PARENT_TYPE, Some(plan::PARENT_TYPE))
}

fn tailnet(object: &Object) -> Option<String> {
    let connector = object.body::<Connector>()?;
    connector.spec.tailnet.clone()
}

fn tags(object: &Object) -> Option<Vec<String>> {
    let connector = object.body::<Connector>()?;
    Some(connector.spec.tags.clone())
}

/// An app connector's routes come and go with DNS, and the API may not show those that the policy approves.
fn needs_approved_routes(object: &Object) -> bool {
    object.body::<Connector>().is_some_and(|connector| connector.spec.app_connector.is_none())
}

fn report(view: &View, object: &Arc<Object>) -> Option<Report> {
    let connector = Cached::of(object)?;
    Some(status::report(view, &connector))
}
