//! The status of an egress Service on a ProxyGroup.

use std::net::IpAddr;

use tailkeeper_api::{ProxyGroup, Service, ServiceMode};
use tailkeeper_engine::Cached;

use super::config_hash::config_hash;
use super::member::Member;
pub use super::readiness::EGRESS_READY;
use super::readiness::Readiness;
use super::route::EgressRoute;
use super::{config, slices, target_family};
use crate::base::{Cause, Condition, Mode, Problem, Subject, problem};
use crate::cache::{LastPass, ObjectExt, View};
use crate::group::health::unreachable;
use crate::kinds::dns_config;
use crate::records::{devices, stored};
use crate::status::{Report, tailnet_faults};

pub const EGRESS_VALID: &str = "TailscaleEgressSvcValid";
pub const EGRESS_CONFIGURED: &str = "TailscaleEgressSvcConfigured";

/// What the status of an egress Service on a group should be.
pub fn report(view: &View, service: &Cached<Service>) -> Report {
    // One change reaches the entry, the front and its slices a moment apart.
    view.batched(|| match Member::of(view, service) {
        Some(member) => member_report(view, &member),
        None => Report::default(),
    })
}

fn member_report(view: &View, member: &Member) -> Report {
    let service = &member.service;
    let mut report = Report::default();
    report.summary.addresses = vec![format!("{}{}", member.target.fqdn, member.target.ip)];
    if service.meta().is_deleting() {
        return finish(view, report, service, failed_write(view, member));
    }

    let config_problem = add_config_conditions(view, member, &mut report);

    let route = member.front.as_ref().and_then(|front| EgressRoute::of(view, front));
    let readiness = route.and_then(|route| Readiness::of(view, &route));
    let has_slices = readiness.is_some();
    let readiness = readiness.unwrap_or_else(Readiness::waiting_for_slices);
    report.summary.count = readiness.count;
    if !has_slices && is_new_and_progressing(view, service, config_problem.as_ref()) {
        // It gets its first status along with its slices, which saves a write.
        report.conditions.clear();
    } else {
        report.conditions.push(readiness.condition);
    }

    let target_problem = unreachable_target(view, member);
    let mut readiness_problem = readiness.problem;
    if target_problem.is_some() {
        // The tailnet's answer is the more exact: the proxies cannot tell a missing name from a hidden one.
        readiness_problem = readiness_problem.filter(|problem| problem.cause != Cause::TargetUnresolved);
    }
    report.obstacles.add(target_problem);
    report.obstacles.add(target_family::problem(&member.target.ip, &cluster_ips(member)));
    report.obstacles.add(dns_config::unreachable_port(view, service));
    finish(view, report, service, config_problem.or(readiness_problem))
}

fn cluster_ips(member: &Member) -> Vec<IpAddr> {
    let Some(front) = &member.front else { return Vec::new() };
    front.spec.cluster_ips.iter().filter_map(|ip| ip.parse().ok()).collect()
}

fn is_new_and_progressing(view: &View, service: &Cached<Service>, config_problem: Option<&Problem>) -> bool {
    let is_progressing = config_problem.is_none_or(|problem| problem.cause == Cause::Progressing);
    is_progressing
        && view.settings.mode == Mode::Reconciling
        && stored::condition(&service.object, EGRESS_VALID).is_none()
}

/// Adds the conditions that say whether the Service is valid and configured. Returns why it is not.
fn add_config_conditions(view: &View, member: &Member, report: &mut Report) -> Option<Problem> {
    if let Err(problem) = member.admit(view) {
        report.conditions.push(Condition::new(EGRESS_VALID, false, "EgressSvcInvalid", &problem));
        report.removed.push(EGRESS_CONFIGURED);
        return Some(problem);
    }
    let group = &member.group;
    if view.spec::<ProxyGroup>(group).is_none() {
        let message = format!("there is no ProxyGroup {group}; create it, or correct tailscale.com/proxy-group");
        report.conditions.push(Condition::unknown(EGRESS_VALID, "ProxyGroupNotReady", &message));
        report.removed.push(EGRESS_CONFIGURED);
        return Some(Problem::new(Cause::ProxyGroupMissing, message));
    }
    report.conditions.push(Condition::met(EGRESS_VALID, "EgressSvcValid"));

    let problem = config_problem(view, member);
    match &problem {
        None => {
            let reason = format!("ConfiguredFor:{}", config_id(member));
            report.conditions.push(Condition::met(EGRESS_CONFIGURED, &reason));
        }
        // While an edit is being applied, the condition keeps the hash of the last spec that was.
        Some(problem) if problem.cause == Cause::Progressing => {}
        Some(problem) => {
            let reason = format!("ConfigurationFailed:{}", config_id(member));
            report.conditions.push(Condition::new(EGRESS_CONFIGURED, false, reason, problem));
        }
    }
    problem
}

/// How the official operator names a Service's config in a condition's reason.
fn config_id(member: &Member) -> String {
    let hash = config_hash(&member.service.spec.ports, &member.target, &member.group);
    format!("ProxyGroup:{}:Config:{hash}", member.group)
}

/// Why the entry, the front or the redirect is not yet as the spec asks.
fn config_problem(view: &View, member: &Member) -> Option<Problem> {
    let group = &member.group;
    let pending = match member.entry(view) {
        Ok(entry) if member.is_connected(view, &entry) => None,
        Ok(_) => Some(problem!(Progressing, "connecting to ProxyGroup {group}, which needs a running replica")),
        Err(problem) if problem.cause == Cause::Progressing => {
            let config_failure = write_failure_of(view, &config::TASK.on(group));
            Some(config_failure.unwrap_or(problem))
        }
        Err(problem) => return Some(problem),
    };
    failed_write(view, member).or(pending)
}

/// A write that failed in the Service's own pass, or else in that of its slices.
fn failed_write(view: &View, member: &Member) -> Option<Problem> {
    let own = member.service.object.subject();
    let slices = slices::TASK.on(&member.front_name);
    write_failure_of(view, &own).or_else(|| write_failure_of(view, &slices))
}

fn write_failure_of(view: &View, subject: &Subject) -> Option<Problem> {
    LastPass::problem_of(view, subject).filter(|problem| matches!(problem.cause, Cause::WriteFailed | Cause::NameTaken))
}

/// What the tailnet has against the group's devices, or else against the target.
fn unreachable_target(view: &View, member: &Member) -> Option<Problem> {
    let group = view.spec::<ProxyGroup>(&member.group)?;
    let ServiceMode::GroupEgress { target, .. } = member.service.mode(view.settings.default_load_balancer) else {
        return None;
    };
    if let Some(problem) = unreachable(view, &group) {
        return Some(problem);
    }
    tailnet_faults::of_target(view, &devices::tailnet_of(&group.object), target)
}

/// Sets a Service's verdict, and gives the Event about an invalid Service the official operator's reason.
pub fn finish(view: &View, mut report: Report, service: &Cached<Service>, problem: Option<Problem>) -> Report {
    report.set_verdict(view, &service.object, problem);
    for event in &mut report.events {
        if event.reason == Cause::Invalid.to_string() {
            event.reason = "INVALIDSERVICE".into();
        }
    }
    report
}
