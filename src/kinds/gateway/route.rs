//! The kinds of route. They have no plan of their own: their Gateway's reads them. Three are watched only to be refused.

use tailkeeper_api::gateway::{GrpcRoute, HttpRoute, TcpRoute, TlsRoute, UdpRoute};
use tailkeeper_engine::{IndexKey, Name, Object};
use tailkeeper_rules::{Resource, gateway};

use super::attachments::AnyRoute;
use super::route_status;
use crate::base::Settings;
use crate::cache::{Body, Crd, Descriptor, Listing, ObjectExt, Ownership, StatusOwner, as_resource};
use crate::controller::Controller;

pub const HTTP_ROUTE: Controller = controller(&Descriptor { index, ..descriptor::<HttpRoute>("httproute") });
pub const TCP_ROUTE: Controller = controller(&descriptor::<TcpRoute>("tcproute"));
pub const GRPC_ROUTE: Controller = controller(&descriptor::<GrpcRoute>("grpcroute"));
pub const TLS_ROUTE: Controller = controller(&descriptor::<TlsRoute>("tlsroute"));
pub const UDP_ROUTE: Controller = controller(&descriptor::<UdpRoute>("udproute"));

const fn controller(descriptor: &'static Descriptor) -> Controller {
    Controller {
        report: |view, object| Some(route_status::report(view, &AnyRoute::of(object)?)),
        ..Controller::read_only(descriptor)
    }
}

const fn descriptor<T: Body>(short_name: &'static str) -> Descriptor
where
    Resource: From<std::sync::Arc<T>>,
{
    Descriptor {
        kind: T::KIND,
        crd: Crd::Optional,
        decode: T::decode,
        resource: as_resource::<T>,
        ownership: Ownership {
            may_be_ours,
            is_ours: |view, object| object.resource().is_some_and(|it| !gateway::is_foreign(&it, view)),
        },
        parent_of: |_, _| None,
        index: |_, _| {},
        finalizers: &[],

        status: StatusOwner::Shared,
        listing: Listing::Always(short_name),
        devices: None,
        exposer: None,
    }
}

fn may_be_ours(object: &Object, _: &Settings) -> bool {
    let resource = object.resource();
    resource.as_ref().and_then(Resource::route).is_some_and(|it| it.gateways().next().is_some() || it.has_our_status())
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RouteIndex {
    /// The routes that name a Gateway.
    Parent(Name),
    /// Those with a rule for this mount point, or for a pattern. One route's status then need not read all others.
    Mount(Name, Option<String>),
}

impl IndexKey for RouteIndex {}

/// It sees objects of every kind.
fn index(object: &mut Object, _: &Settings) {
    let Some(resource) = object.resource() else { return };
    let Some(route) = resource.route() else { return };
    let matches = route.rules().iter().flat_map(|rule| rule.matches());
    let mounts = std::collections::BTreeSet::from_iter(matches.map(|it| gateway::mount(&it.path)));
    for (namespace, name) in std::collections::BTreeSet::from_iter(route.gateways()) {
        let gateway = Name::new(namespace, name);
        object.add_to(mounts.iter().map(|mount| RouteIndex::Mount(gateway.clone(), mount.clone())));
        object.add_to([RouteIndex::Parent(gateway)]);
    }
}
