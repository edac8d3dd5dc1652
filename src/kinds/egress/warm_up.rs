//! Keeps a new Pod out of a front's slices until it has a path to the target.
//!
//! A proxy confirms its rules as soon as it has logged in, but finds its way to a peer only when traffic asks for it,
//! which can take seconds. So one connection of ours goes first, while the other Pods serve.

use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use tailkeeper_api::Protocol;
use tailkeeper_engine::Fact;
use tailkeeper_tailscale::proxy::egress::Target;

use super::probe;
use super::route::{EgressPod, EgressRoute};
use crate::apply::{Impact, Pass, Step, effect};
use crate::base::printable;
use crate::cache::View;

/// After this the Pod is listed all the same: a target that is down must not hold up every rollout.
const TIMEOUT: Duration = Duration::from_secs(20);
const CONCURRENT_CONNECTIONS: usize = 128;

#[derive(PartialEq)]
enum Connection {
    Underway,
    Over,
}

impl Fact for Connection {
    /// The Pod's UID. Services with one target share the path to it.
    type Key = (String, Target);
}

/// The one connection that a Pod makes to a target.
pub struct WarmUp {
    key: (String, Target),
    /// The Pod's end of a TCP port of the Service.
    address: SocketAddr,
}

impl WarmUp {
    /// The one that the Pod's listing waits for, if any. None is worth the wait unless another Pod serves meanwhile.
    pub fn awaited(view: &View, route: &EgressRoute, pod: &EgressPod) -> Option<Self> {
        let entry = route.entry().filter(|entry| view.settings.egress_warm_up && pod.is_new && pod.confirms(entry))?;
        let port = entry.ports.iter().find(|port| port.protocol == Protocol::Tcp)?.match_port.try_into().ok()?;
        let slices = route.slices(view)?;
        let is_listed = |pod: &EgressPod| slices.iter().any(|(family, slice)| pod.is_in(*family, slice));
        let ip = slices.iter().find_map(|(family, _)| pod.address(*family))?;
        let key = (pod.uid.clone(), entry.tailnet_target.clone());
        let is_over = view.fact::<Connection>(&key).is_some_and(|connection| *connection == Connection::Over);
        let is_needed = !pod.is_unresolved() && !is_listed(pod) && route.replicas.iter().any(is_listed);
        (is_needed && !is_over).then(|| Self { key, address: SocketAddr::new(ip, port) })
    }

    /// Starts those that have not begun. They run beside the passes.
    pub fn start(view: &View, pod: &str, mut all: Vec<Self>) -> Option<Step> {
        let mut seen = std::collections::HashSet::new();
        all.retain(|it| view.fact::<Connection>(&it.key).is_none() && seen.insert(it.key.clone()));
        let (pod, targets) = (pod.to_owned(), all.len());
        let description = format!("connect through Pod {pod} to {targets} egress targets, before it gets traffic");
        (targets > 0).then_some(effect(Impact::Write, description, async move |pass| {
            let proxy = pass.cache.settings.probe_proxy.as_ref().map(|proxy| probe::client(Some(proxy))).transpose()?;
            all.iter().for_each(|it| pass.set_fact(&it.key, Connection::Underway));
            tokio::spawn(async move {
                let run = |it: Self| it.run(&pass, proxy.as_ref(), &pod);
                futures::stream::iter(all).for_each_concurrent(CONCURRENT_CONNECTIONS, run).await;
            });
            Ok(())
        }))
    }

    async fn run(self, pass: &Pass, proxy: Option<&reqwest::Client>, pod: &str) {
        // A refusal comes from the target too, so it proves as much. Nothing is sent either way.
        let connect = async {
            match proxy {
                Some(proxy) => {
                    let tunnel = proxy.request(http::Method::CONNECT, format!("http://{}", self.address));
                    drop(tunnel.timeout(2 * TIMEOUT).send().await);
                }
                None => drop(tokio::net::TcpStream::connect(self.address).await),
            }
        };
        if tokio::time::timeout(TIMEOUT, connect).await.is_err() {
            let Target { ip, fqdn } = &self.key.1;
            let (target, address) = (printable(&format!("{ip}{fqdn}")), self.address);
            tracing::warn!("{target} does not answer through Pod {pod} at {address}, which gets its traffic anyway");
        }
        // The Pod may have gone since, and its facts with it.
        if pass.cache.read(|view| view.fact::<Connection>(&self.key)).is_some() {
            pass.set_fact(&self.key, Connection::Over);
        }
    }
}
