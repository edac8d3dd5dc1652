//! Scaling a group keeps its Pods, and the connections that are open through them.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    NAMESPACE, ObjectExt,
    lab::{Requests, run},
};

use crate::{
    load::{Load, under_load},
    objects::{GROUP, annotated, cluster_url, resource},
    rollouts::{is_ready, pod_labels},
    trial::Trial,
};

const EGRESS: &str = "scaling-out";

pub fn up_and_down(t: &Trial) -> Result<()> {
    let groups = [t.name, EGRESS];
    t.backend()?;
    t.apply(&resource("ProxyGroup", EGRESS, json!({"type": "egress"})))?;
    t.group(json!({"type": "ingress"}))?;
    t.apply(&t.on_group(t.ingress("/")))?;
    t.apply(&annotated(t.egress(EGRESS), GROUP, EGRESS))?;
    t.laptop.ask(&format!("https://{}/", t.domain()))?.answers(t.name, 20)?;
    t.ask_from_pod(&cluster_url(EGRESS))?.answers("server", 20)?;
    let before = settled_pods(t, &groups, 2)?;

    let inward = || t.laptop.ask(&format!("wss://{}/", t.domain()));
    let outward = || t.ask_from_pod(&cluster_url(EGRESS).replace("http:", "ws:"));
    let sockets = [
        Load { subject: "ingress", ask: &inward, answer: t.name },
        Load { subject: "egress", ask: &outward, answer: "server" },
    ];
    let outcomes = under_load(&sockets, &|| {
        scale(t, &groups, 3)?;
        scale(t, &groups, 2)
    })?;
    for (socket, outcomes) in sockets.iter().zip(outcomes) {
        let failure = outcomes.iter().find(|outcome| outcome.error.is_some());
        ensure!(failure.is_none(), "the {} WebSocket broke: {failure:?}", socket.subject);
        t.say(&format!("the {} WebSocket carried {} messages", socket.subject, outcomes.len()));
    }
    let after = settled_pods(t, &groups, 2)?;
    ensure!(after == before, "the Pods were {before:?}, and are {after:?}");

    restart_while_scaling(t, &groups, &before, [inward()?, outward()?])
}

/// A restart that comes with a scaling reaches every Pod. It also shows that a WebSocket does not outlive its Pod.
fn restart_while_scaling(t: &Trial, groups: &[&str], before: &[String], mut sockets: [Requests; 2]) -> Result<()> {
    for socket in &mut sockets {
        socket.answer("")?;
    }
    for group in groups {
        run(t.command("kubectl").args(["rollout", "restart", "statefulset", group, "--namespace", NAMESPACE]))?;
    }
    scale(t, groups, 3)?;
    let after = settled_pods(t, groups, 3)?;
    ensure!(after.iter().all(|uid| !before.contains(uid)), "a Pod of {before:?} is still among {after:?}");
    for socket in &mut sockets {
        socket.failures(1)?;
    }
    Ok(())
}

fn scale(t: &Trial, groups: &[&str], replicas: usize) -> Result<()> {
    for group in groups {
        t.cluster.patch("ProxyGroup", group, &json!({"spec": {"replicas": replicas}}))?;
    }
    settled_pods(t, groups, replicas)?;
    Ok(())
}

/// Waits until each group has so many Pods, all ready and of its latest revision, and gives their UIDs.
fn settled_pods(t: &Trial, groups: &[&str], replicas: usize) -> Result<Vec<String>> {
    let mut uids = Vec::new();
    for group in groups {
        t.wait("StatefulSet", group, |workload| {
            let status = &workload["status"];
            workload["spec"]["replicas"] == replicas
                && status["observedGeneration"] == workload["metadata"]["generation"]
                && ["replicas", "readyReplicas", "updatedReplicas"].iter().all(|count| status[count] == replicas)
        })?;
        let mut are_ready = |pods: &[Value]| pods.len() == replicas && pods.iter().all(is_ready);
        let pods = t.cluster.wait_list("Pod", &pod_labels(group), &mut are_ready)?;
        uids.extend(pods.iter().map(|pod| pod.uid().to_owned()));
        t.wait_true("ProxyGroup", group, "Ready")?;
    }
    uids.sort();
    Ok(uids)
}
