//! Rolling restarts of a group of two under load: what a client that retries once loses, and what came just before.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    Following, NAMESPACE, ObjectExt,
    lab::{Outcome, PROXY_CLASS, Setup, run},
};

use crate::{
    egress, inbound,
    load::{Load, settle, under_load},
    objects::{cluster_url, resource},
    trial::{Figure, Trial},
};

pub fn egress(t: &Trial) -> Result<()> {
    egress::start_on_a_group(t, 2)?;
    let ask = || t.ask_from_pod(&cluster_url(t.name))?.retrying_once();
    restart(t, &[Load { subject: "Service", ask: &ask, answer: "server" }], &[])
}

pub fn ingress(t: &Trial) -> Result<()> {
    t.backend()?;
    t.group(json!({"type": "ingress"}))?;
    t.apply(&t.on_group(t.ingress("/")))?;
    t.apply(&t.on_group(t.exposed("rollout-direct")))?;
    let (https, tcp) = (format!("https://{}/", t.domain()), format!("http://rollout-direct.{}/", t.suffix()));
    restart(
        t,
        &[
            Load { subject: "Ingress", ask: &|| t.laptop.ask(&https)?.retrying_once(), answer: t.name },
            Load { subject: "Service", ask: &|| t.laptop.ask(&tcp)?.retrying_once(), answer: t.name },
        ],
        &[t.name, "rollout-direct"],
    )
}

pub fn api_server(t: &Trial) -> Result<()> {
    let url = inbound::api_server_group(t)? + "/livez";
    restart(t, &[Load { subject: "API", ask: &|| t.laptop.ask(&url)?.retrying_once(), answer: "ok" }], &[t.name])
}

/// `services` names the group's Tailscale Services.
fn restart(t: &Trial, loads: &[Load], services: &[&str]) -> Result<()> {
    settle(loads)?;
    let timeline = Timeline::follow(t)?;
    let mut counts = vec![(Vec::new(), 0); loads.len()];
    for round in 1..=t.rounds {
        let moves_before = services.iter().map(|service| t.moves(service)).collect::<Result<Vec<_>>>()?;
        let outcomes = under_load(loads, &|| roll(t, round).and_then(|()| settle(loads)))?;
        for (service, before) in services.iter().zip(moves_before) {
            let moves = t.moves(service)? - before;
            t.say(&format!(
                "svc:{service}, restart {round}: moves {}, with no other host {}",
                moves.all, moves.to_nowhere
            ));
        }
        for ((load, outcomes), (lost, sent)) in loads.iter().zip(outcomes).zip(&mut counts) {
            let mut failures: Vec<_> = outcomes.iter().filter(|it| it.error.is_some()).collect();
            failures.sort_by_key(|it| it.sent);
            let gaps = failures.chunk_by(|a, b| b.sent.duration_since(a.sent) < SignedDuration::from_secs(2));
            let gaps: String = gaps.map(|gap| timeline.explain(gap)).collect();
            let retried = outcomes.iter().filter(|outcome| outcome.first_error.is_some()).count();
            let tally = format!("retried {retried} and lost {} of {}", failures.len(), outcomes.len());
            t.say(&format!("{}, restart {round}: {tally}{gaps}", load.subject));
            lost.push(failures.len());
            *sent += outcomes.len();
        }
    }
    for (load, (lost, sent)) in loads.iter().zip(counts) {
        t.record(load.subject, Figure::Losses { lost, sent });
    }
    Ok(())
}

/// Restarts the group, by kubectl and by its ProxyClass in turn, and waits until both Pods are new and ready.
fn roll(t: &Trial, round: usize) -> Result<()> {
    let old = t.cluster.list("Pod", &pod_labels(t.name))?;
    // The official operator takes kubectl's annotation off again, which ends the restart after one Pod.
    if round.is_multiple_of(2) || t.setup == Setup::Official {
        change_class(t, round)?;
    } else {
        run(t.command("kubectl").args(["rollout", "restart", "statefulset", t.name, "--namespace", NAMESPACE]))?;
    }
    let is_new = |pod: &Value| old.iter().all(|old| old.uid() != pod.uid()) && is_ready(pod);
    t.cluster
        .wait_list("Pod", &pod_labels(t.name), &mut |pods| pods.len() == old.len() && pods.iter().all(is_new))
        .map(drop)
}

/// Gives the group a copy of the lab's ProxyClass that annotates its Pods with the round. The copy outlasts the group.
fn change_class(t: &Trial, round: usize) -> Result<()> {
    let mut spec = t.wait_true("ProxyClass", PROXY_CLASS, "ProxyClassReady")?["spec"].take();
    spec["statefulSet"]["pod"]["annotations"]["round"] = round.to_string().into();
    t.cluster.apply(&resource("ProxyClass", t.name, spec))?;
    t.wait_true("ProxyClass", t.name, "ProxyClassReady")?;
    t.cluster.patch("ProxyGroup", t.name, &json!({"spec": {"proxyClass": t.name}}))?;
    Ok(())
}

/// The selector of a group's Pods.
pub fn pod_labels(group: &str) -> String {
    format!("tailscale.com/parent-resource-type=proxygroup,tailscale.com/parent-resource={group}")
}

/// Whether the Pod is ready, and not stopping.
pub fn is_ready(pod: &Value) -> bool {
    stage(Some(pod)) == "became ready"
}

fn stage(pod: Option<&Value>) -> &'static str {
    match pod {
        None => "was gone",
        Some(pod) if pod.is_terminating() => "began to stop",
        Some(pod) if pod.condition("Ready")["status"] == "True" => "became ready",
        Some(pod) if pod["status"]["phase"] == "Running" => "started",
        Some(_) => "was created",
    }
}

/// When each of the group's Pods reached each stage.
struct Timeline {
    events: Arc<Mutex<Vec<(Timestamp, String)>>>,
    _following: Following,
}

impl Timeline {
    fn follow(t: &Trial) -> Result<Self> {
        let (events, mut stages) = (Arc::<Mutex<Vec<_>>>::default(), BTreeMap::new());
        let shared = events.clone();
        let following = t.cluster.follow("Pod", &pod_labels(t.name), move |key, pod| {
            let (stage, ordinal) = (stage(pod.as_ref()), key.rsplit('-').next().unwrap_or_default().to_owned());
            if stages.insert(key, stage) != Some(stage) {
                shared.lock().push((Timestamp::now(), format!("Pod {ordinal} {stage}")));
            }
        })?;
        Ok(Self { events, _following: following })
    }

    /// A line about one run of failures, with the events around its start.
    fn explain(&self, gap: &[&Outcome]) -> String {
        let (first, last) = (gap[0], gap[gap.len() - 1]);
        let events = self.events.lock();
        let at = events.partition_point(|(time, _)| *time <= first.sent);
        let near = events[at.saturating_sub(2)..events.len().min(at + 1)].iter();
        let near: Vec<_> = near
            .map(|(time, event)| format!("{event} at {:+.1} s", time.duration_since(first.sent).as_secs_f64()))
            .collect();
        let (length, error) =
            (last.sent.duration_since(first.sent).as_secs_f64(), first.error.as_deref().unwrap_or_default());
        format!(
            "\n{} in {length:.1} s from {:.1} ({}): {error}",
            gap.len(),
            first.sent.to_zoned(jiff::tz::TimeZone::UTC).time(),
            near.join(", ")
        )
    }
}
