//! The public addresses of a relay. A config file takes only IPs, and some clouds give only a hostname.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::future::join_all;
use tailkeeper_api::PeerRelay;
use tailkeeper_engine::{Fact, Kind};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};
use tokio::time::Instant;

use super::load_balancer::takes_ipv6;
use crate::apply::{Impact, Plan, Step, effect};
use crate::cache::{ObjectExt, Secret, View};
use crate::records::stored;

const LOOKUP_LIMIT: Duration = Duration::from_secs(5);
const RECHECK_RESOLVED: Duration = Duration::from_secs(60);
/// A new load balancer's name takes a while to appear in DNS.
const RECHECK_UNRESOLVED: Duration = Duration::from_secs(15);

/// What a replica's load balancer has published.
enum Published {
    Ips(Vec<IpAddr>),
    Hostnames(Query),
}

#[derive(PartialEq)]
struct Query {
    hostnames: Vec<String>,
    /// A name may have IPv6 addresses at which its load balancer does not listen.
    takes_ipv6: bool,
}

impl Published {
    fn of(view: &View, relay: &PeerRelay, replica: &str) -> Self {
        let service = view.object(Kind::SERVICE, &view.local_name(replica)).filter(|service| service.owner().is_some());
        let entries = service.map(|service| stored::addresses(service)).unwrap_or_default();
        let ips: Vec<IpAddr> = entries.iter().filter_map(|entry| entry.ip.as_ref()?.parse().ok()).collect();
        let hostnames: Vec<_> = entries.into_iter().filter_map(|entry| entry.hostname).collect();
        if ips.is_empty() && !hostnames.is_empty() {
            return Self::Hostnames(Query { hostnames, takes_ipv6: takes_ipv6(relay) });
        }
        Self::Ips(ips)
    }
}

/// The last lookup of a replica's hostnames.
#[derive(PartialEq)]
struct Resolution {
    query: Query,
    /// Empty if none resolved.
    ips: Vec<IpAddr>,
    at: Instant,
}

impl Fact for Resolution {
    /// The replica's name.
    type Key = String;
}

impl Resolution {
    fn of(view: &View, replica: &str, query: &Query) -> Option<std::sync::Arc<Self>> {
        view.fact::<Self>(&replica.to_owned()).filter(|resolution| resolution.query == *query)
    }

    fn due_in(&self) -> Option<Duration> {
        let interval = if self.ips.is_empty() { RECHECK_UNRESOLVED } else { RECHECK_RESOLVED };
        interval.checked_sub(self.at.elapsed())
    }
}

/// Where peers reach a replica, in the order of the addresses' text.
pub fn endpoints(view: &View, relay: &PeerRelay, replica: &str) -> Vec<SocketAddr> {
    let ips = match Published::of(view, relay, replica) {
        Published::Ips(ips) => ips,
        // A restart or a failed lookup must not take a working endpoint away.
        Published::Hostnames(query) => match Resolution::of(view, replica, &query) {
            Some(resolution) if !resolution.ips.is_empty() => resolution.ips.clone(),
            _ => configured(view, replica),
        },
    };
    // An address has one port, and the spec's comes last.
    let mut by_address = BTreeMap::new();
    for ip in ips {
        by_address.insert(ip.to_string(), SocketAddr::new(ip, relay.port()));
    }
    for endpoint in relay.static_endpoints() {
        by_address.insert(endpoint.ip().to_string(), endpoint);
    }
    by_address.into_values().collect()
}

/// The load balancer's addresses in a replica's config. Those with another port than the relay's came from the spec.
fn configured(view: &View, replica: &str) -> Vec<IpAddr> {
    let Some(config) = view.local::<Secret>(&config_secret_name(replica)) else { return Vec::new() };
    let port = Config::stored_field(&config.data, "/RelayServerPort").unwrap_or(PeerRelay::DEFAULT_PORT);
    let stored: Option<Vec<SocketAddr>> = Config::stored_field(&config.data, "/RelayServerStaticEndpoints");
    stored.iter().flatten().filter(|endpoint| endpoint.port() == port).map(SocketAddr::ip).collect()
}

/// Looks up the hostnames that are new or due.
pub fn plan(view: &View, relay: &PeerRelay, replicas: impl Iterator<Item = String>) -> Plan {
    let mut plan = Plan::default();
    let mut due = Vec::new();
    for replica in replicas {
        let Published::Hostnames(query) = Published::of(view, relay, &replica) else { continue };
        match Resolution::of(view, &replica, &query).and_then(|resolution| resolution.due_in()) {
            Some(delay) => plan.recheck_within(delay),
            None => due.push((replica, query)),
        }
    }
    if !due.is_empty() {
        plan.add([look_up(due)]);
    }
    plan
}

/// Takes replicas and their hostnames.
fn look_up(due: Vec<(String, Query)>) -> Step {
    let hostnames: Vec<&str> = due.iter().flat_map(|(_, query)| &query.hostnames).map(String::as_str).collect();
    effect(Impact::ReadInClusterOnly, format!("resolve {}", hostnames.join(", ")), async move |pass| {
        let pass = &pass;
        let lookups = due.into_iter().map(|(replica, query)| async move {
            let ips = first_that_resolves(&query).await;
            pass.set_fact(&replica, Resolution { query, ips, at: Instant::now() });
        });
        join_all(lookups).await;
        Ok(())
    })
}

async fn first_that_resolves(query: &Query) -> Vec<IpAddr> {
    for hostname in &query.hostnames {
        let lookup = tokio::net::lookup_host((hostname.as_str(), 0));
        if let Ok(Ok(addresses)) = tokio::time::timeout(LOOKUP_LIMIT, lookup).await {
            let ips = addresses.map(|address| address.ip());
            let usable: Vec<IpAddr> = ips.filter(|ip| ip.is_ipv4() || query.takes_ipv6).collect();
            if !usable.is_empty() {
                return usable;
            }
        }
        tracing::debug!(hostname, "a load balancer's hostname has no usable address");
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;
    use crate::base::{Settings, labels};
    use crate::ingest;

    const REPLICA: &str = "peerrelay-r-0";

    #[tokio::test(start_paused = true)]
    async fn hostnames_are_resolved_again_and_a_failure_keeps_the_configured_endpoints() {
        let cache = ingest::new_cache(Settings::default(), crate::kinds::ALL);
        let metadata = |name: &str| {
            let labels = labels::children_of("peerrelay", "r");
            json!({ "name": name, "namespace": cache.settings.namespace, "resourceVersion": "1", "labels": labels })
        };
        let status = json!({ "loadBalancer": { "ingress": [{ "hostname": "localhost" }] } });
        let config = BASE64_STANDARD.encode(r#"{"RelayServerStaticEndpoints":["192.0.2.0:6969","192.0.2.1:41641"]}"#);
        let secret = json!({ "metadata": metadata("peerrelay-r-0-config"), "data": { "cap-141.hujson": config } });
        cache
            .engine
            .learn(Kind::SERVICE, &json!({ "metadata": metadata(REPLICA), "status": status }).to_string())
            .unwrap();
        cache.engine.learn(Kind::SECRET, &secret.to_string()).unwrap();
        let learn = |ips: &[&str]| {
            let ips = ips.iter().map(|ip| ip.parse().unwrap()).collect();
            let query = Query { hostnames: vec!["localhost".into()], takes_ipv6: false };
            let resolution = Resolution { query, ips, at: Instant::now() };
            cache.engine.set_fact(&(), &REPLICA.to_owned(), Some(resolution));
        };
        let look = || {
            cache.read(|view| {
                let relay = PeerRelay::default();
                let plan = plan(view, &relay, [REPLICA.to_owned()].into_iter());
                (endpoints(view, &relay, REPLICA)[0].ip().to_string(), plan.steps().count(), plan.recheck)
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
