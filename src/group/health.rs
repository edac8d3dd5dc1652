//! How a ProxyGroup is doing, for the objects that depend on it. There can be a thousand, so each read is narrow.

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Kind, Name, Object, clock};
use tailkeeper_tailscale::proxy::State;

use super::replica_names;
use crate::base::{Cause, Problem, READY, ServiceName, count, problem};
use crate::cache::{Body, Pod, Secret, View};
use crate::records::{devices, faults};
use crate::status::{Replicas, tailnet_faults};

/// Whether a replica is on the tailnet, as for the condition `ProxyGroupAvailable`.
pub fn is_available(view: &View, group: &str) -> bool {
    // Read only to be woken. Nothing but the clock ends a Pod's login grace period, and the group's own
    // report has a timer for that, which changes the devices in its status.
    view.aspect(ProxyGroup::KIND, &Name::global(group), lists_devices);

    let Some(group) = view.spec::<ProxyGroup>(group) else { return false };
    replica_names(&group).any(|replica| is_replica_available(view, &replica))
}

/// Whether a ProxyGroup's status lists a device. `None` if it has no status.
fn lists_devices(group: &Object) -> Option<bool> {
    let group = group.body::<ProxyGroup>()?;
    Some(!group.status.as_ref()?.devices.is_empty())
}

fn is_replica_available(view: &View, replica: &str) -> bool {
    has_live_state(view, replica, |state| state.is_sound() && state.endpoints.is_some())
        && view.aspect(Kind::POD, &view.local_name(replica), is_in_login_grace) == Some(false)
}

fn is_in_login_grace(pod: &Object) -> bool {
    pod.body::<Pod>().is_some_and(|pod| pod.login_grace_left(clock::now()).is_some())
}

/// Whether the replica's proxy runs, and the state that this very Pod wrote passes `test`.
fn has_live_state(view: &View, replica: &str, test: impl Fn(&State) -> bool + Send + Sync + 'static) -> bool {
    let replica = view.local_name(replica);
    let Some(pod_uid) = view.aspect(Kind::POD, &replica, uid_if_running).flatten() else { return false };

    let passes = move |secret: &Object| {
        let Some(secret) = secret.body::<Secret>() else { return false };
        secret.state().is_from(&pod_uid) && test(secret.state())
    };
    view.aspect(Kind::SECRET, &replica, passes) == Some(true)
}

fn uid_if_running(pod: &Object) -> Option<String> {
    if pod.body::<Pod>()?.is_down() { None } else { Some(pod.meta.uid.clone()) }
}

/// How many live Pods advertise the name.
pub fn advertising(view: &View, group: &Cached<ProxyGroup>, name: &ServiceName) -> usize {
    replica_names(group).filter(|replica| advertises(view, replica, name)).count()
}

fn advertises(view: &View, replica: &str, name: &ServiceName) -> bool {
    let name = name.to_string();
    has_live_state(view, replica, move |state| {
        state.profile.as_ref().is_some_and(|profile| profile.advertised_services.contains(&name))
    })
}

/// The MagicDNS suffix, once a replica has logged in.
pub fn tailnet_domain(view: &View, group: &Cached<ProxyGroup>) -> Option<String> {
    replica_names(group)
        .find_map(|replica| view.aspect(Kind::SECRET, &view.local_name(&replica), domain_in_state).flatten())
}

/// The MagicDNS suffix in a replica's state Secret: that of its login name or, failing that, of its own DNS name.
fn domain_in_state(secret: &Object) -> Option<String> {
    let secret = secret.body::<Secret>()?;
    let state = secret.state();
    if let Some(profile) = &state.profile
        && let Some(domain) = parent_domain(&profile.login_name)
    {
        return Some(domain);
    }
    parent_domain(&state.endpoints.as_ref()?.fqdn)
}

/// A DNS name without its first label and its final dot, in lower case.
fn parent_domain(name: &str) -> Option<String> {
    let (_host, domain) = name.split_once('.')?;
    Some(domain.trim_end_matches('.').to_ascii_lowercase())
}

/// Why no replica carries traffic, if the tailnet reports a fault for each one that runs.
pub fn unreachable(view: &View, group: &Cached<ProxyGroup>) -> Option<Problem> {
    let tailnet = devices::tailnet_of(&group.object);
    let name = group.name();
    // With no faulty device on the tailnet, the group's members need not read whole Pods and Secrets.
    if !faults::has_any_device(view, &tailnet) {
        return None;
    }

    let replicas = view.batched(|| Replicas::observe(view, &group.object, name, count(group.replicas())));
    let mut causes = Vec::new();
    for (replica, _) in replicas.online() {
        // One replica without a fault is enough to carry traffic.
        let fault = tailnet_faults::of_device(view, &tailnet, replica)?;
        causes.push(fault.cause);
    }
    let cause = causes.first()?;
    Some(problem!(
        ProxyGroupFailing,
        "no replica of ProxyGroup {name:?} can be reached ({cause}); see its Ready condition"
    ))
}

/// What the group's `Ready` condition says is wrong, if it is more than a matter of time.
pub fn reported_fault(view: &View, group: &str) -> Option<Problem> {
    view.aspect(ProxyGroup::KIND, &Name::global(group), fault_in_status).flatten()
}

fn fault_in_status(group: &Object) -> Option<Problem> {
    let group = group.body::<ProxyGroup>()?;
    let ready = group.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == READY)?;
    let cause = Cause::from_reason(&ready.reason)?;
    if cause.is_routine() {
        return None;
    }
    Some(Problem::new(cause, &ready.message))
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
