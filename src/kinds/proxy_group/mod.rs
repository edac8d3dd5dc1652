//! ProxyGroup: a StatefulSet of proxies, with its Secrets, RBAC and shared config.

mod acme;
mod api_server;
mod plan;
mod renewal;
pub mod rollout;
mod status;
mod template;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Object};

use crate::base::labels::FINALIZER;
use crate::base::{Listener, Subject};
use crate::cache::{Body, Crd, Descriptor, Devices, Exposer, Listing, Ownership, StatusOwner, as_resource};
use crate::controller::Controller;
use crate::converge;
use crate::tailscale_service::group_config::GroupConfig;

const API_SERVER_FINALIZER: &str = "tailscale.com/kube-apiserver-finalizer";
const ACME_FINALIZER: &str = "tailscale.com/acme-account-protection";

const DESCRIPTOR: Descriptor = Descriptor {
    kind: ProxyGroup::KIND,
    crd: Crd::Required,
    decode: ProxyGroup::decode,
    resource: as_resource::<ProxyGroup>,
    ownership: Ownership::ALL,
    parent_of: |_, meta| Subject::labelled(meta, ProxyGroup::KIND, "proxygroup", Some("proxygroup")),
    index: renewal::index,
    finalizers: &[FINALIZER, API_SERVER_FINALIZER, ACME_FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::Always("pg"),
    devices: Some(Devices {
        tailnet: |object| object.body::<ProxyGroup>()?.spec.tailnet.clone(),
        ..Devices::proxies(tags)
    }),
    exposer: Some(Exposer {
        finalizer: API_SERVER_FINALIZER,
        group: |group| Some(&group.meta.name),
        tags,
        listeners: |_, _, _| Ok(vec![Listener::ApiServer]),
        listeners_while_held: |_, _, _, _| None,
        has_routes: false,
        replacement_problem: |_, _| None,
    }),
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<ProxyGroup>,
    close: |view, object| Vec::from_iter(Cached::of(object).and_then(|it| GroupConfig::close(view, &it))),
    tasks: &[rollout::TASK, renewal::TASK],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};

fn tags(group: &Object) -> Option<Vec<String>> {
    Some(group.body::<ProxyGroup>()?.spec.tags.clone())
}
