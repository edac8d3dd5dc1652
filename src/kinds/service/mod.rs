//! Service: exposed to the tailnet or leading to it, through a proxy of its own or a ProxyGroup.

mod plan;
mod role;
mod status;

use tailkeeper_api::{ProxyGroup, Service, ServiceMode};
use tailkeeper_engine::{Cached, Object};

use super::egress;
use crate::base::labels::FINALIZER;
use crate::base::{Listener, Settings, Subject, TailnetName};
use crate::cache::{
    Body, Crd, Descriptor, Devices, Exposer, Index, Listing, Ownership, StatusOwner, View, as_resource,
};
use crate::controller::Controller;
use crate::records::{devices, faults};
use crate::{converge, tailscale_service};

pub const GROUP_SERVICE_FINALIZER: &str = "tailscale.com/service-pg-finalizer";

const DESCRIPTOR: Descriptor = Descriptor {
    kind: Service::KIND,
    crd: Crd::BuiltIn,
    decode: Service::decode,
    resource: as_resource::<Service>,
    ownership: Ownership { may_be_ours, is_ours: |_, _| true },
    parent_of: |kind, meta| {
        egress::slices::owning(kind, meta)
            .or_else(|| Subject::labelled(meta, Service::KIND, role::PARENT_TYPE, Some(role::METRICS_TYPE)))
    },
    index,
    finalizers: &[FINALIZER, GROUP_SERVICE_FINALIZER],
    status: StatusOwner::Shared,
    listing: Listing::Always("svc"),
    devices: Some(Devices { egress_target, ..Devices::proxies(tailscale_service::annotated_tags) }),
    exposer: Some(Exposer {
        finalizer: GROUP_SERVICE_FINALIZER,
        group: tailscale_service::annotated_group,
        tags: tailscale_service::annotated_tags,
        listeners: |_, object, _| Ok(Vec::from_iter(object.body().map(Listener::AllPorts))),
        listeners_while_held: |_, object, _, _| Some(vec![Listener::AllPorts(object.body()?)]),
        has_routes: false,
        replacement_problem: |view, object| plan::replacement(view, object)?.err(),
    }),
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<Service>,
    close: |view, object| Vec::from_iter(plan::stop_stale_proxy(view, object)),
    tasks: &[egress::config::TASK, egress::slices::TASK, egress::gate::TASK, egress::lookup::TASK],
    report: |view, object| Some(status::report(view, &Cached::of(object)?)),
};

fn may_be_ours(object: &Object, settings: &Settings) -> bool {
    object.body::<Service>().is_some_and(|service| service.mode(settings.default_load_balancer) != ServiceMode::NotOurs)
}

fn index(object: &mut Object, _: &Settings) {
    object.add_to(egress::EgressIndex::of(object));
    let Some(service) = object.body::<Service>() else { return };
    let node_ports = service.spec.ports.iter().map(|port| port.node_port).chain([service.spec.health_check_node_port]);
    object.add_to(node_ports.filter(|port| *port != 0).map(Index::NodePort));
}

fn egress_target(view: &View, object: &Object) -> Option<(TailnetName, String)> {
    match object.body::<Service>()?.mode(view.settings.default_load_balancer) {
        ServiceMode::Egress(target) => Some((TailnetName::OWN, faults::target_key(target))),
        ServiceMode::GroupEgress { group, target } => {
            let group = view.spec::<ProxyGroup>(group)?;
            Some((devices::tailnet_of(&group.object), faults::target_key(target)))
        }
        _ => None,
    }
}
