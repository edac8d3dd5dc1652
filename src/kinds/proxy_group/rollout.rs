//! Holds up the rollout of a group that advertises Tailscale Services, until each new Pod serves them.
//!
//! A Pod is ready before it serves, so the StatefulSet would stop the next one too soon.
//! `minReadySeconds` is no part of the Pod template, so raising it for the time of a rollout restarts nothing.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Kind, Object};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use super::serving::Serving;
use crate::apply::{Instances, Plan, Step, Task};
use crate::base::labels::ORIGINAL_MIN_READY_SECONDS;
use crate::cache::{ObjectExt, Secret, StatefulSet, View};
use crate::status::{Replica, Replicas};

pub const TASK: Task = Task {
    title: "the rollout of ProxyGroup ",
    category: "Rollout",
    instances: Instances::each::<ProxyGroup>(),
    skips_suspended: true,
    plan,
};

/// How long a new Pod must have run before the next old one stops.
#[derive(Clone, Copy)]
enum Pause {
    /// The rollout is not held up.
    Off,
    /// Gives the tailnet time to learn of a new Pod, and us time to notice one.
    Brief,
    /// Cannot be on throughout, as a StatefulSet creates no Pod until those before it have run for this long.
    UntilServing,
}

impl Pause {
    fn seconds(self) -> u32 {
        match self {
            Self::Off => 0,
            Self::Brief => 5,
            Self::UntilServing => 30 * 86_400,
        }
    }
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let group = view.spec::<ProxyGroup>(name)?;
    let Some(workload) = view.local::<StatefulSet>(name) else { return Some(Plan::default()) };
    if workload.object.owner() != Some(&group.object.subject()) {
        return Some(Plan::default());
    }

    let replicas = Replicas::observe(view, &group.object, name, workload.spec.replicas);
    let pause = needed_pause(view, &group, &workload, &replicas);
    let mut plan = Plan::default();
    if let Some(patch) = pause_patch(&workload, pause) {
        plan.add([Step::edit(&workload.object, patch)]);
    }
    for remaining in replicas.all.iter().filter_map(Replica::login_grace_left) {
        plan.recheck_within(remaining);
    }
    Some(plan)
}

/// Whether the object is a StatefulSet whose `minReadySeconds` we have raised.
pub fn is_paused(object: &Object) -> bool {
    object.kind == Kind::STATEFUL_SET && object.meta.annotation(ORIGINAL_MIN_READY_SECONDS).is_some()
}

/// The patch that ends a StatefulSet's pause, if it has one.
pub fn resume(view: &View, object: &Object) -> Option<Value> {
    let workload = view.local::<StatefulSet>(&object.meta.name)?;
    if !is_paused(object) {
        return None;
    }
    pause_patch(&workload, Pause::Off)
}

/// The patch that gives the StatefulSet this pause, unless it has it already.
///
/// While `minReadySeconds` is raised, an annotation saves the StatefulSet's own value.
fn pause_patch(workload: &Cached<StatefulSet>, pause: Pause) -> Option<Value> {
    let current_seconds = workload.spec.min_ready_seconds;
    let saved = workload.meta().annotation(ORIGINAL_MIN_READY_SECONDS);
    let own_seconds = match saved {
        Some(seconds) => seconds.parse().unwrap_or(0),
        None => current_seconds,
    };

    let wanted_seconds = pause.seconds().max(own_seconds);
    let to_save = if wanted_seconds > own_seconds { Some(own_seconds.to_string()) } else { None };
    if wanted_seconds == current_seconds && saved.is_some() == to_save.is_some() {
        return None;
    }
    Some(json!({
        "metadata": { "annotations": { ORIGINAL_MIN_READY_SECONDS: to_save } },
        "spec": { "minReadySeconds": wanted_seconds },
    }))
}

/// There is a pause only while an old Pod serves something, or the last new one has yet to.
fn needed_pause(view: &View, group: &Cached<ProxyGroup>, workload: &Cached<StatefulSet>, replicas: &Replicas) -> Pause {
    let is_paused = is_paused(&workload.object);
    let pods = Pods::of(replicas);
    let is_rolling_out = !pods.old.is_empty() || is_paused;
    if !is_rolling_out || replicas.wanted < 2 {
        return Pause::Off;
    }

    let serving = Serving::of(view, group);
    let configured = configured_services(view, replicas);
    let old_pods_serve = pods.old.iter().any(|replica| !serving.served_by(view, replica).is_empty());
    if old_pods_serve {
        if pods.is_any_missing || serve_as_much(view, &serving, &configured, &pods.new, &pods.old) {
            return Pause::Brief;
        }
        return Pause::UntilServing;
    }

    // The next rollout may follow at once, so a pause stays on until the last new Pod has caught up with the others.
    if is_paused && (pods.is_any_missing || !serve_as_much(view, &serving, &configured, &pods.new, &pods.new)) {
        return Pause::Brief;
    }
    Pause::Off
}

/// The wanted replicas, by how far the rollout has come with their Pods.
#[derive(Default)]
struct Pods<'a> {
    /// Those whose Pod is from an earlier template.
    old: Vec<&'a Replica>,
    new: Vec<&'a Replica>,
    /// Whether one has no Pod, or a Pod that is stopping or has ended.
    is_any_missing: bool,
}

impl<'a> Pods<'a> {
    fn of(replicas: &'a Replicas) -> Self {
        let mut pods = Self::default();
        for replica in wanted(replicas) {
            let is_present = replica.pod.as_ref().is_some_and(|pod| !pod.meta().is_deleting() && !pod.has_ended());
            if !is_present {
                pods.is_any_missing = true;
            } else if replicas.is_outdated(replica) {
                pods.old.push(replica);
            } else {
                pods.new.push(replica);
            }
        }
        pods
    }
}

/// The replicas that are not being scaled away.
fn wanted(replicas: &Replicas) -> impl Iterator<Item = &Replica> {
    replicas.all.iter().filter(|replica| replica.ordinal < replicas.wanted)
}

/// The Tailscale Services that any replica's config tells it to advertise.
///
/// One config is not enough: that of an added replica lists an exposed Service only once it has the rules for it.
fn configured_services(view: &View, replicas: &Replicas) -> BTreeSet<String> {
    let mut services = BTreeSet::new();
    for replica in wanted(replicas) {
        let Some(config) = view.local::<Secret>(&config_secret_name(&replica.name)) else { continue };
        let advertised = Config::stored_field::<Vec<String>>(&config.data, "/AdvertiseServices");
        services.extend(advertised.unwrap_or_default());
    }
    services
}

/// Whether each of the `new` replicas serves every `configured` Tailscale Service that any of the `others` does.
fn serve_as_much(
    view: &View,
    serving: &Serving,
    configured: &BTreeSet<String>,
    new: &[&Replica],
    others: &[&Replica],
) -> bool {
    let mut required = BTreeSet::new();
    for other in others {
        required.extend(serving.served_by(view, other));
    }
    required.retain(|service| configured.contains(service));
    new.iter().all(|replica| required.is_subset(&serving.served_by(view, replica)))
}
