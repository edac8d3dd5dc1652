//! How a ProxyGroup is doing, for the objects that depend on it. There can be a thousand, so each read is narrow.

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Kind, Name, Object};
use tailkeeper_tailscale::proxy::State;

use super::replica_names;
use crate::base::{Cause, Problem, READY, ServiceName, count, problem};
use crate::cache::{Body, Pod, Secret, View};
use crate::records::{devices, faults};
use crate::status::{Replicas, tailnet_faults};

/// Whether the replica's proxy runs, and the state that this very Pod wrote passes `test`.
fn has_live_state(view: &View, replica: &str, test: impl Fn(&State) -> bool + Send + Sync + 'static) -> bool {
    let replica = view.local_name(replica);
    let live = |pod: &Object| pod.body::<Pod>().is_some_and(|body| !body.is_down()).then(|| pod.meta.uid.clone());
    let Some(Some(pod_uid)) = view.aspect(Kind::POD, &replica, live) else { return false };
    let passes = move |secret: &Object| {
        secret.body::<Secret>().is_some_and(|it| it.state().is_from(&pod_uid) && test(it.state()))
    };
    view.aspect(Kind::SECRET, &replica, passes) == Some(true)
}

/// Whether a replica is on the tailnet, as for the condition `ProxyGroupAvailable`.
pub fn is_available(view: &View, group: &str) -> bool {
    let is_on_probation =
        |pod: &Object| pod.body::<Pod>().is_some_and(|pod| pod.probation(jiff::Timestamp::now()).is_some());
    // Only the clock ends a probation. The group's own report has a timer for that, and its write wakes the reader.
    let has_devices = |group: &Object| Some(!group.body::<ProxyGroup>()?.status.as_ref()?.devices.is_empty());
    view.aspect(ProxyGroup::KIND, &Name::global(group), has_devices);
    view.spec::<ProxyGroup>(group).is_some_and(|group| {
        replica_names(&group).any(|replica| {
            has_live_state(view, &replica, |state| state.is_sound() && state.endpoints.is_some())
                && view.aspect(Kind::POD, &view.local_name(&replica), is_on_probation) == Some(false)
        })
    })
}

/// How many live Pods advertise the name.
pub fn advertising(view: &View, group: &Cached<ProxyGroup>, name: &ServiceName) -> usize {
    let advertises = |replica: &String| {
        let name = name.to_string();
        has_live_state(view, replica, move |state| {
            state.profile.iter().any(|it| it.advertised_services.contains(&name))
        })
    };
    replica_names(group).filter(advertises).count()
}

/// The MagicDNS suffix, once a replica has logged in.
pub fn tailnet_domain(view: &View, group: &Cached<ProxyGroup>) -> Option<String> {
    let suffix = |secret: &Object| {
        let secret = secret.body::<Secret>()?;
        let state = secret.state();
        let names = state.profile.iter().map(|profile| &profile.login_name);
        let mut names = names.chain(state.endpoints.iter().map(|endpoints| &endpoints.fqdn));
        names.find_map(|name| Some(name.split_once('.')?.1.trim_end_matches('.').to_ascii_lowercase()))
    };
    replica_names(group).find_map(|replica| view.aspect(Kind::SECRET, &view.local_name(&replica), suffix)?)
}

/// Why no replica carries traffic, if the tailnet has something against each one that runs.
pub fn unreachable(view: &View, group: &Cached<ProxyGroup>) -> Option<Problem> {
    let (on, name) = (devices::tailnet_of(&group.object), group.name());
    // That spares a thousand members the reading of whole Pods and Secrets.
    if !faults::has_any_device(view, &on) {
        return None;
    }
    let replicas = view.batched(|| Replicas::observe(view, &group.object, name, count(group.replicas())));
    let faults = replicas.online().map(|(replica, _)| tailnet_faults::of_device(view, &on, replica));
    let cause = faults.collect::<Option<Vec<_>>>()?.first()?.cause;
    Some(problem!(
        ProxyGroupFailing,
        "no replica of ProxyGroup {name:?} can be reached ({cause}); see its Ready condition"
    ))
}

/// What the group's `Ready` condition says is wrong, if it is more than a matter of time.
pub fn reported_fault(view: &View, group: &str) -> Option<Problem> {
    view.aspect(ProxyGroup::KIND, &Name::global(group), |group| {
        let group = group.body::<ProxyGroup>()?;
        let ready = group.status.as_ref()?.conditions.iter().find(|found| found.type_ == READY)?;
        Some(Problem::new(Cause::from_reason(&ready.reason).filter(|cause| !cause.is_routine())?, &ready.message))
    })?
}

/// Why no replica of the group runs.
pub fn unavailable(view: &View, group: &str) -> Problem {
    match reported_fault(view, group) {
        Some(Problem { cause, .. }) => problem!(
            ProxyGroupFailing,
            "ProxyGroup {group:?} has no running replica ({cause}); see its Ready condition"
        ),
        None => problem!(ProxyGroupUnavailable, "waiting for a replica of ProxyGroup {group:?}"),
    }
}
