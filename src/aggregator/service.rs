//! The status of a Service: its mode's conditions, and none that an earlier mode left.

use tailkeeper_api::{Service, ServiceMode};

use super::Report;
use crate::cache::{Cached, View};
use crate::problem::{Cause, Problem};

pub const PROXY_READY: &str = "TailscaleProxyReady";
pub const INGRESS_VALID: &str = "TailscaleIngressSvcValid";
pub const INGRESS_CONFIGURED: &str = "TailscaleIngressSvcConfigured";
pub const EGRESS_VALID: &str = "TailscaleEgressSvcValid";
pub const EGRESS_CONFIGURED: &str = "TailscaleEgressSvcConfigured";
pub const EGRESS_READY: &str = "TailscaleEgressSvcReady";

const STANDALONE: &[&str] = &[PROXY_READY];
const GROUP_INGRESS: &[&str] = &[INGRESS_VALID, INGRESS_CONFIGURED];
const GROUP_EGRESS: &[&str] = &[EGRESS_VALID, EGRESS_CONFIGURED, EGRESS_READY];

pub fn report(view: &View, service: &Cached<Service>) -> Report {
    let (mut report, conditions) = match service.mode(view.settings.default_load_balancer) {
        ServiceMode::NotOurs => (Report::default(), &[][..]),
        ServiceMode::Unserved => (super::standalone::service::unserved(view, service), STANDALONE),

        ServiceMode::ExposeIp | ServiceMode::ExposeName | ServiceMode::Egress(_) => {
            (super::standalone::service::report(view, service), STANDALONE)
        }

        ServiceMode::GroupIngress { .. } => (super::tailscale_service::service(view, service), GROUP_INGRESS),

        ServiceMode::GroupEgress { .. } => (super::egress::report(view, service), GROUP_EGRESS),
    };
    let all = [STANDALONE, GROUP_INGRESS, GROUP_EGRESS].into_iter().flatten();
    report.retired.extend(all.filter(|name| !conditions.contains(name)));
    report.withdraw_stale_address(view, &service.object);
    report
}

/// Ends a report, with the official reason on the Event about an invalid Service.
pub fn conclude(mut report: Report, service: &Cached<Service>, problem: Option<Problem>) -> Report {
    report.conclude(&service.object, problem);
    for notice in report.notices.iter_mut().filter(|notice| notice.reason == Cause::Invalid.to_string()) {
        notice.reason = "INVALIDSERVICE".into();
    }
    report
}
