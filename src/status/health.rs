//! Converts between a summary and the health annotations of an Ingress, a Service, a Gateway or a route.

use std::net::IpAddr;

use tailkeeper_engine::Object;

use super::summary::Summary;
use crate::base::{Problem, READY, problem};
use crate::records::health::{ADDRESS, HEALTH, PUBLIC, TAGS, problem as annotated_problem};
use crate::records::stored;

/// The values of the health annotations, in the order of [`crate::records::health::ANNOTATIONS`].
pub fn values(summary: &Summary) -> [Option<String>; 5] {
    let health = Some(summary.reason());
    let message = summary.problem.as_ref().map(Problem::to_string);
    // Only a name: a Tailscale Service's IPs are not known right after a restart.
    let address = summary.addresses.iter().find(|address| address.parse::<IpAddr>().is_err()).cloned();
    let tags = summary.tags.join(",");
    let tags = if tags.is_empty() { None } else { Some(tags) };
    let public = if summary.is_public { Some("true".into()) } else { None };
    [health, message, address, tags, public]
}

/// The summary that someone who can read only the object itself can make of it.
pub fn summary(object: &Object) -> Summary {
    let mut addresses = Vec::new();
    if let Some(name) = object.meta.annotation(ADDRESS) {
        addresses.push(name.to_owned());
    }
    addresses.extend(stored::addresses(object).into_iter().filter_map(|address| address.ip));

    let tags = match object.meta.annotation(TAGS) {
        Some(tags) => tags.split(',').map(str::to_owned).collect(),
        None => Vec::new(),
    };
    let is_public = object.meta.annotation(PUBLIC) == Some("true");
    Summary { problem: shown_problem(object), addresses, tags, is_public, ..Summary::default() }
}

fn shown_problem(object: &Object) -> Option<Problem> {
    let annotated = annotated_problem(object);
    if object.meta.is_deleting() {
        let blocker = annotated.filter(|problem| problem.cause.blocks_deletion());
        return Some(blocker.unwrap_or_else(Problem::terminating));
    }
    if annotated.is_some() {
        return annotated;
    }
    match object.meta.annotation(HEALTH) {
        Some(READY) => None,
        Some(reason) => Some(problem!(Progressing, "its health is {reason:?}; a newer `tailkeeper` can say more")),
        None => Some(problem!(Progressing, "tailkeeper has not reported on it; if this stays, check that it runs")),
    }
}
