//! The public addresses of a relay. A config file takes only IPs, and some clouds give only a hostname.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::future::join_all;
use tailkeeper_tailscale::proxy::{Config, config_secret_name};
use tokio::time::Instant;

use super::plan::PORT;
use crate::model::*;

const LOOKUP_LIMIT: Duration = Duration::from_secs(5);
const RECHECK_RESOLVED: Duration = Duration::from_secs(60);
/// A new load balancer's name takes a while to appear in DNS.
const RECHECK_UNRESOLVED: Duration = Duration::from_secs(15);

/// What a replica's load balancer has published.
enum Published {
    Ips(Vec<IpAddr>),
    Hostnames(Vec<String>),
}

impl Published {
    fn of(view: &View, replica: &str) -> Self {
        let service = view.object(Kind::SERVICE, &view.local_name(replica)).filter(|service| service.owner().is_some());
        let entries = service.map(|service| stored::addresses(service)).unwrap_or_default();
        let ips: Vec<IpAddr> = entries.iter().filter_map(|entry| entry.ip.as_ref()?.parse().ok()).collect();
        let names: Vec<_> = entries.into_iter().filter_map(|entry| entry.hostname).collect();
        if ips.is_empty() && !names.is_empty() { Self::Hostnames(names) } else { Self::Ips(ips) }
    }
}

/// The last lookup of a replica's hostnames.
#[derive(PartialEq)]
struct Resolution {
    hostnames: Vec<String>,
    /// Empty if none resolved.
    ips: Vec<IpAddr>,
    at: Instant,
}

impl Fact for Resolution {
    /// The replica's name.
    type Key = String;
}

impl Resolution {
    fn of(view: &View, replica: &str, hostnames: &[String]) -> Option<std::sync::Arc<Self>> {
        view.fact::<Self>(&replica.to_owned()).filter(|resolution| resolution.hostnames == hostnames)
    }

    fn due_in(&self) -> Option<Duration> {
        let interval = if self.ips.is_empty() { RECHECK_UNRESOLVED } else { RECHECK_RESOLVED };
        interval.checked_sub(self.at.elapsed())
    }
}

/// Where peers reach a replica, in the order of the addresses' text.
pub fn endpoints(view: &View, replica: &str) -> Vec<SocketAddr> {
    let ips = match Published::of(view, replica) {
        Published::Ips(ips) => ips,
        // A restart or a failed lookup must not take a working endpoint away.
        Published::Hostnames(hostnames) => match Resolution::of(view, replica, &hostnames) {
            Some(resolution) if !resolution.ips.is_empty() => resolution.ips.clone(),
            _ => configured(view, replica),
        },
    };
    let sorted: BTreeSet<_> = ips.into_iter().map(|ip| (ip.to_string(), ip)).collect();
    sorted.into_iter().map(|(_, ip)| SocketAddr::new(ip, PORT)).collect()
}

fn configured(view: &View, replica: &str) -> Vec<IpAddr> {
    let config = view.local::<Secret>(&config_secret_name(replica));
    let stored: Option<Vec<SocketAddr>> =
        config.and_then(|it| Config::stored_field(&it.data, "/RelayServerStaticEndpoints"));
    stored.iter().flatten().map(SocketAddr::ip).collect()
}

/// Looks up the hostnames that are new or due.
pub fn plan(view: &View, replicas: impl Iterator<Item = String>) -> Plan {
    let (mut plan, mut due) = (Plan::default(), Vec::new());
    for replica in replicas {
        let Published::Hostnames(hostnames) = Published::of(view, &replica) else { continue };
        match Resolution::of(view, &replica, &hostnames).and_then(|resolution| resolution.due_in()) {
            Some(delay) => plan.recheck_within(delay),
            None => due.push((replica, hostnames)),
        }
    }
    plan.add((!due.is_empty()).then(|| look_up(due)));
    plan
}

/// Takes replicas and their hostnames.
fn look_up(due: Vec<(String, Vec<String>)>) -> Step {
    let hostnames: Vec<&str> = due.iter().flat_map(|(_, hostnames)| hostnames).map(String::as_str).collect();
    effect(Impact::LooksFromInside, format!("resolve {}", hostnames.join(", ")), async move |pass| {
        let pass = &pass;
        let lookups = due.into_iter().map(|(replica, hostnames)| async move {
            let ips = first_that_resolves(&hostnames).await;
            pass.learn(&replica, Resolution { hostnames, ips, at: Instant::now() });
        });
        join_all(lookups).await;
        Ok(())
    })
}

/// IPv4 only, as the load balancers that have hostnames are asked for that family.
async fn first_that_resolves(hostnames: &[String]) -> Vec<IpAddr> {
    for hostname in hostnames {
        let found = tokio::time::timeout(LOOKUP_LIMIT, tokio::net::lookup_host((hostname.as_str(), PORT))).await;
        let found = found.into_iter().flatten().flatten();
        let ips: Vec<IpAddr> = found.map(|address| address.ip()).filter(IpAddr::is_ipv4).collect();
        if !ips.is_empty() {
            return ips;
        }
        tracing::debug!(hostname, "a load balancer's hostname has no IPv4 address");
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;
    use crate::model::{Cache, Settings, labels};

    const REPLICA: &str = "peerrelay-r-0";

    #[tokio::test(start_paused = true)]
    async fn hostnames_are_resolved_again_and_a_failure_keeps_the_configured_endpoints() {
        let cache = Cache::new(Settings::default(), crate::kinds::ALL);
        let metadata = |name: &str| {
            let labels = labels::children_of("peerrelay", "r");
            json!({ "name": name, "namespace": cache.settings.namespace, "resourceVersion": "1", "labels": labels })
        };
        let status = json!({ "loadBalancer": { "ingress": [{ "hostname": "localhost" }] } });
        let config = BASE64_STANDARD.encode(r#"{"RelayServerStaticEndpoints":["192.0.2.1:41641"]}"#);
        let secret = json!({ "metadata": metadata("peerrelay-r-0-config"), "data": { "cap-141.hujson": config } });
        cache
            .engine
            .learn(Kind::SERVICE, &json!({ "metadata": metadata(REPLICA), "status": status }).to_string())
            .unwrap();
        cache.engine.learn(Kind::SECRET, &secret.to_string()).unwrap();
        let learn = |ips: &[&str]| {
            let ips = ips.iter().map(|ip| ip.parse().unwrap()).collect();
            let resolution = Resolution { hostnames: vec!["localhost".into()], ips, at: Instant::now() };
            cache.engine.set_fact(&(), &REPLICA.to_owned(), Some(resolution));
        };
        let look = || {
            cache.read(|view| {
                let plan = plan(view, [REPLICA.to_owned()].into_iter());
                (endpoints(view, REPLICA)[0].ip().to_string(), plan.steps().count(), plan.recheck)
            })
        };

        assert_eq!(look(), ("192.0.2.1".into(), 1, None));
        learn(&["192.0.2.9", "192.0.2.10"]);
        assert_eq!(look(), ("192.0.2.10".into(), 0, Some(RECHECK_RESOLVED)));
        tokio::time::advance(RECHECK_RESOLVED + Duration::from_secs(1)).await;
        assert_eq!(look(), ("192.0.2.10".into(), 1, None));
        learn(&[]);
        assert_eq!(look(), ("192.0.2.1".into(), 0, Some(RECHECK_UNRESOLVED)));
    }
}
