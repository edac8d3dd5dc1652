//! The status of a ProxyGroup.

use std::collections::HashSet;

use tailkeeper_api::{ProxyGroup, ProxyGroupDevice, ProxyGroupType};
use tailkeeper_engine::Cached;
use tailkeeper_tailscale::proxy::config_secret_name;

use super::api_server::{self, ApiServer};
use super::gate;
use super::resolved::Group;
use crate::base::{Cause, Condition, Problem, count, warning};
use crate::cache::View;
use crate::group::certificates::Sources;
use crate::kinds::egress;
use crate::status::{OfficialCondition, Provisioning, ReplicaCount, Replicas, Report};
use crate::workload::static_endpoints;

const AVAILABLE: &str = "ProxyGroupAvailable";
const READY: &str = "ProxyGroupReady";
const CREATING: &str = "ProxyGroupCreating";
const FAILED: &str = "ProxyGroupCreationFailed";
const OFFICIAL: OfficialCondition = OfficialCondition { name: READY, failure_reason: FAILED };

pub fn report(view: &View, group: &Cached<ProxyGroup>) -> Report {
    let object = &group.object;
    let mut replicas = Replicas::observe(view, object, group.name(), count(group.replicas()));
    replicas.gate_failure = match group.spec.type_ {
        ProxyGroupType::Egress => egress::gate::failure,
        ProxyGroupType::Ingress | ProxyGroupType::KubeApiServer => gate::failure,
    };

    let mut report = Report::default();
    let devices = devices(view, &replicas);
    let pods = ReplicaCount { desired: replicas.wanted, ready: devices.len() as u32 };
    report.edit(&group.status, |status| status.devices = devices);
    report.conditions.push(available_condition(pods));

    let api_server = match group.spec.type_ {
        ProxyGroupType::KubeApiServer => Some(api_server::report(view, group, &mut report)),
        ProxyGroupType::Egress | ProxyGroupType::Ingress => None,
    };

    let provisioning = Provisioning::of(view, object, Group::check(view, group), Some(OFFICIAL));
    let progress = progress_condition(pods, &replicas, api_server.as_ref());
    if let Some(ready) = provisioning.condition(blocked_condition, progress) {
        if ready.reason == FAILED {
            report.events.push(ready.as_event());
        }
        report.conditions.push(ready.observing(object));
    }

    // The group serves on without such a certificate. Only the objects that need it are not Ready.
    for fault in Sources::of(view, group).faults {
        report.events.push(warning("CertificateUnusable", fault));
    }

    let replica_problem = report.add_replicas(view, object, &replicas);
    let api_server_problem = api_server.and_then(|api_server| api_server.problem);
    let most_important = Problem::most_important([replica_problem, api_server_problem].into_iter().flatten());
    report.set_verdict(view, object, provisioning.problem(|| most_important));
    report
}

/// The devices of the replicas that are on the tailnet.
fn devices(view: &View, replicas: &Replicas) -> Vec<ProxyGroupDevice> {
    let mut devices = Vec::new();
    let mut hostnames = HashSet::new();
    for (replica, endpoints) in replicas.online() {
        // The API server keys the list by hostname, and would refuse a status that repeats one.
        if !hostnames.insert(endpoints.hostname()) {
            continue;
        }
        let advertised = static_endpoints::advertised(view, &config_secret_name(&replica.name));
        devices.push(ProxyGroupDevice {
            hostname: endpoints.hostname().into(),
            tailnet_ips: endpoints.ips.iter().map(ToString::to_string).collect(),
            static_endpoints: advertised.iter().map(ToString::to_string).collect(),
        });
    }
    devices
}

fn running_message(pods: ReplicaCount) -> String {
    format!("{}/{} ProxyGroup pods running", pods.ready, pods.desired)
}

fn available_condition(pods: ReplicaCount) -> Condition {
    let is_available = pods.ready > 0;
    let reason = if is_available && pods.ready == pods.desired { AVAILABLE } else { CREATING };
    Condition::new(AVAILABLE, is_available, reason, running_message(pods))
}

/// The readiness of a group that cannot be provisioned.
fn blocked_condition(problem: &Problem) -> Condition {
    let reason = match problem.cause {
        Cause::TailnetUnavailable => "ProxyGroupTailnetUnavailable",
        Cause::ProxyClassMissing | Cause::ProxyClassInvalid => CREATING,
        Cause::Invalid => "ProxyGroupInvalid",
        _ => FAILED,
    };
    Condition::new(READY, false, reason, problem)
}

/// The readiness of a group whose provisioning nothing blocks.
fn progress_condition(pods: ReplicaCount, replicas: &Replicas, api_server: Option<&ApiServer>) -> Condition {
    if api_server.is_some_and(|api_server| api_server.is_refused) {
        let message = "its hostname is refused; see KubeAPIServerProxyValid";
        return Condition::new(READY, false, "ProxyGroupInvalid", message);
    }
    if pods.ready < pods.desired {
        return match replicas.corruption() {
            Some(corruption) => creating(&format!("{}; {corruption}", running_message(pods))),
            None => creating(&running_message(pods)),
        };
    }
    if pods.ready > pods.desired {
        return creating(&format!("waiting for {} surplus Pods to stop", pods.ready - pods.desired));
    }
    if replicas.is_rolling() {
        return creating("waiting for Pods to be replaced");
    }
    if api_server.is_some_and(|api_server| !api_server.is_advertised) {
        return creating("waiting for a replica to advertise the Tailscale Service");
    }
    Condition::met(READY, READY)
}

fn creating(message: &str) -> Condition {
    Condition::new(READY, false, CREATING, message)
}
