//! What one listener does with each path, by the Gateway API's precedence. A TCP listener has the one path `/`.
//!
//! A proxy takes the longest prefix, so a rule that is refused keeps its path and fails the requests. Left out, it would
//! hand them to a wider route.

use std::collections::BTreeMap;

use tailkeeper_api::Matching;
use tailkeeper_api::gateway::{Match, PathMatch, Redirect, Rule};
use tailkeeper_rules::gateway::{Backend, Closeness, backends, is_exact, is_guard, literal_prefix, mount};
use tailkeeper_tailscale::proxy::mounts::prefixes;

use super::attachments::{AnyRoute, Attachment};
use crate::cache::View;

pub struct Table<'a> {
    pub entries: BTreeMap<Matching, Entry<'a>>,
}

pub struct Entry<'a> {
    pub route: &'a AnyRoute,
    pub target: Target<'a>,
    rank: Rank,
}

pub enum Target<'a> {
    Backend(Backend),
    Redirect(&'a Redirect),
    Fail,
    /// It fails requests that the rule is there to keep from a backend.
    Guard,
}

/// Of two rules for one path the higher wins, and of two equal ones the older route's first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// False for a refused rule that guards nothing. Any other for its path does better than to fail.
    counts: bool,
    closeness: Closeness,
    is_exact: bool,
    has_method: bool,
    headers: usize,
    query_params: usize,
}

impl Rank {
    fn new(counts: bool, closeness: Closeness, it: &Match) -> Self {
        let (is_exact, has_method) = (it.path.type_() == PathMatch::EXACT, it.method.is_some());
        Self { counts, closeness, is_exact, has_method, headers: it.headers.len(), query_params: it.query_params.len() }
    }
}

impl<'a> Table<'a> {
    pub fn of(view: &View, attachments: &'a [Attachment]) -> Self {
        let (mut table, mut patterns) = (Self { entries: BTreeMap::new() }, Vec::new());
        let mut attachments = Vec::from_iter(attachments);
        attachments.sort_by_key(|it| it.route.object.meta.seniority());
        for attachment @ Attachment { route, closeness, .. } in attachments {
            for ((index, rule), refusals) in route.route().rules().iter().enumerate().zip(route.refusals()) {
                let is_refused = !refusals.is_empty();
                for it in rule.matches() {
                    if is_guard(rule) && !it.path.is_literal() {
                        patterns.push((attachment, index, rule));
                        continue;
                    }
                    let path = matching(&it.path).or_else(|| literal_prefix(&it.path).map(Matching::Prefix));
                    let Some(path) = path else { continue };
                    let rank = Rank::new(!is_refused || is_guard(rule), *closeness, it);
                    if table.entries.get(&path).is_none_or(|earlier| rank > earlier.rank) {
                        let target = target(view, route, index, rule, is_refused);
                        table.entries.insert(path, Entry { route, target, rank });
                    }
                }
            }
        }
        table.drop_shadowed();
        patterns.into_iter().for_each(|(attachment, index, rule)| table.close(view, attachment, index, rule));
        table
    }

    /// The entry that gets the requests for a path.
    pub fn get(&self, path: &Matching) -> Option<&Entry<'a>> {
        self.entries.get(path).or_else(|| self.wider(path).next())
    }

    /// The other entries that match a path, the nearest first.
    fn wider(&self, path: &Matching) -> impl Iterator<Item = &Entry<'a>> {
        let wider = prefixes(path.mount()).map(|prefix| Matching::Prefix(prefix.into()));
        wider.filter(move |it| it != path).filter_map(|it| self.entries.get(&it))
    }

    /// A closer hostname takes precedence over a longer path, and any rule for the same path over one that does not count.
    fn drop_shadowed(&mut self) {
        let is_shadowed = |(path, entry): &(&Matching, &Entry)| {
            let as_prefix = self.entries.get(&Matching::Prefix(path.mount().into()));
            let is_outranked = !entry.rank.counts && as_prefix.is_some_and(|it| it.rank.counts);
            let has_closer = self.wider(path).any(|it| it.rank.counts && it.rank.closeness > entry.rank.closeness);
            !matches!(entry.target, Target::Guard) && (is_outranked || has_closer)
        };
        for path in Vec::from_iter(self.entries.iter().filter(is_shadowed).map(|(path, _)| path.clone())) {
            self.entries.remove(&path);
        }
    }

    /// Nobody can tell which paths a pattern guards, so it closes all that its author has a say in.
    fn close(&mut self, view: &View, attachment: &'a Attachment, index: usize, rule: &Rule) {
        let (route, namespace) = (&attachment.route, &attachment.route.object.meta.namespace);
        let guarded = Vec::from_iter(backends(route.route(), index, rule, view).flatten().map(|it| it.service));
        for entry in self.entries.values_mut() {
            let Target::Backend(Backend { service, .. }) = &entry.target else { continue };
            let is_own = service.metadata.namespace == namespace || entry.route.object.meta.namespace == namespace;
            if attachment.is_beside_gateway || is_own || guarded.contains(service) {
                (entry.route, entry.target) = (route, Target::Guard);
            }
        }
    }
}

/// `None` for a pattern.
pub fn matching(path: &PathMatch) -> Option<Matching> {
    let mount = mount(path)?;
    Some(if is_exact(path) { Matching::Exact(mount) } else { Matching::Prefix(mount) })
}

fn target<'a>(view: &View, route: &AnyRoute, index: usize, rule: &'a Rule, is_refused: bool) -> Target<'a> {
    match rule.filters.first().and_then(|filter| filter.redirect()) {
        Some(redirect) if !is_refused => Target::Redirect(redirect),
        _ if is_guard(rule) => Target::Guard,
        _ if is_refused => Target::Fail,
        _ => backends(route.route(), index, rule, view).flatten().next().map_or(Target::Fail, Target::Backend),
    }
}
