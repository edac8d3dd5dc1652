//! Holds up the rollout of a group that advertises Tailscale Services, until each new Pod serves them.
//!
//! A Pod is ready before it serves, so the StatefulSet would stop the next one too soon.
//! `minReadySeconds` is no part of the Pod template, so raising it for the time of a rollout restarts nothing.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Kind, Object};
use tailkeeper_tailscale::proxy::ingress::{self, FORWARD_FILE, Forwards, Installed};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use crate::apply::{Instances, Plan, Step, Task};
use crate::base::labels::OWN_MIN_READY;
use crate::cache::{ConfigMap, ObjectExt, Pod, Secret, StatefulSet, View};
use crate::group::shared_config_name;
use crate::status::{Replica, Replicas};

pub const TASK: Task = Task {
    title: "the rollout of ProxyGroup ",
    category: "Rollout",
    instances: Instances::each::<ProxyGroup>(),
    skips_suspended: true,
    plan,
};

/// How many seconds a new Pod must have run before the next old one stops.
#[derive(Clone, Copy)]
enum Pause {
    /// It gives the tailnet time to learn of a new Pod, and us time to notice one.
    Brief = 5,
    /// It cannot be on throughout, as a StatefulSet creates no Pod until those before it have run for this long.
    UntilServing = 30 * 86_400,
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let group = view.spec::<ProxyGroup>(name)?;
    let Some(workload) = view.local::<StatefulSet>(name) else { return Some(Plan::default()) };
    if workload.object.owner() != Some(&group.object.subject()) {
        return Some(Plan::default());
    }
    let replicas = Replicas::observe(view, &group.object, name, workload.spec.replicas);
    let patch = patch(&workload, pause(view, &group, &replicas, is_paused(&workload.object)));
    let mut plan = Plan::of(patch.map(|patch| Step::edit(&workload.object, patch)));
    replicas.all.iter().filter_map(Replica::probation).for_each(|rest| plan.recheck_within(rest));
    Some(plan)
}

pub fn is_paused(object: &Object) -> bool {
    object.kind == Kind::STATEFUL_SET && object.meta.annotation(OWN_MIN_READY).is_some()
}

/// The patch that ends a StatefulSet's pause, if it has one.
pub fn resume(view: &View, object: &Object) -> Option<Value> {
    patch(&view.local(&object.meta.name).filter(|_| is_paused(object))?, None)
}

fn patch(workload: &Cached<StatefulSet>, pause: Option<Pause>) -> Option<Value> {
    let (current, kept) = (workload.spec.min_ready_seconds, workload.meta().annotation(OWN_MIN_READY));
    let own = kept.map_or(current, |seconds| seconds.parse().unwrap_or(0));
    let pause = pause.map(|pause| pause as u32).filter(|seconds| *seconds > own);
    let seconds = pause.unwrap_or(own);
    let patch = json!({
        "metadata": { "annotations": { OWN_MIN_READY: pause.map(|_| own.to_string()) } },
        "spec": { "minReadySeconds": seconds },
    });
    (seconds != current || kept.is_some() != pause.is_some()).then_some(patch)
}

/// `None` unless an old Pod serves something, or the last new one has yet to.
fn pause(view: &View, group: &Cached<ProxyGroup>, replicas: &Replicas, is_paused: bool) -> Option<Pause> {
    let wanted = replicas.all.iter().filter(|replica| replica.ordinal < replicas.wanted);
    let is_present = |pod: &Cached<Pod>| !pod.meta().is_deleting() && !pod.has_ended();
    let (present, absent): (Vec<_>, Vec<_>) = wanted.clone().partition(|it| it.pod.as_ref().is_some_and(is_present));
    let (old, new): (Vec<_>, Vec<_>) = present.into_iter().partition(|replica| replicas.is_outdated(replica));
    if (old.is_empty() && !is_paused) || replicas.wanted < 2 {
        return None;
    }
    let forwards = forwards(view, group);
    let served = |replica: &&Replica| served(view, replica, forwards.as_ref());
    // An added replica's own config lists an exposed Service only once it has the rules for it.
    let configs = wanted.filter_map(|replica| view.local::<Secret>(&config_secret_name(&replica.name)));
    let due: BTreeSet<String> = configs
        .filter_map(|it| Config::stored_field::<Vec<String>>(&it.data, "/AdvertiseServices"))
        .flatten()
        .collect();
    let lags_behind = |others: &[&Replica]| {
        let at_stake = &due & &others.iter().flat_map(served).collect();
        new.iter().any(|replica| !at_stake.is_subset(&served(replica)))
    };
    if old.iter().flat_map(served).next().is_none() {
        // The next rollout may follow at once.
        return (is_paused && (!absent.is_empty() || lags_behind(&new))).then_some(Pause::Brief);
    }
    Some(if absent.is_empty() && lags_behind(&old) { Pause::UntilServing } else { Pause::Brief })
}

pub(super) fn forwards(view: &View, group: &Cached<ProxyGroup>) -> Option<Forwards> {
    ingress::read(&view.local::<ConfigMap>(&shared_config_name(group)?)?.binary_data, FORWARD_FILE)
}

/// The names that a replica advertises and can answer for. An API server group has no `forwards`.
///
/// An ingress proxy advertises from its start, and the state of its former Pod says that it is logged in. Only its rules
/// and its HTTPS endpoint are cleared at each start, and come back after the login. An API server proxy advertises then.
pub(super) fn served(view: &View, replica: &Replica, forwards: Option<&Forwards>) -> BTreeSet<String> {
    let Some(state) = replica.trusted_state().filter(|_| replica.is_logged_in()) else { return BTreeSet::new() };
    let pod_ips: Vec<IpAddr> = replica.pod.iter().flat_map(|pod| pod.ips()).collect();
    let installed = view.local::<Secret>(&replica.name).map(|it| Installed::by(&it.data, &pod_ips)).unwrap_or_default();
    let answers = |name: &&String| match forwards {
        Some(forwards) if forwards.contains_key(*name) => installed.contains_key(*name),
        Some(_) => state.https_endpoint.is_some(),
        None => true,
    };
    state.profile.iter().flat_map(|profile| &profile.advertised_services).filter(answers).cloned().collect()
}
