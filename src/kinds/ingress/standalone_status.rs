//! The status of an Ingress that has a proxy of its own.

use tailkeeper_api::Ingress;
use tailkeeper_engine::{Cached, Object};
use tailkeeper_tailscale::proxy::NO_HTTPS;
use tailkeeper_tailscale::proxy::certificate::RENEWS_UNASKED;

use super::{plan, routes};
use crate::base::{Cause, Listener, Problem, problem};
use crate::cache::View;
use crate::standalone;
use crate::status::certificate::{Renewal, ServedCertificate};
use crate::status::{Provisioning, Replica, Replicas, Report, load_balancer};
use crate::tailscale_service::{backends, site};

/// Proxies from this capability version on say which name they serve HTTPS under.
const REPORTS_HTTPS: u32 = 109;

pub fn report(view: &View, ingress: &Cached<Ingress>) -> Report {
    let object = &ingress.object;
    let (workload, replicas) = standalone::status::observe(view, object, 1);
    let mut report = Report::default();
    let replica_problem = report.add_replicas(view, object, &replicas);
    let provisioning = provisioning(view, ingress, &replicas);
    if object.meta.is_deleting() {
        report.set_verdict(view, object, provisioning.problem(|| replica_problem));
        return report;
    }

    let mut nothing_served = None;
    match routes::review(view, ingress, None) {
        Ok(warnings) => report.events = warnings,
        Err(problem) => nothing_served = Some(problem),
    }

    let proxy = Proxy::of(&replicas, replica_problem);
    let listeners = routes::listeners(ingress, None);
    match proxy.https {
        // An Ingress that is leaving a ProxyGroup keeps the address of its Tailscale Service for as long as it has that.
        _ if standalone::status::is_taking_over(view, object) => {}
        Https::Serving(domain) if nothing_served.is_none() => publish_address(object, domain, &listeners, &mut report),
        // The address stays as it is through a routine restart.
        Https::Starting if nothing_served.is_none() && !proxy.is_broken() => {}
        _ => report.set_load_balancer(object, Vec::new()),
    }

    if let Some(certificate) = proxy.certificate() {
        report.add_certificate(view, &certificate);
    }
    if !routes::is_past_limits(view, ingress) {
        report.obstacles.add(backends::problem(view, &listeners));
    }
    report.obstacles.add(site::unsupported(view, &workload, &listeners));

    let problem = match provisioning {
        Provisioning::Failed(problem) => Some(problem),
        _ if nothing_served.is_some() => nothing_served,
        _ => provisioning.problem(|| proxy.problem()),
    };
    report.set_verdict(view, object, problem);
    report
}

fn provisioning(view: &View, ingress: &Cached<Ingress>, replicas: &Replicas) -> Provisioning {
    // With no conditions, nothing stored tells of an earlier pass, but a StatefulSet does.
    match Provisioning::of(view, &ingress.object, plan::check_standalone(view, ingress), None) {
        Provisioning::Underway if replicas.workload.is_some() => Provisioning::Done,
        provisioning => provisioning,
    }
}

fn publish_address(ingress: &Object, domain: &str, listeners: &[Listener], report: &mut Report) {
    let ports: Vec<u16> = listeners.iter().filter_map(Listener::port).collect();
    report.set_load_balancer(ingress, vec![load_balancer::address(Some(domain), None, &ports)]);
    report.summary.addresses.push(format!("https://{domain}"));
}

/// How the Ingress's one proxy is doing.
struct Proxy<'a> {
    replica: Option<&'a Replica>,
    /// What is wrong with its Pod or its device.
    replica_problem: Option<Problem>,
    https: Https<'a>,
}

impl<'a> Proxy<'a> {
    fn of(replicas: &'a Replicas, replica_problem: Option<Problem>) -> Self {
        let replica = replicas.all.first();
        Self { replica, replica_problem, https: replica.map_or(Https::NoDevice, Https::of) }
    }

    fn is_broken(&self) -> bool {
        let Some(problem) = &self.replica_problem else { return false };
        // A device that had to take another name works all the same.
        !problem.cause.is_routine() && problem.cause != Cause::HostnameTaken
    }

    fn certificate(&self) -> Option<ServedCertificate> {
        let Https::Serving(domain) = self.https else { return None };
        let replica = self.replica?;
        let validity = replica.certificate(domain)?;

        let renews_unasked = replica.state().is_some_and(|state| state.capability_version >= Some(RENEWS_UNASKED));
        let pod = replica.name.clone();
        let renewal = if renews_unasked { Renewal::Scheduled(pod) } else { Renewal::OnRequest(pod) };
        Some(ServedCertificate { domain: domain.to_string(), validity, renewal })
    }

    fn problem(self) -> Option<Problem> {
        match self.https {
            Https::NotEnabled => Some(problem!(
                HTTPSNotEnabled,
                "the tailnet issues no certificates, so nothing is served; enable HTTPS on the admin console's DNS page \
                 or, if your control server cannot, expose the Service instead"
            )),
            _ if self.replica_problem.is_some() => self.replica_problem,
            Https::Starting | Https::NoDevice => {
                Some(problem!(PodStarting, "waiting for the proxy to load its serve config"))
            }
            Https::Serving(_) => None,
        }
    }
}

/// Whether a proxy serves HTTPS.
enum Https<'a> {
    /// It does, under this domain name.
    Serving(&'a str),
    /// The tailnet issues no certificates.
    NotEnabled,
    /// The device exists, and its proxy has yet to load the serve config.
    Starting,
    NoDevice,
}

impl<'a> Https<'a> {
    fn of(replica: &'a Replica) -> Self {
        if replica.device().is_none() {
            return Self::NoDevice;
        }
        let Some(state) = replica.trusted_state() else { return Self::Starting };
        let Some(endpoints) = replica.endpoints() else { return Self::Starting };

        let reports_https = state.capability_version.is_some_and(|version| version >= REPORTS_HTTPS);
        if !reports_https {
            return Self::Serving(&endpoints.fqdn);
        }
        match state.https_endpoint.as_deref() {
            Some(NO_HTTPS) => Self::NotEnabled,
            Some(domain) => Self::Serving(domain),
            None => Self::Starting,
        }
    }
}
