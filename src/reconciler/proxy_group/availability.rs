//! What a group's status tells the objects that depend on it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use tailkeeper_api::ProxyGroup;

use crate::cache::View;
use crate::cluster::{Kind, Name};
use crate::problem::{Cause, Problem, READY};

pub const AVAILABLE: &str = "ProxyGroupAvailable";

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
    condition(view, group, AVAILABLE, |available| (available.status == "True").then_some(())).is_some()
}

/// What the group's `Ready` condition says is wrong, if it is more than a matter of time.
pub fn reported_fault(view: &View, group: &str) -> Option<Problem> {
    condition(view, group, READY, |ready| {
        let cause = Cause::named(&ready.reason).filter(|cause| !cause.is_routine())?;
        Some(Problem::new(cause, &ready.message))
    })
}

/// Why no replica of the group runs.
pub fn unavailable(view: &View, group: &str) -> Problem {
    match reported_fault(view, group) {
        Some(Problem { cause, .. }) => Problem::new(
            Cause::ProxyGroupFailing,
            format_args!("ProxyGroup {group:?} has no running replica ({cause}); see its Ready condition"),
        ),
        None => {
            Problem::new(Cause::ProxyGroupUnavailable, format_args!("waiting for a replica of ProxyGroup {group:?}"))
        }
    }
}
