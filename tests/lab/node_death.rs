//! The Node with the operator's leader, a replica of each group and a standalone proxy is cut off.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt,
    lab::{FIRST_NODE, Lab, Outcome, Setup, WORKER_NODE},
};

use crate::{
    load::{Load, settle, under_load},
    objects::{GROUP, annotated, cluster_url, resource},
    trial::Trial,
};

const INGRESS_LIMIT: SignedDuration = SignedDuration::from_secs(30);
const EGRESS_LIMIT: SignedDuration = SignedDuration::from_secs(60);
/// The official operator is replaced only once its Pod is evicted, which takes about six minutes.
const OFFICIAL_LIMIT: SignedDuration = SignedDuration::from_mins(10);
/// So many answers in a row end an outage. A dead replica that is still listed takes half of the requests.
const IN_A_ROW: usize = 30;

/// The names of the two groups, of the Service on each, and of the Service with a proxy of its own.
const INBOUND: &str = "inbound";
const OUTBOUND: &str = "outbound";
const ALONE: &str = "alone";

const OPERATOR_PODS: &str = "app.kubernetes.io/name=tailkeeper";

pub fn with_the_leader(t: &Trial) -> Result<()> {
    start_groups(t)?;
    if t.setup == Setup::Official {
        move_official_operator(t)?;
        measure_outages(t)?;
        t.abandon();
        return Ok(());
    }

    let leader = move_leader(t)?;
    only_on(t, WORKER_NODE, || {
        t.apply(&t.exposed(ALONE))?;
        await_standalone_answers(t)
    })?;
    let standalone = pods_of(t, ALONE)?.pop().context("the standalone proxy has no Pod")?;
    ensure!(!writes(t, &leader, Timestamp::MIN)?.is_empty(), "the audit log shows no write of the leader");

    let cut = measure_outages(t)?;
    await_node_lost(t)?;
    old_leader_returns(t, &leader, cut)?;
    await_standalone_answers(t)?;
    standalone_moves_once_the_node_is_deleted(t, &standalone)
}

/// Starts both groups, and leaves the Tailscale Services with the replica on the worker.
fn start_groups(t: &Trial) -> Result<()> {
    only_on(t, FIRST_NODE, || t.backend().map(drop))?;
    // With this, the scheduler prefers the worker for every Pod that nothing spreads.
    let first = t.cluster.get("Node", FIRST_NODE)?.context("the first Node is gone")?;
    let cores: u32 = first["status"]["allocatable"]["cpu"].text().parse()?;
    let mut ballast = Lab::web_pod("ballast", &["pause"]);
    ballast["spec"]["nodeName"] = FIRST_NODE.into();
    ballast["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": format!("{}m", cores * 500)}});
    t.apply(&ballast)?;

    for (group, type_) in [(INBOUND, "ingress"), (OUTBOUND, "egress")] {
        t.apply(&resource("ProxyGroup", group, json!({"type": type_, "replicas": 2})))?;
    }
    for group in [INBOUND, OUTBOUND] {
        if t.setup == Setup::Official {
            spread_by_hand(t, group)?;
        }
        await_spread(t, &children_of(group))?;
    }
    t.apply(&annotated(t.ingress("/"), GROUP, INBOUND))?;
    t.apply(&annotated(t.exposed(INBOUND), GROUP, INBOUND))?;
    t.apply(&annotated(t.egress(OUTBOUND), GROUP, OUTBOUND))?;
    await_both_advertise(t)?;

    // A Service stays with its host until that withdraws.
    replace_on(t, &pod_on(t, INBOUND, FIRST_NODE)?, FIRST_NODE)?;
    await_both_advertise(t)?;
    let key = format!("default/{OUTBOUND}");
    t.wait("Service", &key, |it| it.condition("TailscaleEgressSvcReady")["reason"] == "ReadyToRouteTraffic")?;
    Ok(())
}

/// The official operator's Pods ask for no spread.
fn spread_by_hand(t: &Trial, group: &str) -> Result<()> {
    t.wait_true("ProxyGroup", group, "ProxyGroupReady")?;
    for (ordinal, node) in [FIRST_NODE, WORKER_NODE].into_iter().enumerate() {
        let pod = t.wait_true("Pod", &format!("{group}-{ordinal}"), "Ready")?;
        if node_of(&pod) != node {
            replace_on(t, &pod, node)?;
        }
    }
    Ok(())
}

/// Waits for two ready Pods with these labels, and checks that each has a Node to itself.
fn await_spread(t: &Trial, labels: &str) -> Result<()> {
    let pods = t.cluster.wait_list("Pod", labels, &mut |pods| pods.len() == 2 && pods.iter().all(is_ready))?;
    let (first, second) = (&pods[0], &pods[1]);
    ensure!(node_of(first) != node_of(second), "{} and {} are both on {}", first.name(), second.name(), node_of(first));
    Ok(())
}

fn await_both_advertise(t: &Trial) -> Result<()> {
    t.wait_for_devices(2, |device| device.online && device.advertised_services.len() == 2)
}

/// Has the replica on the worker lead, and gives its name. The replacement of the other tests the chart's spread.
fn move_leader(t: &Trial) -> Result<String> {
    await_spread(t, OPERATOR_PODS)?;
    let pods = t.cluster.list("Pod", OPERATOR_PODS)?;
    let on = |node| pods.iter().find(|pod| node_of(pod) == node).context("a Node has no operator");
    let (leader, other) = (on(WORKER_NODE)?, on(FIRST_NODE)?);
    t.cluster.delete("Pod", &other.key())?;
    t.cluster.wait("Pod", &other.key(), &mut |pod| pod.is_none())?;
    let lease = format!("{}/tailkeeper", leader.namespace());
    t.wait("Lease", &lease, |lease| lease["spec"]["holderIdentity"].text().starts_with(leader.name()))?;
    await_spread(t, OPERATOR_PODS)?;
    Ok(leader.name().to_owned())
}

fn move_official_operator(t: &Trial) -> Result<()> {
    let pod = t.cluster.list("Pod", "app=operator")?.pop().context("the official operator has no Pod")?;
    if node_of(&pod) == WORKER_NODE {
        return Ok(());
    }
    only_on(t, WORKER_NODE, || {
        t.cluster.delete("Pod", &pod.key())?;
        let has_moved = |pod: &Value| node_of(pod) == WORKER_NODE && is_ready(pod);
        t.cluster.wait_list("Pod", "app=operator", &mut |pods| matches!(pods, [only] if has_moved(only)))?;
        Ok(())
    })
}

/// When the worker was cut off, and when the two that must notice it did.
#[derive(Clone, Copy, Default)]
struct Timeline {
    cut: Timestamp,
    device_offline: Timestamp,
    node_lost: Timestamp,
}

/// Cuts the worker off under load, and waits until all answers again. Gives the time of the cut.
fn measure_outages(t: &Trial) -> Result<Timestamp> {
    let ask_ingress = || t.laptop.ask(&format!("https://{}/", t.domain()));
    let ask_service = || t.laptop.ask(&format!("http://{INBOUND}.{}/", t.suffix()));
    let ask_egress = || t.ask_from_pod(&cluster_url(OUTBOUND));
    let loads = [
        Load { subject: "the Ingress", ask: &ask_ingress, answer: t.name },
        Load { subject: "the exposed Service", ask: &ask_service, answer: t.name },
        Load { subject: "egress", ask: &ask_egress, answer: "server" },
    ];
    settle(&loads)?;

    let device = device_of(t, &pod_on(t, INBOUND, WORKER_NODE)?)?;
    let timeline = Mutex::new(Timeline::default());
    let outcomes = under_load(&loads, &|| {
        *timeline.lock() = cut_off(t, &device)?;
        settle(&loads)
    })?;
    let Timeline { cut, device_offline, node_lost } = timeline.into_inner();

    let control = format!("the control server took {:.1} s to notice", seconds(device_offline.duration_since(cut)));
    let kubernetes = format!(
        "the control server has no part, and Kubernetes took {:.1} s to notice",
        seconds(node_lost.duration_since(cut))
    );
    let expectations = [(INGRESS_LIMIT, &control), (INGRESS_LIMIT, &control), (EGRESS_LIMIT, &kubernetes)];
    let mut missed = Vec::new();
    for ((load, outcomes), (limit, share)) in loads.iter().zip(outcomes).zip(expectations) {
        let outage = end_of_outage(outcomes, cut).context(load.subject.to_owned())?.duration_since(cut);
        t.say(&format!("{} answers again after {:.1} s; {share}", load.subject, seconds(outage)));
        if outage > limit && t.setup != Setup::Official {
            missed.push(format!("{} took over {limit:#}", load.subject));
        }
    }
    ensure!(missed.is_empty(), "{}", missed.join(", and "));
    Ok(cut)
}

/// Cuts the worker off, and waits until the egress Service's slice has lost the Pod there.
fn cut_off(t: &Trial, device: &str) -> Result<Timeline> {
    let lost_pod = pod_on(t, OUTBOUND, WORKER_NODE)?;
    let cut = Timestamp::now();
    t.cut_off_worker()?;
    t.wait_offline(device)?;
    let device_offline = Timestamp::now();
    t.wait("Node", WORKER_NODE, |node| node.condition("Ready")["status"] == "Unknown")?;
    let node_lost = Timestamp::now();

    let is_lost_pod = |endpoint: &Value| endpoint["addresses"][0] == lost_pod["status"]["podIP"];
    let lists_it = |slice: &Value| slice["endpoints"].items().iter().any(is_lost_pod);
    // One wait is too short for the official operator.
    while let Err(error) =
        t.cluster.wait_list("EndpointSlice", &children_of(OUTBOUND), &mut |it| !it.iter().any(lists_it))
    {
        if t.setup != Setup::Official || Timestamp::now() > cut + OFFICIAL_LIMIT {
            return Err(error.context("the lost Pod still gets egress traffic"));
        }
    }
    Ok(Timeline { cut, device_offline, node_lost })
}

/// When the first request was sent of the first long run of answers after a loss.
fn end_of_outage(mut outcomes: Vec<Outcome>, cut: Timestamp) -> Result<Timestamp> {
    outcomes.sort_by_key(|outcome| outcome.sent);
    let first_loss = outcomes.iter().position(|outcome| outcome.sent > cut && outcome.error.is_some());
    let since_loss = &outcomes[first_loss.context("no request was lost, so the worker carried none")?..];
    let run = since_loss.windows(IN_A_ROW).find(|run| run.iter().all(|outcome| outcome.error.is_none()));
    Ok(run.context("the answers did not come back")?[0].sent)
}

/// Reconnects the worker. Its operator must read again, and leave a change to the new leader.
fn old_leader_returns(t: &Trial, leader: &str, cut: Timestamp) -> Result<()> {
    t.reconnect_worker()?;
    t.wait_true("Node", WORKER_NODE, "Ready")?;
    await_spread(t, OPERATOR_PODS)?;
    let key = format!("default/{OUTBOUND}");
    t.wait("Service", &key, |it| it.condition("TailscaleEgressSvcReady")["reason"] == "ReadyToRouteTraffic")?;
    t.apply(&annotated(t.egress("after-return"), GROUP, OUTBOUND))?;
    t.ask_from_pod(&cluster_url("after-return"))?.answers("server", IN_A_ROW)?;

    // A request that arrived at the moment of the cut is a leader's.
    let since = cut + SignedDuration::from_secs(2);
    let requests = t.requests_of_pod(leader)?;
    ensure!(requests.iter().any(|event| is_after(event, since)), "the old leader has not reached the API server again");
    let writes = writes(t, leader, since)?;
    ensure!(writes.is_empty(), "the old leader wrote: {writes:?}");
    t.say("the old leader is back, and has written nothing");
    Ok(())
}

/// The writes of a Pod that the API server has accepted.
fn writes(t: &Trial, pod: &str, since: Timestamp) -> Result<Vec<String>> {
    let mut writes = Vec::new();
    for event in t.requests_of_pod(pod)? {
        let verb = event["verb"].text();
        let is_accepted = event["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300);
        if is_after(&event, since) && is_accepted && !matches!(verb, "get" | "list" | "watch") {
            writes.push(format!("{verb} {}", event["requestURI"].text()));
        }
    }
    Ok(writes)
}

fn is_after(event: &Value, time: Timestamp) -> bool {
    event["requestReceivedTimestamp"].text().parse().is_ok_and(|received: Timestamp| received > time)
}

/// Cuts the worker off again, and does what the status says.
fn standalone_moves_once_the_node_is_deleted(t: &Trial, pod: &Value) -> Result<()> {
    let device = device_of(t, pod)?;
    t.wait("Service", &format!("default/{ALONE}-exposed"), |service| health(service) == "Ready")?;
    t.cut_off_worker()?;
    await_node_lost(t)?;
    // As Kubernetes would after five minutes. The Pod may still run, so it must stay until its Node is gone.
    t.cluster.delete("Pod", &pod.key())?;
    t.laptop.ask(&format!("http://{ALONE}.{}/", t.suffix()))?.failures(100)?;
    t.say(&format!("the standalone proxy's Service says: {}", await_node_lost(t)?));
    let pods = pods_of(t, ALONE)?;
    ensure!(matches!(&pods[..], [only] if only.uid() == pod.uid()), "the proxy was replaced while it still ran");

    t.power_off_worker()?;
    t.cluster.delete("Node", WORKER_NODE)?;
    let deleted = Timestamp::now();
    await_standalone_answers(t)?;
    t.say(&format!("it answers {:.0} s after the Node is deleted", seconds(Timestamp::now().duration_since(deleted))));
    ensure!(device_of(t, pod)? == device, "the proxy came back as another device");
    Ok(())
}

/// Waits until the standalone proxy's Service names the fault, and gives the fix that it names.
fn await_node_lost(t: &Trial) -> Result<String> {
    let service = t.wait("Service", &format!("default/{ALONE}-exposed"), |service| health(service) == "NodeLost")?;
    let message = service.condition("TailscaleProxyReady")["message"].text();
    ensure!(message.contains("repair") && message.contains("delete"), "the status names no fix: {service}");
    Ok(message.to_owned())
}

fn await_standalone_answers(t: &Trial) -> Result<()> {
    t.laptop.ask(&format!("http://{ALONE}.{}/", t.suffix()))?.answers(t.name, 10)?;
    Ok(())
}

/// Runs `action` while the other Node is cordoned.
fn only_on(t: &Trial, node: &str, action: impl FnOnce() -> Result<()>) -> Result<()> {
    let other = if node == FIRST_NODE { WORKER_NODE } else { FIRST_NODE };
    t.cluster.patch("Node", other, &json!({"spec": {"unschedulable": true}}))?;
    action()?;
    t.cluster.patch("Node", other, &json!({"spec": {"unschedulable": false}}))?;
    t.wait("Node", other, |node| node["spec"]["taints"].is_null())?;
    Ok(())
}

fn replace_on(t: &Trial, pod: &Value, node: &str) -> Result<()> {
    only_on(t, node, || {
        t.cluster.delete("Pod", &pod.key())?;
        t.wait("Pod", &pod.key(), |new| new.uid() != pod.uid() && is_ready(new))?;
        Ok(())
    })
}

fn children_of(parent: &str) -> String {
    format!("tailscale.com/parent-resource in ({parent},{parent}-exposed)")
}

fn pods_of(t: &Trial, parent: &str) -> Result<Vec<Value>> {
    Ok(t.cluster.list("Pod", &children_of(parent))?)
}

fn pod_on(t: &Trial, group: &str, node: &str) -> Result<Value> {
    let pod = pods_of(t, group)?.into_iter().find(|pod| node_of(pod) == node);
    pod.with_context(|| format!("ProxyGroup {group} has no Pod on {node}"))
}

fn device_of(t: &Trial, pod: &Value) -> Result<String> {
    let state = t.cluster.get("Secret", &pod.key())?;
    state.and_then(|secret| secret.data("device_id")).with_context(|| format!("{} has no device", pod.name()))
}

fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].text()
}

fn is_ready(pod: &Value) -> bool {
    pod.condition("Ready")["status"] == "True" && !pod.is_terminating()
}

fn health(service: &Value) -> &str {
    service["metadata"]["annotations"]["tailkeeper.dev/health"].text()
}

fn seconds(duration: SignedDuration) -> f64 {
    duration.as_secs_f64()
}
