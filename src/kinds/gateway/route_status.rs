//! The status of a route: an entry for each parent that is ours, among those of other controllers.

use serde_json::{Value, json};
use tailkeeper_api::gateway::{CONTROLLER, Gateway, LISTENER_NOT_SERVED};
use tailkeeper_engine::Object;
use tailkeeper_engine::clock;
use tailkeeper_rules::gateway::{self, Listener, Listeners, Parent, Protocol, Reason, Refusal};

use super::attachments::{AnyRoute, name_of};
use super::conditions::{ACCEPTED, PROGRAMMED, RESOLVED_REFS};
use super::route_rules::{PARTIALLY_INVALID, RouteRules};
use super::status;
use crate::base::{Cause, Condition, Problem, ServiceName, Stage, problem};
use crate::cache::{Body, View};
use crate::policy::tenancy;
use crate::records::{health, stored};
use crate::status::Report;
use crate::tailscale_service::group_config::{RouteKey, RouteVerdict};

/// How many addresses a route's health lists. It could have one for each listener of each parent.
const MAX_ADDRESSES: usize = 64;

pub fn report(view: &View, route: &AnyRoute) -> Report {
    let object = &route.object;
    let parents = gateway::parents(route.body(), view);
    let mut report = Report::default();
    if parents.is_empty() && !route.body().has_our_status() {
        return report;
    }
    if object.meta.is_deleting() {
        report.set_ready(object, Some(problem!(Terminating, "it is being deleted, and is no longer served")));
        return report;
    }

    let stored_status: Value = object.status();
    let rules = RouteRules::of(view, route);
    let mut entries = entries_to_keep(&stored_status, &parents);
    let mut problems = Vec::new();
    for parent in &parents {
        let outcome = Outcome::of(view, route, &rules, parent);
        set_entry(&mut entries, object, parent, outcome.conditions);
        report.summary.addresses.extend(outcome.addresses);
        if let Some(problem) = outcome.problem {
            problems.push(problem);
        }
    }

    report.summary.addresses.truncate(MAX_ADDRESSES);

    // The CRD requires the list even if it is empty, and `Report::set` would remove it.
    let entries = Value::Array(entries);
    if stored_status["parents"] != entries {
        report.fields.insert("parents".into(), entries);
    }
    if !parents.is_empty() {
        let problem = tenancy_problem(view, object).or_else(|| Problem::most_important(problems));
        report.set_ready(object, problem);
    }
    report
}

/// The stored entries of other controllers, and ours for the parents that the route still has.
fn entries_to_keep(stored_status: &Value, parents: &[Parent]) -> Vec<Value> {
    let mut entries = stored_status["parents"].as_array().cloned().unwrap_or_default();
    entries.retain(|entry| !is_our_entry(entry) || parents.iter().any(|parent| is_our_entry_for(entry, parent)));
    entries
}

fn is_our_entry(entry: &Value) -> bool {
    entry["controllerName"] == CONTROLLER
}

fn is_our_entry_for(entry: &Value, parent: &Parent) -> bool {
    is_our_entry(entry) && entry["parentRef"] == json!(parent.reference)
}

/// Replaces our entry for this parent where it stands, or else adds one.
fn set_entry(entries: &mut Vec<Value>, route: &Object, parent: &Parent, conditions: Vec<Condition>) {
    let existing = entries.iter_mut().find(|entry| is_our_entry_for(entry, parent));
    let conditions = conditions.into_iter().map(|condition| condition.observing(route));
    let conditions = Condition::merge(existing.as_deref(), conditions, &[PARTIALLY_INVALID], clock::now());
    let entry = json!({ "parentRef": parent.reference, "controllerName": CONTROLLER, "conditions": conditions });
    match existing {
        Some(existing) => *existing = entry,
        None => entries.push(entry),
    }
}

fn tenancy_problem(view: &View, route: &Object) -> Option<Problem> {
    if let Some(revocation) = tenancy::revocation(view, route) {
        return Some(revocation);
    }
    let violation = tenancy::violation(view, route)?;
    Some(problem!(Invalid, "{}; {}", violation.problem, violation.permitted))
}

/// How a route fares on one of its parents.
struct Outcome {
    conditions: Vec<Condition>,
    problem: Option<Problem>,
    /// Where clients reach the route.
    addresses: Vec<String>,
}

impl Outcome {
    fn of(view: &View, route: &AnyRoute, rules: &RouteRules, parent: &Parent) -> Self {
        let tailnet_domain = status::tailnet_domain(view, &parent.gateway);
        let listeners = Listeners::of(&parent.gateway, tailnet_domain.as_deref(), view);
        let attached = match route.attach(view, parent, &listeners) {
            Ok(attached) => attached,
            Err(refusal) => return Self::refused(rules, &refusal),
        };

        if attached.iter().all(|listener| listener.served().is_none())
            && let Some(refusal) = attached.iter().find_map(|listener| listener.refusal.as_ref())
        {
            return Self::on_refused_listener(rules, parent, refusal.reason);
        }

        let problem = match verdict(view, route, &parent.gateway) {
            Some(no_room) if no_room.cause == Cause::GroupFull => return Self::without_room(rules, no_room),
            verdict => rules.problem.clone().or(verdict).or_else(|| gateway_problem(view, &parent.gateway)),
        };

        let mut addresses = Vec::new();
        if let Some(tailnet_domain) = &tailnet_domain {
            let host = ServiceName::new(&parent.gateway.hostname()).under(tailnet_domain);
            addresses.extend(attached.iter().filter_map(|listener| address(&host, listener)));
        }
        Self { conditions: rules.conditions(None), problem, addresses }
    }

    /// Tools that go by the standard conditions must not take it as served.
    fn without_room(rules: &RouteRules, no_room: Problem) -> Self {
        let mut conditions = rules.conditions(None);
        conditions.retain(|condition| condition.name == RESOLVED_REFS);
        conditions.insert(0, Condition::new(ACCEPTED, false, no_room.cause, &no_room));
        Self { conditions, problem: Some(no_room), addresses: Vec::new() }
    }

    /// Attachment does not depend on a listener's status. Only the reason is passed on, as the listener's message may be
    /// for the Gateway's namespace alone.
    fn on_refused_listener(rules: &RouteRules, parent: &Parent, reason: Reason) -> Self {
        let problem = problem!(
            GatewayFailing,
            "{}: Gateway {} does not serve this route's listener ({reason}); see its status",
            parent.field(),
            name_of(&parent.gateway)
        );
        let mut conditions = rules.conditions(None);
        for condition in &mut conditions {
            if condition.name == ACCEPTED && condition.is_true() {
                *condition = Condition::new(ACCEPTED, true, LISTENER_NOT_SERVED, &problem);
            }
        }
        Self { conditions, problem: Some(problem), addresses: Vec::new() }
    }

    fn refused(rules: &RouteRules, refusal: &Refusal) -> Self {
        let problem = match refusal.reason {
            Reason::Pending => Problem::new(Cause::Progressing, &refusal.problem),
            _ => Problem::new(Cause::RouteNotAttached, refusal),
        };
        Self { conditions: rules.conditions(Some(refusal)), problem: Some(problem), addresses: Vec::new() }
    }
}

/// Why the Gateway's group does not give the route all its paths. Until the group has said, the stored status stands.
fn verdict(view: &View, route: &AnyRoute, gateway: &Gateway) -> Option<Problem> {
    let object = view.spec_of(Gateway::KIND, &name_of(gateway))?;
    if let Some(verdict) = view.fact::<RouteVerdict>(&RouteKey::new(object, &route.object)) {
        return verdict.0.clone();
    }
    // A group says nothing of the routes of a Gateway that it does not serve.
    if gateway_problem(view, gateway).is_some() || health::is_ready(&route.object) {
        return None;
    }
    match health::problem(&route.object) {
        Some(stored) if matches!(stored.cause, Cause::GroupFull | Cause::Superseded) => Some(stored),
        _ => Some(problem!(Progressing, "waiting for the ProxyGroup of Gateway {}", name_of(gateway))),
    }
}

/// `None` for a listener that is not served.
fn address(host: &str, listener: &Listener) -> Option<String> {
    let port = listener.spec.port;
    Some(match listener.served()? {
        Protocol::Https if port == 443 => format!("https://{host}"),
        Protocol::Https => format!("https://{host}:{port}"),
        Protocol::Http if port == 80 => format!("http://{host}"),
        Protocol::Http => format!("http://{host}:{port}"),
        Protocol::Tcp => format!("{host}:{port}"),
    })
}

/// Why the Gateway serves nothing yet. Only the cause is passed on, as its message may be for its namespace alone.
fn gateway_problem(view: &View, gateway: &Gateway) -> Option<Problem> {
    let name = name_of(gateway);
    let cause = view.aspect(Gateway::KIND, &name, cause_of_unreadiness).flatten()?;
    Some(match cause.stage() {
        Stage::Routine | Stage::Pending => problem!(Progressing, "waiting for Gateway {name}"),
        _ => problem!(GatewayFailing, "Gateway {name} is not ready ({cause}); see its status"),
    })
}

/// What a Gateway's stored status says is wrong, as far as that concerns its routes.
fn cause_of_unreadiness(gateway: &Object) -> Option<Cause> {
    let is_programmed = stored::condition(gateway, PROGRAMMED).is_some_and(|condition| condition.is_true());
    match health::problem(gateway).map(|problem| problem.cause) {
        // A Gateway that is programmed and invalid has only lost some other listener.
        Some(Cause::Invalid) if is_programmed => None,
        Some(cause) => Some(cause),
        None if is_programmed => None,
        None => Some(Cause::Progressing),
    }
}
