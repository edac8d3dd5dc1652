//! The cloud's load balancer controller.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::{
    NAMESPACE, ObjectExt,
    cluster::{Client, Store},
    json::name_matches,
    runtime::Spawner,
};

/// Gives an address to each LoadBalancer Service in the operator's namespace that has no class.
/// Unless a test chooses, that is an IPv4 address of its own from 198.18.0.0/15.
#[derive(Clone)]
pub struct LoadBalancer {
    services: Store,
    choices: Arc<Mutex<Vec<(String, Value)>>>,
    queue: mpsc::UnboundedSender<String>,
}

impl LoadBalancer {
    pub(crate) fn start(tasks: &Spawner, client: &Client, services: Store) -> Self {
        let (queue, mut keys) = mpsc::unbounded_channel();
        let balancer = Self { services, choices: Arc::default(), queue };
        let path = format!("/api/v1/namespaces/{NAMESPACE}/services");
        let notified = balancer.clone();
        balancer.services.fill(tasks, client, path.clone(), move |_, new| notified.enqueue(new));

        let (worker, client) = (balancer.clone(), client.clone());
        tasks.spawn(async move {
            while let Some(key) = keys.recv().await {
                let Some(service) = worker.services.get(&key) else { continue };
                let Some(ingress) = worker.correction(&service) else { continue };
                let patch = json!({"status": {"loadBalancer": {"ingress": ingress}}});
                if client.merge(&format!("{path}/{}/status", service.name()), &patch).await.is_err() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    worker.enqueue(Some(service));
                }
            }
        });
        balancer
    }

    /// Gives the Services whose name matches (`*` is any text) these IPs or hostnames. With none they stay pending.
    /// The operator resolves hostnames for real, so use `localhost`.
    pub fn set_addresses(&self, services: &str, addresses: &[&str]) {
        self.choices.lock().push((services.to_owned(), addresses.iter().copied().map(entry).collect()));
        self.services.all().into_iter().for_each(|service| self.enqueue(Some(service)));
    }

    fn enqueue(&self, service: Option<Arc<Value>>) {
        let is_ours = |service: &Arc<Value>| {
            service["spec"]["type"] == "LoadBalancer" && service["spec"]["loadBalancerClass"].is_null()
        };
        if let Some(service) = service.filter(is_ours) {
            let _ = self.queue.send(service.key());
        }
    }

    /// The addresses that `service` should have, if it has others.
    fn correction(&self, service: &Value) -> Option<Value> {
        let choices = self.choices.lock();
        let chosen = choices.iter().rfind(|(pattern, _)| name_matches(pattern, service.name()));
        let wanted = chosen.map_or_else(|| json!([entry(&own_address(service).to_string())]), |(_, it)| it.clone());
        let current = service["status"]["loadBalancer"]["ingress"].items();
        (service["spec"]["type"] == "LoadBalancer" && wanted.items() != current).then_some(wanted)
    }
}

fn entry(address: &str) -> Value {
    match address.parse::<IpAddr>() {
        Ok(_) => json!({"ip": address, "ipMode": "VIP"}),
        Err(_) => json!({"hostname": address}),
    }
}

/// The last two bytes of the cluster IP make it unique.
fn own_address(service: &Value) -> Ipv4Addr {
    let [high, low] = match service["spec"]["clusterIP"].text().parse() {
        Ok(IpAddr::V4(ip)) => [ip.octets()[2], ip.octets()[3]],
        Ok(IpAddr::V6(ip)) => ip.segments()[7].to_be_bytes(),
        Err(_) => [0, 0],
    };
    Ipv4Addr::new(198, 18, high, low)
}
