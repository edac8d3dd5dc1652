//! What one listener does with each path, by the Gateway API's precedence. A TCP listener has the one path `/`.
//!
//! A proxy takes the longest prefix, so a rule that is refused keeps its path and fails the requests. Left out, it would
//! hand them to a wider route.

use std::collections::BTreeMap;

use tailkeeper_api::Matching;
use tailkeeper_api::gateway::{Match, PathMatch, Redirect, Rule};
use tailkeeper_rules::gateway::{self, Backend, Closeness};
use tailkeeper_tailscale::proxy::mounts::prefixes;

use super::attachments::{AnyRoute, Attachment};
use crate::cache::View;

/// The rule that wins each path of one listener.
pub struct Table<'a> {
    pub entries: BTreeMap<Matching, Entry<'a>>,
}

pub struct Entry<'a> {
    pub route: &'a AnyRoute,
    pub target: Target<'a>,
    rank: Rank,
}

/// What happens to the requests for a path.
pub enum Target<'a> {
    Backend(Backend),
    Redirect(&'a Redirect),
    Fail,
    /// Fails the requests that the rule is there to keep from a backend. Unlike `Fail`, it is never shadowed.
    Guard,
}

/// The precedence of two rules for one path. The fields are compared in order, and the higher rank wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// False for a refused rule that guards nothing. Any other rule for its path does better than to fail.
    is_served_or_guard: bool,
    closeness: Closeness,
    is_exact: bool,
    has_method: bool,
    headers: usize,
    query_params: usize,
}

impl<'a> Table<'a> {
    /// The table of a listener that has these routes.
    pub fn of(view: &View, attachments: &'a [Attachment]) -> Self {
        let mut table = Self { entries: BTreeMap::new() };
        let mut pattern_guards = Vec::new();
        for rule in rules_oldest_first(attachments) {
            for matcher in rule.spec.matches() {
                if rule.is_guard() && !matcher.path.is_literal() {
                    pattern_guards.push(rule);
                } else {
                    table.insert_if_higher(view, rule, matcher);
                }
            }
        }

        table.drop_shadowed();
        for guard in pattern_guards {
            table.close_guarded_paths(view, guard);
        }
        table
    }

    /// The entry that gets the requests for a path.
    pub fn get(&self, path: &Matching) -> Option<&Entry<'a>> {
        self.entries.get(path).or_else(|| self.wider_entries(path).next())
    }

    /// The other entries that match a path, the nearest first.
    fn wider_entries(&self, path: &Matching) -> impl Iterator<Item = &Entry<'a>> {
        let prefixes = prefixes(path.mount()).map(|prefix| Matching::Prefix(prefix.into()));
        prefixes.filter(move |prefix| prefix != path).filter_map(|prefix| self.entries.get(&prefix))
    }

    /// Gives the match's path to the rule, unless an earlier rule has it with at least the same rank.
    fn insert_if_higher(&mut self, view: &View, rule: AttachedRule<'a>, matcher: &Match) {
        let Some(path) = claimed_path(&matcher.path) else { return };
        let rank = rule.rank(matcher);
        if self.entries.get(&path).is_some_and(|earlier| earlier.rank >= rank) {
            return;
        }
        self.entries.insert(path, Entry { route: rule.route(), target: rule.target(view), rank });
    }

    /// Drops the entries that a proxy would pick for their longer path, although another rule takes precedence.
    fn drop_shadowed(&mut self) {
        let mut shadowed = Vec::new();
        for (path, entry) in &self.entries {
            if self.is_shadowed(path, entry) {
                shadowed.push(path.clone());
            }
        }
        for path in shadowed {
            self.entries.remove(&path);
        }
    }

    fn is_shadowed(&self, path: &Matching, entry: &Entry) -> bool {
        if matches!(entry.target, Target::Guard) {
            return false;
        }

        // A refused rule for an exact path gives way to a rule that has the same path as a prefix.
        let same_prefix = self.entries.get(&Matching::Prefix(path.mount().into()));
        if !entry.rank.is_served_or_guard && same_prefix.is_some_and(|other| other.rank.is_served_or_guard) {
            return true;
        }

        // A closer hostname takes precedence over a longer path.
        self.wider_entries(path)
            .any(|wider| wider.rank.is_served_or_guard && wider.rank.closeness > entry.rank.closeness)
    }

    /// Nobody can tell which paths a pattern guards, so it closes every path that its author is entitled to close.
    ///
    /// From the Gateway's namespace, that is each path with a backend. From another namespace, it is the paths of that
    /// namespace's routes and Services, and those that lead to a backend of the guard itself.
    fn close_guarded_paths(&mut self, view: &View, guard: AttachedRule<'a>) {
        let namespace = &guard.route().object.meta.namespace;
        let guarded_services: Vec<_> = guard.resolved_backends(view).map(|backend| backend.service).collect();
        for entry in self.entries.values_mut() {
            let Target::Backend(Backend { service, .. }) = &entry.target else { continue };
            let may_close = guard.attachment.is_in_gateway_namespace
                || service.metadata.namespace == namespace
                || entry.route.object.meta.namespace == namespace
                || guarded_services.contains(service);
            if may_close {
                entry.route = guard.route();
                entry.target = Target::Guard;
            }
        }
    }
}

/// One rule of a route that is attached to the listener.
#[derive(Clone, Copy)]
struct AttachedRule<'a> {
    attachment: &'a Attachment,
    /// The rule's place in its route.
    index: usize,
    spec: &'a Rule,
    is_refused: bool,
}

/// The rules in the order that breaks a tie in rank: the older route wins, and within a route the first rule.
fn rules_oldest_first(attachments: &[Attachment]) -> Vec<AttachedRule<'_>> {
    let mut attachments: Vec<&Attachment> = attachments.iter().collect();
    attachments.sort_by_key(|attachment| attachment.route.object.meta.seniority());

    let mut rules = Vec::new();
    for attachment in attachments {
        let route = attachment.route.body();
        for (index, spec) in route.rules().iter().enumerate() {
            let is_refused = !gateway::rule_refusals(route, index, spec).is_empty();
            rules.push(AttachedRule { attachment, index, spec, is_refused });
        }
    }
    rules
}

impl<'a> AttachedRule<'a> {
    fn route(self) -> &'a AnyRoute {
        &self.attachment.route
    }

    /// Whether the rule may be there to keep requests from a backend.
    fn is_guard(self) -> bool {
        gateway::is_guard(self.spec)
    }

    fn rank(self, matcher: &Match) -> Rank {
        Rank {
            is_served_or_guard: !self.is_refused || self.is_guard(),
            closeness: self.attachment.closeness,
            is_exact: matcher.path.type_() == PathMatch::EXACT,
            has_method: matcher.method.is_some(),
            headers: matcher.headers.len(),
            query_params: matcher.query_params.len(),
        }
    }

    fn target(self, view: &View) -> Target<'a> {
        let redirect = self.spec.filters.first().and_then(|filter| filter.redirect());
        if let Some(redirect) = redirect
            && !self.is_refused
        {
            return Target::Redirect(redirect);
        }
        if self.is_guard() {
            return Target::Guard;
        }
        if self.is_refused {
            return Target::Fail;
        }
        let backend = self.resolved_backends(view).next();
        backend.map_or(Target::Fail, Target::Backend)
    }

    fn resolved_backends(self, view: &'a View) -> impl Iterator<Item = Backend> + 'a {
        gateway::backends(self.route().body(), self.index, self.spec, view).filter_map(Result::ok)
    }
}

/// The path as a key of the table. `None` for a pattern.
pub fn literal_path(path: &PathMatch) -> Option<Matching> {
    let mount = gateway::mount(path)?;
    Some(if gateway::is_exact(path) { Matching::Exact(mount) } else { Matching::Prefix(mount) })
}

/// The key that a match competes for: its path, or for a pattern the prefix that its requests would have.
fn claimed_path(path: &PathMatch) -> Option<Matching> {
    literal_path(path).or_else(|| gateway::literal_prefix(path).map(Matching::Prefix))
}
