//! Keeps a new Pod out of a front's slices until it has a path to the target.
//!
//! A proxy confirms its rules as soon as it has logged in, but finds its way to a peer only when traffic asks for it,
//! which can take seconds. So one connection of ours goes first, while the other Pods serve.

use std::collections::HashSet;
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

/// The path from one Pod to one target. Services with the same target share it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Path {
    pod_uid: String,
    target: Target,
}

/// How far the warm-up of a path has come. There is no such fact before it starts.
#[derive(PartialEq)]
enum Progress {
    Running,
    Finished,
}

impl Fact for Progress {
    type Key = Path;
}

/// The one connection that a Pod makes to a target.
pub struct WarmUp {
    path: Path,
    /// The Pod's end of a TCP port of the Service.
    address: SocketAddr,
}

impl WarmUp {
    /// The warm-up that must finish before the Pod is listed in the route's slices, if any.
    pub fn pending(view: &View, route: &EgressRoute, pod: &EgressPod) -> Option<Self> {
        let entry = route.entry()?;
        if !view.settings.egress_warm_up || !pod.is_new || !pod.confirms(entry) {
            return None;
        }

        let tcp_port = entry.ports.iter().find(|port| port.protocol == Protocol::Tcp)?;
        let match_port = u16::try_from(tcp_port.match_port).ok()?;
        let slices = route.slices(view)?;
        let ip = slices.iter().find_map(|(family, _)| pod.address(*family))?;

        let path = Path { pod_uid: pod.uid.clone(), target: entry.tailnet_target.clone() };
        if view.fact::<Progress>(&path).as_deref() == Some(&Progress::Finished) {
            return None;
        }

        let is_listed = |pod: &EgressPod| slices.iter().any(|(family, slice)| pod.is_in(*family, slice));
        if pod.is_unresolved() || is_listed(pod) {
            return None;
        }
        // The wait is worth it only if another Pod serves meanwhile.
        if !route.replicas.iter().any(is_listed) {
            return None;
        }
        Some(Self { path, address: SocketAddr::new(ip, match_port) })
    }

    /// The step that starts those of a Pod's warm-ups that have not begun. They run in the background.
    pub fn start(view: &View, pod: &str, pending: Vec<Self>) -> Option<Step> {
        let warm_ups = not_started(view, pending);
        if warm_ups.is_empty() {
            return None;
        }

        let pod = pod.to_owned();
        let targets = warm_ups.len();
        let description = format!("connect through Pod {pod} to {targets} egress targets, before it gets traffic");
        Some(effect(Impact::Write, description, async move |pass| {
            let proxy = match &pass.cache.settings.probe_proxy {
                Some(url) => Some(probe::client(Some(url))?),
                None => None,
            };
            for warm_up in &warm_ups {
                pass.set_fact(&warm_up.path, Progress::Running);
            }
            tokio::spawn(run_all(warm_ups, pass, proxy, pod));
            Ok(())
        }))
    }

    async fn run(self, pass: &Pass, proxy: Option<&reqwest::Client>, pod: &str) {
        let address = self.address;
        if tokio::time::timeout(TIMEOUT, connect(address, proxy)).await.is_err() {
            let Target { ip, fqdn } = &self.path.target;
            let target = printable(&format!("{ip}{fqdn}"));
            tracing::warn!("{target} does not answer through Pod {pod} at {address}, which gets its traffic anyway");
        }

        // The Pod may have gone since, and its facts with it.
        if pass.cache.read(|view| view.fact::<Progress>(&self.path)).is_some() {
            pass.set_fact(&self.path, Progress::Finished);
        }
    }
}

/// One warm-up for each path that has not had one.
fn not_started(view: &View, mut warm_ups: Vec<WarmUp>) -> Vec<WarmUp> {
    warm_ups.retain(|warm_up| view.fact::<Progress>(&warm_up.path).is_none());
    let mut seen = HashSet::new();
    warm_ups.retain(|warm_up| seen.insert(warm_up.path.clone()));
    warm_ups
}

async fn run_all(warm_ups: Vec<WarmUp>, pass: Pass, proxy: Option<reqwest::Client>, pod: String) {
    let run = |warm_up: WarmUp| warm_up.run(&pass, proxy.as_ref(), &pod);
    futures::stream::iter(warm_ups).for_each_concurrent(CONCURRENT_CONNECTIONS, run).await;
}

/// Opens a connection, and sends nothing. The result is ignored: a refusal comes from the target too, so it proves as
/// much as a success.
async fn connect(address: SocketAddr, proxy: Option<&reqwest::Client>) {
    if let Some(proxy) = proxy {
        let tunnel = proxy.request(http::Method::CONNECT, format!("http://{address}"));
        // The caller's timeout must expire first.
        let _ = tunnel.timeout(2 * TIMEOUT).send().await;
    } else {
        let _ = tokio::net::TcpStream::connect(address).await;
    }
}
