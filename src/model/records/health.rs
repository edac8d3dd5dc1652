//! The health of an Ingress, a Service, a Gateway or a route, in annotations that its own team can read.
//!
//! Each is plain text, since Argo CD's health checks and kubectl's columns cannot parse more.

use std::net::IpAddr;

use crate::model::report::summary::Summary;
use crate::model::*;

pub const HEALTH: &str = "tailkeeper.dev/health";
const MESSAGE: &str = "tailkeeper.dev/health-message";
const ADDRESS: &str = "tailkeeper.dev/address";
const TAGS: &str = "tailkeeper.dev/tags";
const PUBLIC: &str = "tailkeeper.dev/public";
pub const ANNOTATIONS: [&str; 5] = [HEALTH, MESSAGE, ADDRESS, TAGS, PUBLIC];

/// The values of [`ANNOTATIONS`].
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

pub fn is_ready(object: &Object) -> bool {
    object.meta.annotation(HEALTH) == Some(READY)
}

pub fn problem(object: &Object) -> Option<Problem> {
    let cause = Cause::named(object.meta.annotation(HEALTH)?)?;
    Some(Problem::new(cause, object.meta.annotation(MESSAGE).unwrap_or_default()))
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
        problem: problem(object)
            .filter(|it| !object.meta.is_deleting() || it.cause.holds_up_deletion())
            .or_else(unready),
        addresses: annotation(ADDRESS).map(str::to_owned).into_iter().chain(ips).collect(),
        tags: annotation(TAGS).iter().flat_map(|tags| tags.split(',')).map(str::to_owned).collect(),
        is_public: annotation(PUBLIC) == Some("true"),
        ..Summary::default()
    }
}
