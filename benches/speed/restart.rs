//! From a proxy's write to its state Secret until its group's status lists it, while every group restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tailkeeper_sandbox::{Hold, ObjectExt, Sandbox};

use crate::Bench;
use crate::contender::{Contender, CpuTimes, compare_cpu, is_operators};
use crate::process::poll;
use crate::report::{Latencies, Target, compare, heading};
use crate::workload::{MEASURED, REPLICAS, Workload, in_parallel};

/// Lets the operator finish with the stopped Pods, so that only their start is measured.
const SETTLING: Duration = Duration::from_secs(5);

struct Run {
    latencies: Latencies,
    /// How long the API server took over the operator's status writes, which no operator can undercut.
    status_writes: Latencies,
    seconds: f64,
    meanwhile: CpuTimes,
}

pub fn measure(bench: &Bench) -> Result<()> {
    let workload = Workload::bare_groups(bench.scaled(100));
    let title = format!("restart: state Secret write to status, while {} ProxyGroups restart", workload.groups());
    heading(&title, ["tailkeeper", "official"]);
    let ours = run(bench, &bench.ours, workload)?;
    let official = bench.official.as_ref().map(|official| run(bench, official, workload)).transpose()?;
    let both = (&ours, official.as_ref());
    compare("p99, ms", both, |run| run.latencies.percentile(99), Target::AtMost(0.2));
    compare("median, ms", both, |run| run.latencies.percentile(50), Target::None);
    compare("status writes", both, |run| run.status_writes.count(), Target::None);
    compare(
        "a status write inside the API server, p99, ms",
        both,
        |run| run.status_writes.percentile(99),
        Target::None,
    );
    compare("time until every replica is listed, s", both, |run| run.seconds, Target::None);
    compare_cpu(both, |run| &run.meanwhile);
    Ok(())
}

fn run(bench: &Bench, contender: &Contender, workload: Workload) -> Result<Run> {
    let sandbox = contender.sandbox()?;
    let (cluster, operator) = (sandbox.cluster(), contender.start(&sandbox)?);
    let rollout = crate::rollout::run(workload, &sandbox, &operator, bench.limit)?;
    rollout.verify(&sandbox)?;

    // The replicas that a status lists, and since when.
    let listed = Arc::new(Mutex::new(BTreeMap::<String, Timestamp>::new()));
    let seen = listed.clone();
    let _following = cluster.follow("ProxyGroup", MEASURED, move |group, object| {
        let (now, object, mut listed) = (Timestamp::now(), object.unwrap_or_default(), seen.lock());
        let devices: BTreeSet<_> = object["status"]["devices"].items().iter().map(|it| it["hostname"].text()).collect();
        for replica in (0..REPLICAS).map(|ordinal| format!("{group}-{ordinal}")) {
            if devices.contains(&*replica) {
                listed.entry(replica).or_insert(now);
            } else {
                listed.remove(&replica);
            }
        }
    })?;

    // The new Pods wait until no status lists an old one. Otherwise a slow operator would have nothing to write.
    let held = sandbox.kubelet().hold("*", Hold::Start);
    let replicas: Vec<String> = listed.lock().keys().cloned().collect();
    in_parallel(&replicas, |pod| Ok(cluster.delete("Pod", pod).map(drop)?))?;
    poll("the old Pods to leave every status", bench.limit, || listed.lock().is_empty())?;
    std::thread::sleep(SETTLING);

    let (before, released) = (CpuTimes::now(&sandbox, &operator)?, Timestamp::now());
    held.release();
    poll("the new Pods to be listed", bench.limit, || listed.lock().len() == replicas.len())?;
    let seconds = Timestamp::now().duration_since(released).as_secs_f64();
    let meanwhile = CpuTimes::now(&sandbox, &operator)?.since(&before);
    rollout.verify(&sandbox)?;

    let Writes { first_of_proxy, of_status } = writes_since(&sandbox, released)?;
    let latency = |(replica, listed): (&String, &Timestamp)| {
        let written = first_of_proxy.get(replica).with_context(|| format!("{replica} is listed without a write"))?;
        // The audit event is stamped after the reply, so the status can come first.
        Ok(listed.duration_since(*written).try_into().unwrap_or_default())
    };
    let latencies = Latencies::new(listed.lock().iter().map(latency).collect::<Result<_>>()?)?;
    Ok(Run { latencies, status_writes: Latencies::new(of_status)?, seconds, meanwhile })
}

#[derive(Default)]
struct Writes {
    /// A proxy's first write is its Pod's UID, which makes the stored device count again.
    first_of_proxy: BTreeMap<String, Timestamp>,
    of_status: Vec<Duration>,
}

fn writes_since(sandbox: &Sandbox, start: Timestamp) -> Result<Writes> {
    let mut writes = Writes::default();
    for event in sandbox.audit_log()? {
        let time = |field: &str| event[field].text().parse::<Timestamp>();
        let (received, answered, object): (_, _, &Value) =
            (time("requestReceivedTimestamp")?, time("stageTimestamp")?, &event["objectRef"]);
        if received < start {
            continue;
        }
        if !is_operators(&event) {
            writes.first_of_proxy.entry(object["name"].text().to_owned()).or_insert(answered);
        } else if object["resource"] == "proxygroups" && object["subresource"] == "status" {
            writes.of_status.push(answered.duration_since(received).unsigned_abs());
        }
    }
    Ok(writes)
}
