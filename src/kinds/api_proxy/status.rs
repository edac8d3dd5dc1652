//! How the API server proxy is doing. No object has a status for it, so only `tailkeeper status` and the metrics tell.

use tailkeeper_engine::Kind;
use tailkeeper_tailscale::proxy::NO_HTTPS;

use super::{AUTHENTICATOR_STATE, NAME, POD, TASK, outdated_front};
use crate::base::{Mode, Problem, problem};
use crate::cache::{LastPass, Pod, Secret, View};
use crate::status::Summary;
use crate::status::diagnosis::pod_problem;

/// `None` if there is no such proxy.
pub fn summary(view: &View) -> Option<Summary> {
    // A command does not know the operator's settings.
    let has_account = || view.object(Kind::SERVICE_ACCOUNT, &view.local_name(NAME)).is_some();
    if view.settings.api_proxy.is_none() && !(view.settings.mode == Mode::ReadOnly && has_account()) {
        return None;
    }
    let state = view.local::<Secret>(&view.settings.operator_secret);
    let endpoints = state.as_ref().and_then(|secret| secret.state().endpoints.as_ref());
    Some(Summary {
        addresses: Vec::from_iter(endpoints.map(|it| format!("https://{}", it.fqdn))),
        problem: LastPass::problem_of(view, &TASK.on("")).or_else(|| outdated_front(view)).or_else(|| problem(view)),
        ..Summary::default()
    })
}

fn problem(view: &View) -> Option<Problem> {
    let namespace = &view.settings.namespace;
    let Some(pod) = view.local::<Pod>(POD) else {
        return Some(problem!(
            PodStarting,
            "there is no Pod {POD}; if this stays, see the operator's log and `kubectl -n {namespace} describe \
             statefulset {NAME}`"
        ));
    };
    let of_device = |(container, secret): (&str, &str)| {
        let secret = view.local::<Secret>(secret);
        let state = secret.as_ref().map(|it| it.state()).filter(|it| it.is_from(&pod.meta().uid) && it.is_sound());
        match state.filter(|state| state.endpoints.is_some()) {
            None => Some(problem!(
                WaitingForLogin,
                "{POD} has not logged in; if this stays, see `kubectl -n {namespace} logs {POD} -c {container}`"
            )),
            Some(state) if state.https_endpoint.as_deref() == Some(NO_HTTPS) => Some(problem!(
                HTTPSNotEnabled,
                "the tailnet issues no certificates; enable HTTPS on the admin console's DNS page"
            )),
            Some(_) => None,
        }
    };
    let devices = [("tailscale", &*view.settings.operator_secret), ("authenticator", AUTHENTICATOR_STATE)];
    pod_problem(view, &pod).or_else(|| devices.into_iter().find_map(of_device))
}
