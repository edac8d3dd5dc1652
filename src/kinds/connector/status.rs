//! The status of a Connector.

use tailkeeper_api::{Connector, ConnectorDevice};
use tailkeeper_engine::Cached;

use super::plan::resolve;
use crate::base::{Cause, Condition, count};
use crate::cache::View;
use crate::standalone;
use crate::standalone::status::Readiness;
use crate::status::{Provisioning, Report};
use crate::workload::static_endpoints;

const READY: &str = "ConnectorReady";
const CREATING: &str = "ConnectorCreating";
const FAILED: &str = "ConnectorCreationFailed";

pub fn report(view: &View, connector: &Cached<Connector>) -> Report {
    let (object, spec) = (&connector.object, &connector.spec);
    let (workload, replicas) = standalone::status::observe(view, object, count(connector.replicas()));
    let mut report = Report::default();
    let devices = replicas.online().map(|(replica, endpoints)| ConnectorDevice {
        hostname: Some(endpoints.fqdn.clone()),
        tailnet_ips: endpoints.ips.iter().map(ToString::to_string).collect(),
        static_endpoints: static_endpoints::advertised(view, &replica.name).iter().map(ToString::to_string).collect(),
    });
    let devices: Vec<_> = devices.collect();
    report.edit(&connector.status, |status| {
        let first = devices.first().cloned().unwrap_or_default();
        (status.hostname, status.tailnet_ips, status.devices) = (first.hostname, first.tailnet_ips, devices);
    });

    let resolved = resolve(view, connector).map(drop);
    let provisioning = Provisioning::of(view, object, resolved, (READY, FAILED));
    let subnets = spec.subnet_router.as_ref().map_or(&[][..], |router| &router.advertise_routes);
    if provisioning == Provisioning::Done {
        report.edit(&connector.status, |status| {
            status.subnet_routes = Some(subnets.join(","));
            status.is_exit_node = Some(connector.is_exit_node());
            status.is_app_connector = Some(spec.app_connector.is_some());
        });
    }
    report.summary.addresses.extend_from_slice(subnets);
    report.summary.addresses.extend(spec.app_connector.iter().flat_map(|app| app.routes.clone()));
    report.summary.addresses.extend(connector.is_exit_node().then(|| "exit node".into()));

    let replica_problem = report.add_replicas(view, object, &replicas);
    let ready = match Readiness::of(view, &workload, &provisioning, replica_problem.as_ref()) {
        Readiness::Ready => Some(Condition::met(READY, "ConnectorCreated")),
        Readiness::Waiting(message) => Some(Condition::new(READY, false, CREATING, message)),
        Readiness::Blocked(problem) => {
            let reason = match problem.cause {
                Cause::Invalid => "ConnectorInvalid",
                Cause::ProxyClassInvalid => CREATING,
                _ => FAILED,
            };
            let blocked = Condition::new(READY, false, reason, problem);
            report.events.extend((reason != CREATING).then(|| blocked.as_event()));
            Some(blocked)
        }
        Readiness::Unchanged => None,
    };
    report.conditions.extend(ready.map(|ready| ready.observing(object)));
    report.set_verdict(view, object, provisioning.problem(|| replica_problem));
    report
}
