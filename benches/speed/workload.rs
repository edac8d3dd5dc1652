//! The objects that both operators are given, and the one test of whether each is Ready.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Sandbox};

use crate::process::poll;

/// Selects the objects that must become Ready.
pub const MEASURED: &str = "measured=true";
pub const REPLICAS: usize = 2;
const CLIENTS: usize = 8;

/// Half the groups are for egress, with ten Services each, and half for ingress, with four Ingresses each.
#[derive(Clone, Copy)]
pub struct Workload {
    pairs: usize,
    has_members: bool,
}

impl Workload {
    pub fn bare_groups(groups: usize) -> Self {
        Self { pairs: groups.div_ceil(2), has_members: false }
    }

    pub fn fleet(groups: usize) -> Self {
        Self { has_members: true, ..Self::bare_groups(groups) }
    }

    pub fn groups(self) -> usize {
        2 * self.pairs
    }

    fn per_pair(self, count: usize) -> usize {
        if self.has_members { count * self.pairs } else { 0 }
    }

    pub fn services(self) -> usize {
        self.per_pair(10)
    }

    pub fn ingresses(self) -> usize {
        self.per_pair(4)
    }

    pub fn unrelated(self) -> usize {
        self.per_pair(100)
    }

    /// Creates what is there before the operator starts, and waits for the control plane to catch up.
    pub fn furnish(self, sandbox: &Sandbox) -> Result<()> {
        let names = (0..self.unrelated()).map(|i| format!("app-{i}")).chain((0..self.ingresses()).map(site));
        let services: Vec<Value> = names.map(|name| backend(&name)).collect();
        let slices = Arc::new(Mutex::new(BTreeSet::new()));
        let seen = slices.clone();
        let _following = sandbox.cluster().follow("EndpointSlice", "app", move |key, _| seen.lock().extend([key]))?;
        create_all(sandbox, &services)?;
        poll("the Services' EndpointSlices", Duration::from_secs(300), || slices.lock().len() >= services.len())
    }

    fn objects(self) -> Vec<Value> {
        let groups = (0..self.pairs).flat_map(|i| ["egress", "ingress"].map(|type_| group(type_, i)));
        let services = (0..self.services()).map(|i| egress_service(i, i % self.pairs));
        let ingresses = (0..self.ingresses()).map(|i| ingress(&site(i), &format!("ingress-{}", i % self.pairs)));
        let mut objects: Vec<Value> = groups.chain(services).chain(ingresses).collect();
        objects.iter_mut().for_each(|object| object["metadata"]["labels"]["measured"] = json!("true"));
        objects
    }

    /// Creates the objects, and waits until all are Ready at once or `limit` has passed.
    pub fn roll_out(self, sandbox: &Sandbox, limit: Duration) -> Result<Rollout> {
        let objects = self.objects();
        let ready = Arc::new(Mutex::new(BTreeMap::<String, Value>::new()));
        let follow = |kind| {
            let ready = ready.clone();
            sandbox.cluster().follow(kind, MEASURED, move |key, object| match object.filter(is_ready) {
                Some(object) => drop(ready.lock().insert(key, object)),
                None => drop(ready.lock().remove(&key)),
            })
        };
        let _following = [follow("ProxyGroup")?, follow("Service")?, follow("Ingress")?];
        let started = Instant::now();
        create_all(sandbox, &objects)?;
        let creating = started.elapsed();
        let (mut most, mut last_ready) = (0, creating);
        let is_whole = poll("all", limit.saturating_sub(creating), || {
            let count = ready.lock().len();
            if count > most {
                (most, last_ready) = (count, started.elapsed());
            }
            count == objects.len()
        });
        let is_whole = is_whole.is_ok();
        let elapsed = started.elapsed();
        let ready = ready.lock().values().cloned().collect();
        Ok(Rollout { workload: self, creating, last_ready, elapsed, is_whole, ready })
    }
}

pub struct Rollout {
    workload: Workload,
    /// How long the clients took to create the objects.
    pub creating: Duration,
    /// When the number of Ready objects last rose. An operator that stalls is not charged for the wait.
    pub last_ready: Duration,
    pub elapsed: Duration,
    pub is_whole: bool,
    ready: Vec<Value>,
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
        let online: BTreeSet<&str> = tailnet.devices.values().filter(|d| d.online).map(|d| &*d.hostname).collect();
        let wanted = self.workload.groups() * REPLICAS;
        ensure!(
            online.len() == wanted && tailnet.devices.len() == wanted,
            "{} devices for {wanted}",
            tailnet.devices.len()
        );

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
fn is_ready(object: &Value) -> bool {
    match object["kind"].text() {
        "ProxyGroup" => object.condition("ProxyGroupReady")["status"] == "True",
        "Service" => object.condition("TailscaleEgressSvcReady")["reason"] == "ReadyToRouteTraffic",
        _ => object["status"]["loadBalancer"]["ingress"][0]["ports"].items().iter().any(|port| port["port"] == 443),
    }
}

pub fn create_all(sandbox: &Sandbox, objects: &[Value]) -> Result<()> {
    in_parallel(objects, |object| sandbox.cluster().create(object).map(drop).with_context(|| object.key()))
}

pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let client = || std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed))).try_for_each(&work);
    std::thread::scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(client));
        clients
            .into_iter()
            .try_for_each(|client| client.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn site(index: usize) -> String {
    format!("site-{index}")
}

pub fn group(type_: &str, index: usize) -> Value {
    json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroup",
        "metadata": {"name": format!("{type_}-{index}")},
        "spec": {"type": type_, "replicas": REPLICAS},
    })
}

pub fn backend(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]},
    })
}

fn egress_service(index: usize, group: usize) -> Value {
    let target = Ipv4Addr::from_bits(Ipv4Addr::new(100, 100, 0, 1).to_bits() + index as u32);
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {
            "name": format!("db-{index}"),
            "annotations": {"tailscale.com/proxy-group": format!("egress-{group}"), "tailscale.com/tailnet-ip": target},
        },
        "spec": {"type": "ExternalName", "externalName": "placeholder", "ports": [{"name": "sql", "port": 5432}]},
    })
}

/// An Ingress on a group, for the Service of the same name.
pub fn ingress(name: &str, group: &str) -> Value {
    let backend = json!({"service": {"name": name, "port": {"number": 80}}});
    let paths = ["/", "/api"].map(|path| json!({"path": path, "pathType": "Prefix", "backend": backend}));
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {
            "name": name, "namespace": "default", "labels": {"app": name},
            "annotations": {"tailscale.com/proxy-group": group, "tailscale.com/tags": "tag:k8s,tag:web"},
        },
        "spec": {"ingressClassName": "tailscale", "tls": [{"hosts": [name]}], "rules": [{"http": {"paths": paths}}]},
    })
}
