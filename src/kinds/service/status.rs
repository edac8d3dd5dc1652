//! The status of a Service: its mode's conditions, and none that an earlier mode left.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::LoadBalancerIngress;
use tailkeeper_api::{Service, ServiceMode, Target};
use tailkeeper_engine::Cached;

use super::plan::{check_standalone, has_stale_address};
use crate::base::{Cause, Condition, Listener, Problem, TailnetName, problem};
use crate::cache::View;
use crate::kinds::dns_config;
use crate::kinds::egress::status::{EGRESS_CONFIGURED, EGRESS_READY, EGRESS_VALID, finish};
use crate::kinds::egress::{self, external_name, target_family};
use crate::policy::admit;
use crate::records::stored;
use crate::standalone;
use crate::standalone::status::Readiness;
use crate::status::{OfficialCondition, Provisioning, Replica, Replicas, Report, load_balancer, tailnet_faults};
use crate::tailscale_service::state::ExposureState;
use crate::tailscale_service::{backends, has_own_proxy, site};

// Condition types.
const PROXY_READY: &str = "TailscaleProxyReady";
const INGRESS_VALID: &str = "TailscaleIngressSvcValid";
const INGRESS_CONFIGURED: &str = "TailscaleIngressSvcConfigured";

// The condition types of each mode.
const STANDALONE: &[&str] = &[PROXY_READY];
const GROUP_INGRESS: &[&str] = &[INGRESS_VALID, INGRESS_CONFIGURED];
const GROUP_EGRESS: &[&str] = &[EGRESS_VALID, EGRESS_CONFIGURED, EGRESS_READY];

// Reasons.
const PROXY_PENDING: &str = "ProxyPending";
const PROXY_FAILED: &str = "ProxyFailed";
const OFFICIAL: OfficialCondition = OfficialCondition { name: PROXY_READY, failure_reason: PROXY_FAILED };
const INGRESS_INVALID: &str = "IngressSvcInvalid";

pub fn report(view: &View, service: &Cached<Service>) -> Report {
    let mode = service.mode(view.settings.default_load_balancer);
    let mut report = match mode {
        ServiceMode::NotOurs => Report::default(),
        ServiceMode::Unserved => unserved(view, service),
        ServiceMode::ExposeIp | ServiceMode::ExposeName | ServiceMode::Egress(_) => with_own_proxy(view, service),
        ServiceMode::GroupIngress { .. } => on_ingress_group(view, service),
        ServiceMode::GroupEgress { .. } => egress::status::report(view, service),
    };

    for condition in [STANDALONE, GROUP_INGRESS, GROUP_EGRESS].into_iter().flatten() {
        if !condition_types(mode).contains(condition) {
            report.removed.push(condition);
        }
    }
    if has_stale_address(view, &service.object) {
        report.set_load_balancer(&service.object, Vec::new());
    }
    report
}

fn condition_types(mode: ServiceMode) -> &'static [&'static str] {
    match mode {
        ServiceMode::NotOurs => &[],
        ServiceMode::Unserved | ServiceMode::ExposeIp | ServiceMode::ExposeName | ServiceMode::Egress(_) => STANDALONE,
        ServiceMode::GroupIngress { .. } => GROUP_INGRESS,
        ServiceMode::GroupEgress { .. } => GROUP_EGRESS,
    }
}

/// For a Service that asks for a proxy in a way that none can serve.
fn unserved(view: &View, service: &Cached<Service>) -> Report {
    let mut report = Report::default();
    let problem = admit(view, &service.object).err();
    match &problem {
        Some(problem) => report.conditions.push(blocked_condition(problem)),
        None => report.removed.push(PROXY_READY),
    }
    finish(view, report, service, problem)
}

fn with_own_proxy(view: &View, service: &Cached<Service>) -> Report {
    let object = &service.object;
    let (workload, replicas) = standalone::status::observe(view, object, 1);
    let mut report = Report::default();
    let mut replica_problem = report.add_replicas(view, object, &replicas);

    let mode = service.mode(view.settings.default_load_balancer);
    if mode == ServiceMode::ExposeIp {
        let listeners = [Listener::AllPorts(service.body.clone())];
        report.obstacles.add(backends::problem(view, &listeners));
        report.obstacles.add(site::unsupported(view, &workload, &listeners));
    }
    if let ServiceMode::Egress(target) = mode {
        add_egress_target(view, target, &mut report);
        report.obstacles.add(missing_family(target, &replicas));
        report.obstacles.add(dns_config::unreachable_port(view, service));
        if replica_problem.is_none() && !external_name::leads_to(view, service, &workload) {
            replica_problem = Some(problem!(Progressing, "pointing spec.externalName at the proxy"));
        }
    } else {
        add_device_addresses(&replicas, &mut report);
    }

    if service.is_load_balancer(view.settings.default_load_balancer)
        && !standalone::status::is_taking_over(view, object)
        && let Some(replica) = replicas.all.first()
        && let Some(addresses) = load_balancer_addresses(service, replica)
    {
        report.set_load_balancer(object, addresses);
    }

    let provisioning = Provisioning::of(view, object, check_standalone(view, service), Some(OFFICIAL));
    let readiness = Readiness::of(view, &workload, &provisioning, replica_problem.as_ref());
    if let Some(condition) = proxy_ready_condition(readiness) {
        report.conditions.push(condition);
    }
    finish(view, report, service, provisioning.problem(|| replica_problem))
}

/// Adds a standalone egress proxy's target, and any fault that the tailnet shows with it.
fn add_egress_target(view: &View, target: Target, report: &mut Report) {
    let (Target::Ip(address) | Target::Fqdn(address)) = target;
    report.summary.addresses.push(address.into());

    let fault = tailnet_faults::of_target(view, &TailnetName::OWN, target);
    let is_missing = fault.as_ref().is_some_and(|fault| fault.cause == Cause::TargetMissing);
    if is_missing && matches!(target, Target::Fqdn(_)) {
        // A proxy does not finish starting until it finds its target's name, so this is the root cause.
        report.obstacles.add_root_cause(fault);
    } else {
        report.obstacles.add(fault);
    }
}

/// Pods reach a standalone egress proxy at its own Pod's addresses.
fn missing_family(target: Target, replicas: &Replicas) -> Option<Problem> {
    let Target::Ip(address) = target else { return None };
    let pod_ips: Vec<IpAddr> = replicas.all.first()?.pod.as_ref()?.ips().collect();
    target_family::problem(address, &pod_ips)
}

fn add_device_addresses(replicas: &Replicas, report: &mut Report) {
    for (_, endpoints) in replicas.online() {
        report.summary.addresses.push(endpoints.fqdn.clone());
        report.summary.addresses.extend(endpoints.ips.iter().map(ToString::to_string));
    }
}

/// What `status.loadBalancer.ingress` should list. The addresses are the device's, so they outlast a Pod.
///
/// `None` leaves the list as it is, as while an older proxy, which clears its addresses on each start, logs in.
fn load_balancer_addresses(service: &Service, replica: &Replica) -> Option<Vec<LoadBalancerIngress>> {
    if replica.device().is_none() {
        return Some(Vec::new());
    }
    let Some(state) = replica.state() else { return Some(Vec::new()) };
    let endpoints = state.endpoints.as_ref()?;
    let cluster_ip: IpAddr = service.spec.cluster_ip.parse().ok()?;

    let mut addresses = vec![load_balancer::address(Some(&endpoints.fqdn), None, &[])];
    for ip in &endpoints.ips {
        if ip.is_ipv4() == cluster_ip.is_ipv4() {
            addresses.push(load_balancer::address(None, Some(ip), &[]));
        }
    }
    Some(addresses)
}

/// `None` leaves the stored condition as it is.
fn proxy_ready_condition(readiness: Readiness) -> Option<Condition> {
    match readiness {
        Readiness::Ready => Some(Condition::met(PROXY_READY, "ProxyCreated")),
        Readiness::Waiting(message) => Some(Condition::new(PROXY_READY, false, PROXY_PENDING, message)),
        Readiness::Blocked(problem) => Some(blocked_condition(&problem)),
        Readiness::Unchanged => None,
    }
}

fn blocked_condition(problem: &Problem) -> Condition {
    let reason = match problem.cause {
        Cause::Invalid => "ProxyInvalid",
        Cause::ProxyClassInvalid | Cause::WaitingForLogin => PROXY_PENDING,
        _ => PROXY_FAILED,
    };
    Condition::new(PROXY_READY, false, reason, problem)
}

fn on_ingress_group(view: &View, service: &Cached<Service>) -> Report {
    let state = ExposureState::observe(view, &service.object, Some(INGRESS_VALID));
    let mut report = Report::default();
    report.summary.addresses.extend(tailnet_ips(&state).iter().map(ToString::to_string));
    let mut report = state.finish(view, &service.object, INGRESS_INVALID, report);
    if service.meta().is_deleting() {
        return report;
    }

    match state.refusal() {
        Some(refusal) => report.conditions.push(Condition::new(INGRESS_VALID, false, INGRESS_INVALID, refusal)),
        None => report.removed.push(INGRESS_VALID),
    }
    if let Some(condition) = ingress_configured_condition(view, service, &state) {
        report.conditions.push(condition);
    }

    // Kubernetes refuses the field on any other type of Service.
    if service.is_load_balancer(view.settings.default_load_balancer)
        && !has_own_proxy(&service.object)
        && let Some(addresses) = group_load_balancer_addresses(&state)
    {
        report.set_load_balancer(&service.object, addresses);
    }
    report
}

/// The addresses of the Tailscale Service, once the tailnet has granted it.
fn tailnet_ips(state: &ExposureState) -> &[IpAddr] {
    match &state.verdict {
        Some(Ok(ips)) => ips,
        Some(Err(_)) | None => &[],
    }
}

/// `None` for a new Service that is merely progressing, which saves a write.
fn ingress_configured_condition(view: &View, service: &Cached<Service>, state: &ExposureState) -> Option<Condition> {
    let fault = state.problem(view).filter(|problem| !problem.cause.is_routine());
    let message = match &fault {
        Some(fault) => format!("{}; {fault}", state.advertising_message()),
        None => state.advertising_message(),
    };

    if state.advertising > 0 {
        return Some(Condition::new(INGRESS_CONFIGURED, true, "IngressSvcConfigured", message));
    }
    if fault.is_none() && stored::condition(&service.object, INGRESS_CONFIGURED).is_none() {
        return None;
    }
    Some(Condition::new(INGRESS_CONFIGURED, false, "IngressSvcNoBackendsConfigured", message))
}

/// What `status.loadBalancer.ingress` should list for a Tailscale Service. `None` leaves the list as it is.
fn group_load_balancer_addresses(state: &ExposureState) -> Option<Vec<LoadBalancerIngress>> {
    let Some(domain) = state.served_domain() else { return Some(Vec::new()) };
    // The domain is still the former name's, and the addresses would be the new one's.
    if state.is_renaming {
        return None;
    }
    let ip = tailnet_ips(state).iter().min()?;
    Some(vec![load_balancer::address(Some(domain), Some(ip), &[])])
}
