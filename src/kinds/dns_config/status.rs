//! The status of a DNSConfig.

use std::net::IpAddr;

use tailkeeper_api::{DnsConfig, NameserverStatus, Service};
use tailkeeper_engine::{Cached, Object};

use super::nameserver::NAME;
use super::{DnsIndex, active};
use crate::base::{Cause, Condition, Problem, count, problem};
use crate::cache::{Deployment, ObjectExt, Pod, View};
use crate::records::stored;
use crate::status::diagnosis::{pod_problem, refused};
use crate::status::{OfficialCondition, Provisioning, ReplicaCount, Report};

const READY: &str = "NameserverReady";
const FAILED: &str = "NameserverCreationFailed";
const OFFICIAL: OfficialCondition = OfficialCondition { name: READY, failure_reason: FAILED };

pub fn report(view: &View, config: &Cached<DnsConfig>) -> Report {
    let ip = service_ip(view, config);
    let provisioning = Provisioning::of(view, &config.object, active::check(view, &config.object), Some(OFFICIAL));

    let mut report = Report::default();
    add_address(config, ip, &provisioning, &mut report);
    add_ready_condition(config, ip, &provisioning, &mut report);

    let deployment = view.local::<Deployment>(NAME).filter(|deployment| owns(config, &deployment.object));
    if let Some(deployment) = &deployment {
        let desired = count(config.replicas());
        report.summary.count = Some(ReplicaCount { desired, ready: deployment.status.ready_replicas });
    }

    let problem = provisioning.problem(|| match &deployment {
        Some(deployment) if ip.is_some() => rollout_problem(view, deployment),
        _ => Some(problem!(PodStarting, "waiting for the nameserver's Service and Deployment")),
    });
    report.set_verdict(view, &config.object, problem);
    report
}

fn owns(config: &Cached<DnsConfig>, child: &Object) -> bool {
    child.owner() == Some(&config.object.subject())
}

/// The cluster IP of the nameserver's Service, if that belongs to this DNSConfig.
fn service_ip(view: &View, config: &Cached<DnsConfig>) -> Option<IpAddr> {
    let service = view.local::<Service>(NAME).filter(|service| owns(config, &service.object))?;
    service.spec.cluster_ip.parse().ok()
}

fn add_address(config: &DnsConfig, ip: Option<IpAddr>, provisioning: &Provisioning, report: &mut Report) {
    if let Some(ip) = ip {
        report.edit(&config.status, |status| status.nameserver = Some(NameserverStatus { ip: Some(ip.to_string()) }));
        report.summary.addresses.push(ip.to_string());
        return;
    }

    // Otherwise the status keeps its address, since a missing Service is recreated there.
    if let Provisioning::Failed(problem) = provisioning
        && rules_out_former_ip(problem)
    {
        report.edit(&config.status, |status| status.nameserver = None);
    }
}

fn rules_out_former_ip(problem: &Problem) -> bool {
    let is_ip_refused = problem.refused_fields.iter().any(|field| field.starts_with("spec.clusterIP"));
    is_ip_refused || problem.cause == Cause::Superseded
}

fn add_ready_condition(
    config: &Cached<DnsConfig>,
    ip: Option<IpAddr>,
    provisioning: &Provisioning,
    report: &mut Report,
) {
    let condition = match provisioning {
        Provisioning::Failed(problem) if problem.cause == Cause::Superseded => {
            let condition = Condition::new(READY, false, "MultipleDNSConfigsPresent", problem);
            report.events.push(condition.as_event());
            condition
        }
        Provisioning::Failed(problem) => Condition::new(READY, false, FAILED, problem),
        Provisioning::Done if ip.is_some() => Condition::met(READY, "NameserverCreated"),
        _ => return,
    };
    report.conditions.push(condition.observing(&config.object));
}

/// Why not all of the nameserver's Pods are up to date and ready.
fn rollout_problem(view: &View, deployment: &Cached<Deployment>) -> Option<Problem> {
    let wanted = deployment.spec.replicas;
    let status = &deployment.status;
    let is_current = status.observed_generation >= deployment.meta().generation && status.updated_replicas == wanted;
    if is_current && status.ready_replicas == wanted {
        return None;
    }

    let mut problems = Vec::new();
    let conditions = stored::conditions(&deployment.object);
    if let Some(failure) = conditions.iter().find(|condition| condition.reason == "FailedCreate") {
        problems.push(refused(&failure.message));
    }
    let pods = view.members_of_kind::<Pod>(&DnsIndex::NameserverPods);
    problems.extend(pods.filter_map(|pod| pod_problem(view, &pod)));
    problems.push(problem!(RollingOut, "waiting for the nameserver's Pods"));
    Problem::most_important(problems)
}
