//! The Gateway API. A Gateway is a Tailscale Service on a ProxyGroup, and its routes are that one's serve config.

mod actions;
mod attached_rule;
mod attachments;
mod class;
mod conditions;
mod guards;
mod listener_status;
mod paths;
mod plan;
mod policies;
mod route;
mod route_index;
mod route_rules;
mod route_status;
mod route_summary;
mod routing;
mod status;
mod superseded;
mod table;
mod tenancy;

use std::sync::Arc;

use tailkeeper_api::gateway::Gateway;
use tailkeeper_engine::{Cached, Object};

use crate::base::Problem;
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
    ownership: Ownership { may_be_ours: tenancy::may_be_ours, is_ours: tenancy::is_ours },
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
        listeners_while_on_hold: plan::listeners_while_on_hold,
        has_routes: true,
        problem_in_new_mode,
    }),
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<Gateway>,
    close: |_, _| Vec::new(),
    tasks: &[],
    report,
};

fn problem_in_new_mode(view: &View, object: &Arc<Object>) -> Option<Problem> {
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
