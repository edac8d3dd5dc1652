//! A Service gets what its mode calls for. What an earlier mode left behind is pruned like any surplus child.

use std::sync::Arc;

use tailkeeper_api::{Service, ServiceMode, ServiceType, Target};
use tailkeeper_engine::{Cached, Kind, Object};

use super::role;
use crate::apply::{Plan, Step};
use crate::base::labels::FINALIZER;
use crate::base::{Cause, Problem, problem};
use crate::cache::{Index, ObjectExt, View};
use crate::converge::{DesiredState, Parent};
use crate::kinds::egress::{self, external_name};
use crate::policy::{admit, selection};
use crate::records::stored::has_our_address;
use crate::standalone::{StandaloneProxy, identity};
use crate::tailscale_service;
use crate::workload::pod;

impl Parent for Service {
    fn desired_state(view: &View, service: &Cached<Self>) -> Result<DesiredState, Problem> {
        match service.mode(view.settings.default_load_balancer) {
            ServiceMode::NotOurs => Ok(DesiredState::default()),
            ServiceMode::Unserved => admit(view, &service.object).map(|()| DesiredState::default()),
            ServiceMode::ExposeIp | ServiceMode::ExposeName | ServiceMode::Egress(_) => standalone(view, service),
            ServiceMode::GroupIngress { .. } => tailscale_service::desired_state(view, &service.object),
            ServiceMode::GroupEgress { .. } => egress::front::desired_state(view, service),
        }
    }

    fn urgent_edits(view: &View, service: &Cached<Self>, is_blocked: bool) -> Plan {
        let mut plan = Plan::of(external_name::restore(view, service));
        if is_blocked {
            plan.add(stop_stale_proxy(view, &service.object));
        }
        plan.absorb(tailscale_service::look_ahead(view, &service.object));
        plan
    }

    fn still_needs(view: &View, service: &Object, finalizer: &str) -> bool {
        let is_redirected = || !service.is_ours(view) && external_name::has_record(service);
        tailscale_service::guards(view, service, finalizer)
            || (finalizer == FINALIZER && egress::front::has_leftovers(view, service))
            || (!service.meta.is_deleting() && (is_redirected() || has_stale_address(view, service)))
    }
}

/// Stops a proxy that forwards to a cluster IP which its Service has given up, as another Service may get that address.
pub fn stop_stale_proxy(view: &View, service: &Object) -> Option<Step> {
    let children = view.members(&Index::Children(service.subject()));
    let workload = children.iter().find(|child| child.kind == Kind::STATEFUL_SET && !child.meta.is_deleting())?;
    let template = workload.field(&["spec", "template"]);
    let target = pod::main_variable(&template, "TS_DEST_IP")?["value"].as_str()?;
    (service.body::<Service>()?.spec.cluster_ip != target).then(|| Step::Delete(workload.clone()))
}

/// Whether it has an address of ours, and no longer asks for one.
pub fn has_stale_address(view: &View, service: &Object) -> bool {
    service.body::<Service>().is_some_and(|body| !body.is_load_balancer(view.settings.default_load_balancer))
        && has_our_address(service)
        && selection::lost(view, service).is_none()
}

pub fn replacement(view: &View, service: &Arc<Object>) -> Option<Result<DesiredState, Problem>> {
    // Without a cluster IP, the rule that it has would lead to whoever gets that address next.
    let service = Cached::<Service>::of(service).filter(|service| service.spec.type_ != ServiceType::ExternalName)?;
    service.is_exposed(view.settings.default_load_balancer).then(|| Service::desired_state(view, &service))
}

pub fn resolve(view: &View, service: &Cached<Service>) -> Result<StandaloneProxy, Problem> {
    let role = match service.mode(view.settings.default_load_balancer) {
        ServiceMode::Egress(Target::Ip(ip)) => role::egress_to_ip(ip),
        ServiceMode::Egress(Target::Fqdn(name)) => role::egress_to_name(name),
        ServiceMode::ExposeName => role::expose_name(exposed_name(view, service)?),
        _ => role::expose_ip(service.spec.cluster_ip.to_string()),
    };
    StandaloneProxy::annotated(view, &service.object, &service.metadata, role)
}

/// A former egress Service still names its own proxy, which would then forward to itself.
fn exposed_name(view: &View, service: &Cached<Service>) -> Result<String, Problem> {
    if external_name::has_record(&service.object) {
        return Err(problem!(Progressing, "restoring spec.externalName"));
    }
    if external_name::leads_to(view, service, &identity::name(view, &service.object)) {
        let message = "spec.externalName: names this Service's own proxy; set it to the name to expose";
        return Err(Problem::new(Cause::Invalid, message));
    }
    Ok(service.spec.external_name.clone())
}

fn standalone(view: &View, service: &Cached<Service>) -> Result<DesiredState, Problem> {
    let proxy = resolve(view, service)?;
    let is_egress = matches!(service.mode(view.settings.default_load_balancer), ServiceMode::Egress(_));
    // Clients keep what they have until there is a proxy to send them to.
    let is_due = is_egress && view.object(Kind::STATEFUL_SET, &view.local_name(&proxy.name)).is_some();
    let redirect = is_due.then(|| external_name::redirect(view, service, &proxy.name)).flatten();
    let replica = proxy.replica(0, proxy.config(service.hostname()));
    let policy = egress::network_policy::of_proxy(view, &service.object, &proxy.child_meta, &proxy.name);
    let mut desired_state = proxy.desired_state(view, vec![replica]);
    desired_state.children.splice(..0, policy.filter(|_| is_egress));
    desired_state.extra.add(redirect);
    Ok(desired_state)
}
