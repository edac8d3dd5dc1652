//! ProxyGroup: a StatefulSet of proxies, with its Secrets, RBAC and shared config.

mod acme;
mod api_server;
mod authorities;
mod copies;
mod gate;
mod held_certificates;
mod next_pod;
mod plan;
mod renewal;
mod replica;
mod resolved;
pub mod rollout;
mod scaling;
mod serving;
mod status;
mod template;

use std::sync::Arc;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Kind, Meta, Object};

use crate::apply::Step;
use crate::base::labels::FINALIZER;
use crate::base::{Listener, Problem, Subject};
use crate::cache::{Body, Crd, Descriptor, Devices, Exposer, Listing, Ownership, StatusOwner, View, as_resource};
use crate::controller::Controller;
use crate::converge;
use crate::status::Report;
use crate::tailscale_service::group_config::GroupConfig;

const API_SERVER_FINALIZER: &str = "tailscale.com/kube-apiserver-finalizer";
const ACME_FINALIZER: &str = "tailscale.com/acme-account-protection";

/// The parent's type in the labels of a group's children.
const PARENT_TYPE: &str = "proxygroup";
/// The proxy's type in the labels of a group's metrics.
const METRICS_TYPE: &str = "proxygroup";

const DESCRIPTOR: Descriptor = Descriptor {
    kind: ProxyGroup::KIND,
    crd: Crd::Required,
    decode: ProxyGroup::decode,
    resource: as_resource::<ProxyGroup>,
    ownership: Ownership::ALL,
    parent_of,
    index: renewal::index_certificate_secret,
    finalizers: &[FINALIZER, API_SERVER_FINALIZER, ACME_FINALIZER],
    status: StatusOwner::Operator,
    listing: Listing::Always("pg"),
    devices: Some(Devices { tailnet, ..Devices::proxies(tags) }),
    // A kube-apiserver group serves a Tailscale Service of its own.
    exposer: Some(Exposer {
        finalizer: API_SERVER_FINALIZER,
        group: own_name,
        tags,
        listeners: api_server_listeners,
        listeners_while_on_hold: |_, _, _, _| None,
        has_routes: false,
        problem_in_new_mode: |_, _| None,
    }),
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<ProxyGroup>,
    close,
    tasks: &[gate::TASK, rollout::TASK, renewal::TASK],
    report,
};

fn parent_of(_child_kind: Kind, child: &Meta) -> Option<Subject> {
    Subject::labelled(child, ProxyGroup::KIND, PARENT_TYPE, Some(METRICS_TYPE))
}

fn tailnet(group: &Object) -> Option<String> {
    group.body::<ProxyGroup>()?.spec.tailnet.clone()
}

fn tags(group: &Object) -> Option<Vec<String>> {
    Some(group.body::<ProxyGroup>()?.spec.tags.clone())
}

fn own_name(group: &Object) -> Option<&str> {
    Some(&group.meta.name)
}

fn api_server_listeners(_: &View, _group: &Object, _tailnet_domain: Option<&str>) -> Result<Vec<Listener>, Problem> {
    Ok(vec![Listener::ApiServer])
}

fn close(view: &View, object: &Arc<Object>) -> Vec<Step> {
    let Some(group) = Cached::of(object) else { return Vec::new() };
    let mut steps = plan::isolate_running_pods(view, &group);
    if let Some(edit) = GroupConfig::close(view, &group) {
        steps.push(edit);
    }
    steps
}

fn report(view: &View, object: &Arc<Object>) -> Option<Report> {
    let group = Cached::of(object)?;
    Some(status::report(view, &group))
}
