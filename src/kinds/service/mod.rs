//! Service: exposed to the tailnet or leading to it, through a proxy of its own or a ProxyGroup.

pub mod egress;
mod external_name;
mod plan;
mod status;

use std::sync::Arc;

use tailkeeper_api::{Service, ServiceMode};
use tailkeeper_rules::Resource;

use crate::model::exposure::listener::Listener;
use crate::model::labels::{FINALIZER, GROUP_SERVICE_FINALIZER};
use crate::model::{
    Body, Cached, Crd, Descriptor, Devices, Exposer, Index, Listing, Object, Ownership, Settings, StatusOwner, Subject,
    converge,
};

pub const DESCRIPTOR: Descriptor = Descriptor {
    kind: Service::KIND,
    crd: Crd::BuiltIn,
    decode: Service::decode,
    resource: |object| object.body().map(Resource::Service),
    ownership: Ownership::Some {
        may_be_ours: |object, settings| selected(object, settings).is_some(),
        is_ours: |_, _| true,
    },
    parent_of: |kind, meta| {
        egress::slices::owning(kind, meta)
            .or_else(|| Subject::labelled(meta, Service::KIND, "svc", Some("ingress_service")))
    },
    index,
    finalizers: &[FINALIZER, GROUP_SERVICE_FINALIZER],
    child_finalizers: &[],
    plan: converge::plan::<Service>,
    tasks: &[egress::config::TASK, egress::slices::TASK, egress::gate::TASK],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
    status: StatusOwner::Shared,
    listing: Listing::Always("svc"),
    devices: Some(Devices::PROXIES),
    exposer: Some(Exposer {
        finalizer: GROUP_SERVICE_FINALIZER,
        group: |object| object.meta.annotation(tailkeeper_api::annotations::PROXY_GROUP),
        tags: |object| {
            object
                .body::<Service>()
                .and_then(|it| Some(it.metadata.tags()?.into_iter().map(Into::into).collect()))
                .unwrap_or_default()
        },
        listeners: |_, object, _| Ok(Vec::from_iter(object.body().map(Listener::AllPorts))),
        replacement: plan::replacement,
    }),
};

fn selected(object: &Object, settings: &Settings) -> Option<Arc<Service>> {
    object.body::<Service>().filter(|service| service.mode(settings.default_load_balancer) != ServiceMode::NotOurs)
}

fn index(object: &mut Object, settings: &Settings) {
    object.add_to(egress::EgressIndex::of(object));
    object
        .add_to(selected(object, settings).and_then(|it| Some(Index::GroupMembers(it.metadata.proxy_group()?.into()))));
    let Some(service) = object.body::<Service>() else { return };
    let node_ports = service.spec.ports.iter().map(|port| port.node_port).chain([service.spec.health_check_node_port]);
    object.add_to(node_ports.filter(|port| *port != 0).map(Index::NodePort));
}
