//! Which of a group's outdated Pods may be replaced now.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, Object};

use super::serving::{Serving, configured_services, left_of, until_reachable};
use crate::cache::View;
use crate::records::devices;
use crate::status::{Replica, Replicas, tailnet_faults};

pub enum Next {
    Replace(Arc<Object>),
    /// A Pod may go once the others have been ready for this much longer.
    After(Duration),
    /// No Pod is outdated, or none may go until something changes.
    None,
}

/// A replica, with what a rollout must know of it.
struct Member<'a> {
    replica: &'a Replica,
    is_outdated: bool,
    is_ready: bool,
    /// Whether it is ready, and on the tailnet.
    works: bool,
    ready_since: Option<Timestamp>,
    /// The Tailscale Services that it serves, and that are still wanted.
    services: BTreeSet<String>,
}

/// The Pod that has been ready for longest goes last. It probably has the Tailscale Services, which then move once.
pub fn choose(view: &View, group: &Cached<ProxyGroup>, replicas: &Replicas) -> Next {
    let mut pods = replicas.all.iter().filter_map(|replica| replica.pod.as_ref());
    let is_any_outdated = replicas.wanted_replicas().any(|replica| replicas.is_outdated(replica));
    if !is_any_outdated || pods.any(|pod| pod.meta().is_deleting()) {
        return Next::None;
    }

    let members = members(view, group, replicas);
    let mut outdated: Vec<&Member> = members.iter().filter(|member| member.is_outdated).collect();
    outdated.sort_by_key(|member| (member.is_ready, Reverse((member.ready_since, member.replica.ordinal))));

    for member in outdated {
        let Some(pod) = &member.replica.pod else { continue };
        let others: Vec<&Member> =
            members.iter().filter(|other| other.replica.ordinal != member.replica.ordinal).collect();

        if !member.works {
            if others.iter().all(|other| !holds_up_broken_pod(other, member)) {
                return Next::Replace(pod.object.clone());
            }
            continue;
        }

        // Kubernetes is about to stop a surplus Pod.
        let is_shrinking = replicas.all.len() > members.len();
        if !is_shrinking && others.iter().all(|other| other.works && member.services.is_subset(&other.services)) {
            let delay = remaining_delay(replicas, member, &others);
            return if delay.is_zero() { Next::Replace(pod.object.clone()) } else { Next::After(delay) };
        }
    }
    Next::None
}

fn members<'a>(view: &View, group: &Cached<ProxyGroup>, replicas: &'a Replicas) -> Vec<Member<'a>> {
    let tailnet = devices::tailnet_of(&group.object);
    let serving = Serving::of(view, group);
    let configured = configured_services(view, replicas);

    let mut members = Vec::new();
    for replica in replicas.wanted_replicas() {
        let is_ready = replica.pod.as_ref().is_some_and(|pod| pod.is_ready());
        let mut services = serving.served_by(view, replica);
        services.retain(|service| configured.contains(service));
        members.push(Member {
            replica,
            is_outdated: replicas.is_outdated(replica),
            is_ready,
            works: is_ready && replica.is_logged_in() && tailnet_faults::of_device(view, &tailnet, replica).is_none(),
            ready_since: replica.pod.as_ref().and_then(|pod| pod.ready_since()),
            services,
        });
    }
    members
}

/// A Pod that does not work waits only for new Pods to prove the new template, which may be what mends it.
fn holds_up_broken_pod(other: &Member, broken: &Member) -> bool {
    if other.replica.pod.is_some() {
        return !other.is_outdated && !other.works;
    }
    // A StatefulSet creates no Pod while one before it is unready.
    let waits_for_broken = !broken.is_ready && other.replica.ordinal > broken.replica.ordinal;
    !waits_for_broken
}

/// How much longer the `others` must be ready before `leaving` may stop.
fn remaining_delay(replicas: &Replicas, leaving: &Member, others: &[&Member]) -> Duration {
    let min_ready_seconds = replicas.workload.as_ref().map_or(0, |workload| workload.spec.min_ready_seconds);
    let min_ready = Duration::from_secs(min_ready_seconds.into());

    let mut delay = Duration::ZERO;
    for pod in others.iter().filter_map(|other| other.replica.pod.as_ref()) {
        delay = delay.max(left_of(min_ready, pod.ready_since()));
        // A Pod with an inherited template has no gate that waits for this.
        if !leaving.services.is_empty() {
            delay = delay.max(until_reachable(pod));
        }
    }
    delay
}
