//! A Service gets what its mode calls for. What an earlier mode left behind is pruned like any surplus child.

use std::sync::Arc;

use tailkeeper_api::{Service, ServiceMode, ServiceType, Target};
use tailkeeper_engine::{Cached, ChildMeta, Kind, Object};
use tailkeeper_tailscale::proxy::serve::Site;
use tailkeeper_tailscale::proxy::to_json;

use super::{role, serve_config};
use crate::apply::{Plan, Step};
use crate::base::labels::{self, FINALIZER};
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::base::{Cause, Problem, problem};
use crate::cache::{Index, ObjectExt, View};
use crate::converge::{DesiredState, Parent};
use crate::kinds::egress::{self, external_name, network_policy};
use crate::policy::{admit, selection, tenancy};
use crate::records::stored::has_our_address;
use crate::standalone::{self, StandaloneProxy, Traffic, identity};
use crate::tailscale_service;
use crate::workload::pod;

impl Parent for Service {
    fn desired_state(view: &View, service: &Cached<Self>) -> Result<DesiredState, Problem> {
        match service.mode(view.settings.default_load_balancer) {
            ServiceMode::NotOurs => Ok(DesiredState::default()),
            ServiceMode::Unserved => {
                admit(view, &service.object)?;
                Ok(DesiredState::default())
            }
            ServiceMode::ExposeIp | ServiceMode::ExposeName => standalone_ingress(view, service),
            ServiceMode::Egress(_) => standalone_egress(view, service),
            ServiceMode::GroupIngress { .. } => tailscale_service::desired_state(view, &service.object),
            ServiceMode::GroupEgress { .. } => egress::front::desired_state(view, service),
        }
    }

    fn urgent_edits(view: &View, service: &Cached<Self>, is_blocked: bool) -> Plan {
        let mut plan = Plan::of(external_name::restore(view, service));
        if is_blocked {
            plan.add(stop_stale_proxy(view, &service.object));
            plan.add(isolate_running_proxy(view, &service.object));
            plan.add(serve_config::close(view, service));
        }
        plan.absorb(tailscale_service::plan_precheck(view, &service.object));
        plan
    }

    fn still_needs(view: &View, service: &Object, finalizer: &str) -> bool {
        if tailscale_service::finalizer_guards_name(view, service, finalizer) {
            return true;
        }
        if finalizer == FINALIZER && egress::front::has_leftovers(view, service) {
            return true;
        }
        if service.meta.is_deleting() {
            return false;
        }

        // A Service that stays must first get its own spec and status back.
        let is_still_redirected = !service.is_ours(view) && external_name::has_record(service);
        is_still_redirected || has_stale_address(view, service)
    }
}

fn standalone_ingress(view: &View, service: &Cached<Service>) -> Result<DesiredState, Problem> {
    let proxy = resolve(view, service)?;
    Ok(one_replica(view, service, proxy))
}

fn standalone_egress(view: &View, service: &Cached<Service>) -> Result<DesiredState, Problem> {
    let proxy = resolve(view, service)?;
    let name = proxy.name.clone();
    let policy = network_policy::of_proxy(view, &service.object, &proxy.child_meta, &name);

    let mut desired_state = one_replica(view, service, proxy);
    if let Some(policy) = policy {
        // First, so that the proxy never runs without it.
        desired_state.children.insert(0, policy);
    }
    // Clients keep what they have until there is a proxy to send them to.
    if view.object(Kind::STATEFUL_SET, &view.local_name(&name)).is_some() {
        desired_state.extra.add(external_name::redirect(view, service, &name));
    }
    Ok(desired_state)
}

fn one_replica(view: &View, service: &Cached<Service>, proxy: StandaloneProxy) -> DesiredState {
    let mut replica = proxy.replica(0, proxy.config(service.hostname()));
    if proxy.role.has_serve_config() {
        let site = if proxy.role.is_userspace() { serve_config::wanted(view, service) } else { Site::default() };
        let serve_file = to_json(&site);
        replica.key_secret = replica.key_secret.files([(STANDALONE_SERVE_FILE, serve_file)]);
    }
    proxy.desired_state(view, vec![replica])
}

/// Fails with the first thing that keeps the Service from getting a proxy of its own.
pub fn check_standalone(view: &View, service: &Cached<Service>) -> Result<(), Problem> {
    resolve(view, service)?;
    Ok(())
}

fn resolve(view: &View, service: &Cached<Service>) -> Result<StandaloneProxy, Problem> {
    let mut role = match service.mode(view.settings.default_load_balancer) {
        ServiceMode::Egress(Target::Ip(ip)) => role::egress_to_ip(ip),
        ServiceMode::Egress(Target::Fqdn(name)) => role::egress_to_name(name),
        ServiceMode::ExposeName => role::expose_name(exposed_name(view, service)?),
        _ if service.metadata.asks_for_userspace() => role::expose_in_userspace(),
        _ => role::expose_ip(service.spec.cluster_ip.to_string()),
    };
    if let Traffic::Forwards(target) = &mut role.traffic {
        target.had_serve_config = serve_config::is_stored(view, service);
    }
    StandaloneProxy::annotated(view, &service.object, &service.metadata, role)
}

/// The `externalName` to expose. A former egress Service still names its own proxy, which would forward to itself.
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

/// Keeps up the NetworkPolicy of the egress proxy that a refused or held Service still has, whatever it asks for now.
pub fn isolate_running_proxy(view: &View, service: &Object) -> Vec<Step> {
    let Some(workload) = running_workload(view, service) else { return Vec::new() };
    // A revoked Service's children are being deleted.
    if !role::is_egress(workload) || tenancy::revocation(view, service).is_some() {
        return Vec::new();
    }

    let mut labels = labels::children_of(role::PARENT_TYPE, &service.meta.name);
    labels.insert(labels::PARENT_NAMESPACE.into(), service.meta.namespace.to_string());
    let policy = network_policy::of_proxy(view, service, &ChildMeta::labelled(labels), &workload.meta.name);
    network_policy::keep_current(view, service, policy)
}

fn running_workload<'a>(view: &View<'a>, service: &Object) -> Option<&'a Arc<Object>> {
    let children = view.members(&Index::Children(service.subject()));
    children.iter().find(|child| child.kind == Kind::STATEFUL_SET && !child.meta.is_deleting())
}

/// Stops a proxy that forwards to a cluster IP which its Service has given up, as another Service may get that address.
pub fn stop_stale_proxy(view: &View, service: &Object) -> Option<Step> {
    let workload = running_workload(view, service)?;
    let template = workload.field(&["spec", "template"]);
    let destination = pod::main_variable(&template, "TS_DEST_IP")?["value"].as_str()?;

    if service.body::<Service>()?.spec.cluster_ip == destination {
        return None;
    }
    Some(Step::Delete(workload.clone()))
}

/// Whether the Service's status has a load balancer address of ours, which it no longer asks for.
pub fn has_stale_address(view: &View, service: &Object) -> bool {
    let Some(body) = service.body::<Service>() else { return false };
    !body.is_load_balancer(view.settings.default_load_balancer)
        && has_our_address(service)
        && selection::deselected_by_setting(view, service).is_none()
}

/// For a Service that has left its ingress group and still asks to be exposed: why it cannot be yet.
pub fn problem_in_new_mode(view: &View, object: &Arc<Object>) -> Option<Problem> {
    let service = Cached::<Service>::of(object)?;
    // Without a cluster IP, the group's rule for it would lead to whoever gets that address next, so it must not wait.
    if service.spec.type_ == ServiceType::ExternalName {
        return None;
    }
    if !service.is_exposed(view.settings.default_load_balancer) {
        return None;
    }
    standalone::status::not_ready_to_take_over(view, object).or_else(|| Service::desired_state(view, &service).err())
}
