//! A node port per replica, advertised on Nodes' public addresses so that peers connect directly.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tailkeeper_api::{NodePortSettings, Protocol, ProxyGroup, Service};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use super::plan::Group;
use crate::model::bodies::Node;
use crate::model::labels::POD_NAME;
use crate::model::*;

const ADDRESSES_PER_REPLICA: usize = 2;

pub struct StaticEndpoints {
    /// The UDP port that every replica listens on. It is in the Pod template, so it must never change by itself.
    pub target_port: u16,
    /// By ordinal.
    replicas: Vec<(u16, Vec<IpAddr>)>,
}

fn service_name(group: &str, ordinal: u32) -> String {
    format!("{group}-{ordinal}-nodeport")
}

impl StaticEndpoints {
    pub fn choose(view: &View, group: &Cached<ProxyGroup>, settings: &NodePortSettings) -> Result<Self, Problem> {
        let ordinals = 0..count(group.replicas());
        let live: Vec<_> = ordinals.clone().map(|i| view.local::<Service>(&service_name(group.name(), i))).collect();
        let live_ports: Vec<_> = live.iter().map(|service| service.as_ref()?.spec.ports.first()).collect();
        let target_port = live_ports.iter().rev().flatten().find_map(|port| match port.target_port {
            Some(IntOrString::Int(port)) => u16::try_from(port).ok(),
            _ => None,
        });

        let allowed =
            || settings.ports.iter().flat_map(|range| range.port..=range.last()).map_while(|p| u16::try_from(p).ok());
        let mut free = allowed().filter(|port| view.members(&Index::NodePort((*port).into())).is_empty());
        let addresses = node_addresses(view, settings);
        let replicas = ordinals.zip(live_ports).map(|(ordinal, live)| {
            let kept = live.and_then(|live| allowed().find(|port| i32::from(*port) == live.node_port));
            let node_port = kept.or_else(|| free.next()).ok_or_else(|| {
                unavailable(group, ordinal, "the ProxyClass has no free port left; add to spec.staticEndpoints.nodePort.ports")
            })?;
            match pick(&addresses, &advertised(view, &replica_name(group.name(), ordinal))) {
                picked if picked.is_empty() => Err(unavailable(
                    group,
                    ordinal,
                    "no Node that the ProxyClass selects has an ExternalIP; check spec.staticEndpoints.nodePort.selector",
                )),
                picked => Ok((node_port, picked)),
            }
        });
        let replicas = replicas.collect::<Result<_, _>>()?;
        Ok(Self { target_port: target_port.unwrap_or_else(|| derived_port(&group.meta().uid)), replicas })
    }

    pub fn of(&self, ordinal: u32) -> Vec<SocketAddr> {
        let replica = self.replicas.get(ordinal as usize).into_iter();
        replica.flat_map(|(port, addresses)| addresses.iter().map(|address| SocketAddr::new(*address, *port))).collect()
    }

    pub fn services(&self, group: &Group) -> impl Iterator<Item = Child> {
        (0..).zip(&self.replicas).map(|(ordinal, (node_port, _))| {
            let mut port = pod::service_port(
                "static-endpoint-port",
                Protocol::Udp,
                self.target_port,
                Some(self.target_port.into()),
            );
            port.node_port = Some((*node_port).into());
            let selector = labels::from([(POD_NAME, &replica_name(group.name(), ordinal))]);
            let service = group.child_meta.child(Kind::SERVICE, service_name(group.name(), ordinal));
            service.spec(pod::service(Some("NodePort"), Some(selector), vec![port]))
        })
    }
}

/// The endpoints in a replica's config.
pub fn advertised(view: &View, replica: &str) -> Vec<SocketAddr> {
    let config = view.local::<Secret>(&config_secret_name(replica));
    config.and_then(|config| Config::stored_field(&config.data, "/StaticEndpoints")).unwrap_or_default()
}

fn unavailable(group: &Cached<ProxyGroup>, ordinal: u32, why: &str) -> Problem {
    let replica = replica_name(group.name(), ordinal);
    problem!(StaticEndpointsUnavailable, "no static endpoint for {replica}: {why}")
}

fn node_addresses(view: &View, settings: &NodePortSettings) -> Vec<IpAddr> {
    let is_selected =
        |node: &Cached<Node>| settings.selector.iter().all(|(key, value)| node.meta().label(key) == Some(value));
    let nodes: Vec<_> = view.batched(|| view.all::<Node>()).filter(is_selected).collect();
    nodes.iter().flat_map(|node| node.external_ips()).collect()
}

/// Addresses that peers already know come first, so that a new Node changes nothing.
fn pick(available: &[IpAddr], advertised: &[SocketAddr]) -> Vec<IpAddr> {
    let known = advertised.iter().map(SocketAddr::ip).filter(|address| available.contains(address));
    let mut seen = BTreeSet::new();
    known.chain(available.iter().copied()).filter(|address| seen.insert(*address)).take(ADDRESSES_PER_REPLICA).collect()
}

/// An unprivileged port that is always the same for one group.
fn derived_port(uid: &str) -> u16 {
    1024 + u16::from_str_radix(&sha256_hex(uid)[..4], 16).unwrap_or(0) % (u16::MAX - 1023)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advertised_addresses_keep_their_place() {
        let [a, b, c] = ["203.0.113.1", "203.0.113.2", "203.0.113.3"].map(|address| address.parse().unwrap());
        assert_eq!(pick(&[a, b, c], &[]), [a, b]);
        assert_eq!(pick(&[a, b, c], &[SocketAddr::new(c, 1), SocketAddr::new(b, 1)]), [c, b]);
        assert_eq!(pick(&[a, b], &[SocketAddr::new(c, 1), SocketAddr::new(b, 1)]), [b, a]);
    }
}
