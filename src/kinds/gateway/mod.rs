//! The Gateway API. A Gateway is a Tailscale Service on a ProxyGroup, and its routes are that one's serve config.

mod attachments;
mod class;
mod plan;
mod route;
mod route_status;
mod status;
mod table;

use std::collections::BTreeSet;

use tailkeeper_api::gateway::{BackendTlsPolicy, Gateway, ReferenceGrant};
use tailkeeper_engine::{Cached, Name, Object};
use tailkeeper_rules::Lookup;
use tailkeeper_rules::gateway::Refusal;

use crate::base::Condition;
use crate::cache::{
    Body, Crd, Descriptor, Exposer, Index, Listing, ObjectExt, Ownership, StatusOwner, View, as_resource,
};
use crate::controller::Controller;
use crate::converge::{self, Parent};
use crate::tailscale_service;
pub use class::CLASS;
pub use route::{GRPC_ROUTE, HTTP_ROUTE, TCP_ROUTE, TLS_ROUTE, UDP_ROUTE};

const GATEWAY_FINALIZER: &str = "tailkeeper.dev/gateway-finalizer";

const DESCRIPTOR: Descriptor = Descriptor {
    kind: Gateway::KIND,
    crd: Crd::Optional,
    decode: Gateway::decode,
    resource: as_resource::<Gateway>,
    ownership: Ownership { may_be_ours: |object, _| object.decoded.is_ok(), is_ours },
    parent_of: |_, _| None,
    index: |_, _| {},
    finalizers: &[GATEWAY_FINALIZER],
    status: StatusOwner::Shared,
    listing: Listing::Always("gtw"),
    devices: None,
    exposer: Some(Exposer {
        finalizer: GATEWAY_FINALIZER,
        group: tailscale_service::annotated_group,
        tags: tailscale_service::annotated_tags,
        listeners: plan::listeners,
        listeners_while_held: plan::listeners_while_held,
        has_routes: true,
        replacement_problem: |view, object| {
            if !object.is_ours(view) {
                return None;
            }
            Gateway::desired_state(view, &Cached::of(object)?).err()
        },
    }),
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<Gateway>,
    close: |_, _| Vec::new(),
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};

pub const REFERENCE_GRANT: Descriptor = Descriptor {
    kind: ReferenceGrant::KIND,
    crd: Crd::Optional,
    decode: ReferenceGrant::decode,
    resource: |_| None,
    ownership: Ownership { may_be_ours: |_, _| false, is_ours: |_, _| false },
    parent_of: |_, _| None,
    index: |object, _| {
        object.add_to((object.kind == ReferenceGrant::KIND).then(|| Index::Grants(object.meta.namespace.to_string())))
    },
    finalizers: &[],
    status: StatusOwner::Others,
    listing: Listing::Never,
    devices: None,
    exposer: None,
};

pub const BACKEND_TLS_POLICY: Descriptor = Descriptor {
    kind: BackendTlsPolicy::KIND,
    decode: BackendTlsPolicy::decode,
    index: |object, _| {
        let Some(policy) = object.body::<BackendTlsPolicy>() else { return };
        let services = BTreeSet::from_iter(policy.services().map(|name| Name::new(&object.meta.namespace, name)));
        object.add_to(services.into_iter().map(Index::TlsPolicies));
    },
    ..REFERENCE_GRANT
};

/// The finalizer stands in for a record that was lost along with the class.
fn is_ours(view: &View, object: &Object) -> bool {
    object.body::<Gateway>().is_some_and(|gateway| {
        tailkeeper_rules::gateway::is_ours(&gateway, view)
            || (object.has_our_finalizer() && view.gateway_class(&gateway.spec.gateway_class_name).is_none())
    })
}

/// A condition that holds unless there is a refusal.
fn condition(name: &str, refusal: Option<&Refusal>) -> Condition {
    refusal.map_or(Condition::met(name, name), |refusal| Condition::new(name, false, refusal.reason, refusal))
}
