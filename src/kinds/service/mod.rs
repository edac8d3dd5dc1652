//! Service: exposed to the tailnet or leading to it, through a proxy of its own or a ProxyGroup.

mod plan;
mod role;
mod serve_config;
mod status;

use std::sync::Arc;

use tailkeeper_api::{ProxyGroup, Service, ServiceMode, TenantPolicy};
use tailkeeper_engine::{Cached, Kind, Meta, Object};

use super::egress::isolation::AllTenantPolicies;
use super::egress::{self, EgressIndex};
use crate::apply::Step;
use crate::base::labels::FINALIZER;
use crate::base::{Listener, Problem, ServiceName, Settings, Subject, TailnetName};
use crate::cache::{
    Body, Crd, Descriptor, Devices, EgressTarget, Exposer, Index, Listing, Ownership, StatusOwner, View, as_resource,
};
use crate::controller::Controller;
use crate::records::{devices, faults};
use crate::status::Report;
use crate::{converge, tailscale_service};

/// The finalizer of a Service that has a Tailscale Service on an ingress ProxyGroup.
pub const GROUP_SERVICE_FINALIZER: &str = "tailscale.com/service-pg-finalizer";

const DESCRIPTOR: Descriptor = Descriptor {
    kind: Service::KIND,
    crd: Crd::BuiltIn,
    decode: Service::decode,
    resource: as_resource::<Service>,
    ownership: Ownership { may_be_ours, is_ours: |_, _| true },
    parent_of,
    index,
    finalizers: &[FINALIZER, GROUP_SERVICE_FINALIZER],
    status: StatusOwner::Shared,
    listing: Listing::Always("svc"),
    devices: Some(Devices { egress_target, ..Devices::proxies(tailscale_service::annotated_tags) }),
    exposer: Some(Exposer {
        finalizer: GROUP_SERVICE_FINALIZER,
        group: tailscale_service::annotated_group,
        tags: tailscale_service::annotated_tags,
        listeners,
        listeners_while_on_hold,
        has_routes: false,
        problem_in_new_mode: plan::problem_in_new_mode,
    }),
};

pub const CONTROLLER: Controller = Controller {
    descriptor: &DESCRIPTOR,
    plan: converge::plan::<Service>,
    close,
    tasks: &[egress::config::TASK, egress::slices::TASK, egress::gate::TASK, egress::lookup::TASK],
    report,
};

fn may_be_ours(object: &Object, settings: &Settings) -> bool {
    let Some(service) = object.body::<Service>() else { return false };
    service.mode(settings.default_load_balancer) != ServiceMode::NotOurs
}

/// An egress EndpointSlice has the labels of a Service's child, but belongs to a task.
fn parent_of(kind: Kind, meta: &Meta) -> Option<Subject> {
    if let Some(task) = egress::slices::owning_task(kind, meta) {
        return Some(task);
    }
    Subject::labelled(meta, Service::KIND, role::PARENT_TYPE, Some(role::METRICS_TYPE))
}

fn index(object: &mut Object, _: &Settings) {
    if let Some(index) = EgressIndex::of(object) {
        object.add_to([index]);
    }
    if object.kind == TenantPolicy::KIND {
        object.add_to([AllTenantPolicies]);
    }

    let Some(service) = object.body::<Service>() else { return };
    let node_ports = service.spec.ports.iter().map(|port| port.node_port).chain([service.spec.health_check_node_port]);
    object.add_to(node_ports.filter(|port| *port != 0).map(Index::NodePort));
}

fn egress_target(view: &View, object: &Object) -> Option<EgressTarget> {
    match object.body::<Service>()?.mode(view.settings.default_load_balancer) {
        ServiceMode::Egress(target) => Some(EgressTarget {
            tailnet: TailnetName::OWN,
            name_or_address: faults::target_key(target),
            resolved: None,
        }),
        ServiceMode::GroupEgress { group, target } => Some(EgressTarget {
            tailnet: devices::tailnet_of(&view.spec::<ProxyGroup>(group)?.object),
            name_or_address: faults::target_key(target),
            resolved: egress::resolved_address(view, group, &object.name()),
        }),
        _ => None,
    }
}

/// A Service on an ingress group has one listener, for all of its ports.
fn listeners(_: &View, object: &Object, _domain: Option<&str>) -> Result<Vec<Listener>, Problem> {
    match object.body::<Service>() {
        Some(service) => Ok(vec![Listener::AllPorts(service)]),
        None => Ok(Vec::new()),
    }
}

fn listeners_while_on_hold(_: &View, object: &Object, _: &ServiceName, _domain: &str) -> Option<Vec<Listener>> {
    let service = object.body::<Service>()?;
    Some(vec![Listener::AllPorts(service)])
}

fn close(view: &View, service: &Arc<Object>) -> Vec<Step> {
    let mut steps = plan::isolate_running_proxy(view, service);
    if let Some(step) = plan::stop_stale_proxy(view, service) {
        steps.push(step);
    }
    if let Some(service) = Cached::of(service) {
        steps.extend(serve_config::close(view, &service));
    }
    steps
}

fn report(view: &View, object: &Arc<Object>) -> Option<Report> {
    let service = Cached::of(object)?;
    Some(status::report(view, &service))
}
