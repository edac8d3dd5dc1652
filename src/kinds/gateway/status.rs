//! The status of a Gateway and of its listeners.

use serde_json::{Value, json};
use tailkeeper_api::gateway::{GROUP, Gateway};
use tailkeeper_engine::{Cached, Object};
use tailkeeper_rules::gateway::{self, Listeners, Protocol, Reason};

use super::attachments::Attachments;
use super::{condition, plan};
use crate::base::{Cause, Condition, Problem};
use crate::cache::{ObjectExt, View};
use crate::group::health::tailnet_domain;
use crate::records::{health, stored};
use crate::status::Report;
use crate::tailscale_service::group_config::GroupConfig;
use crate::tailscale_service::state::ExposureState;

const ACCEPTED: &str = "Accepted";
const PROGRAMMED: &str = "Programmed";
const PORT_CLOSED: &str = "the ProxyGroup has yet to open this port; if that lasts, see its Ready condition";

pub fn report(view: &View, gateway: &Cached<Gateway>) -> Report {
    let (object, mut report) = (&gateway.object, Report::default());
    if !object.is_ours(view) {
        return withdrawal(object);
    }
    let (mut state, domain) = (ExposureState::observe(view, object, ""), domain(view, gateway));
    let listeners = Listeners::of(gateway, domain.as_deref());
    let lack = plan::lack(&listeners);
    state.failure = lack.clone().or(state.failure);
    let refusal = listeners.all.iter().find_map(|it| it.refusal.clone().or_else(|| it.unserved_kind()));
    report.obstacles.add(refusal.map(|refusal| Problem::new(Cause::Invalid, refusal)));

    if !object.meta.is_deleting() {
        let (stored, problem): (Value, _) = (object.status(), state.problem(view));
        let (accepted, programmed) = (accepted(&listeners, lack.as_ref(), &state), programmed(problem.as_ref()));
        let attachments = view.batched(|| Attachments::all(view, &listeners));
        // A certificate that is on its way holds up only the listeners that need it.
        let is_plain_open = state.advertising > 0
            && problem.is_some_and(|it| matches!(it.cause, Cause::CertificatePending | Cause::HTTPSNotEnabled));
        let closed = state.exposure.iter().find_map(|it| GroupConfig::closed_ports(view, it)).unwrap_or_default();
        let of_listener = |listener: &gateway::Listener| {
            let is_open = is_plain_open && listener.served() != Some(Protocol::Https);
            let programmed = if is_open { Condition::met(PROGRAMMED, PROGRAMMED) } else { programmed.clone() };
            let is_held_back = programmed.is_true() && closed.contains(&listener.spec.port);
            let programmed =
                if is_held_back { Condition::new(PROGRAMMED, false, "Pending", PORT_CLOSED) } else { programmed };
            listener_status(object, listener, &attachments, programmed, &stored)
        };
        report.set(&stored, "listeners", listeners.all.iter().map(of_listener).collect());
        addresses(&state, &stored).into_iter().for_each(|addresses| report.set(&stored, "addresses", addresses));
        report.conditions = [accepted, programmed].map(|it| it.observing(object)).into();
    }
    state.finish(view, object, "InvalidGatewayConfiguration", report)
}

/// The domain of the tailnet that the Gateway's group is on.
pub fn domain(view: &View, gateway: &Gateway) -> Option<String> {
    tailnet_domain(view, &view.spec(gateway.metadata.proxy_group()?)?)
}

/// Takes back what we said of a Gateway that has gone to another controller, unless that one has spoken since.
fn withdrawal(object: &Object) -> Report {
    let mut report = Report::default();
    if object.meta.annotation(health::HEALTH).is_some() && stored::current(object, PROGRAMMED).is_none() {
        let stored = object.status();
        ["addresses", "listeners"].into_iter().for_each(|field| report.set(&stored, field, Vec::new()));
        report.conditions =
            [ACCEPTED, PROGRAMMED].map(|it| Condition::unknown(it, "Pending", "Waiting for controller")).into();
    }
    report
}

fn accepted(listeners: &Listeners, lack: Option<&Problem>, state: &ExposureState) -> Condition {
    let refused =
        Vec::from_iter(listeners.all.iter().filter(|it| it.refusal.is_some()).map(|it| it.spec.name.as_str()));
    match (gateway::gateway_refusals(listeners.gateway).first(), lack, state.exposure.as_ref().err()) {
        (Some(refusal), _, Some(_)) => condition(ACCEPTED, Some(refusal)),
        (_, Some(lack), _) => Condition::new(ACCEPTED, false, "ListenersNotValid", lack),
        (_, _, Some(problem)) if problem.cause == Cause::Invalid => Condition::new(ACCEPTED, false, "Invalid", problem),
        (_, _, Some(problem)) if problem.cause == Cause::GatewayClassMissing => {
            Condition::unknown(ACCEPTED, "Pending", problem)
        }
        _ if refused.is_empty() => condition(ACCEPTED, None),
        _ => {
            Condition::new(ACCEPTED, true, "ListenersNotValid", format!("these are not served: {}", refused.join(", ")))
        }
    }
}

fn programmed(problem: Option<&Problem>) -> Condition {
    let Some(problem) = problem else { return Condition::met(PROGRAMMED, PROGRAMMED) };
    let reason = match problem.cause {
        Cause::Invalid => "Invalid",
        Cause::TailscaleServiceTaken | Cause::TailscaleServiceGone => "AddressNotAssigned",
        Cause::GroupFull | Cause::ProxyGroupMissing | Cause::ProxyGroupFailing => "NoResources",
        _ => "Pending",
    };
    Condition::new(PROGRAMMED, false, reason, problem)
}

/// `None` leaves them as they are.
fn addresses(state: &ExposureState, stored: &Value) -> Option<Vec<Value>> {
    let Some(domain) = state.served_domain() else { return Some(Vec::new()) };
    let name = json!({ "type": "Hostname", "value": domain });
    match &state.verdict {
        Some(Ok(ips)) if !state.is_renaming => {
            Some(ips.iter().map(|ip| json!({ "type": "IPAddress", "value": ip })).chain([name]).collect())
        }
        _ if stored["addresses"].as_array().is_some_and(|stored| stored.contains(&name)) => None,
        _ => Some(vec![name]),
    }
}

fn listener_status(
    object: &Object,
    listener: &gateway::Listener,
    attachments: &Attachments,
    programmed: Condition,
    stored: &Value,
) -> Value {
    let refusal = listener.refusal.as_ref();
    let conflict = refusal.filter(|it| matches!(it.reason, Reason::HostnameConflict | Reason::ProtocolConflict));
    let conditions = [
        conflict
            .map_or(condition(ACCEPTED, refusal), |it| Condition::new(ACCEPTED, false, Reason::PortUnavailable, it)),
        conflict.map_or(Condition::new("Conflicted", false, "NoConflicts", "NoConflicts"), |it| {
            Condition::new("Conflicted", true, it.reason, it)
        }),
        condition("ResolvedRefs", listener.unserved_kind().or_else(|| listener.unread_certificate()).as_ref()),
        match refusal {
            Some(refusal) => Condition::new(PROGRAMMED, false, "Invalid", refusal),
            None if programmed.is_true() || programmed.reason == "Invalid" => programmed,
            None => Condition { reason: "Pending".into(), ..programmed },
        },
    ];
    let before = stored["listeners"].as_array().into_iter().flatten().find(|it| it["name"] == *listener.spec.name);
    let accepted = attachments.on(listener).iter().filter(|it| it.route.refusals().any(|rule| rule.is_empty()));
    json!({
        "name": listener.spec.name,
        "supportedKinds": Vec::from_iter(listener.kind().map(|kind| json!({ "group": GROUP, "kind": kind.as_str() }))),
        "attachedRoutes": accepted.count(),
        "conditions": Condition::merge(before, conditions.map(|it| it.observing(object)), &[], jiff::Timestamp::now()),
    })
}
