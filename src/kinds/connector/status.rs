//! The status of a Connector.

use tailkeeper_api::{Connector, ConnectorDevice};
use tailkeeper_engine::Cached;

use super::plan;
use crate::base::{Cause, Condition, count};
use crate::cache::View;
use crate::standalone;
use crate::standalone::status::Readiness;
use crate::status::{OfficialCondition, Provisioning, Replicas, Report};
use crate::workload::static_endpoints;

const READY: &str = "ConnectorReady";
const CREATING: &str = "ConnectorCreating";
const FAILED: &str = "ConnectorCreationFailed";
const OFFICIAL: OfficialCondition = OfficialCondition { name: READY, failure_reason: FAILED };

pub fn report(view: &View, connector: &Cached<Connector>) -> Report {
    let object = &connector.object;
    let (workload, replicas) = standalone::status::observe(view, object, count(connector.replicas()));
    let mut report = Report::default();
    add_devices(view, connector, &replicas, &mut report);

    let provisioning = Provisioning::of(view, object, plan::check(view, connector), Some(OFFICIAL));
    // These fields say what has been applied, not what is asked for.
    if provisioning == Provisioning::Done {
        report.edit(&connector.status, |status| {
            status.subnet_routes = Some(subnet_routes(connector).join(","));
            status.is_exit_node = Some(connector.is_exit_node());
            status.is_app_connector = Some(connector.spec.app_connector.is_some());
        });
    }
    report.summary.addresses.extend(summary_addresses(connector));

    let replica_problem = report.add_replicas(view, object, &replicas);
    let readiness = Readiness::of(view, &workload, &provisioning, replica_problem.as_ref());
    add_ready_condition(connector, readiness, &mut report);
    report.set_verdict(view, object, provisioning.problem(|| replica_problem));
    report
}

/// Lists the replicas that are online. The first one's name and addresses also stand for the whole Connector.
fn add_devices(view: &View, connector: &Connector, replicas: &Replicas, report: &mut Report) {
    let mut devices = Vec::new();
    for (replica, endpoints) in replicas.online() {
        let static_endpoints = static_endpoints::advertised(view, &replica.name);
        devices.push(ConnectorDevice {
            hostname: Some(endpoints.fqdn.clone()),
            tailnet_ips: endpoints.ips.iter().map(ToString::to_string).collect(),
            static_endpoints: static_endpoints.iter().map(ToString::to_string).collect(),
        });
    }

    let first = devices.first().cloned().unwrap_or_default();
    report.edit(&connector.status, |status| {
        status.hostname = first.hostname;
        status.tailnet_ips = first.tailnet_ips;
        status.devices = devices;
    });
}

fn subnet_routes(connector: &Connector) -> &[String] {
    match &connector.spec.subnet_router {
        Some(router) => &router.advertise_routes,
        None => &[],
    }
}

/// What `tailkeeper status` shows as the Connector's addresses.
fn summary_addresses(connector: &Connector) -> Vec<String> {
    let mut addresses = subnet_routes(connector).to_vec();
    if let Some(app_connector) = &connector.spec.app_connector {
        addresses.extend_from_slice(&app_connector.routes);
    }
    if connector.is_exit_node() {
        addresses.push("exit node".into());
    }
    addresses
}

fn add_ready_condition(connector: &Cached<Connector>, readiness: Readiness, report: &mut Report) {
    let condition = match readiness {
        Readiness::Unchanged => return,
        Readiness::Ready => Condition::met(READY, "ConnectorCreated"),
        Readiness::Waiting(message) => Condition::new(READY, false, CREATING, message),
        Readiness::Blocked(problem) if matches!(problem.cause, Cause::ProxyClassInvalid | Cause::WaitingForLogin) => {
            Condition::new(READY, false, CREATING, problem)
        }
        Readiness::Blocked(problem) => {
            let reason = if problem.cause == Cause::Invalid { "ConnectorInvalid" } else { FAILED };
            let condition = Condition::new(READY, false, reason, problem);
            report.events.push(condition.as_event());
            condition
        }
    };
    report.conditions.push(condition.observing(&connector.object));
}
