//! The kinds of route. They have no plan of their own: their Gateway's plan reads them.
//!
//! GRPCRoute, TLSRoute and UDPRoute are watched only to be refused.

use std::sync::Arc;

use tailkeeper_api::gateway::{GrpcRoute, HttpRoute, TcpRoute, TlsRoute, UdpRoute};
use tailkeeper_engine::Object;
use tailkeeper_rules::{Resource, gateway};

use super::attachments::AnyRoute;
use super::route_index::index_route;
use super::route_status;
use crate::base::Settings;
use crate::cache::{Body, Crd, Descriptor, Listing, ObjectExt, Ownership, StatusOwner, View, as_resource};
use crate::controller::Controller;
use crate::status::Report;

// A descriptor's `index` sees objects of every kind, so that of HTTPRoute serves all five.
pub const HTTP_ROUTE: Controller =
    controller(&Descriptor { index: index_route, ..descriptor::<HttpRoute>("httproute") });
pub const TCP_ROUTE: Controller = controller(&descriptor::<TcpRoute>("tcproute"));
pub const GRPC_ROUTE: Controller = controller(&descriptor::<GrpcRoute>("grpcroute"));
pub const TLS_ROUTE: Controller = controller(&descriptor::<TlsRoute>("tlsroute"));
pub const UDP_ROUTE: Controller = controller(&descriptor::<UdpRoute>("udproute"));

const fn controller(descriptor: &'static Descriptor) -> Controller {
    Controller { report, ..Controller::read_only(descriptor) }
}

const fn descriptor<T: Body>(short_name: &'static str) -> Descriptor
where
    Resource: From<Arc<T>>,
{
    Descriptor {
        kind: T::KIND,
        crd: Crd::Optional,
        decode: T::decode,
        resource: as_resource::<T>,
        ownership: Ownership { may_be_ours, is_ours },
        parent_of: |_, _| None,
        index: |_, _| {},
        finalizers: &[],
        status: StatusOwner::Shared,
        listing: Listing::Always(short_name),
        devices: None,
        exposer: None,
    }
}

/// Whether the route names any Gateway, or still has an entry of ours in its status.
fn may_be_ours(object: &Object, _: &Settings) -> bool {
    let Some(resource) = object.resource() else { return false };
    let Some(route) = resource.route() else { return false };
    route.gateways().next().is_some() || route.has_our_status()
}

/// Whether the route names a Gateway of ours.
fn is_ours(view: &View, object: &Object) -> bool {
    object.resource().is_some_and(|route| !gateway::is_foreign(&route, view))
}

fn report(view: &View, object: &Arc<Object>) -> Option<Report> {
    let route = AnyRoute::of(object)?;
    Some(route_status::report(view, &route))
}
