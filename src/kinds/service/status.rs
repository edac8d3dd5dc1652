//! The status of a Service: its mode's conditions, and none that an earlier mode left.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::LoadBalancerIngress;
use tailkeeper_api::{Service, ServiceMode, Target};
use tailkeeper_engine::Cached;
use tailkeeper_tailscale::proxy::Endpoints;

use super::plan::{has_stale_address, resolve};
use crate::base::{Cause, Condition, Listener, Problem, TailnetName, problem};
use crate::cache::View;
use crate::kinds::egress::status::{EGRESS_CONFIGURED, EGRESS_READY, EGRESS_VALID, finish};
use crate::kinds::egress::{self, external_name};
use crate::policy::admit;
use crate::records::stored;
use crate::standalone;
use crate::standalone::status::Readiness;
use crate::status::{Provisioning, Replica, Report, load_balancer, tailnet_faults};
use crate::tailscale_service::state::ExposureState;
use crate::tailscale_service::{backends, has_name, has_own_proxy};

const PENDING: &str = "ProxyPending";
const FAILED: &str = "ProxyFailed";
const PROXY_READY: &str = "TailscaleProxyReady";
const INGRESS_VALID: &str = "TailscaleIngressSvcValid";
const INGRESS_CONFIGURED: &str = "TailscaleIngressSvcConfigured";

const STANDALONE: &[&str] = &[PROXY_READY];
const GROUP_INGRESS: &[&str] = &[INGRESS_VALID, INGRESS_CONFIGURED];
const GROUP_EGRESS: &[&str] = &[EGRESS_VALID, EGRESS_CONFIGURED, EGRESS_READY];

pub fn report(view: &View, service: &Cached<Service>) -> Report {
    let (mut report, conditions) = match service.mode(view.settings.default_load_balancer) {
        ServiceMode::NotOurs => (Report::default(), &[][..]),
        ServiceMode::Unserved => (unserved(view, service), STANDALONE),
        ServiceMode::ExposeIp | ServiceMode::ExposeName | ServiceMode::Egress(_) => {
            (with_own_proxy(view, service), STANDALONE)
        }
        ServiceMode::GroupIngress { .. } => (on_group(view, service), GROUP_INGRESS),
        ServiceMode::GroupEgress { .. } => (egress::status::report(view, service), GROUP_EGRESS),
    };
    let all = [STANDALONE, GROUP_INGRESS, GROUP_EGRESS].into_iter().flatten();
    report.removed.extend(all.filter(|name| !conditions.contains(name)));
    if has_stale_address(view, &service.object) {
        report.publish(&service.object, Vec::new());
    }
    report
}

fn with_own_proxy(view: &View, service: &Cached<Service>) -> Report {
    let (object, default_load_balancer) = (&service.object, view.settings.default_load_balancer);
    let (workload, replicas) = standalone::status::observe(view, object, 1);
    let mut report = Report::default();
    let mut replica_problem = report.add_replicas(view, object, &replicas);
    let mode = service.mode(default_load_balancer);
    if mode == ServiceMode::ExposeIp {
        report.obstacles.add(backends::problem(view, &[Listener::AllPorts(service.body.clone())]));
    }
    if let ServiceMode::Egress(target @ (Target::Ip(text) | Target::Fqdn(text))) = mode {
        report.summary.addresses.push(text.into());
        match (target, tailnet_faults::of_target(view, &TailnetName::OWN, target)) {
            // A proxy does not finish starting until it finds its target's name.
            (Target::Fqdn(_), Some(fault)) if fault.cause == Cause::TargetMissing => {
                report.obstacles.add_root(Some(fault))
            }
            (_, fault) => report.obstacles.add(fault),
        }
        report.obstacles.add(crate::kinds::dns_config::unreached_port(view, service));
        if !external_name::leads_to(view, service, &workload) {
            replica_problem.get_or_insert(problem!(Progressing, "pointing spec.externalName at the proxy"));
        }
    } else {
        for (_, Endpoints { fqdn, ips }) in replicas.online() {
            report.summary.addresses.extend([fqdn.clone()].into_iter().chain(ips.iter().map(ToString::to_string)));
        }
    }
    if service.is_load_balancer(default_load_balancer)
        && !has_name(view, object)
        && let Some(entries) = replicas.all.first().and_then(|replica| entries(service, replica))
    {
        report.publish(object, entries);
    }

    let provisioning = Provisioning::of(view, object, resolve(view, service).map(drop), (PROXY_READY, FAILED));
    report.conditions.extend(match Readiness::of(view, &workload, &provisioning, replica_problem.as_ref()) {
        Readiness::Ready => Some(Condition::met(PROXY_READY, "ProxyCreated")),
        Readiness::Waiting(message) => Some(Condition::new(PROXY_READY, false, PENDING, message)),
        Readiness::Blocked(problem) => Some(blocked(&problem)),
        Readiness::Unchanged => None,
    });
    finish(view, report, service, provisioning.problem(|| replica_problem))
}

/// For a Service that asks for a proxy in a way that none can serve.
fn unserved(view: &View, service: &Cached<Service>) -> Report {
    let mut report = Report::default();
    let problem = admit(view, &service.object).err();
    match &problem {
        Some(problem) => report.conditions.push(blocked(problem)),
        None => report.removed.push(PROXY_READY),
    }
    finish(view, report, service, problem)
}

fn blocked(problem: &Problem) -> Condition {
    let reason = match problem.cause {
        Cause::Invalid => "ProxyInvalid",
        Cause::ProxyClassInvalid => PENDING,
        _ => FAILED,
    };
    Condition::new(PROXY_READY, false, reason, problem)
}

/// The address is the device's, so it outlasts a Pod. `None` while an older proxy, which clears it on each start, logs in.
fn entries(service: &Service, replica: &Replica) -> Option<Vec<LoadBalancerIngress>> {
    let Some(state) = replica.state().filter(|_| replica.device().is_some()) else {
        return Some(Vec::new());
    };
    let endpoints = state.endpoints.as_ref()?;
    let is_ipv4 = service.spec.cluster_ip.parse::<IpAddr>().ok()?.is_ipv4();
    let ips =
        endpoints.ips.iter().filter(|ip| ip.is_ipv4() == is_ipv4).map(|ip| load_balancer::address(None, Some(ip), &[]));
    Some([load_balancer::address(Some(&endpoints.fqdn), None, &[])].into_iter().chain(ips).collect())
}

fn on_group(view: &View, service: &Cached<Service>) -> Report {
    const INVALID: &str = "IngressSvcInvalid";
    let (state, mut report) = (ExposureState::observe(view, &service.object, INGRESS_VALID), Report::default());
    let addresses = state.verdict.iter().flatten().flatten();
    report.summary.addresses.extend(addresses.clone().map(ToString::to_string));
    let mut report = state.finish(view, &service.object, INVALID, report);
    if service.meta().is_deleting() {
        return report;
    }
    match state.refusal() {
        Some(refusal) => report.conditions.push(Condition::new(INGRESS_VALID, false, INVALID, refusal)),
        None => report.removed.push(INGRESS_VALID),
    }
    let fault = state.problem(view).filter(|problem| !problem.cause.is_routine());
    let message = fault
        .as_ref()
        .map_or_else(|| state.advertising_message(), |fault| format!("{}; {fault}", state.advertising_message()));
    if state.advertising > 0 {
        report.conditions.push(Condition::new(INGRESS_CONFIGURED, true, "IngressSvcConfigured", message));
    } else if fault.is_some() || stored::condition(&service.object, INGRESS_CONFIGURED).is_some() {
        // A Service that is merely on its way is spared this write.
        report.conditions.push(Condition::new(INGRESS_CONFIGURED, false, "IngressSvcNoBackendsConfigured", message));
    }
    // Kubernetes refuses the field on any other type of Service.
    if service.is_load_balancer(view.settings.default_load_balancer) && !has_own_proxy(&service.object) {
        match (state.served_domain(), addresses.min().filter(|_| !state.is_renaming)) {
            (None, _) => report.publish(&service.object, Vec::new()),
            (Some(domain), Some(ip)) => {
                report.publish(&service.object, vec![load_balancer::address(Some(domain), Some(ip), &[])])
            }
            (Some(_), None) => {}
        }
    }
    report
}
