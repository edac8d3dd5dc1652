//! The status of an egress Service on a ProxyGroup.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Serialize;
use tailkeeper_api::{Protocol, ProxyGroup, Service, ServiceMode, ServicePort};
use tailkeeper_engine::{Cached, sha256_hex};
use tailkeeper_tailscale::proxy::egress::Target;
use tailkeeper_tailscale::proxy::to_json;

use super::member::Member;
use super::route::EgressRoute;
use super::{config, slices};
use crate::base::{Cause, Condition, Mode, Problem, Subject, count, problem};
use crate::cache::{LastPass, ObjectExt, View};
use crate::group::health::{is_available, unavailable, unreachable};
use crate::records::{devices, stored};
use crate::status::{ReplicaCount, Report, tailnet_faults};

pub const EGRESS_VALID: &str = "TailscaleEgressSvcValid";
pub const EGRESS_CONFIGURED: &str = "TailscaleEgressSvcConfigured";
pub const EGRESS_READY: &str = "TailscaleEgressSvcReady";
const NO_RESOURCES: &str = "ClusterResourcesNotReady";

/// Reads are batched, since one change reaches the entry, the front and its slices a moment apart.
pub fn report(view: &View, service: &Cached<Service>) -> Report {
    view.batched(|| Member::of(view, service).map(|member| assess(view, &member))).unwrap_or_default()
}

fn assess(view: &View, member: &Member) -> Report {
    let (service, mut report) = (&member.service, Report::default());
    report.summary.addresses = vec![format!("{}{}", member.target.fqdn, member.target.ip)];
    if service.meta().is_deleting() {
        return finish(view, report, service, failed_write(view, member));
    }
    let obstacle = match invalidity(view, member) {
        None => {
            report.conditions.push(Condition::met(EGRESS_VALID, "EgressSvcValid"));
            let configured = configuration(view, member);
            report.conditions.extend(configured_condition(member, &configured));
            configured.err()
        }
        Some((valid, problem)) => {
            report.conditions.push(valid);
            report.removed.push(EGRESS_CONFIGURED);
            Some(problem)
        }
    };
    let route = member.front.as_ref().and_then(|front| EgressRoute::of(view, front));
    let ready = route.as_ref().and_then(|route| readiness(view, route, &mut report));
    // A new Service that is on its way gets its first status along with its slices, which saves a write.
    let is_progressing = obstacle.as_ref().is_none_or(|problem| problem.cause == Cause::Progressing);
    let is_new = || stored::condition(&service.object, EGRESS_VALID).is_none();
    if ready.is_none() && is_progressing && view.settings.mode == Mode::Reconciling && is_new() {
        report.conditions.clear();
    } else {
        let missing = || Condition::new(EGRESS_READY, false, NO_RESOURCES, NO_RESOURCES);
        report.conditions.push(ready.as_ref().map_or_else(missing, |(condition, _)| condition.clone()));
    }
    let unready = match ready {
        Some((_, problem)) => problem,
        None => Some(problem!(Progressing, "waiting for the Service's EndpointSlices")),
    };
    let unreachable = unreachable_target(view, member);
    // The tailnet's word is the more exact: the proxies cannot tell a name that is missing from one that is hidden.
    let unready = unready.filter(|it| unreachable.is_none() || it.cause != Cause::TargetUnresolved);
    report.obstacles.add(unreachable);
    report.obstacles.add(crate::kinds::dns_config::unreached_port(view, service));
    finish(view, report, service, obstacle.or(unready))
}

fn unreachable_target(view: &View, member: &Member) -> Option<Problem> {
    let group = view.spec::<ProxyGroup>(&member.group)?;
    let ServiceMode::GroupEgress { target, .. } = member.service.mode(view.settings.default_load_balancer) else {
        return None;
    };
    unreachable(view, &group).or_else(|| tailnet_faults::of_target(view, &devices::tailnet_of(&group.object), target))
}

fn invalidity(view: &View, member: &Member) -> Option<(Condition, Problem)> {
    if let Err(problem) = member.admit(view) {
        return Some((Condition::new(EGRESS_VALID, false, "EgressSvcInvalid", &problem), problem));
    }
    let message = format!("there is no ProxyGroup {}; create it, or correct tailscale.com/proxy-group", member.group);
    let unknown = Condition::unknown(EGRESS_VALID, "ProxyGroupNotReady", &message);
    view.spec::<ProxyGroup>(&member.group).is_none().then(|| (unknown, Problem::new(Cause::ProxyGroupMissing, message)))
}

fn configuration(view: &View, member: &Member) -> Result<(), Problem> {
    let progress = match member.entry(view) {
        Ok(entry) if member.is_connected(view, &entry) => Ok(()),
        Ok(_) => Err(problem!(Progressing, "connecting to ProxyGroup {}, which needs a running replica", member.group)),
        Err(problem) if problem.cause == Cause::Progressing => {
            Err(failure_of(view, &config::TASK.on(&member.group)).unwrap_or(problem))
        }
        Err(problem) => return Err(problem),
    };
    failed_write(view, member).map_or(progress, Err)
}

fn failed_write(view: &View, member: &Member) -> Option<Problem> {
    let slices = slices::TASK.on(&member.front_name);
    failure_of(view, &member.service.object.subject()).or_else(|| failure_of(view, &slices))
}

fn failure_of(view: &View, subject: &Subject) -> Option<Problem> {
    LastPass::problem_of(view, subject).filter(|problem| matches!(problem.cause, Cause::WriteFailed | Cause::NameTaken))
}

/// While an edit is on its way, the condition keeps the hash of the last spec that was applied.
fn configured_condition(member: &Member, configured: &Result<(), Problem>) -> Option<Condition> {
    let config = || {
        let hash = config_hash(&member.service.spec.ports, &member.target, &member.group);
        format!("ProxyGroup:{}:Config:{hash}", member.group)
    };
    match configured {
        Ok(()) => Some(Condition::met(EGRESS_CONFIGURED, &format!("ConfiguredFor:{}", config()))),
        Err(problem) if problem.cause == Cause::Progressing => None,
        Err(problem) => {
            Some(Condition::new(EGRESS_CONFIGURED, false, format!("ConfigurationFailed:{}", config()), problem))
        }
    }
}

/// The official operator skips its own work when it finds this hash, so the JSON must be the same to the byte.
fn config_hash(ports: &[ServicePort], tailnet_target: &Target, proxy_group: &str) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Config<'a> {
        ports: Vec<Port<'a>>,
        tailnet_target: &'a Target,
        proxy_group: &'a str,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Port<'a> {
        #[serde(skip_serializing_if = "str::is_empty")]
        name: &'a str,
        protocol: Protocol,
        #[serde(skip_serializing_if = "Option::is_none")]
        app_protocol: Option<&'a str>,
        port: i32,
        target_port: IntOrString,
        #[serde(skip_serializing_if = "Option::is_none")]
        node_port: Option<i32>,
    }
    let ports = ports.iter().map(|port| Port {
        name: &port.name,
        protocol: port.protocol,
        app_protocol: port.app_protocol.as_deref(),
        port: port.port,
        target_port: port.target_port.clone().unwrap_or(IntOrString::Int(port.port)),
        node_port: Some(port.node_port).filter(|port| *port != 0),
    });
    sha256_hex(to_json(&Config { ports: ports.collect(), tailnet_target, proxy_group }))
}

/// `None` while a slice is missing.
fn readiness(view: &View, route: &EgressRoute, report: &mut Report) -> Option<(Condition, Option<Problem>)> {
    let slices = route.slices(view)?;
    let group = &route.group;
    let unready = |reason, why: Problem| Some((Condition::new(EGRESS_READY, false, reason, &why), Some(why)));
    let desired = view.spec::<ProxyGroup>(group).map(|group| count(group.replicas()));
    let confirming = route.replicas.iter().filter(|replica| route.entry().is_some_and(|entry| replica.confirms(entry)));
    let (unresolved, mut routing): (Vec<_>, Vec<_>) = confirming.partition(|replica| replica.is_unresolved());
    routing.retain(|replica| slices.iter().all(|(family, slice)| replica.is_in(*family, slice)));
    let ready = routing.len() as u32;
    report.summary.count = desired.map(|desired| ReplicaCount { desired, ready });
    let desired = match desired {
        Some(0) => {
            return unready("NoProxiesConfigured", problem!(ProxyGroupFailing, "ProxyGroup {group} has 0 replicas"));
        }
        Some(desired) if ready > 0 || !unresolved.is_empty() || is_available(view, group) => desired,
        _ => return unready(NO_RESOURCES, unavailable(view, group)),
    };
    let mut message = format!("{ready} out of {desired} replicas forward this Service");
    let mut cause = Cause::Progressing;
    if let Some(entry) = route.entry().filter(|_| !unresolved.is_empty()) {
        cause = Cause::TargetUnresolved;
        message += &format!(
            "; {} cannot find {} on the tailnet: check the name, and that the tailnet's policy lets the group reach it; \
             if this stays after that, restart the group's Pods",
            unresolved.len(),
            entry.tailnet_target.fqdn
        );
    }
    let reason = match ready {
        0 => "NotReadyToRouteTraffic",
        _ if ready < desired => "PartiallyReadyToRouteTraffic",
        _ => "ReadyToRouteTraffic",
    };
    let problem = (ready < desired).then(|| Problem::new(cause, &message));
    Some((Condition::new(EGRESS_READY, ready > 0, reason, message), problem))
}

/// Ends a report, with the official reason on the Event about an invalid Service.
pub fn finish(view: &View, mut report: Report, service: &Cached<Service>, problem: Option<Problem>) -> Report {
    report.set_verdict(view, &service.object, problem);
    for event in report.events.iter_mut().filter(|event| event.reason == Cause::Invalid.to_string()) {
        event.reason = "INVALIDSERVICE".into();
    }
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_official_operators() {
        let ports = [ServicePort { name: "http".into(), port: 80, ..ServicePort::default() }];
        assert_eq!(
            config_hash(&ports, &tailkeeper_api::Target::Fqdn("db.tail1234.ts.net").into(), "eg"),
            "38e75a40f2d23912dc9c0e1a34f41b91a2e8dc195cdfad49e2236f93907076c2"
        );
    }
}
