//! ProxyGroup: a StatefulSet of proxies, with its Secrets, RBAC and shared config.

mod acme;
mod api_server;
mod plan;
pub mod rollout;
mod status;
mod template;

use tailkeeper_api::ProxyGroup;

use crate::model::labels::{ACME_FINALIZER, API_SERVER_FINALIZER};
use crate::model::*;

custom_kind!(ProxyGroup, "ProxyGroup", "proxygroups", is_namespaced: false);

pub const DESCRIPTOR: Descriptor = Descriptor {
    kind: ProxyGroup::KIND,
    crd: Crd::Required,
    decode: ProxyGroup::decode,
    resource: as_resource::<ProxyGroup>,
    ownership: Ownership::ALL,
    parent_of: |_, meta| Subject::labelled(meta, ProxyGroup::KIND, "proxygroup", Some("proxygroup")),
    index: |_, _| {},
    finalizers: &[FINALIZER, API_SERVER_FINALIZER, ACME_FINALIZER],
    plan: converge::plan::<ProxyGroup>,
    tasks: &[rollout::TASK],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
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
        routed: None,
        replacement: |_, _| None,
    }),
};

fn tags(group: &Object) -> Option<Vec<String>> {
    Some(group.body::<ProxyGroup>()?.spec.tags.clone())
}
