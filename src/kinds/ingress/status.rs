//! The status of an Ingress. It has no conditions, so a fault of its proxy withdraws its address.

use tailkeeper_api::{Ingress, IngressMode};
use tailkeeper_engine::Cached;
use tailkeeper_tailscale::proxy::NO_HTTPS;
use tailkeeper_tailscale::proxy::certificate::RENEWS_UNASKED;

use super::plan::resolve;
use super::routes;
use super::serve_config::is_public;
use crate::base::{Cause, Listener, Problem, problem};
use crate::cache::View;
use crate::records::stored::has_our_address;
use crate::standalone;
use crate::status::certificate::{Renewal, ServedCertificate};
use crate::status::{Provisioning, Replica, Report, load_balancer};
use crate::tailscale_service::certificate::Certificate;
use crate::tailscale_service::state::ExposureState;
use crate::tailscale_service::{backends, has_name, has_own_proxy, site};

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
        if replica.device().is_none() {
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
            Self::HTTPSNotEnabled => Some(problem!(
                HTTPSNotEnabled,
                "the tailnet issues no certificates, so nothing is served; enable HTTPS on the admin console's DNS page \
                 or, if your control server cannot, expose the Service instead"
            )),
            Self::Starting | Self::NoDevice => {
                Some(problem!(PodStarting, "waiting for the proxy to load its serve config"))
            }
        }
    }
}

pub fn report(view: &View, ingress: &Cached<Ingress>) -> Report {
    let mut report = Report::default();
    match ingress.mode(&view.settings.ingress_class) {
        IngressMode::Standalone => report = with_own_proxy(view, ingress),
        IngressMode::Group { .. } => report = on_group(view, ingress),
        IngressMode::NotOurs if has_our_address(&ingress.object) => report.publish(&ingress.object, Vec::new()),
        IngressMode::NotOurs => {}
    }
    report.summary.is_public = is_public(view, &ingress.object);
    report.has_only_events = true;
    report
}

fn with_own_proxy(view: &View, ingress: &Cached<Ingress>) -> Report {
    let object = &ingress.object;
    let (workload, replicas) = standalone::status::observe(view, object, 1);
    let mut report = Report::default();
    let replica_problem = report.add_replicas(view, object, &replicas);
    // With no conditions, nothing stored tells of an earlier pass, but a StatefulSet does.
    let provisioning = match Provisioning::of(view, object, resolve(view, ingress).map(drop), ("", "")) {
        Provisioning::Underway if replicas.workload.is_some() => Provisioning::Done,
        provisioning => provisioning,
    };
    if object.meta.is_deleting() {
        report.set_verdict(view, object, provisioning.problem(|| replica_problem));
        return report;
    }

    let lack = routes::review(view, ingress, None).map(|events| report.events = events).err();
    let listeners = routes::listeners(ingress, None);
    let address = replicas.all.first().map_or(Address::NoDevice, Address::of);
    let cause = replica_problem.as_ref().map(|problem| problem.cause);
    let is_broken = cause.is_some_and(|cause| !cause.is_routine() && cause != Cause::HostnameTaken);
    match address {
        Address::Serving(name) if lack.is_none() => {
            let ports = Vec::from_iter(listeners.iter().filter_map(Listener::port));
            report.publish(object, vec![load_balancer::address(Some(name), None, &ports)]);
            report.summary.addresses.push(format!("https://{name}"));
        }
        Address::Starting if lack.is_none() && !is_broken => {}
        _ if has_name(view, object) => {}
        _ => report.publish(object, Vec::new()),
    }

    if let (Address::Serving(domain), Some(replica)) = (&address, replicas.all.first())
        && let Some(validity) = replica.certificate(domain)
    {
        let is_renewed_unasked = replica.state().is_some_and(|state| state.capability_version >= Some(RENEWS_UNASKED));
        let pod = replica.name.clone();
        let renewal = if is_renewed_unasked { Renewal::Unasked(pod) } else { Renewal::OnRequest(pod) };
        report.add_certificate(view, &ServedCertificate { domain: domain.to_string(), validity, renewal });
    }
    report.obstacles.add(backends::problem(view, &listeners));
    report.obstacles.add(site::unsupported(view, &workload, &listeners));
    let of_proxy = || match address {
        Address::HTTPSNotEnabled => address.problem(),
        _ => replica_problem.or_else(|| address.problem()),
    };
    let problem = match provisioning {
        Provisioning::Failed(problem) => Some(problem),
        _ => lack.or_else(|| provisioning.problem(of_proxy)),
    };
    report.set_verdict(view, object, problem);
    report
}

fn on_group(view: &View, ingress: &Cached<Ingress>) -> Report {
    let (mut state, mut report) = (ExposureState::observe(view, &ingress.object, ""), Report::default());
    match (state.served_domain(), &state.exposure) {
        _ if ingress.meta().is_deleting() || has_own_proxy(&ingress.object) => {}
        (None, _) => report.publish(&ingress.object, Vec::new()),
        _ if state.is_renaming => {}
        (Some(domain), Ok(exposure)) => {
            let has_certificate = Certificate::of(view, exposure) == Certificate::Issued;
            let open = exposure.listeners.iter().filter(|listener| has_certificate || !listener.needs_certificate());
            let ports = Vec::from_iter(open.filter_map(Listener::port));
            let address = (!ports.is_empty()).then(|| load_balancer::address(Some(domain), None, &ports));
            report.publish(&ingress.object, Vec::from_iter(address));
        }
        (Some(_), Err(_)) => {}
    }
    if let Ok(exposure) = &state.exposure {
        match routes::review(view, ingress, Some(&exposure.tailnet_domain)) {
            Err(problem) => drop(state.failure.get_or_insert(problem)),
            Ok(events) => report.events = events,
        }
    }
    state.finish(view, &ingress.object, "InvalidIngressConfiguration", report)
}
