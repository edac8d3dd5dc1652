//! How many of a group's replicas forward an egress Service, and the condition that says so.

use tailkeeper_api::ProxyGroup;

use super::route::EgressRoute;
use crate::base::{Cause, Condition, Problem, count, problem};
use crate::cache::View;
use crate::group::health::{is_available, unavailable};
use crate::status::ReplicaCount;

pub const EGRESS_READY: &str = "TailscaleEgressSvcReady";
const NO_RESOURCES: &str = "ClusterResourcesNotReady";

pub struct Readiness {
    pub condition: Condition,
    /// Why not every replica forwards the Service.
    pub problem: Option<Problem>,
    /// `None` without the group or the slices.
    pub count: Option<ReplicaCount>,
}

impl Readiness {
    /// `None` while a slice is missing.
    pub fn of(view: &View, route: &EgressRoute) -> Option<Self> {
        let slices = route.slices(view)?;
        let mut ready = 0;
        let mut unresolved = 0;
        for replica in route.replicas.iter().filter(|replica| route.is_confirmed_by(replica)) {
            if replica.is_unresolved() {
                unresolved += 1;
            } else if slices.iter().all(|(family, slice)| replica.is_in(*family, slice)) {
                ready += 1;
            }
        }

        let group = &route.group;
        let Some(spec) = view.spec::<ProxyGroup>(group) else {
            return Some(Self::not_ready(NO_RESOURCES, unavailable(view, group), None));
        };
        let count = ReplicaCount { desired: count(spec.replicas()), ready };
        if count.desired == 0 {
            let problem = problem!(ProxyGroupFailing, "ProxyGroup {group} has 0 replicas; raise its spec.replicas");
            return Some(Self::not_ready("NoProxiesConfigured", problem, Some(count)));
        }
        if ready == 0 && unresolved == 0 && !is_available(view, group) {
            return Some(Self::not_ready(NO_RESOURCES, unavailable(view, group), Some(count)));
        }
        Some(Self::on_running_group(route, count, unresolved))
    }

    /// For a Service whose front or slices do not exist yet.
    pub fn waiting_for_slices() -> Self {
        Self {
            condition: Condition::new(EGRESS_READY, false, NO_RESOURCES, NO_RESOURCES),
            problem: Some(problem!(Progressing, "waiting for the Service's EndpointSlices")),
            count: None,
        }
    }

    fn not_ready(reason: &str, problem: Problem, count: Option<ReplicaCount>) -> Self {
        Self { condition: Condition::new(EGRESS_READY, false, reason, &problem), problem: Some(problem), count }
    }

    /// `unresolved` is the number of replicas that cannot find the target.
    fn on_running_group(route: &EgressRoute, count: ReplicaCount, unresolved: u32) -> Self {
        let ReplicaCount { desired, ready } = count;
        let mut message = format!("{ready} out of {desired} replicas forward this Service");
        let mut cause = Cause::Progressing;
        if unresolved > 0
            && let Some(entry) = route.entry()
        {
            cause = Cause::TargetUnresolved;
            message += &format!(
                "; {unresolved} cannot find {} on the tailnet: check the name, and that the tailnet's policy lets the \
                 group reach it; if this stays after that, restart the group's Pods",
                entry.tailnet_target.fqdn
            );
        }

        let reason = if ready == 0 {
            "NotReadyToRouteTraffic"
        } else if ready < desired {
            "PartiallyReadyToRouteTraffic"
        } else {
            "ReadyToRouteTraffic"
        };
        Self {
            problem: (ready < desired).then(|| Problem::new(cause, &message)),
            condition: Condition::new(EGRESS_READY, ready > 0, reason, message),
            count: Some(count),
        }
    }
}
