//! Evictions in a row, as from the drains of a cluster's upgrade. Only the disruption budget spaces them out.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt};

use crate::{
    load::{Load, settle, under_load},
    objects::resource,
    rollouts::{is_ready, pod_labels},
    trial::{Figure, Trial},
};

const DIRECT: &str = "evictions-direct";
const API: &str = "evictions-api";

pub fn in_a_row(t: &Trial) -> Result<()> {
    std::thread::scope(|threads| {
        let api_server = threads.spawn(|| of_api_server_group(t));
        let ingress = of_ingress_group(t);
        api_server.join().expect("evicting does not panic")?;
        ingress
    })
}

fn of_ingress_group(t: &Trial) -> Result<()> {
    t.backend()?;
    t.group(json!({"type": "ingress"}))?;
    t.apply(&t.on_group(t.ingress("/")))?;
    t.apply(&t.on_group(t.exposed(DIRECT)))?;
    let https = format!("https://{}/", t.domain());
    let tcp = format!("http://{DIRECT}.{}/", t.suffix());
    let loads = [
        Load { subject: "Ingress", ask: &|| t.laptop.ask(&https)?.retrying_once(), answer: t.name },
        Load { subject: "Service", ask: &|| t.laptop.ask(&tcp)?.retrying_once(), answer: t.name },
    ];
    measure(t, t.name, &loads, &[t.name, DIRECT])
}

fn of_api_server_group(t: &Trial) -> Result<()> {
    t.apply(&resource("ProxyGroup", API, json!({"type": "kube-apiserver", "kubeAPIServer": {"mode": "auth"}})))?;
    t.wait_true("ProxyGroup", API, "Ready")?;
    let url = format!("https://{API}.{}/livez", t.suffix());
    measure(t, API, &[Load { subject: "API", ask: &|| t.laptop.ask(&url)?.retrying_once(), answer: "ok" }], &[API])
}

/// Evicts the group's two Pods in turn, each once a round.
fn measure(t: &Trial, group: &str, loads: &[Load], services: &[&str]) -> Result<()> {
    settle(loads)?;
    let moves_before = services.iter().map(|service| t.moves(service)).collect::<Result<Vec<_>>>()?;
    let times = Mutex::new(Vec::new());
    let outcomes = under_load(loads, &|| {
        let mut evicted = String::new();
        for eviction in 0..2 * t.rounds {
            evicted = evict(t, group, &format!("{group}-{}", eviction % 2))?;
            times.lock().push(Timestamp::now());
        }
        let is_back = |pod: &Value| pod.uid() != evicted && is_ready(pod);
        t.cluster.wait_list("Pod", &pod_labels(group), &mut |pods| pods.len() == 2 && pods.iter().all(is_back))?;
        settle(loads)
    })?;

    let times = times.into_inner();
    for (load, outcomes) in loads.iter().zip(outcomes) {
        let mut lost = vec![0; times.len()];
        for outcome in outcomes.iter().filter(|outcome| outcome.error.is_some()) {
            let evictions_so_far = times.partition_point(|time| *time <= outcome.ended);
            lost[evictions_so_far.saturating_sub(1)] += 1;
            t.say(&format!("{} lost {outcome:?}", load.subject));
        }
        let retried = outcomes.iter().filter(|outcome| outcome.first_error.is_some()).count();
        t.say(&format!("{}: retried {retried} of {} in {} evictions", load.subject, outcomes.len(), times.len()));
        t.record(load.subject, Figure::Losses { lost, sent: outcomes.len() });
    }

    // A retry can outlast a short gap, so the control server is asked too.
    for (service, before) in services.iter().zip(moves_before) {
        let moves = t.moves(service)? - before;
        ensure!(moves.all > 0, "no eviction moved svc:{service}");
        ensure!(moves.to_nowhere == 0, "svc:{service} was left with no host {} times", moves.to_nowhere);
    }
    Ok(())
}

/// Evicts the Pod as soon as its budget allows, and gives its UID.
fn evict(t: &Trial, group: &str, pod: &str) -> Result<String> {
    let path = format!("/api/v1/namespaces/{NAMESPACE}/pods/{pod}/eviction");
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    loop {
        t.wait("PodDisruptionBudget", group, |budget| budget["status"]["disruptionsAllowed"] == 1)?;
        let uid = t.wait("Pod", pod, is_ready)?.uid().to_owned();
        match t.cluster.request("POST", &path, &eviction) {
            Ok(_) => return Ok(uid),
            // The budget has closed again.
            Err(error) if error.code == 429 => {}
            Err(error) => return Err(error.into()),
        }
    }
}
