//! The status of a Service with a proxy of its own.

use std::net::IpAddr;

use serde_json::{Value, json};
use tailkeeper_api::{Service, ServiceMode, Target};

use super::Readiness;
use crate::aggregator::service::{PROXY_READY, conclude};
use crate::aggregator::{Condition, Provisioning, Replica, Report};
use crate::cache::{Cached, View};
use crate::problem::{Cause, Problem};
use crate::reconciler::admit;
use crate::reconciler::standalone::{external_name, service::resolve};
use crate::reconciler::tailscale_service::has_name;

const PENDING: &str = "ProxyPending";
const FAILED: &str = "ProxyFailed";

pub fn report(view: &View, service: &Cached<Service>) -> Report {
    let (object, default_load_balancer) = (&service.object, view.settings.default_load_balancer);
    let (workload, replicas) = super::replicas(view, object, 1);
    let mut report = Report::default();
    let mut replica_problem = report.survey(view, &replicas);
    if let ServiceMode::Egress(Target::Ip(target) | Target::Fqdn(target)) = service.mode(default_load_balancer) {
        report.summary.addresses.push(target.into());
        if !external_name::leads_to(view, service, &workload) {
            replica_problem.get_or_insert(Problem::new(Cause::Progressing, "pointing spec.externalName at the proxy"));
        }
    } else {
        report.list_devices(&replicas);
    }
    if service.is_load_balancer(default_load_balancer)
        && !has_name(view, object)
        && let Some(entries) = replicas.all.first().and_then(|replica| entries(service, replica))
    {
        report.publish(object, entries);
    }

    let provisioning = Provisioning::of(view, object, resolve(view, service).map(drop), PROXY_READY, FAILED);
    report.conditions.extend(match Readiness::of(view, &workload, &provisioning, replica_problem.as_ref()) {
        Readiness::Ready => Some(Condition::met(PROXY_READY, "ProxyCreated")),
        Readiness::Waiting(message) => Some(Condition::new(PROXY_READY, false, PENDING, message)),
        Readiness::Blocked(problem) => Some(blocked(&problem)),
        Readiness::Unchanged => None,
    });
    conclude(report, service, provisioning.problem(|| replica_problem))
}

/// For a Service that asks for a proxy in a way that none can serve.
pub fn unserved(view: &View, service: &Cached<Service>) -> Report {
    let mut report = Report::default();
    let problem = admit(view, &service.object).err();
    match &problem {
        Some(problem) => report.conditions.push(blocked(problem)),
        None => report.retired.push(PROXY_READY),
    }
    conclude(report, service, problem)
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
fn entries(service: &Service, replica: &Replica) -> Option<Vec<Value>> {
    let Some(state) = replica.state().filter(|state| state.rejected_key.is_none() && state.device().is_some()) else {
        return Some(Vec::new());
    };
    let endpoints = state.endpoints.as_ref()?;
    let is_ipv4 = service.spec.cluster_ip.parse::<IpAddr>().ok()?.is_ipv4();
    let ips = endpoints.ips.iter().filter(|ip| ip.is_ipv4() == is_ipv4).map(|ip| json!({ "ip": ip }));
    Some([json!({ "hostname": endpoints.fqdn })].into_iter().chain(ips).collect())
}
