//! What one web listener does with each path, by the Gateway API's precedence.
//!
//! A proxy takes the longest prefix, so a rule that is refused keeps its path and fails the requests. Left out, it would
//! hand them to a wider route.

use std::collections::BTreeMap;

use tailkeeper_api::Matching;
use tailkeeper_api::gateway::{Match, PathMatch};
use tailkeeper_rules::gateway::{Closeness, Protocol};
use tailkeeper_tailscale::proxy::mounts::prefixes;

use super::attached_rule::{AttachedRule, Target};
use super::attachments::AnyRoute;
use super::guards::{OpenPath, PatternGuards, UnlistedRoutes};
use super::paths::claimed_path;

/// A listener that is served.
pub struct Port {
    /// The listener's place in its Gateway.
    pub index: usize,
    pub name: String,
    pub number: u16,
    pub protocol: Protocol,
    /// How closely the listener's hostname names the Gateway.
    pub closeness: Closeness,
}

/// The rule that wins each path of one listener.
pub struct Table<'a> {
    pub entries: BTreeMap<Matching, Entry<'a>>,
}

pub struct Entry<'a> {
    pub route: &'a AnyRoute,
    pub target: &'a Target<'a>,
    rank: Rank,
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
    /// The table of a listener that has these rules. Of two with the same rank, the earlier wins.
    pub fn of(port: &Port, rules: &[&'a AttachedRule<'a>], unlisted: &UnlistedRoutes<'a>) -> Self {
        let mut table = Self { entries: BTreeMap::new() };
        let mut pattern_guards = PatternGuards::default();
        for rule in rules {
            for matcher in rule.spec.matches() {
                if rule.is_guard && !matcher.path.is_literal() {
                    pattern_guards.add(rule);
                } else {
                    table.insert_if_higher(port, rule, matcher);
                }
            }
        }

        table.drop_shadowed();
        for (path, entry) in &mut table.entries {
            let Target::Backend(backend) = entry.target else { continue };
            let open = OpenPath { mount: path.mount(), route: entry.route, service: &backend.service };
            if let Some(route) = pattern_guards.closing(&open).or_else(|| unlisted.closing(port.index, &open)) {
                entry.route = route;
                entry.target = &Target::Guard;
            }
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
    fn insert_if_higher(&mut self, port: &Port, rule: &'a AttachedRule<'a>, matcher: &Match) {
        let Some(path) = claimed_path(&matcher.path) else { return };
        let rank = Rank::of(port, rule, matcher);
        if self.entries.get(&path).is_some_and(|earlier| earlier.rank >= rank) {
            return;
        }
        self.entries.insert(path, Entry { route: &rule.attachment.route, target: &rule.target, rank });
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
}

impl Rank {
    fn of(port: &Port, rule: &AttachedRule, matcher: &Match) -> Self {
        Self {
            is_served_or_guard: !rule.is_refused || rule.is_guard,
            closeness: port.closeness.max(rule.attachment.closeness),
            is_exact: matcher.path.type_() == PathMatch::EXACT,
            has_method: matcher.method.is_some(),
            headers: matcher.headers.len(),
            query_params: matcher.query_params.len(),
        }
    }
}
