//! The part of a kube-apiserver group's status that is about its Tailscale Service.

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Object};

use crate::base::{Cause, Condition, Problem, warning};
use crate::cache::View;
use crate::records::stored;
use crate::status::Report;
use crate::tailscale_service::state::ExposureState;

const API_SERVER_VALID: &str = "KubeAPIServerProxyValid";
const API_SERVER_CONFIGURED: &str = "KubeAPIServerProxyConfigured";

/// What a kube-apiserver group's Tailscale Service means for the group as a whole.
pub struct ApiServer {
    pub is_refused: bool,
    pub is_advertised: bool,
    pub problem: Option<Problem>,
}

/// Adds the group's two conditions and its URL.
pub fn report(view: &View, group: &Cached<ProxyGroup>, report: &mut Report) -> ApiServer {
    let mut state = ExposureState::observe(view, &group.object, Some(API_SERVER_VALID));
    state.replicas = group.replicas();
    let is_refused = state.refusal().is_some();
    let is_advertised = state.advertising > 0;
    if group.meta().is_deleting() {
        return ApiServer { is_refused, is_advertised, problem: state.failure };
    }

    report_validity(&group.object, &state, report);
    let reason = if is_advertised { API_SERVER_CONFIGURED } else { "KubeAPIServerProxyNoBackends" };
    let configured = Condition::new(API_SERVER_CONFIGURED, is_advertised, reason, state.advertising_message());
    report.conditions.push(configured.observing(&group.object));

    let url = state.served_domain().map(|domain| format!("https://{domain}"));
    if let Some(url) = &url {
        report.summary.addresses.push(url.clone());
    }
    report.edit(&group.status, |status| status.url = url);
    state.add_obstacles(view, report);

    // With no replica running, the group's own diagnosis says more.
    let problem = state
        .problem(view)
        .filter(|problem| !matches!(problem.cause, Cause::ProxyGroupUnavailable | Cause::ProxyGroupFailing));
    ApiServer { is_refused, is_advertised, problem }
}

/// Reports whether the group may have its hostname, as far as that is known.
fn report_validity(group: &Object, state: &ExposureState, report: &mut Report) {
    if let Some(refusal) = state.refusal() {
        let invalid = Condition::new(API_SERVER_VALID, false, "KubeAPIServerProxyInvalid", refusal);
        report.conditions.push(invalid.observing(group));
        if refusal.cause == Cause::TailscaleServiceTaken {
            report.events.push(warning("InvalidTailscaleService", refusal));
        }
    } else if state.verdict.is_some() || state.advertising > 0 {
        report.conditions.push(Condition::met(API_SERVER_VALID, API_SERVER_VALID).observing(group));
    } else if stored::condition(group, API_SERVER_VALID).is_some_and(|stored| !stored.is_true()) {
        // The stored refusal is stale, and the tailnet has yet to answer.
        report.removed.push(API_SERVER_VALID);
    }
}
