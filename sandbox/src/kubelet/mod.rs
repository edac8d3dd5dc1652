//! The simulated scheduler and kubelet of a single Node.

mod container;
mod controls;
mod mount;
mod pod;
mod status;

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Family, ObjectExt,
    cluster::{Client, Store},
    network::Endpoints,
    official::RealProxy,
    runtime::{Spawner, block_on},
};
pub(crate) use container::{Container, File};
use controls::Controls;
pub(crate) use controls::PodControls;
pub use controls::{Generation, Held, Hold};

const NODE: &str = "sandbox";

/// A proxy's answer to `GET /healthz`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// 503: it has no tailnet address yet.
    NoTailnetIp,
    /// 200, with these addresses in the headers `Pod-IPv4` and `Pod-IPv6`.
    Ok(Vec<IpAddr>),
}

/// Pods are picked by a name in which one `*` stands for any text: `web-0`, `web-*`, `ts-db-*-0`.
pub struct Kubelet(pub(crate) Arc<Node>);

/// What the Pods of a cluster share.
pub(crate) struct Node {
    pub client: Client,
    pub pods: Store,
    pub secrets: Store,
    pub config_maps: Store,
    pub endpoints: Endpoints,
    /// The open health endpoints, by Pod IP.
    pub health: Mutex<HashMap<IpAddr, Health>>,
    /// The patterns of the Pods that run the real program.
    pub real_proxies: Mutex<Vec<(String, Arc<RealProxy>)>>,
    controls: Controls,
    family: Family,
    addresses_used: AtomicU32,
    log: Mutex<Vec<String>>,
}

impl Kubelet {
    pub(crate) fn start(tasks: &Spawner, client: &Client, family: Family, endpoints: Endpoints) -> Result<Self> {
        let node = Arc::new(Node {
            client: client.clone(),
            pods: Store::default(),
            secrets: Store::default(),
            config_maps: Store::default(),
            endpoints,
            health: Mutex::default(),
            real_proxies: Mutex::default(),
            controls: Controls::default(),
            family,
            addresses_used: AtomicU32::new(1),
            log: Mutex::default(),
        });
        let kubelet = Self(node.clone());
        kubelet.add_node(NODE, &json!({"kubernetes.io/os": "linux"}), &[])?;
        node.secrets.fill(tasks, client, "/api/v1/secrets".into(), |_, _| {});
        node.config_maps.fill(tasks, client, "/api/v1/configmaps".into(), |_, _| {});
        let pod_tasks = tasks.clone();
        kubelet.0.pods.fill(tasks, client, "/api/v1/pods".into(), move |old, new| {
            let is_new = |pod: &Arc<Value>| old.is_none_or(|old| old.uid() != pod.uid());
            if let Some(pod) = new.filter(is_new).filter(|pod| !is_operator(pod)) {
                pod_tasks.spawn(pod::run(node.clone(), pod));
            }
        });
        Ok(kubelet)
    }

    /// Keeps the matching Pods, present and future, at `hold`.
    pub fn hold(&self, pods: &str, hold: Hold) -> Held {
        self.0.controls.hold(pods, hold)
    }

    /// Chooses the proxy image of the matching Pods, from their next container start.
    pub fn set_generation(&self, pods: &str, generation: Generation) {
        self.0.controls.set_generation(pods, generation);
    }

    /// Kills the running container of this Pod, which then starts again under the same UID.
    pub fn restart_container(&self, pod: &str) {
        self.0.controls.restart(pod);
    }

    /// What `/healthz` answers at this Pod IP, or `None` if nothing listens there.
    pub fn health(&self, pod_ip: &str) -> Option<Health> {
        self.0.health.lock().get(&pod_ip.parse().ok()?).cloned()
    }

    /// Adds a Ready Node. Pods are not scheduled onto it.
    pub fn add_node(&self, name: &str, labels: &Value, external_ips: &[&str]) -> Result<Value> {
        let addresses: Value = external_ips.iter().map(|ip| json!({"type": "ExternalIP", "address": ip})).collect();
        let node = json!({
            "metadata": {"name": name, "labels": labels},
            "status": {"addresses": addresses, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        Ok(block_on(self.0.client.post("/api/v1/nodes", &node))?)
    }

    /// Why containers exited or could not start, one line each.
    pub fn log(&self) -> String {
        self.0.log.lock().join("\n")
    }
}

impl Node {
    pub fn note(&self, pod: &Value, message: &str) {
        self.log.lock().push(format!("{} {}: {message}", crate::json::now(), pod.name()));
    }

    /// These are data only: nothing listens on them, and nothing may dial them.
    fn allocate_addresses(&self) -> Vec<IpAddr> {
        let host = self.addresses_used.fetch_add(1, Ordering::Relaxed) + 1;
        let v4 = Ipv4Addr::from_bits(Ipv4Addr::new(10, 244, 0, 0).to_bits() + host).into();
        let v6 = Ipv6Addr::from_bits((0xfd00_0010_0244 << 80) + u128::from(host)).into();
        match self.family {
            Family::Ipv4 => vec![v4],
            Family::Ipv6 => vec![v6],
            Family::DualStack => vec![v4, v6],
        }
    }
}

/// The operator runs as a local process instead, so its Pods stay Pending.
fn is_operator(pod: &Value) -> bool {
    pod["spec"]["containers"][0]["image"].text().contains("tailkeeper")
}
