//! The entry for each listener in the status of a Gateway.

use serde_json::{Value, json};
use tailkeeper_api::gateway::GROUP;
use tailkeeper_engine::Object;
use tailkeeper_engine::clock;
use tailkeeper_rules::gateway::{Listener, Protocol, Reason, Refusal};

use super::attachments::Attachment;
use super::conditions::{ACCEPTED, PROGRAMMED, RESOLVED_REFS, true_unless_refused};
use crate::base::{Cause, Condition, Problem};
use crate::cache::View;
use crate::tailscale_service::group_config::GroupConfig;
use crate::tailscale_service::state::ExposureState;

const CONFLICTED: &str = "Conflicted";
const PORT_CLOSED: &str = "the ProxyGroup has yet to open this port; if that lasts, see its Ready condition";

/// How far the Gateway as a whole has come. That decides whether each of its listeners is programmed.
pub struct GatewayProgress<'a> {
    /// The Gateway's own `Programmed` condition.
    programmed: &'a Condition,
    /// Whether the Gateway is advertised and has no certificate yet, which holds up only its HTTPS listeners.
    lacks_only_certificate: bool,
    /// The ports that the ProxyGroup's config does not have open as asked.
    closed_ports: Vec<u16>,
}

impl<'a> GatewayProgress<'a> {
    /// `problem` and `programmed` are those of the Gateway.
    pub fn of(view: &View, state: &ExposureState, problem: Option<&Problem>, programmed: &'a Condition) -> Self {
        let lacks_certificate =
            problem.is_some_and(|problem| matches!(problem.cause, Cause::CertificatePending | Cause::HTTPSNotEnabled));
        let closed_ports = match &state.exposure {
            Ok(exposure) => GroupConfig::closed_ports(view, exposure).unwrap_or_default(),
            Err(_) => Vec::new(),
        };
        Self { programmed, lacks_only_certificate: state.advertising > 0 && lacks_certificate, closed_ports }
    }
}

/// A listener's entry in `status.listeners`. Transition times are kept from the Gateway's `stored_status`.
pub fn listener_status(
    gateway: &Object,
    listener: &Listener,
    attachments: &[Attachment],
    progress: &GatewayProgress,
    stored_status: &Value,
) -> Value {
    let conditions = [
        accepted_condition(listener),
        conflicted_condition(listener),
        resolved_refs_condition(listener),
        programmed_condition(listener, progress),
    ];
    let conditions = conditions.map(|condition| condition.observing(gateway));
    let conditions = Condition::merge(stored_entry(stored_status, listener), conditions, &[], clock::now());

    let supported_kinds = match listener.kind() {
        Some(kind) => json!([{ "group": GROUP, "kind": kind.as_str() }]),
        None => json!([]),
    };
    let attached_routes = attachments
        .iter()
        .filter(|attachment| {
            attachment.listeners.contains(listener.index) && attachment.route.summary().serves_any_rule()
        })
        .count();
    json!({
        "name": listener.spec.name,
        "supportedKinds": supported_kinds,
        "attachedRoutes": attached_routes,
        "conditions": conditions,
    })
}

fn stored_entry<'a>(stored_status: &'a Value, listener: &Listener) -> Option<&'a Value> {
    let entries = stored_status["listeners"].as_array()?;
    entries.iter().find(|entry| entry["name"] == *listener.spec.name)
}

/// The listener's refusal, if that is a conflict with another listener.
fn conflict<'a>(listener: &'a Listener) -> Option<&'a Refusal> {
    let refusal = listener.refusal.as_ref();
    refusal.filter(|refusal| matches!(refusal.reason, Reason::HostnameConflict | Reason::ProtocolConflict))
}

fn accepted_condition(listener: &Listener) -> Condition {
    match conflict(listener) {
        Some(conflict) => Condition::new(ACCEPTED, false, Reason::PortUnavailable, conflict),
        None => true_unless_refused(ACCEPTED, listener.refusal.as_ref()),
    }
}

fn conflicted_condition(listener: &Listener) -> Condition {
    match conflict(listener) {
        Some(conflict) => Condition::new(CONFLICTED, true, conflict.reason, conflict),
        None => Condition::new(CONFLICTED, false, "NoConflicts", "NoConflicts"),
    }
}

fn resolved_refs_condition(listener: &Listener) -> Condition {
    let refusal = listener.unserved_kind().or_else(|| listener.unread_certificate());
    true_unless_refused(RESOLVED_REFS, refusal.as_ref())
}

fn programmed_condition(listener: &Listener, gateway: &GatewayProgress) -> Condition {
    if let Some(refusal) = &listener.refusal {
        return Condition::new(PROGRAMMED, false, "Invalid", refusal);
    }

    let needs_certificate = listener.served() == Some(Protocol::Https);
    let is_gateway_ready = gateway.programmed.is_true() || (gateway.lacks_only_certificate && !needs_certificate);
    if !is_gateway_ready {
        // A listener has fewer reasons to choose from than a Gateway.
        let reason = if gateway.programmed.reason == "Invalid" { "Invalid" } else { "Pending" };
        return Condition::new(PROGRAMMED, false, reason, &gateway.programmed.message);
    }

    if gateway.closed_ports.contains(&listener.spec.port) {
        return Condition::new(PROGRAMMED, false, "Pending", PORT_CLOSED);
    }
    Condition::met(PROGRAMMED, PROGRAMMED)
}
