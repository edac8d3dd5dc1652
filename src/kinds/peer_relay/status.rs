//! The status of a PeerRelay.

use tailkeeper_api::{PeerRelay, PeerRelayEndpoint};
use tailkeeper_engine::Cached;
use tailkeeper_rules::RuleId;

use super::endpoints::endpoints;
use super::plan::{Relay, workload_name};
use crate::base::{Cause, Condition, Problem, count, problem};
use crate::cache::View;
use crate::policy::findings;
use crate::status::{OfficialCondition, Provisioning, Replicas, Report};

const READY: &str = "PeerRelayReady";
const FAILED: &str = "PeerRelayCreationFailed";
const OFFICIAL: OfficialCondition = OfficialCondition { name: READY, failure_reason: FAILED };

pub fn report(view: &View, relay: &Cached<PeerRelay>) -> Report {
    let replicas = Replicas::observe(view, &relay.object, &workload_name(relay), count(relay.replicas()));
    let mut report = Report::default();
    let unaddressed = list_endpoints(view, relay, &replicas, &mut report);

    let resolved = Relay::resolve(view, relay).map(|_| ());
    let provisioning = Provisioning::of(view, &relay.object, resolved, Some(OFFICIAL));
    let blocked = |problem: &Problem| Condition::new(READY, false, reason(view, relay, problem), problem);
    if let Some(ready) = provisioning.condition(blocked, progress(&replicas, unaddressed.as_ref())) {
        report.conditions.push(ready.observing(&relay.object));
    }

    let mut problems = Vec::new();
    problems.extend(report.add_replicas(view, &relay.object, &replicas));
    if !relay.meta().is_deleting() {
        problems.extend(unaddressed);
    }
    let problem = Problem::most_important(problems);
    report.set_verdict(view, &relay.object, provisioning.problem(|| problem));
    report
}

/// Lists the endpoints of the wanted replicas, and returns what the first one without any waits for.
fn list_endpoints(view: &View, relay: &PeerRelay, replicas: &Replicas, report: &mut Report) -> Option<Problem> {
    let mut listed = Vec::new();
    let mut unaddressed = None;
    for replica in replicas.all.iter().filter(|replica| replica.ordinal < replicas.wanted) {
        let endpoints = endpoints(view, relay, &replica.name);
        if endpoints.is_empty() && unaddressed.is_none() {
            unaddressed = Some(&replica.name);
        }
        report.summary.addresses.extend(endpoints.iter().map(ToString::to_string));
        listed.extend(endpoints.iter().map(|endpoint| PeerRelayEndpoint {
            replica: replica.ordinal.cast_signed(),
            address: endpoint.ip().to_string(),
            port: endpoint.port().into(),
        }));
    }
    report.edit(&relay.status, |status| status.endpoints = listed);
    let service = unaddressed?;
    let namespace = &view.settings.namespace;
    Some(problem!(
        LoadBalancerPending,
        "the load balancer of Service {service} has no address, or a hostname that does not resolve; if this stays, see \
         `kubectl -n {namespace} describe service {service}`"
    ))
}

fn progress(replicas: &Replicas, unaddressed: Option<&Problem>) -> Condition {
    let wanted = replicas.all.iter().filter(|replica| replica.ordinal < replicas.wanted);
    let serving = wanted.filter(|r| r.is_logged_in() && r.pod.as_ref().is_some_and(|pod| pod.is_ready())).count();
    match unaddressed {
        Some(problem) => Condition::new(READY, false, "EndpointsPending", problem),
        None if serving < replicas.wanted as usize => {
            let message = format_args!("{serving}/{} relays are ready and logged in", replicas.wanted);
            Condition::new(READY, false, "PodsPending", message)
        }
        None => Condition::met(READY, READY),
    }
}

fn reason(view: &View, relay: &Cached<PeerRelay>, problem: &Problem) -> &'static str {
    let lacks_addresses = || findings(view, &relay.object).iter().any(|found| found.rule == RuleId::PeerRelayEipCount);
    match problem.cause {
        Cause::TailnetUnavailable => "TailnetUnavailable",
        Cause::Invalid if lacks_addresses() => "AWSConfigInvalid",
        Cause::Invalid => "PeerRelayInvalid",
        _ => FAILED,
    }
}
