//! Holds up the rollout of a group that advertises Tailscale Services, until each new Pod serves them.
//!
//! Its Pods have no readiness probe, so the StatefulSet would stop the next one as soon as a container has started.
//! `minReadySeconds` is no part of the Pod template, so raising it for the time of a rollout restarts nothing.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_tailscale::proxy::ingress::{self, FORWARD_FILE, Forwards, Installed};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use crate::model::group::shared_config_name;
use crate::model::labels::OWN_MIN_READY;
use crate::model::*;

pub const TASK: Task = Task {
    title: "the rollout of ProxyGroup ",
    category: "Rollout",
    instances: Instances::Named(|it| Vec::from_iter((it.kind == ProxyGroup::KIND).then_some(&*it.meta.name))),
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
    let (current, kept) = (workload.spec.min_ready_seconds, workload.meta().annotation(OWN_MIN_READY));
    let own = kept.map_or(current, |seconds| seconds.parse().unwrap_or(0));
    let replicas = Replicas::observe(view, &group.object, name, workload.spec.replicas);
    let pause = pause(view, &group, &replicas).map(|pause| pause as u32).filter(|seconds| *seconds > own);
    let seconds = pause.unwrap_or(own);
    let patch = json!({
        "metadata": { "annotations": { OWN_MIN_READY: pause.map(|_| own.to_string()) } },
        "spec": { "minReadySeconds": seconds },
    });
    let mut plan = Plan::of(
        (seconds != current || kept.is_some() != pause.is_some()).then(|| Step::edit(&workload.object, patch)),
    );
    replicas.all.iter().filter_map(Replica::probation).for_each(|rest| plan.recheck_within(rest));
    Some(plan)
}

/// `None` unless an old Pod serves something.
fn pause(view: &View, group: &Cached<ProxyGroup>, replicas: &Replicas) -> Option<Pause> {
    let wanted = replicas.all.iter().filter(|replica| replica.ordinal < replicas.wanted);
    let (present, absent): (Vec<_>, Vec<_>) =
        wanted.partition(|replica| replica.pod.as_ref().is_some_and(|pod| !pod.meta().is_deleting()));
    let (old, new): (Vec<_>, Vec<_>) = present.into_iter().partition(|replica| replicas.is_outdated(replica));
    if old.is_empty() || replicas.wanted < 2 {
        return None;
    }
    let config = shared_config_name(group).and_then(|name| view.local::<ConfigMap>(&name));
    let forwards = config.and_then(|config| ingress::read::<Forwards>(&config.binary_data, FORWARD_FILE));
    let served = |replica: &Replica| served(view, replica, forwards.as_ref());
    let at_stake: BTreeSet<String> = old.into_iter().flat_map(served).collect();
    let lags = |replica: &&Replica| {
        let secret = view.local::<Secret>(&config_secret_name(&replica.name));
        let due = secret.and_then(|it| Config::stored_field::<BTreeSet<String>>(&it.data, "/AdvertiseServices"));
        due.unwrap_or_default().difference(&served(replica)).any(|name| at_stake.contains(name))
    };
    let pause = if absent.is_empty() && new.iter().any(lags) { Pause::UntilServing } else { Pause::Brief };
    (!at_stake.is_empty()).then_some(pause)
}

/// The names that a replica advertises and can answer for. An API server group has no `forwards`.
///
/// An ingress proxy advertises from its start, and the state of its former Pod says that it is logged in. Only its rules
/// and its HTTPS endpoint are cleared at each start, and come back after the login. An API server proxy advertises then.
fn served(view: &View, replica: &Replica, forwards: Option<&Forwards>) -> BTreeSet<String> {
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
