//! How the API server proxy is doing. No object has a status for it, so only `tailkeeper status` and the metrics tell.

use tailkeeper_engine::{Cached, Kind};
use tailkeeper_tailscale::proxy::{NO_HTTPS, State};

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
        addresses: endpoints.iter().map(|endpoints| format!("https://{}", endpoints.fqdn)).collect(),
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
    pod_problem(view, &pod)
        .or_else(|| login_problem(view, &pod, "tailscale", &view.settings.operator_secret))
        .or_else(|| login_problem(view, &pod, "authenticator", AUTHENTICATOR_STATE))
}

/// What the state Secret of one of the Pod's two devices says is wrong.
fn login_problem(view: &View, pod: &Cached<Pod>, container: &str, state_secret: &str) -> Option<Problem> {
    let secret = view.local::<Secret>(state_secret);
    let is_logged_in = |state: &&State| state.is_from(&pod.meta().uid) && state.is_sound() && state.endpoints.is_some();
    let Some(state) = secret.as_ref().map(|secret| secret.state()).filter(is_logged_in) else {
        let namespace = &view.settings.namespace;
        return Some(problem!(
            WaitingForLogin,
            "{POD} has not logged in; if this stays, see `kubectl -n {namespace} logs {POD} -c {container}`"
        ));
    };
    if state.https_endpoint.as_deref() == Some(NO_HTTPS) {
        return Some(problem!(
            HTTPSNotEnabled,
            "the tailnet issues no certificates; enable HTTPS on the admin console's DNS page"
        ));
    }
    None
}
