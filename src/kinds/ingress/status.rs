//! The status of an Ingress. It has no conditions, so a fault of its proxy withdraws its address.

use tailkeeper_api::{Ingress, IngressMode};
use tailkeeper_engine::Cached;

use super::{routes, serve_config, standalone_status};
use crate::base::Listener;
use crate::cache::View;
use crate::records::stored::has_our_address;
use crate::status::{Report, load_balancer};
use crate::tailscale_service::certificate::Certificate;
use crate::tailscale_service::state::ExposureState;
use crate::tailscale_service::{Exposure, has_own_proxy};

pub fn report(view: &View, ingress: &Cached<Ingress>) -> Report {
    let mut report = match ingress.mode(&view.settings.ingress_class) {
        IngressMode::Standalone => standalone_status::report(view, ingress),
        IngressMode::Group { .. } => report_on_group(view, ingress),
        IngressMode::NotOurs => withdraw_our_address(ingress),
    };
    report.summary.is_public = serve_config::is_public(view, &ingress.object);
    report.has_only_events = true;
    report
}

fn withdraw_our_address(ingress: &Cached<Ingress>) -> Report {
    let mut report = Report::default();
    if has_our_address(&ingress.object) {
        report.set_load_balancer(&ingress.object, Vec::new());
    }
    report
}

fn report_on_group(view: &View, ingress: &Cached<Ingress>) -> Report {
    let mut state = ExposureState::observe(view, &ingress.object, None);
    let mut report = Report::default();
    publish_service_address(view, ingress, &state, &mut report);

    if let Ok(exposure) = &state.exposure {
        match routes::review(view, ingress, Some(&exposure.tailnet_domain)) {
            Ok(warnings) => report.events = warnings,
            Err(nothing_served) => state.failure = state.failure.or(Some(nothing_served)),
        }
    }
    state.finish(view, &ingress.object, "InvalidIngressConfiguration", report)
}

/// Publishes the address of the Tailscale Service, withdraws it, or leaves the status as it is.
fn publish_service_address(view: &View, ingress: &Cached<Ingress>, state: &ExposureState, report: &mut Report) {
    let object = &ingress.object;
    if object.meta.is_deleting() || has_own_proxy(object) {
        return;
    }
    let Some(domain) = state.served_domain() else {
        report.set_load_balancer(object, Vec::new());
        return;
    };

    // During a rename, and after an edit that is refused, what was published is still served.
    if state.is_renaming {
        return;
    }
    let Ok(exposure) = &state.exposure else { return };

    let ports = open_ports(view, exposure);
    if ports.is_empty() {
        report.set_load_balancer(object, Vec::new());
        return;
    }

    let mut addresses = vec![load_balancer::address(Some(domain), None, &ports)];
    // The record of an own domain needs the addresses, as only the tailnet's devices can resolve the MagicDNS name.
    if exposure.own_domain.is_some() {
        let Some(Ok(ips)) = &state.verdict else { return };
        addresses.extend(ips.iter().map(|ip| load_balancer::address(None, Some(ip), &ports)));
    }
    report.set_load_balancer(object, addresses);
}

/// The ports that answer. The HTTPS port does so only once the certificate is issued.
fn open_ports(view: &View, exposure: &Exposure) -> Vec<u16> {
    let has_certificate = Certificate::of(view, exposure) == Certificate::Issued;
    let open = exposure.listeners.iter().filter(|listener| has_certificate || !listener.needs_certificate());
    open.filter_map(Listener::port).collect()
}
