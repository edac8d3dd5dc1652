//! What a group's status tells the objects that depend on it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use tailkeeper_api::ProxyGroup;

use crate::cache::View;
use crate::cluster::{Kind, Name};
use crate::problem::{Cause, Problem};

/// One aspect of a condition of the group.
fn condition<R: Clone + PartialEq + Send + Sync + 'static>(
    view: &View,
    group: &str,
    name: &'static str,
    of: fn(&Condition) -> Option<R>,
) -> Option<R> {
    view.aspect(Kind::ProxyGroup, &Name::global(group), move |group| {
        of(group.body::<ProxyGroup>()?.status.as_ref()?.conditions.iter().find(|found| found.type_ == name)?)
    })?
}

pub fn is_available(view: &View, group: &str) -> bool {
    condition(view, group, "ProxyGroupAvailable", |available| (available.status == "True").then_some(())).is_some()
}

/// Why no replica of the group runs, in the group's own words if it is more than a matter of time.
pub fn unavailable(view: &View, group: &str) -> Problem {
    let cause = condition(view, group, "Ready", |ready| {
        Cause::deserialize(serde_json::json!(ready.reason)).ok().filter(|cause| !cause.is_routine())
    });
    match cause {
        Some(cause) => Problem::new(
            Cause::ProxyGroupFailing,
            format_args!("ProxyGroup {group:?} has no running replica ({cause}); see its Ready condition"),
        ),
        None => {
            Problem::new(Cause::ProxyGroupUnavailable, format_args!("waiting for a replica of ProxyGroup {group:?}"))
        }
    }
}
