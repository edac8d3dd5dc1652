//! Ingress: served by a proxy of its own, or as a Tailscale Service on a ProxyGroup.

mod plan;
mod routes;
mod serve_config;
mod standalone_status;
mod status;

use std::sync::Arc;

use tailkeeper_api::{Ingress, IngressMode};
use tailkeeper_engine::{Cached, Kind, Meta, Object};

use crate::apply::Step;
use crate::base::labels::FINALIZER;
use crate::base::{Listener, Problem, ServiceName, Settings, Subject};
use crate::cache::{Body, Crd, Descriptor, Devices, Exposer, Listing, Ownership, StatusOwner, View, as_resource};
use crate::controller::Controller;
use crate::converge::{self, Parent};
use crate::status::Report;
use crate::{standalone, tailscale_service};
pub use serve_config::would_stop;

const GROUP_INGRESS_FINALIZER: &str = "tailscale.com/ingress-pg-finalizer";

const DESCRIPTOR: Descriptor = Descriptor {
    kind: Ingress::KIND,
    crd: Crd::BuiltIn,
    decode: Ingress::decode,
    resource: as_resource::<Ingress>,
    ownership: Ownership { may_be_ours, is_ours: |_, _| true },
    parent_of,
    index: |_, _| {},
    finalizers: &[FINALIZER, GROUP_INGRESS_FINALIZER],
    status: StatusOwner::Shared,
    listing: Listing::Always("ing"),
    devices: Some(Devices::proxies(tailscale_service::annotated_tags)),
    exposer: Some(Exposer {
        finalizer: GROUP_INGRESS_FINALIZER,
        group: tailscale_service::annotated_group,
        tags: tailscale_service::annotated_tags,
        listeners: routes::listeners_on_group,
        listeners_while_on_hold,
        has_routes: false,
        problem_in_new_mode,
    }),
};

pub const CONTROLLER: Controller =
    Controller { descriptor: &DESCRIPTOR, plan: converge::plan::<Ingress>, close, tasks: &[], report };

fn may_be_ours(object: &Object, settings: &Settings) -> bool {
    object.body::<Ingress>().is_some_and(|ingress| ingress.mode(&settings.ingress_class) != IngressMode::NotOurs)
}

fn parent_of(_child_kind: Kind, child: &Meta) -> Option<Subject> {
    Subject::labelled(child, Ingress::KIND, plan::PARENT_TYPE, Some(plan::METRICS_TYPE))
}

fn listeners_while_on_hold(
    _: &View,
    object: &Object,
    name: &ServiceName,
    tailnet_domain: &str,
) -> Option<Vec<Listener>> {
    let ingress = object.body::<Ingress>()?;
    Some(routes::listeners_while_on_hold(&ingress, &name.under(tailnet_domain)))
}

fn problem_in_new_mode(view: &View, object: &Arc<Object>) -> Option<Problem> {
    let ingress = Cached::of(object)?;
    standalone::status::not_ready_to_take_over(view, object).or_else(|| Ingress::desired_state(view, &ingress).err())
}

fn close(view: &View, object: &Arc<Object>) -> Vec<Step> {
    let Some(ingress) = Cached::of(object) else { return Vec::new() };
    serve_config::close(view, &ingress)
}

fn report(view: &View, object: &Arc<Object>) -> Option<Report> {
    let ingress = Cached::of(object)?;
    Some(status::report(view, &ingress))
}
