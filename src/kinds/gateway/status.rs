//! The status of a Gateway.

use serde_json::{Value, json};
use tailkeeper_api::gateway::Gateway;
use tailkeeper_engine::{Cached, Object};
use tailkeeper_rules::gateway::{self, Listeners, Refusal};

use super::attachments::{Attachment, attachments, on_served_listeners};
use super::conditions::{ACCEPTED, PROGRAMMED, true_unless_refused};
use super::listener_status::{GatewayProgress, listener_status};
use super::plan;
use crate::base::{Cause, Condition, Problem};
use crate::cache::{ObjectExt, View};
use crate::group;
use crate::records::{health, stored};
use crate::status::Report;
use crate::tailscale_service::state::ExposureState;
use crate::workload::image::{self, Feature};

pub fn report(view: &View, gateway: &Cached<Gateway>) -> Report {
    let object = &gateway.object;
    if !object.is_ours(view) {
        return withdraw_status(object);
    }

    let mut state = ExposureState::observe(view, object, None);
    let tailnet_domain = tailnet_domain(view, gateway);
    let listeners = Listeners::of(gateway, tailnet_domain.as_deref(), view);
    if let Some(problem) = plan::no_listener_served(&listeners) {
        state.failure = Some(problem);
    }

    let mut report = Report::default();
    report.obstacles.add(first_refusal(&listeners).map(|refusal| Problem::new(Cause::Invalid, refusal)));
    if !object.meta.is_deleting() {
        let attachments = view.batched(|| attachments(view, &gateway.body, &listeners));
        report_status(view, object, &listeners, &attachments, &state, &mut report);
        if let Ok(exposure) = &state.exposure {
            let served = on_served_listeners(attachments, &listeners);
            report.obstacles.add(unsupported(view, exposure.group.name(), &served));
        }
    }
    state.finish(view, object, "InvalidGatewayConfiguration", report)
}

/// The domain of the tailnet that the Gateway's group is on.
pub fn tailnet_domain(view: &View, gateway: &Gateway) -> Option<String> {
    let proxy_group = view.spec(gateway.metadata.proxy_group()?)?;
    group::health::tailnet_domain(view, &proxy_group)
}

/// Takes back our status from a Gateway that has gone to another controller, unless that one has written its own since.
fn withdraw_status(object: &Object) -> Report {
    let mut report = Report::default();
    let was_ours = object.meta.annotation(health::HEALTH).is_some();
    if !was_ours || stored::current_condition(object, PROGRAMMED).is_some() {
        return report;
    }

    let stored_status = object.status();
    report.set(&stored_status, "addresses", Vec::new());
    report.set(&stored_status, "listeners", Vec::new());
    for condition_type in [ACCEPTED, PROGRAMMED] {
        report.conditions.push(Condition::unknown(condition_type, "Pending", "Waiting for controller"));
    }
    report
}

/// The first thing that a listener asks for and does not get.
fn first_refusal(listeners: &Listeners) -> Option<Refusal> {
    listeners.all.iter().find_map(|listener| listener.refusal.clone().or_else(|| listener.unserved_kind()))
}

/// The first thing that a route asks for, and that the group's proxies are too old to serve.
fn unsupported(view: &View, group: &str, attachments: &[Attachment]) -> Option<Problem> {
    for Attachment { route, .. } in attachments {
        let feature = if !route.summary().app_capabilities.is_empty() {
            Feature::AppCapabilities
        } else if route.summary().has_redirect {
            Feature::RouteRedirect
        } else if matches!(gateway::proxy_protocol(route.body()), Ok(Some(_))) {
            Feature::ProxyProtocol
        } else {
            continue;
        };
        // These features came with the same release.
        return image::check_all_pods(view, group, feature).err();
    }
    None
}

/// Reports the Gateway's listeners, addresses and conditions.
fn report_status(
    view: &View,
    object: &Object,
    listeners: &Listeners,
    attachments: &[Attachment],
    state: &ExposureState,
    report: &mut Report,
) {
    let stored_status: Value = object.status();
    let problem = state.problem(view);
    let programmed = programmed_condition(problem.as_ref());

    let progress = GatewayProgress::of(view, state, problem.as_ref(), &programmed);
    let mut statuses = Vec::new();
    for listener in &listeners.all {
        statuses.push(listener_status(object, listener, attachments, &progress, &stored_status));
    }
    report.set(&stored_status, "listeners", statuses);

    report_addresses(state, &stored_status, report);
    report.conditions = vec![accepted_condition(listeners, state).observing(object), programmed.observing(object)];
}

fn accepted_condition(listeners: &Listeners, state: &ExposureState) -> Condition {
    if state.exposure.is_err()
        && let Some(refusal) = gateway::gateway_refusals(listeners.gateway).first()
    {
        return true_unless_refused(ACCEPTED, Some(refusal));
    }
    if let Some(problem) = plan::no_listener_served(listeners) {
        return Condition::new(ACCEPTED, false, "ListenersNotValid", problem);
    }
    if let Err(problem) = &state.exposure {
        match problem.cause {
            Cause::Invalid => return Condition::new(ACCEPTED, false, "Invalid", problem),
            Cause::GatewayClassMissing => return Condition::unknown(ACCEPTED, "Pending", problem),
            _ => {}
        }
    }

    let refused = listeners.all.iter().filter(|listener| listener.refusal.is_some());
    let refused_names: Vec<&str> = refused.map(|listener| listener.spec.name.as_str()).collect();
    if refused_names.is_empty() {
        return Condition::met(ACCEPTED, ACCEPTED);
    }
    Condition::new(ACCEPTED, true, "ListenersNotValid", format!("these are not served: {}", refused_names.join(", ")))
}

fn programmed_condition(problem: Option<&Problem>) -> Condition {
    let Some(problem) = problem else { return Condition::met(PROGRAMMED, PROGRAMMED) };
    let reason = match problem.cause {
        Cause::Invalid => "Invalid",
        Cause::TailscaleServiceTaken | Cause::TailscaleServiceGone => "AddressNotAssigned",
        Cause::GroupFull | Cause::ProxyGroupMissing | Cause::ProxyGroupFailing => "NoResources",
        _ => "Pending",
    };
    Condition::new(PROGRAMMED, false, reason, problem)
}

/// Reports the IPs and the MagicDNS name of the Tailscale Service, while that is served.
fn report_addresses(state: &ExposureState, stored_status: &Value, report: &mut Report) {
    let Some(domain) = state.served_domain() else {
        report.set(stored_status, "addresses", Vec::new());
        return;
    };
    let hostname = json!({ "type": "Hostname", "value": domain });

    if let Some(Ok(ips)) = &state.verdict
        && !state.is_renaming
    {
        let mut addresses: Vec<Value> = ips.iter().map(|ip| json!({ "type": "IPAddress", "value": ip })).collect();
        addresses.push(hostname);
        report.set(stored_status, "addresses", addresses);
        return;
    }

    // The IPs are not known, as after a restart. Stored ones stay if they are those of this name.
    let is_stored = stored_status["addresses"].as_array().is_some_and(|addresses| addresses.contains(&hostname));
    if !is_stored {
        report.set(stored_status, "addresses", vec![hostname]);
    }
}
