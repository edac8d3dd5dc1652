//! The status of a route: an entry for each parent that is ours, among those of other controllers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tailkeeper_api::gateway::{CONTROLLER, Gateway, RouteKind};
use tailkeeper_engine::Object;
use tailkeeper_rules::gateway::{self, Backend, Listeners, Parent, Protocol, Reason, Refusal};
use tailkeeper_tailscale::proxy::mounts::prefixes;

use super::attachments::{AnyRoute, Attachments, name_of};
use super::route::RouteIndex;
use super::table::{Table, matching};
use super::{condition, status};
use crate::base::{Cause, Condition, Problem, ServiceName, Stage, problem};
use crate::cache::{Body, View};
use crate::policy::tenancy;
use crate::records::{health, stored};
use crate::status::Report;
use crate::tailscale_service::backends::has_ready_backend;

const PARTIALLY_INVALID: &str = "PartiallyInvalid";

/// What is true of a route whatever its parent.
struct Rules {
    /// The first refusal of each rule that has one.
    refusals: Vec<Refusal>,
    serves_any: bool,
    backends: Vec<Result<Backend, Refusal>>,
}

impl Rules {
    fn of(view: &View, any: &AnyRoute) -> Self {
        let (route, refusals) = (any.route(), Vec::from_iter(any.refusals().filter_map(|it| it.into_iter().next())));
        let rules = route.rules().iter().enumerate();
        let backends = rules.flat_map(|(index, rule)| gateway::backends(route, index, rule, view)).collect();
        Self { serves_any: refusals.len() < route.rules().len(), refusals, backends }
    }

    fn unresolved(&self) -> Option<&Refusal> {
        self.backends.iter().find_map(|backend| backend.as_ref().err())
    }

    fn conditions(&self, unattached: Option<&Refusal>) -> Vec<Condition> {
        let refusal = unattached.or(self.refusals.first().filter(|_| !self.serves_any));
        let mut conditions = vec![condition("Accepted", refusal), condition("ResolvedRefs", self.unresolved())];
        if refusal.is_none() && !self.refusals.is_empty() {
            let all = Vec::from_iter(self.refusals.iter().map(Refusal::to_string)).join(". ");
            let message = format!("Dropped Rule, whose requests now fail: {all}");
            conditions.push(Condition::new(PARTIALLY_INVALID, true, Reason::UnsupportedValue, message));
        }
        conditions
    }

    fn problem(&self, view: &View) -> Option<Problem> {
        if let Some(refusal) = self.refusals.first() {
            return Some(Problem::new(Cause::Invalid, refusal));
        }
        self.backends.iter().find_map(|backend| match backend {
            Err(refusal) => Some(Problem::new(Cause::NoBackends, refusal)),
            Ok(Backend { service, field, .. }) => {
                let (namespace, name) = (&service.metadata.namespace, &service.metadata.name);
                let why =
                    format_args!("{field}: Service {name:?} has no ready endpoint; check its selector and its Pods");
                (!has_ready_backend(view, namespace, name)).then(|| Problem::new(Cause::NoBackends, why))
            }
        })
    }
}

pub fn report(view: &View, any: &AnyRoute) -> Report {
    let (object, parents, mut report) = (&any.object, gateway::parents(any.route(), view), Report::default());
    if parents.is_empty() && !any.route().has_our_status() {
        return report;
    }
    if object.meta.is_deleting() {
        report.set_ready(object, Some(problem!(Terminating, "it is being deleted, and is no longer served")));
        return report;
    }
    let (stored, rules): (Value, _) = (object.status(), Rules::of(view, any));
    let mut entries = stored["parents"].as_array().cloned().unwrap_or_default();
    let is_for = |entry: &Value, parent: &Parent| {
        entry["controllerName"] == CONTROLLER && entry["parentRef"] == json!(parent.reference)
    };
    entries.retain(|entry| entry["controllerName"] != CONTROLLER || parents.iter().any(|it| is_for(entry, it)));

    let mut problems = Vec::new();
    for parent in &parents {
        let domain = status::domain(view, &parent.gateway);
        let listeners = Listeners::of(&parent.gateway, domain.as_deref());
        let attached = any.attach(view, parent, &listeners);
        let conditions = rules.conditions(attached.as_ref().err()).into_iter().map(|it| it.observing(object));
        let place = entries.iter().position(|entry| is_for(entry, parent));
        let conditions =
            Condition::merge(place.map(|it| &entries[it]), conditions, &[PARTIALLY_INVALID], jiff::Timestamp::now());
        let entry = json!({ "parentRef": parent.reference, "controllerName": CONTROLLER, "conditions": conditions });
        match place {
            Some(place) => entries[place] = entry,
            None => entries.push(entry),
        }
        problems.extend(match &attached {
            Err(refusal) if refusal.reason == Reason::Pending => {
                Some(Problem::new(Cause::Progressing, &refusal.problem))
            }
            Err(refusal) => Some(Problem::new(Cause::RouteNotAttached, refusal)),
            Ok(taking) => rules
                .problem(view)
                .or_else(|| rival(view, any, &listeners, taking))
                .or_else(|| of_gateway(view, &listeners)),
        });
        let host = domain.as_ref().map(|domain| ServiceName::new(&parent.gateway.hostname()).under(domain));
        report.summary.addresses.extend(attached.iter().flatten().filter_map(|it| address(host.as_ref()?, it)));
    }
    // The CRD requires the list, even if it is empty.
    report.fields.extend((stored["parents"] != json!(entries)).then(|| ("parents".into(), entries.into())));
    if !parents.is_empty() {
        let violation =
            || tenancy::violation(view, object).map(|it| problem!(Invalid, "{}; {}", it.problem, it.permitted));
        let problem = Problem::most_important(problems);
        report.set_ready(object, tenancy::revocation(view, object).or_else(violation).or(problem));
    }
    report
}

fn address(host: &str, listener: &gateway::Listener) -> Option<String> {
    Some(match (listener.served()?, listener.spec.port) {
        (Protocol::Https, 443) => format!("https://{host}"),
        (Protocol::Http, 80) => format!("http://{host}"),
        (Protocol::Https, port) => format!("https://{host}:{port}"),
        (Protocol::Http, port) => format!("http://{host}:{port}"),
        (Protocol::Tcp, port) => format!("{host}:{port}"),
    })
}

/// Why one of the route's paths goes to another route.
fn rival(view: &View, any: &AnyRoute, listeners: &Listeners, taking: &[&gateway::Listener]) -> Option<Problem> {
    let matches = any.route().rules().iter().flat_map(|rule| rule.matches());
    let paths = BTreeSet::from_iter(matches.filter_map(|it| matching(&it.path)));
    let keys = BTreeSet::from_iter(paths.iter().flat_map(|path| prefixes(path.mount())).map(Some).chain([None]));
    view.batched(|| {
        let near = keys.iter().flat_map(|it| view.members(&RouteIndex::Mount(name_of(listeners), it.map(Into::into))));
        let near = BTreeMap::from_iter(near.map(|route| (&route.meta.uid, route)));
        let attachments = Attachments::among(view, listeners, near.into_values());
        taking.iter().find_map(|listener| {
            let table = Table::of(view, attachments.on(listener));
            let mut winners = paths.iter().filter_map(|path| Some((path.mount(), &table.get(path)?.route.object)));
            let (mount, winner) = winners.find(|(_, winner)| winner.meta.uid != any.object.meta.uid)?;
            let (kind, name) = (winner.kind, &winner.meta.name);
            let winner = match winner.meta.namespace == any.object.meta.namespace {
                true => format!("{kind} {name:?}"),
                false => "a route in another namespace".into(),
            };
            let lost = if any.route().kind == RouteKind::Tcp { "the port".into() } else { format!("path {mount:?}") };
            let listener = &listener.spec.name;
            Some(problem!(
                Superseded,
                "{winner} takes precedence for {lost} of listener {listener:?}; change one of the two"
            ))
        })
    })
}

/// The Gateway's own words may be for its namespace alone.
fn of_gateway(view: &View, listeners: &Listeners) -> Option<Problem> {
    let name = name_of(listeners);
    let health = |it: &Object| {
        let is_programmed = stored::condition(it, "Programmed").is_some_and(|it| it.is_true());
        // One that is programmed and invalid has only lost some other listener.
        let cause = health::problem(it).map(|it| it.cause).filter(|cause| !(is_programmed && *cause == Cause::Invalid));
        cause.or((!is_programmed).then_some(Cause::Progressing))
    };
    Some(match view.aspect(Gateway::KIND, &name, health)?? {
        cause if matches!(cause.stage(), Stage::Routine | Stage::Pending) => {
            problem!(Progressing, "waiting for Gateway {name}")
        }
        cause => problem!(GatewayFailing, "Gateway {name} is not ready ({cause}); see its status"),
    })
}
