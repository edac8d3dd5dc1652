//! Finds a path that a route asks for, but that another route gets.

use std::collections::HashMap;

use super::attached_rule::AttachedRule;
use super::attachments::AnyRoute;
use super::paths::literal_path;
use super::table::{Port, Table};
use crate::base::{Problem, problem};

/// Adds the first path that each route loses on this listener, by its UID, unless it has lost one on another.
pub fn add_lost_paths(lost: &mut HashMap<String, Problem>, port: &Port, rules: &[&AttachedRule], table: &Table) {
    for rule in rules {
        let route = &rule.attachment.route;
        if !lost.contains_key(&route.object.meta.uid)
            && let Some(problem) = first_lost_path(rule, port, table)
        {
            lost.insert(route.object.meta.uid.clone(), problem);
        }
    }
}

fn first_lost_path(rule: &AttachedRule, port: &Port, table: &Table) -> Option<Problem> {
    let route = &rule.attachment.route;
    for matcher in rule.spec.matches() {
        if let Some(path) = literal_path(&matcher.path)
            && let Some(entry) = table.get(&path)
            && entry.route.object.meta.uid != route.object.meta.uid
        {
            return Some(lost_to(route, entry.route, &format!("path {:?}", path.mount()), port));
        }
    }
    None
}

/// `lost` names a path, or the port.
pub fn lost_to(route: &AnyRoute, winner: &AnyRoute, lost: &str, port: &Port) -> Problem {
    // The names in one namespace are not for the readers of another.
    let winner = if winner.namespace() == route.namespace() {
        format!("{} {:?}", winner.object.kind, winner.object.meta.name)
    } else {
        "a route in another namespace".into()
    };
    let listener = &port.name;
    problem!(Superseded, "{winner} takes precedence for {lost} of listener {listener:?}; change one of the two")
}
