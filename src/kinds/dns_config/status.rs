//! The status of a DNSConfig.

use tailkeeper_api::{DnsConfig, NameserverStatus, Service};
use tailkeeper_engine::{Cached, Object};

use super::DnsIndex;
use super::nameserver::NAME;
use super::plan::resolve;
use crate::base::{Cause, Condition, Problem, count, problem};
use crate::cache::{Deployment, ObjectExt, Pod, View};
use crate::records::stored;
use crate::status::diagnosis::{pod_problem, refused};
use crate::status::{Provisioning, ReplicaCount, Report};

const READY: &str = "NameserverReady";
const FAILED: &str = "NameserverCreationFailed";

pub fn report(view: &View, config: &Cached<DnsConfig>) -> Report {
    let is_ours = |child: &Object| child.owner() == Some(&config.object.subject());
    let service = view.local::<Service>(NAME).filter(|service| is_ours(&service.object));
    let ip = service.and_then(|service| service.spec.cluster_ip.parse::<std::net::IpAddr>().ok());
    let provisioning = Provisioning::of(view, &config.object, resolve(view, &config.object), (READY, FAILED));

    let mut report = Report::default();
    match (ip, &provisioning) {
        (Some(ip), _) => {
            report.edit(&config.status, |it| it.nameserver = Some(NameserverStatus { ip: Some(ip.to_string()) }))
        }
        (None, Provisioning::Failed(problem)) if rules_out_former_ip(problem) => {
            report.edit(&config.status, |it| it.nameserver = None)
        }
        // The Service is made again at the address that the status has.
        (None, _) => {}
    }
    report.summary.addresses.extend(ip.map(|ip| ip.to_string()));
    let ready = match &provisioning {
        Provisioning::Failed(problem) if problem.cause == Cause::Superseded => {
            let ready = Condition::new(READY, false, "MultipleDNSConfigsPresent", problem);
            report.events.push(ready.as_event());
            Some(ready)
        }
        Provisioning::Failed(problem) => Some(Condition::new(READY, false, FAILED, problem)),
        Provisioning::Done if ip.is_some() => Some(Condition::met(READY, "NameserverCreated")),
        _ => None,
    };
    report.conditions.extend(ready.map(|ready| ready.observing(&config.object)));

    let deployment = view.local::<Deployment>(NAME).filter(|deployment| is_ours(&deployment.object));
    let count = |deployment: &Cached<Deployment>| ReplicaCount {
        desired: count(config.replicas()),
        ready: deployment.status.ready_replicas,
    };
    report.summary.count = deployment.as_ref().map(count);
    let problem = provisioning.problem(|| match deployment.filter(|_| ip.is_some()) {
        Some(deployment) => rollout_problem(view, &deployment),
        None => Some(problem!(PodStarting, "waiting for the nameserver's Service and Deployment")),
    });
    report.set_verdict(view, &config.object, problem);
    report
}

fn rules_out_former_ip(problem: &Problem) -> bool {
    problem.cause == Cause::Superseded || problem.refused_fields.iter().any(|field| field.starts_with("spec.clusterIP"))
}

fn rollout_problem(view: &View, deployment: &Cached<Deployment>) -> Option<Problem> {
    let (wanted, status) = (deployment.spec.replicas, &deployment.status);
    let is_current = status.observed_generation >= deployment.meta().generation && status.updated_replicas == wanted;
    if is_current && status.ready_replicas == wanted {
        return None;
    }
    let failure = stored::conditions(&deployment.object).into_iter().find(|found| found.reason == "FailedCreate");
    let refusal = failure.map(|failure| refused(&failure.message));
    let pods = view.members_of_kind::<Pod>(&DnsIndex::NameserverPods).filter_map(|pod| pod_problem(view, &pod));
    let waiting = problem!(RollingOut, "waiting for the nameserver's Pods");
    Problem::most_important(refusal.into_iter().chain(pods).chain([waiting]))
}
