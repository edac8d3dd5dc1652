//! Applying a workload, and the one test of whether each object is Ready.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Operator, Sandbox};

use crate::process::poll;
use crate::workload::{MEASURED, REPLICAS, Workload, create_all};

/// With no change to any object for this long, the official operator has stalled.
const STALL: Duration = Duration::from_secs(20);

pub struct Rollout {
    workload: Workload,
    /// How long the clients took to create the objects.
    pub creating: Duration,
    /// Less the time that stalls took to show.
    pub elapsed: Duration,
    pub is_whole: bool,
    /// How many objects had to be woken, by their conditions.
    pub woken: BTreeMap<String, usize>,
    ready: Vec<Value>,
}

struct Progress {
    ready: BTreeMap<String, Value>,
    unready: BTreeMap<String, Value>,
    changed: Instant,
}

/// Creates the objects, and waits until all are Ready at once or `limit` has passed.
pub fn run(workload: Workload, sandbox: &Sandbox, operator: &Operator, limit: Duration) -> Result<Rollout> {
    let objects = workload.objects();
    let progress =
        Arc::new(Mutex::new(Progress { ready: BTreeMap::new(), unready: BTreeMap::new(), changed: Instant::now() }));
    let follow = |kind| {
        let progress = progress.clone();
        sandbox.cluster().follow(kind, MEASURED, move |key, object| {
            let Progress { ready, unready, changed } = &mut *progress.lock();
            drop((ready.remove(&key), unready.remove(&key)));
            object.map(|object| if is_ready(&object) { ready } else { unready }.insert(key, object));
            *changed = Instant::now();
        })
    };
    let _following = [follow("ProxyGroup")?, follow("Service")?, follow("Ingress")?];
    let started = Instant::now();
    create_all(sandbox, &objects)?;
    let (creating, mut waited, mut woken) = (started.elapsed(), Duration::ZERO, BTreeMap::new());
    let is_whole = || progress.lock().ready.len() == objects.len();
    let has_stalled = || operator.is_official() && progress.lock().changed.elapsed() > STALL;
    while poll("all", limit.saturating_sub(started.elapsed()), || is_whole() || has_stalled()).is_ok() && !is_whole() {
        waited += std::mem::replace(&mut progress.lock().changed, Instant::now()).elapsed();
        let touch = json!({"metadata": {"annotations": {"example.com/woken": waited.as_secs().to_string()}}});
        let stalled = Vec::from_iter(progress.lock().unready.values().cloned());
        let log = operator.log();
        for object in stalled {
            *woken.entry(format!("{}; {}", faults(&object), last_words(&log, &object))).or_default() += 1;
            sandbox.cluster().patch(object["kind"].text(), &object.key(), &touch)?;
        }
    }
    let (elapsed, is_whole) = (started.elapsed() - waited, is_whole());
    let ready = progress.lock().ready.values().cloned().collect();
    Ok(Rollout { workload, creating, elapsed, is_whole, woken, ready })
}

/// What the official operator last logged of the object's readiness.
fn last_words(log: &str, object: &Value) -> String {
    let name = format!(r#""{}""#, object.key());
    let line = log.lines().rfind(|line| line.contains("readiness") && line.contains(&name));
    line.and_then(|line| serde_json::from_str::<Value>(line).ok()).unwrap_or_default()["msg"].text().to_owned()
}

/// Its false conditions, each with the last clause of its message.
fn faults(object: &Value) -> String {
    let conditions = object["status"]["conditions"].items().iter().filter(|it| it["status"] != "True");
    let describe =
        |it: &Value| format!("{}: {}", it["type"].text(), it["message"].text().rsplit(": ").next().unwrap_or_default());
    format!("{} [{}]", object["kind"].text(), Vec::from_iter(conditions.map(describe)).join(" | "))
}

impl Rollout {
    fn ready(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.ready.iter().filter(move |object| object["kind"] == kind)
    }

    pub fn progress(&self) -> String {
        let Self { workload, elapsed, .. } = self;
        let share = |kind, all| format!("{kind} {}/{all}", self.ready(kind).count());
        let (groups, services) = (share("ProxyGroup", workload.groups()), share("Service", workload.services()));
        format!("Ready after {elapsed:.0?}: {groups}, {services}, {}", share("Ingress", workload.ingresses()))
    }

    /// Checks that all is Ready, and that the tailnet and the EndpointSlices bear that out.
    pub fn verify(&self, sandbox: &Sandbox) -> Result<()> {
        ensure!(self.is_whole, "{}{}", self.progress(), sandbox.diagnostics());
        let tailnet = sandbox.tailnet().state();
        let devices =
            Vec::from_iter(tailnet.devices.values().filter(|device| self.workload.has_device(&device.hostname)));
        let online: BTreeSet<&str> = devices.iter().filter(|d| d.online).map(|d| &*d.hostname).collect();
        let wanted = self.workload.groups() * REPLICAS;
        ensure!(online.len() == wanted && devices.len() == wanted, "{} devices for {wanted}", devices.len());

        for ingress in self.ready("Ingress") {
            let (name, address) = (format!("svc:{}", ingress.name()), format!("{}.{}", ingress.name(), tailnet.suffix));
            let is_advertised = tailnet.devices.values().any(|device| device.advertised_services.contains(&name));
            ensure!(tailnet.services.contains_key(&name) && is_advertised, "{name} is not served");
            ensure!(
                ingress["status"]["loadBalancer"]["ingress"][0]["hostname"] == address,
                "{name} is not at {address}"
            );
        }
        let slices = sandbox.cluster().list("EndpointSlice", "tailscale.com/svc-type=egress")?;
        let whole = slices.iter().filter(|slice| slice["endpoints"].items().len() == REPLICAS);
        let routed: BTreeSet<String> = whole
            .map(|slice| format!("{}.{NAMESPACE}.svc.cluster.local", slice.label("kubernetes.io/service-name")))
            .collect();
        for service in self.ready("Service") {
            ensure!(routed.contains(service["spec"]["externalName"].text()), "{} leads nowhere", service.key());
        }
        Ok(())
    }
}

/// By the official conditions and load-balancer status.
pub fn is_ready(object: &Value) -> bool {
    match object["kind"].text() {
        "ProxyGroup" => object.condition("ProxyGroupReady")["status"] == "True",
        "Service" => object.condition("TailscaleEgressSvcReady")["reason"] == "ReadyToRouteTraffic",
        "HTTPRoute" | "Gateway" => object["metadata"]["annotations"]["tailkeeper.dev/health"] == "Ready",
        _ => object["status"]["loadBalancer"]["ingress"][0]["ports"].items().iter().any(|port| port["port"] == 443),
    }
}
