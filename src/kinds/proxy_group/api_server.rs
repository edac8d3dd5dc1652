//! The part of a kube-apiserver group's status that is about its Tailscale Service.

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Cached;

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
    let mut state = ExposureState::observe(view, &group.object, API_SERVER_VALID);
    state.replicas = group.replicas();
    let (is_refused, is_advertised) = (state.refusal().is_some(), state.advertising > 0);
    if group.meta().is_deleting() {
        return ApiServer { is_refused, is_advertised, problem: state.failure };
    }
    let valid = match state.refusal() {
        Some(refusal) => Some(Condition::new(API_SERVER_VALID, false, "KubeAPIServerProxyInvalid", refusal)),
        None if state.verdict.is_some() || is_advertised => Some(Condition::met(API_SERVER_VALID, API_SERVER_VALID)),
        None => None,
    };
    if valid.is_none() && stored::condition(&group.object, API_SERVER_VALID).is_some_and(|old| !old.is_true()) {
        report.removed.push(API_SERVER_VALID);
    }
    let taken = state.refusal().filter(|refusal| refusal.cause == Cause::TailscaleServiceTaken);
    report.events.extend(taken.map(|refusal| warning("InvalidTailscaleService", refusal)));
    let reason = if is_advertised { API_SERVER_CONFIGURED } else { "KubeAPIServerProxyNoBackends" };
    let configured = Condition::new(API_SERVER_CONFIGURED, is_advertised, reason, state.advertising_message());
    report.conditions.extend(valid.into_iter().chain([configured]).map(|condition| condition.observing(&group.object)));
    let url = state.served_domain().map(|domain| format!("https://{domain}"));
    report.summary.addresses.extend(url.clone());
    report.edit(&group.status, |status| status.url = url);
    state.add_obstacles(view, report);
    // With no replica running, the group's own diagnosis says more.
    let is_own = |problem: &Problem| !matches!(problem.cause, Cause::ProxyGroupUnavailable | Cause::ProxyGroupFailing);
    ApiServer { is_refused, is_advertised, problem: state.problem(view).filter(is_own) }
}
