//! The status of a Connector.

use tailkeeper_api::{Connector, ConnectorDevice};

use super::Readiness;
use crate::aggregator::{Condition, Provisioning, Report};
use crate::cache::{Cached, View};
use crate::problem::Cause;
use crate::reconciler::{self, count};

const READY: &str = "ConnectorReady";
const CREATING: &str = "ConnectorCreating";
const FAILED: &str = "ConnectorCreationFailed";

pub fn report(view: &View, connector: &Cached<Connector>) -> Report {
    let (object, spec) = (&connector.object, &connector.spec);
    let (workload, replicas) = super::replicas(view, object, count(connector.replicas()));
    let mut report = Report::default();
    let devices = replicas.online().map(|(_, endpoints)| ConnectorDevice {
        hostname: Some(endpoints.fqdn.clone()),
        tailnet_ips: endpoints.ips.iter().map(ToString::to_string).collect(),
    });
    let devices: Vec<_> = devices.collect();
    report.set("hostname", devices.first().map(|first| &first.hostname));
    report.set("tailnetIPs", devices.first().map(|first| &first.tailnet_ips));
    report.set("devices", devices);

    let resolved = reconciler::connector::resolve(view, connector).map(drop);
    let provisioning = Provisioning::of(view, object, resolved, READY, FAILED);
    let subnets = spec.subnet_router.as_ref().map_or(&[][..], |router| &router.advertise_routes);
    if provisioning == Provisioning::Done {
        report.spell_out("subnetRoutes", subnets.join(","));
        report.spell_out("isExitNode", connector.is_exit_node());
        report.spell_out("isAppConnector", spec.app_connector.is_some());
    }
    report.summary.addresses.extend_from_slice(subnets);
    report.summary.addresses.extend(spec.app_connector.iter().flat_map(|app| app.routes.clone()));
    report.summary.addresses.extend(connector.is_exit_node().then(|| "exit node".into()));

    let replica_problem = report.survey(view, &replicas);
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
            report.notices.extend((reason != CREATING).then(|| blocked.as_notice()));
            Some(blocked)
        }
        Readiness::Unchanged => None,
    };
    report.conditions.extend(ready.map(|ready| ready.observing(object)));
    report.conclude(object, provisioning.problem(|| replica_problem));
    report
}
