//! The rules of the routes that have room, each resolved once for all listeners.

use tailkeeper_api::gateway::{Redirect, Rule};
use tailkeeper_rules::Lookup;
use tailkeeper_rules::gateway::{self, Backend};

use super::attachments::Attachment;
use super::route_summary::redirect_of;
use crate::base::listener::Room;

/// What happens to the requests for a path.
pub enum Target<'a> {
    Backend(Backend),
    Redirect(&'a Redirect),
    Fail,
    /// Fails the requests that the rule is there to keep from a backend. Unlike `Fail`, it is never shadowed.
    Guard,
}

/// One rule of an attached route.
pub struct AttachedRule<'a> {
    pub attachment: &'a Attachment,
    pub spec: &'a Rule,
    pub is_refused: bool,
    /// Whether the rule may be there to keep requests from a backend.
    pub is_guard: bool,
    pub target: Target<'a>,
    /// The backends of a guard that has a pattern.
    pub guarded_backends: Vec<Backend>,
}

impl<'a> AttachedRule<'a> {
    /// The rules of a route that go into tables if it has this much room, in their order.
    pub fn all_of(lookup: &dyn Lookup, attachment: &'a Attachment, room: Room) -> Vec<Self> {
        let route = attachment.route.body();
        let mut rules = Vec::new();
        for (index, spec) in route.rules().iter().enumerate() {
            let is_refused = attachment.route.summary().is_refused(index);
            let is_guard = gateway::is_guard(spec);
            let is_listed = match room {
                Room::Served | Room::Failing => true,
                Room::Guards => is_guard || is_refused,
                Room::None => false,
            };
            if !is_listed {
                continue;
            }

            let backends = || gateway::backends(route, index, spec, lookup).filter_map(Result::ok);
            let target = match redirect_of(spec) {
                Some(redirect) if !is_refused && room == Room::Served => Target::Redirect(redirect),
                Some(_) if !is_refused => Target::Fail,
                _ if is_guard => Target::Guard,
                _ if is_refused || room != Room::Served => Target::Fail,
                _ => backends().next().map_or(Target::Fail, Target::Backend),
            };
            let has_pattern = spec.matches().iter().any(|matcher| !matcher.path.is_literal());
            let guarded_backends = if is_guard && has_pattern { backends().collect() } else { Vec::new() };
            rules.push(Self { attachment, spec, is_refused, is_guard, target, guarded_backends });
        }
        rules
    }
}
