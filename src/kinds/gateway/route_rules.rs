//! Whether a route's rules are served and its backends resolve. That is the same for each of its parents.

use tailkeeper_rules::gateway::{self, Backend, Reason, Refusal};

use super::attachments::AnyRoute;
use super::conditions::{ACCEPTED, RESOLVED_REFS, true_unless_refused};
use crate::base::{Cause, Condition, Problem, problem};
use crate::cache::View;
use crate::tailscale_service::backends::has_ready_backend;

/// The condition of a route that has both served and refused rules. Any other route must not have it at all.
pub const PARTIALLY_INVALID: &str = "PartiallyInvalid";

/// The verdicts on all rules of one route.
pub struct RouteRules {
    /// The first refusal of each rule that has one.
    refusals: Vec<Refusal>,
    serves_any: bool,
    /// The first backend that cannot be used, even if it gets no traffic.
    unresolved: Option<Refusal>,
    /// The first rule that is refused, or else the first backend that cannot answer.
    pub problem: Option<Problem>,
}

impl RouteRules {
    pub fn of(view: &View, route: &AnyRoute) -> Self {
        let rules = route.body().rules();
        let refusals: Vec<Refusal> =
            route.refusals_by_rule().filter_map(|refusals| refusals.into_iter().next()).collect();
        let mut backends = Vec::new();
        let mut idle_refusals = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            backends.extend(gateway::backends(route.body(), index, rule, view));
            idle_refusals.extend(gateway::idle_backend_refusals(route.body(), index, rule, view));
        }
        let problem = match refusals.first() {
            Some(refusal) => Some(Problem::new(Cause::Invalid, refusal)),
            None => backends.iter().find_map(|backend| backend_problem(view, backend)),
        };
        let unresolved = backends.into_iter().filter_map(Result::err).chain(idle_refusals).next();
        Self { serves_any: refusals.len() < rules.len(), refusals, unresolved, problem }
    }

    /// The route's conditions for one parent. `parent_refusal` is why that parent does not take it, if it does not.
    pub fn conditions(&self, parent_refusal: Option<&Refusal>) -> Vec<Condition> {
        let refusal = match parent_refusal {
            Some(refusal) => Some(refusal),
            None if self.serves_any => None,
            None => self.refusals.first(),
        };
        let unresolved = self.unresolved.as_ref();
        let mut conditions =
            vec![true_unless_refused(ACCEPTED, refusal), true_unless_refused(RESOLVED_REFS, unresolved)];

        if refusal.is_none() && !self.refusals.is_empty() {
            let reasons: Vec<String> = self.refusals.iter().map(Refusal::to_string).collect();
            let message = format!("Dropped Rule, whose requests now fail: {}", reasons.join(". "));
            conditions.push(Condition::new(PARTIALLY_INVALID, true, Reason::UnsupportedValue, message));
        }
        conditions
    }
}

fn backend_problem(view: &View, backend: &Result<Backend, Refusal>) -> Option<Problem> {
    let Backend { service, field, .. } = match backend {
        Ok(backend) => backend,
        Err(refusal) => return Some(Problem::new(Cause::NoBackends, refusal)),
    };
    let name = &service.metadata.name;
    if has_ready_backend(view, &service.metadata.namespace, name) {
        return None;
    }
    Some(problem!(NoBackends, "{field}: Service {name:?} has no ready endpoint; check its selector and its Pods"))
}
