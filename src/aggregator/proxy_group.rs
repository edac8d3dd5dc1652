//! The status of a ProxyGroup.

use std::collections::HashSet;

use tailkeeper_api::{ProxyGroup, ProxyGroupDevice};

use super::{Condition, Provisioning, Replicas, Report};
use crate::cache::{Cached, View};
use crate::metrics::ReplicaCount;
use crate::problem::{Cause, Problem};
use crate::reconciler::count;
use crate::reconciler::proxy_group::{Group, advertised_endpoints};

const AVAILABLE: &str = "ProxyGroupAvailable";
const READY: &str = "ProxyGroupReady";
const CREATING: &str = "ProxyGroupCreating";
const FAILED: &str = "ProxyGroupCreationFailed";

pub fn replicas(view: &View, group: &Cached<ProxyGroup>) -> Replicas {
    Replicas::observe(view, &group.object, group.name(), count(group.replicas()))
}

pub fn report(view: &View, group: &Cached<ProxyGroup>) -> Report {
    let replicas = replicas(view, group);
    let devices = devices(view, group, &replicas);
    let tally = ReplicaCount { desired: replicas.wanted, ready: devices.len() as u32 };
    let mut report = Report::default();
    report.set("devices", devices);
    report.conditions.push(available(tally));

    let resolved = Group::resolve(view, group).map(drop);
    let provisioning = Provisioning::of(view, &group.object, resolved, READY, FAILED);
    let ready = match &provisioning {
        Provisioning::Failed(problem) => Some(blocked(problem)),
        Provisioning::Done => Some(progress(tally, &replicas)),
        Provisioning::Underway => Some(progress(tally, &replicas)).filter(|ready| ready.holds == Some(false)),
    };
    if let Some(ready) = ready {
        report.notices.extend((ready.reason == FAILED).then(|| ready.as_notice()));
        report.conditions.push(ready.observing(&group.object));
    }
    let replica_problem = report.survey(view, &replicas);
    report.conclude(&group.object, provisioning.problem(|| replica_problem));
    report
}

fn devices(view: &View, group: &Cached<ProxyGroup>, replicas: &Replicas) -> Vec<ProxyGroupDevice> {
    // The API server keys the list by hostname, and would refuse a status that repeats one.
    let mut hostnames = HashSet::new();
    let distinct = replicas.online().filter(|(_, endpoints)| hostnames.insert(endpoints.hostname()));
    let devices = distinct.map(|(replica, endpoints)| ProxyGroupDevice {
        hostname: endpoints.hostname().into(),
        tailnet_ips: endpoints.ips.iter().map(ToString::to_string).collect(),
        static_endpoints: advertised_endpoints(view, group.name(), replica.ordinal)
            .iter()
            .map(ToString::to_string)
            .collect(),
    });
    devices.collect()
}

fn running(ReplicaCount { desired, ready }: ReplicaCount) -> String {
    format!("{ready}/{desired} ProxyGroup pods running")
}

fn available(tally: ReplicaCount) -> Condition {
    let reason = if tally.ready > 0 && tally.ready == tally.desired { AVAILABLE } else { CREATING };
    Condition::new(AVAILABLE, tally.ready > 0, reason, running(tally))
}

fn blocked(problem: &Problem) -> Condition {
    let reason = match problem.cause {
        Cause::TailnetUnavailable => "ProxyGroupTailnetUnavailable",
        Cause::ProxyClassMissing | Cause::ProxyClassInvalid => CREATING,
        Cause::Invalid => "ProxyGroupInvalid",
        _ => FAILED,
    };
    Condition::new(READY, false, reason, problem)
}

fn progress(tally: ReplicaCount, replicas: &Replicas) -> Condition {
    let waiting = |message: String| Condition::new(READY, false, CREATING, message);
    match replicas.corruption() {
        Some(corruption) if tally.ready < tally.desired => waiting(format!("{}; {corruption}", running(tally))),
        _ if tally.ready < tally.desired => waiting(running(tally)),
        _ if tally.ready > tally.desired => {
            waiting(format!("waiting for {} surplus Pods to stop", tally.ready - tally.desired))
        }
        _ if replicas.is_rolling() => waiting("waiting for Pods to be replaced".into()),
        _ => Condition::met(READY, READY),
    }
}
