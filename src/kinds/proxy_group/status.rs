//! The status of a ProxyGroup.

use std::collections::HashSet;

use tailkeeper_api::{ProxyGroup, ProxyGroupDevice, ProxyGroupType};
use tailkeeper_engine::Cached;
use tailkeeper_tailscale::proxy::config_secret_name;

use super::api_server::{self, ApiServer};
use super::plan::Group;
use crate::base::{Cause, Condition, Problem, count};
use crate::cache::View;
use crate::kinds::egress::gate;
use crate::status::{Provisioning, Replica, ReplicaCount, Replicas, Report};
use crate::workload::static_endpoints;

const AVAILABLE: &str = "ProxyGroupAvailable";
const READY: &str = "ProxyGroupReady";
const CREATING: &str = "ProxyGroupCreating";
const FAILED: &str = "ProxyGroupCreationFailed";

pub fn report(view: &View, group: &Cached<ProxyGroup>) -> Report {
    let replicas = Replicas::observe(view, &group.object, group.name(), count(group.replicas()));
    let replicas = Replicas { gate_failure: gate::failure, ..replicas };
    let devices = devices(view, &replicas);
    let tally = ReplicaCount { desired: replicas.wanted, ready: devices.len() as u32 };
    let mut report = Report::default();
    report.edit(&group.status, |status| status.devices = devices);
    report.conditions.push(available(tally));

    let is_api_server = group.spec.type_ == ProxyGroupType::KubeApiServer;
    let api_server = is_api_server.then(|| api_server::report(view, group, &mut report));
    let resolved = Group::resolve(view, group).map(drop);
    let provisioning = Provisioning::of(view, &group.object, resolved, (READY, FAILED));
    if let Some(ready) = provisioning.condition(blocked, progress(tally, &replicas, api_server.as_ref())) {
        report.events.extend((ready.reason == FAILED).then(|| ready.as_event()));
        report.conditions.push(ready.observing(&group.object));
    }
    let replica_problem = report.add_replicas(view, &group.object, &replicas);
    let problems = replica_problem.into_iter().chain(api_server.and_then(|api_server| api_server.problem));
    report.set_verdict(view, &group.object, provisioning.problem(|| Problem::most_important(problems)));
    report
}

fn devices(view: &View, replicas: &Replicas) -> Vec<ProxyGroupDevice> {
    // The API server keys the list by hostname, and would refuse a status that repeats one.
    let mut hostnames = HashSet::new();
    let distinct = replicas.online().filter(|(_, endpoints)| hostnames.insert(endpoints.hostname()));
    let advertised =
        |replica: &Replica| static_endpoints::advertised(view, &config_secret_name(&replica.name)).into_iter();
    let devices = distinct.map(|(replica, endpoints)| ProxyGroupDevice {
        hostname: endpoints.hostname().into(),
        tailnet_ips: endpoints.ips.iter().map(ToString::to_string).collect(),
        static_endpoints: advertised(replica).map(|endpoint| endpoint.to_string()).collect(),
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

fn progress(tally: ReplicaCount, replicas: &Replicas, api_server: Option<&ApiServer>) -> Condition {
    let waiting = |message: String| Condition::new(READY, false, CREATING, message);
    match replicas.corruption() {
        _ if api_server.is_some_and(|api_server| api_server.is_refused) => {
            Condition::new(READY, false, "ProxyGroupInvalid", "its hostname is refused; see KubeAPIServerProxyValid")
        }
        Some(corruption) if tally.ready < tally.desired => waiting(format!("{}; {corruption}", running(tally))),
        _ if tally.ready < tally.desired => waiting(running(tally)),
        _ if tally.ready > tally.desired => {
            waiting(format!("waiting for {} surplus Pods to stop", tally.ready - tally.desired))
        }
        _ if replicas.is_rolling() => waiting("waiting for Pods to be replaced".into()),
        _ if api_server.is_some_and(|api_server| !api_server.is_advertised) => {
            waiting("waiting for a replica to advertise the Tailscale Service".into())
        }
        _ => Condition::met(READY, READY),
    }
}
