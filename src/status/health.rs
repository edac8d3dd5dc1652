//! Between a summary and the health annotations of an Ingress, a Service, a Gateway or a route.

use std::net::IpAddr;

use tailkeeper_engine::Object;

use super::summary::Summary;
use crate::base::{Problem, READY, problem};
use crate::records::health::{ADDRESS, HEALTH, PUBLIC, TAGS, problem as stored_problem};
use crate::records::stored;

/// The values of the health annotations, in their order.
pub fn values(summary: &Summary) -> [Option<String>; 5] {
    let problem = summary.problem.as_ref();
    [
        Some(summary.reason()),
        problem.map(Problem::to_string),
        // Only a name: a Tailscale Service's IPs are not known right after a restart.
        summary.addresses.iter().find(|address| address.parse::<IpAddr>().is_err()).cloned(),
        Some(summary.tags.join(",")).filter(|tags| !tags.is_empty()),
        summary.is_public.then(|| "true".into()),
    ]
}

/// All that is known to someone who can read only the object.
pub fn summary(object: &Object) -> Summary {
    let annotation = |key| object.meta.annotation(key);
    let unready = || match (object.meta.is_deleting(), annotation(HEALTH)) {
        (true, _) => Some(Problem::terminating()),
        (_, Some(READY)) => None,
        (_, Some(reason)) => Some(problem!(Progressing, "its health is {reason:?}; a newer `tailkeeper` can say more")),
        (_, None) => {
            Some(problem!(Progressing, "tailkeeper has not reported on it; if this stays, check that it runs"))
        }
    };
    let ips = stored::addresses(object).into_iter().filter_map(|address| address.ip);
    Summary {
        problem: stored_problem(object)
            .filter(|it| !object.meta.is_deleting() || it.cause.blocks_deletion())
            .or_else(unready),
        addresses: annotation(ADDRESS).map(str::to_owned).into_iter().chain(ips).collect(),
        tags: annotation(TAGS).iter().flat_map(|tags| tags.split(',')).map(str::to_owned).collect(),
        is_public: annotation(PUBLIC) == Some("true"),
        ..Summary::default()
    }
}
