//! Cluster DNS and kube-proxy for the egress health probe, as an HTTP forward proxy.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use futures::FutureExt;
use http::Uri;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use crate::{
    Health, NAMESPACE, ObjectExt,
    cluster::{Client, Store},
    kubelet::Node,
    runtime::Spawner,
    server::{Request, Response, respond, serve},
};

const HEALTH_PORT: u16 = 9002;

/// EndpointSlices by Service, then by name.
type Slices = HashMap<String, BTreeMap<String, Arc<Value>>>;

/// The Services and EndpointSlices of the operator's namespace.
#[derive(Clone, Default)]
pub(crate) struct Endpoints {
    pub services: Store,
    slices: watch::Sender<Slices>,
    turns: Arc<Mutex<HashMap<String, usize>>>,
}

impl Endpoints {
    pub fn watch_slices(&self, tasks: &Spawner, client: &Client) {
        let slices = self.slices.clone();
        let service_of = |slice: &Value| format!("{NAMESPACE}/{}", slice.label("kubernetes.io/service-name"));
        let path = format!("/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices");
        Store::default().fill(tasks, client, path, move |old, new| {
            slices.send_modify(|slices| {
                if let Some(old) = old {
                    slices.entry(service_of(&old)).or_default().remove(old.name());
                }
                if let Some(new) = new {
                    slices.entry(service_of(&new)).or_default().insert(new.name().to_owned(), new);
                }
            });
        });
    }

    pub fn serve_probes(tasks: &Spawner, node: Arc<Node>) -> std::io::Result<SocketAddr> {
        serve(tasks, None, Arc::new(move |request| std::future::ready(Some(probe(&node, &request))).boxed()))
    }

    /// Resolves once `url` no longer leads to a Pod with these addresses.
    pub async fn drained(&self, url: &Uri, ips: &[IpAddr]) {
        let is_drained =
            |slices: &Slices| !self.backends(slices, url).iter().any(|backend| ips.contains(&backend.ip()));
        let _ = self.slices.subscribe().wait_for(is_drained).await;
    }

    fn next_backend(&self, url: &Uri) -> Option<SocketAddr> {
        let backends = self.backends(&self.slices.borrow(), url);
        let turn = *self.turns.lock().entry(url.to_string()).and_modify(|turn| *turn += 1).or_default();
        backends.get(turn % backends.len().max(1)).copied()
    }

    /// The ready endpoints behind `http://<service>.<namespace>.svc.<domain>:<port>`, in the Service's first family.
    fn backends(&self, slices: &Slices, url: &Uri) -> Vec<SocketAddr> {
        let labels: Vec<_> = url.host().unwrap_or_default().split('.').collect();
        let [name, namespace, "svc", ..] = labels[..] else { return Vec::new() };
        let key = format!("{namespace}/{name}");
        let service = self.services.get(&key).unwrap_or_default();
        let is_wanted = |port: &&Value| port["port"] == url.port_u16().unwrap_or(80) && port["protocol"] == "TCP";
        let Some(port) = service["spec"]["ports"].items().iter().find(is_wanted) else { return Vec::new() };

        let mut backends = Vec::new();
        let slices = slices.get(&key).into_iter().flat_map(BTreeMap::values);
        for slice in slices.filter(|slice| slice["addressType"] == service["spec"]["ipFamilies"][0]) {
            let target = slice["ports"].items().iter().find(|target| target["name"].text() == port["name"].text());
            let Some(target) = target.and_then(|target| u16::try_from(target["port"].as_u64()?).ok()) else { continue };
            let ready = slice["endpoints"].items().iter().filter(|endpoint| endpoint["conditions"]["ready"] != false);
            let ips = ready.filter_map(|endpoint| endpoint["addresses"][0].text().parse().ok());
            backends.extend(ips.map(|ip| SocketAddr::new(ip, target)));
        }
        backends
    }
}

fn probe(node: &Node, request: &Request) -> Response {
    let backend = node.endpoints.next_backend(request.uri()).filter(|backend| backend.port() == HEALTH_PORT);
    match backend.and_then(|backend| node.health.lock().get(&backend.ip()).cloned()) {
        None => respond(502, "connection refused\n"),
        Some(_) if request.uri().path() != "/healthz" => respond(404, "404 page not found\n"),
        Some(Health::NoTailnetIp) => respond(503, "node currently has no tailscale IPs\n"),
        Some(Health::Ok(ips)) => {
            let mut response = respond(200, "ok");
            for ip in ips {
                let name = http::HeaderName::from_static(if ip.is_ipv4() { "pod-ipv4" } else { "pod-ipv6" });
                response.headers_mut().extend(ip.to_string().parse().ok().map(|value| (name, value)));
            }
            response
        }
    }
}
