//! What a route would take of a group's config. It is worked out once, as the route enters the cache.

use std::collections::BTreeSet;

use tailkeeper_api::gateway::{Redirect, Route, RouteKind, Rule};
use tailkeeper_api::{AppCapabilities, Matching};
use tailkeeper_engine::IndexKey;
use tailkeeper_rules::gateway;
use tailkeeper_tailscale::proxy::mounts::{self, Handler};
use tailkeeper_tailscale::proxy::to_json;

use super::paths::{FirstSegment, claimed_path};
use crate::base::listener::Cost;

/// What is below an exact path gets a copy of the wider handler. At least this many bytes are set aside for it.
const MIN_ROOM_BELOW_EXACT_PATH: usize = 256;
/// Every match costs this at least, so that room limits the work as well as the size.
const MIN_MATCH_COST: usize = 32;
/// Costs assume the longest origin, so that no change to a backend can take a route's room.
const LONGEST_ORIGIN: &str = "https+insecure://[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff]:65535";
/// The longest MagicDNS name that a redirect is expected to have.
const LONGEST_HOST: usize = 128;

/// All that a Gateway needs to know of a route without reading its matches.
///
/// It is an index key only so that it is kept with the cached route. Nothing is looked up by it.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct RouteSummary {
    /// On one listener. It is never less than what the route's handlers take.
    pub cost: Cost,
    /// Whether each rule is refused.
    refused_rules: Vec<bool>,
    /// Those of all its paths.
    pub first_segments: BTreeSet<FirstSegment>,
    pub has_guard: bool,
    pub has_pattern_guard: bool,
    pub has_redirect: bool,
    /// None if the list is malformed, for which every rule is refused.
    pub app_capabilities: AppCapabilities,
}

impl IndexKey for RouteSummary {}

impl RouteSummary {
    pub fn of(route: &Route) -> Self {
        let mut summary = Self::default();
        if route.kind == RouteKind::Http {
            summary.app_capabilities = route.metadata.app_capabilities().unwrap_or_default();
        }
        for (index, rule) in route.rules().iter().enumerate() {
            let is_refused = !gateway::rule_refusals(route, index, rule).is_empty();
            summary.refused_rules.push(is_refused);
            if route.kind == RouteKind::Http {
                summary.add_rule(rule, is_refused);
            }
        }
        summary
    }

    pub fn is_refused(&self, rule_index: usize) -> bool {
        self.refused_rules.get(rule_index) != Some(&false)
    }

    pub fn serves_any_rule(&self) -> bool {
        self.refused_rules.contains(&false)
    }

    fn add_rule(&mut self, rule: &Rule, is_refused: bool) {
        let is_guard = gateway::is_guard(rule);
        let redirect = if is_refused { None } else { redirect_of(rule) };
        let redirect_size = redirect.map(redirect_size);
        self.has_guard |= is_guard;
        self.has_redirect |= redirect.is_some();

        for matcher in rule.matches() {
            self.has_pattern_guard |= is_guard && !matcher.path.is_literal();
            let (mut served, mut failing) = (MIN_MATCH_COST, MIN_MATCH_COST);
            if let Some(path) = claimed_path(&matcher.path) {
                self.first_segments.insert(FirstSegment::of(path.mount()));
                let proxy_size = proxy_size(path.mount(), &self.app_capabilities);
                let path_size = size_without_handler(&path, proxy_size);
                failing = failing.max(path_size + "{}".len());
                served = failing.max(path_size + redirect_size.unwrap_or(proxy_size));
            }
            self.cost.served += served;
            self.cost.failing += failing;
            if is_guard || is_refused {
                self.cost.guards += failing;
            }
        }
    }
}

/// The redirect that a rule asks for, if any.
pub fn redirect_of(rule: &Rule) -> Option<&Redirect> {
    rule.filters.first()?.redirect()
}

/// The most that a handler takes which leads to a backend.
pub fn proxy_size(mount: &str, app_capabilities: &AppCapabilities) -> usize {
    to_json(&Handler::proxy(LONGEST_ORIGIN, mount).with_app_capabilities(app_capabilities.names())).len()
}

/// The bytes that a route is charged for the copy of the wider handler, given the [`proxy_size`] of its exact path.
pub fn room_below_exact_path(proxy_size: usize) -> usize {
    proxy_size.max(MIN_ROOM_BELOW_EXACT_PATH)
}

/// The bytes of a path's key, and for an exact path those of the entry below it.
fn size_without_handler(path: &Matching, proxy_size: usize) -> usize {
    let key_size = to_json(&path.mount()).len() + ":,".len();
    if !matches!(path, Matching::Exact(_)) {
        return key_size;
    }
    let below_size = key_size + room_below_exact_path(proxy_size) + "//".len();
    key_size + below_size
}

/// The most that a redirect's handler takes, on any listener.
fn redirect_size(redirect: &Redirect) -> usize {
    let path = redirect.path.as_ref().and_then(|path| path.replace_full_path.as_deref());
    let without_host = mounts::Redirect { status: 302, scheme: "https", host: Some(""), port: Some(u16::MAX), path };
    to_json(&Handler::from(without_host)).len() + redirect.hostname.as_ref().map_or(LONGEST_HOST, String::len)
}
