//! A node port per replica, advertised on Nodes' public addresses so that peers connect directly.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::EnvVar;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tailkeeper_api::{NodePortSettings, Protocol, Service, ServicePort};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Object, sha256_hex};
use tailkeeper_tailscale::proxy::Config;

use super::pod;
use crate::base::labels::{self, POD_NAME};
use crate::base::{Problem, problem, replica_name};
use crate::cache::bodies::Node;
use crate::cache::{Index, ObjectExt, Secret, StatefulSet, View};

const ADDRESSES_PER_REPLICA: usize = 2;
const PORT_VARIABLE: &str = "PORT";

/// The replicas of a ProxyGroup or Connector.
pub struct Proxies<'a> {
    pub parent: &'a Object,
    pub workload: &'a str,
    pub replicas: u32,
    /// From a replica's name, that of the Secret with its config.
    pub config_secret: fn(&str) -> String,
}

pub struct StaticEndpoints {
    parent: String,
    workload: String,
    pub target_port: u16,
    /// By ordinal.
    replicas: Vec<(u16, Vec<IpAddr>)>,
}

impl Proxies<'_> {
    /// The UDP port that every replica listens on. It is in the Pod template, so it must never change by itself.
    pub fn target_port(&self, view: &View) -> u16 {
        let of_services =
            (0..self.replicas).rev().find_map(|ordinal| match self.live_port(view, ordinal)?.target_port {
                Some(IntOrString::Int(port)) => u16::try_from(port).ok(),
                _ => None,
            });
        of_services.or_else(|| self.running_port(view)).unwrap_or_else(|| derived_port(&self.parent.meta.uid))
    }

    /// Whether the Pods listen on a fixed port, or are yet to be made. A template that was taken over may have none.
    pub fn can_listen(&self, view: &View) -> bool {
        view.local::<StatefulSet>(self.workload).is_none() || self.running_port(view).is_some()
    }

    fn running_port(&self, view: &View) -> Option<u16> {
        let workload = view.local::<StatefulSet>(self.workload)?.object.json();
        let port = pod::main_variable(&workload["spec"]["template"], PORT_VARIABLE)?["value"].as_str()?;
        port.parse().ok().filter(|port| *port != 0)
    }

    /// A group and a Connector of one name ask for the same Services, so the owner counts.
    fn live_port(&self, view: &View, ordinal: u32) -> Option<ServicePort> {
        let service = view.local::<Service>(&NodePortSettings::service_name(&self.parent.meta.name, ordinal))?;
        service.spec.ports.first().filter(|_| service.object.owner() == Some(&self.parent.subject())).cloned()
    }
}

/// The variable that has a proxy listen on this port.
pub fn listen_on(port: u16) -> EnvVar {
    pod::var(PORT_VARIABLE, port.to_string())
}

impl StaticEndpoints {
    /// Skips the node ports of every Service in the cluster, so groups and Connectors can share a class.
    pub fn choose(view: &View, proxies: &Proxies, settings: &NodePortSettings) -> Result<Self, Problem> {
        let allowed =
            || settings.ports.iter().flat_map(|range| range.port..=range.last()).map_while(|p| u16::try_from(p).ok());
        let mut free = allowed().filter(|port| view.members(&Index::NodePort((*port).into())).is_empty());
        let addresses = node_addresses(view, settings);
        let replicas = (0..proxies.replicas).map(|ordinal| {
            let (replica, live) = (replica_name(proxies.workload, ordinal), proxies.live_port(view, ordinal));
            let kept = live.and_then(|live| allowed().find(|port| i32::from(*port) == live.node_port));
            let node_port = kept.or_else(|| free.next()).ok_or_else(|| {
                unavailable(&replica, "the ProxyClass has no free port left; add to spec.staticEndpoints.nodePort.ports")
            })?;
            match pick(&addresses, &advertised(view, &(proxies.config_secret)(&replica))) {
                picked if picked.is_empty() => Err(unavailable(
                    &replica,
                    "no Node that the ProxyClass selects has an ExternalIP; check spec.staticEndpoints.nodePort.selector",
                )),
                picked => Ok((node_port, picked)),
            }
        });
        let replicas = replicas.collect::<Result<_, _>>()?;
        let (parent, workload) = (proxies.parent.meta.name.to_string(), proxies.workload.to_owned());
        Ok(Self { parent, workload, target_port: proxies.target_port(view), replicas })
    }

    pub fn of(&self, ordinal: u32) -> Vec<SocketAddr> {
        let replica = self.replicas.get(ordinal as usize).into_iter();
        replica.flat_map(|(port, addresses)| addresses.iter().map(|address| SocketAddr::new(*address, *port))).collect()
    }

    pub fn services(&self, child_meta: &ChildMeta) -> impl Iterator<Item = Child> {
        (0..).zip(&self.replicas).map(|(ordinal, (node_port, _))| {
            let mut port = pod::service_port(
                "static-endpoint-port",
                Protocol::Udp,
                self.target_port,
                Some(self.target_port.into()),
            );
            port.node_port = Some((*node_port).into());
            let selector = labels::from([(POD_NAME, &replica_name(&self.workload, ordinal))]);
            let service = child_meta.child(Kind::SERVICE, NodePortSettings::service_name(&self.parent, ordinal));
            service.spec(pod::service(Some("NodePort"), Some(selector), vec![port]))
        })
    }
}

/// The endpoints in a replica's config.
pub fn advertised(view: &View, config_secret: &str) -> Vec<SocketAddr> {
    let config = view.local::<Secret>(config_secret);
    config.and_then(|config| Config::stored_field(&config.data, "/StaticEndpoints")).unwrap_or_default()
}

fn unavailable(replica: &str, why: &str) -> Problem {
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

/// An unprivileged port that is always the same for one parent.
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
