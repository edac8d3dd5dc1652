//! Ingress: served by a proxy of its own, or as a Tailscale Service on a ProxyGroup.

mod plan;
mod routes;
mod serve_config;
mod status;

pub use serve_config::would_stop;

use tailkeeper_api::{Ingress, IngressMode};
use tailkeeper_engine::{Cached, Object};

use crate::base::labels::FINALIZER;
use crate::base::{Settings, Subject};
use crate::cache::{Body, Crd, Descriptor, Devices, Exposer, Listing, Ownership, StatusOwner, as_resource};
use crate::controller::Controller;
use crate::converge::{self, Parent};
use crate::tailscale_service;

const GROUP_INGRESS_FINALIZER: &str = "tailscale.com/ingress-pg-finalizer";

const DESCRIPTOR: Descriptor = Descriptor {
    kind: Ingress::KIND,
    crd: Crd::BuiltIn,
    decode: Ingress::decode,
    resource: as_resource::<Ingress>,
    ownership: Ownership { may_be_ours, is_ours: |_, _| true },
    parent_of: |_, meta| Subject::labelled(meta, Ingress::KIND, plan::PARENT_TYPE, Some(plan::METRICS_TYPE)),
    index: |_, _| {},
    finalizers: &[FINALIZER, GROUP_INGRESS_FINALIZER],
    status: StatusOwner::Shared,
    listing: Listing::Always("ing"),
    devices: Some(Devices::proxies(tailscale_service::annotated_tags)),
    exposer: Some(Exposer {
        finalizer: GROUP_INGRESS_FINALIZER,
        group: tailscale_service::annotated_group,
        tags: tailscale_service::annotated_tags,
        listeners: routes::on_group,
        listeners_while_held: |_, object, name, domain| Some(routes::while_held(&*object.body()?, &name.under(domain))),
        has_routes: false,
        replacement_problem: |view, object| Ingress::desired_state(view, &Cached::of(object)?).err(),
    }),
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<Ingress>,
    close: |view, object| Cached::of(object).map(|it| serve_config::close(view, &it)).unwrap_or_default(),
    tasks: &[],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};

fn may_be_ours(object: &Object, settings: &Settings) -> bool {
    object.body::<Ingress>().is_some_and(|ingress| ingress.mode(&settings.ingress_class) != IngressMode::NotOurs)
}
