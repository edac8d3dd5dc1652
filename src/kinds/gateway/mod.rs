//! The Gateway API. A Gateway is a Tailscale Service on a ProxyGroup, and its routes are that one's serve config.

mod attachments;
mod class;
mod conditions;
mod listener_status;
mod plan;
mod policies;
mod route;
mod route_index;
mod route_rules;
mod route_status;
mod status;
mod superseded;
mod table;

use std::sync::Arc;

use tailkeeper_api::gateway::Gateway;
use tailkeeper_engine::{Cached, Object};
use tailkeeper_rules::Lookup;

use crate::base::{Problem, Settings};
use crate::cache::{Body, Crd, Descriptor, Exposer, Listing, ObjectExt, Ownership, StatusOwner, View, as_resource};
use crate::controller::Controller;
use crate::converge::{self, Parent};
use crate::status::Report;
use crate::tailscale_service;
pub use class::CLASS;
pub use policies::{BACKEND_TLS_POLICY, REFERENCE_GRANT};
pub use route::{GRPC_ROUTE, HTTP_ROUTE, TCP_ROUTE, TLS_ROUTE, UDP_ROUTE};

const GATEWAY_FINALIZER: &str = "tailkeeper.dev/gateway-finalizer";

const DESCRIPTOR: Descriptor = Descriptor {
    kind: Gateway::KIND,
    crd: Crd::Optional,
    decode: Gateway::decode,
    resource: as_resource::<Gateway>,
    ownership: Ownership { may_be_ours, is_ours },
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
        replacement_problem,
    }),
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<Gateway>,
    close: |_, _| Vec::new(),
    tasks: &[],
    report,
};

/// Only its class tells whose a Gateway is, so any that can be read may be ours.
fn may_be_ours(object: &Object, _: &Settings) -> bool {
    object.decoded.is_ok()
}

fn is_ours(view: &View, object: &Object) -> bool {
    let Some(gateway) = object.body::<Gateway>() else { return false };
    if tailkeeper_rules::gateway::is_ours(&gateway, view) {
        return true;
    }
    // The finalizer stands in for a record that was lost along with the class.
    object.has_our_finalizer() && view.gateway_class(&gateway.spec.gateway_class_name).is_none()
}

fn replacement_problem(view: &View, object: &Arc<Object>) -> Option<Problem> {
    if !object.is_ours(view) {
        return None;
    }
    let gateway = Cached::of(object)?;
    Gateway::desired_state(view, &gateway).err()
}

fn report(view: &View, object: &Arc<Object>) -> Option<Report> {
    let gateway = Cached::of(object)?;
    Some(status::report(view, &gateway))
}
