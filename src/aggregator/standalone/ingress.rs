//! The status of an Ingress with a proxy of its own. Its address is its only sign of health, so a fault withdraws it.

use serde_json::json;
use tailkeeper_api::Ingress;

use crate::aggregator::{Provisioning, Replica, Report};
use crate::cache::{Cached, View};
use crate::problem::{Cause, Problem};
use crate::proxy::NO_HTTPS;
use crate::proxy::serve::{PlainHttp, Routing};
use crate::reconciler::standalone::ingress::{lack_of_backends, resolve};
use crate::reconciler::tailscale_service::has_name;

/// Proxies from this capability version on say which name they serve HTTPS under.
const REPORTS_HTTPS: u32 = 109;

enum Address<'a> {
    Serving(&'a str),
    HTTPSNotEnabled,
    /// The device exists, and its proxy has yet to load the serve config.
    Starting,
    NoDevice,
}

impl<'a> Address<'a> {
    fn of(replica: &'a Replica) -> Self {
        if !replica.state().is_some_and(|state| state.device().is_some() && state.rejected_key.is_none()) {
            return Self::NoDevice;
        }
        let Some((state, endpoints)) = replica.trusted_state().zip(replica.endpoints()) else { return Self::Starting };
        match state.https_endpoint.as_deref() {
            _ if state.capability_version.is_none_or(|version| version < REPORTS_HTTPS) => {
                Self::Serving(&endpoints.fqdn)
            }
            Some(NO_HTTPS) => Self::HTTPSNotEnabled,
            Some(name) => Self::Serving(name),
            None => Self::Starting,
        }
    }

    fn problem(&self) -> Option<Problem> {
        match self {
            Self::Serving(_) => None,
            Self::HTTPSNotEnabled => Some(Problem::new(
                Cause::HTTPSNotEnabled,
                "the tailnet issues no certificates, so nothing is served; enable HTTPS on the admin console's DNS page",
            )),
            Self::Starting | Self::NoDevice => {
                Some(Problem::new(Cause::PodStarting, "waiting for the proxy to load its serve config"))
            }
        }
    }
}

pub fn report(view: &View, ingress: &Cached<Ingress>) -> Report {
    let object = &ingress.object;
    let (_, replicas) = super::replicas(view, object, 1);
    let mut report = Report::default();
    let replica_problem = report.survey(view, &replicas);
    // With no conditions, nothing stored tells of an earlier pass, but a StatefulSet does.
    let provisioning = match Provisioning::of(view, object, resolve(view, ingress).map(drop), "", "") {
        Provisioning::Underway if replicas.workload.is_some() => Provisioning::Done,
        provisioning => provisioning,
    };
    if object.meta.is_deleting() {
        report.conclude(object, provisioning.problem(|| None));
        return report;
    }

    let routing = Routing::of(view, ingress, None);
    let lack = lack_of_backends(&routing);
    let address = replicas.all.first().map_or(Address::NoDevice, Address::of);
    let cause = replica_problem.as_ref().map(|problem| problem.cause);
    let is_broken = cause.is_some_and(|cause| !cause.is_routine() && cause != Cause::HostnameTaken);
    match address {
        Address::Serving(name) if lack.is_none() => {
            let ports = PlainHttp::of(ingress).ports().iter().map(|port| json!({ "port": port, "protocol": "TCP" }));
            report.publish(object, vec![json!({ "hostname": name, "ports": Vec::from_iter(ports) })]);
            report.summary.addresses.push(format!("https://{name}"));
        }
        Address::Starting if lack.is_none() && !is_broken => {}
        _ if has_name(view, object) => {}
        _ => report.publish(object, Vec::new()),
    }

    if lack.is_none() {
        report.notices = routing.notices;
    }
    let of_proxy = || match address {
        Address::HTTPSNotEnabled => address.problem(),
        _ => replica_problem.or_else(|| address.problem()),
    };
    let problem = match provisioning {
        Provisioning::Failed(problem) => Some(problem),
        _ => lack.or_else(|| provisioning.problem(of_proxy)),
    };
    report.conclude(object, problem);
    report
}
