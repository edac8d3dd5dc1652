//! A node port per replica, advertised on Nodes' addresses so that peers connect directly.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::EnvVar;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;
use tailkeeper_api::{NodePortSettings, Protocol, Service, ServicePort, is_tailnet_address};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Object, sha256_hex};
use tailkeeper_tailscale::proxy::Config;

use super::pod;
use crate::base::labels::{self, POD_NAME};
use crate::base::{Problem, problem, replica_name};
use crate::cache::bodies::Node;
use crate::cache::{Index, ObjectExt, Secret, StatefulSet, View};

const ADDRESSES_PER_REPLICA: usize = 2;
const PORT_VARIABLE: &str = "PORT";
/// The annotation of a NodePort Service whose replica advertises InternalIPs.
const INTERNAL_IPS: &str = "tailkeeper.dev/internal-ips";

/// The replicas of a ProxyGroup or Connector.
pub struct Proxies<'a> {
    pub parent: &'a Object,
    pub workload: &'a str,
    pub replicas: u32,
    /// Gives the name of a replica's config Secret from the replica's name.
    pub config_secret: fn(&str) -> String,
}

/// The node ports and addresses that were chosen for a parent's replicas.
pub struct StaticEndpoints {
    parent: String,
    workload: String,
    /// The UDP port that every replica listens on.
    pub target_port: u16,
    address_type: AddressType,
    /// In ordinal order.
    replicas: Vec<ReplicaEndpoints>,
}

/// Which of the Nodes' addresses are advertised.
#[derive(Clone, Copy, PartialEq)]
enum AddressType {
    External,
    /// For want of any ExternalIP, as on bare metal.
    Internal,
}

struct ReplicaEndpoints {
    node_port: u16,
    addresses: Vec<IpAddr>,
}

impl Proxies<'_> {
    /// The UDP port that every replica listens on. It is in the Pod template, so it must never change by itself.
    pub fn target_port(&self, view: &View) -> u16 {
        for ordinal in (0..self.replicas).rev() {
            if let Some(service_port) = self.live_service_port(view, ordinal)
                && let Some(IntOrString::Int(port)) = service_port.target_port
                && let Ok(port) = u16::try_from(port)
            {
                return port;
            }
        }
        self.running_port(view).unwrap_or_else(|| derived_port(&self.parent.meta.uid))
    }

    /// Whether the Pods listen on a fixed port, or are yet to be created. An inherited template may have no such port.
    pub fn can_listen(&self, view: &View) -> bool {
        view.local::<StatefulSet>(self.workload).is_none() || self.running_port(view).is_some()
    }

    /// The fixed port in the template of the live StatefulSet.
    fn running_port(&self, view: &View) -> Option<u16> {
        let workload = view.local::<StatefulSet>(self.workload)?.object.json();
        let variable = pod::main_variable(&workload["spec"]["template"], PORT_VARIABLE)?;
        let port: u16 = variable["value"].as_str()?.parse().ok()?;
        // With 0, the proxy picks any port.
        if port == 0 { None } else { Some(port) }
    }

    /// A replica's NodePort Service, if that exists.
    fn live_service(&self, view: &View, ordinal: u32) -> Option<Cached<Service>> {
        let service = view.local::<Service>(&NodePortSettings::service_name(&self.parent.meta.name, ordinal))?;
        // A group and a Connector of one name ask for the same Services, so the owner counts.
        if service.object.owner() != Some(&self.parent.subject()) {
            return None;
        }
        Some(service)
    }

    fn live_service_port(&self, view: &View, ordinal: u32) -> Option<ServicePort> {
        self.live_service(view, ordinal)?.spec.ports.first().cloned()
    }

    /// Fails for a replica that advertises ExternalIPs, as peers that reach it there may not reach an InternalIP.
    fn check_internal_ips(&self, view: &View, ordinal: u32, advertised: &[SocketAddr]) -> Result<(), Problem> {
        let Some(service) = self.live_service(view, ordinal) else { return Ok(()) };
        if advertised.is_empty() || service.meta().annotation(INTERNAL_IPS).is_some() {
            return Ok(());
        }
        let why = format!(
            "no Node that the ProxyClass selects has an ExternalIP any longer; check \
             spec.staticEndpoints.nodePort.selector, or delete Service {} to advertise InternalIPs instead",
            service.object.name()
        );
        Err(unavailable(&replica_name(self.workload, ordinal), &why))
    }

    /// The node port that a replica has now, if the class still allows it.
    fn kept_node_port(&self, view: &View, ordinal: u32, settings: &NodePortSettings) -> Option<u16> {
        let live = self.live_service_port(view, ordinal)?;
        allowed_ports(settings).find(|port| i32::from(*port) == live.node_port)
    }
}

/// The variable that has a proxy listen on this port.
pub fn listen_on(port: u16) -> EnvVar {
    pod::var(PORT_VARIABLE, port.to_string())
}

impl StaticEndpoints {
    /// Chooses a node port and addresses for each replica, keeping those that it has where possible.
    ///
    /// It skips the node ports of every Service in the cluster, so groups and Connectors can share a class.
    pub fn choose(view: &View, proxies: &Proxies, settings: &NodePortSettings) -> Result<Self, Problem> {
        // Lazy, so that only a change to a port that was considered causes a reconcile.
        let mut free_ports = allowed_ports(settings).filter(|port| is_free(view, *port));
        let (address_type, available) = node_addresses(view, settings);

        let mut replicas = Vec::new();
        for ordinal in 0..proxies.replicas {
            let replica = replica_name(proxies.workload, ordinal);
            let kept_port = proxies.kept_node_port(view, ordinal, settings);
            let Some(node_port) = kept_port.or_else(|| free_ports.next()) else {
                let why = "the ProxyClass has no free port left; add to spec.staticEndpoints.nodePort.ports";
                return Err(unavailable(&replica, why));
            };

            let advertised = advertised(view, &(proxies.config_secret)(&replica));
            let addresses = pick_addresses(&available, &advertised);
            if addresses.is_empty() {
                let why = "no Node that the ProxyClass selects has an ExternalIP, or an InternalIP outside the \
                           tailnet's range; check spec.staticEndpoints.nodePort.selector";
                return Err(unavailable(&replica, why));
            }
            if address_type == AddressType::Internal {
                proxies.check_internal_ips(view, ordinal, &advertised)?;
            }
            replicas.push(ReplicaEndpoints { node_port, addresses });
        }

        // The official operator refuses such a group, so a template that was taken over from it may lack the port.
        if address_type == AddressType::Internal && !proxies.can_listen(view) {
            replicas.clear();
        }

        Ok(Self {
            parent: proxies.parent.meta.name.to_string(),
            workload: proxies.workload.to_owned(),
            address_type,
            target_port: proxies.target_port(view),
            replicas,
        })
    }

    /// The endpoints that the replica with this ordinal is to advertise.
    pub fn of(&self, ordinal: u32) -> Vec<SocketAddr> {
        let Some(replica) = self.replicas.get(ordinal as usize) else {
            return Vec::new();
        };
        replica.addresses.iter().map(|address| SocketAddr::new(*address, replica.node_port)).collect()
    }

    /// A NodePort Service for each replica.
    pub fn services(&self, child_meta: &ChildMeta) -> impl Iterator<Item = Child> {
        (0..).zip(&self.replicas).map(|(ordinal, replica)| self.service(child_meta, ordinal, replica.node_port))
    }

    fn service(&self, child_meta: &ChildMeta, ordinal: u32, node_port: u16) -> Child {
        let target_port = Some(self.target_port.into());
        let mut port = pod::service_port("static-endpoint-port", Protocol::Udp, self.target_port, target_port);
        port.node_port = Some(node_port.into());

        let selector = labels::from([(POD_NAME, &replica_name(&self.workload, ordinal))]);
        let service = child_meta.child(Kind::SERVICE, NodePortSettings::service_name(&self.parent, ordinal));
        let mark = if self.address_type == AddressType::Internal { Some("true") } else { None };
        let service = service.with(json!({ "metadata": { "annotations": { INTERNAL_IPS: mark } } }));
        service.spec(pod::service(Some("NodePort"), Some(selector), vec![port]))
    }
}

/// The endpoints in a replica's config.
pub fn advertised(view: &View, config_secret: &str) -> Vec<SocketAddr> {
    let Some(secret) = view.local::<Secret>(config_secret) else {
        return Vec::new();
    };
    Config::stored_field(&secret.data, "/StaticEndpoints").unwrap_or_default()
}

fn unavailable(replica: &str, why: &str) -> Problem {
    problem!(StaticEndpointsUnavailable, "no static endpoint for {replica}: {why}")
}

/// The ports in the class's ranges, in order, up to the first number that is no port.
fn allowed_ports(settings: &NodePortSettings) -> impl Iterator<Item = u16> {
    let numbers = settings.ports.iter().flat_map(|range| range.port..=range.last());
    numbers.map_while(|number| u16::try_from(number).ok())
}

fn is_free(view: &View, node_port: u16) -> bool {
    view.members(&Index::NodePort(node_port.into())).is_empty()
}

/// The ExternalIPs of the Nodes that the class selects, or their InternalIPs if they have none.
fn node_addresses(view: &View, settings: &NodePortSettings) -> (AddressType, Vec<IpAddr>) {
    let mut external = Vec::new();
    let mut internal = Vec::new();
    for node in view.batched(|| view.all::<Node>()) {
        let is_selected = settings.selector.iter().all(|(key, value)| node.meta().label(key) == Some(value));
        if is_selected {
            external.extend(node.ips("ExternalIP"));
            // A cluster may itself run on a tailnet, and the way to such a Node is no direct one.
            internal.extend(node.ips("InternalIP").filter(|address| !is_tailnet_address(*address)));
        }
    }
    if external.is_empty() { (AddressType::Internal, internal) } else { (AddressType::External, external) }
}

/// Picks a replica's addresses. Those that peers already know come first, so that a new Node changes nothing.
fn pick_addresses(available: &[IpAddr], advertised: &[SocketAddr]) -> Vec<IpAddr> {
    let known = advertised.iter().map(SocketAddr::ip).filter(|address| available.contains(address));
    let mut picked = Vec::new();
    for address in known.chain(available.iter().copied()) {
        if !picked.contains(&address) {
            picked.push(address);
        }
        if picked.len() == ADDRESSES_PER_REPLICA {
            break;
        }
    }
    picked
}

/// An unprivileged port that is always the same for one parent.
fn derived_port(uid: &str) -> u16 {
    const FIRST_UNPRIVILEGED: u16 = 1024;
    const UNPRIVILEGED_PORTS: u16 = u16::MAX - FIRST_UNPRIVILEGED + 1;
    let hash = u16::from_str_radix(&sha256_hex(uid)[..4], 16).unwrap_or(0);
    FIRST_UNPRIVILEGED + hash % UNPRIVILEGED_PORTS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advertised_addresses_keep_their_place() {
        let [a, b, c] = ["203.0.113.1", "203.0.113.2", "203.0.113.3"].map(|address| address.parse().unwrap());
        assert_eq!(pick_addresses(&[a, b, c], &[]), [a, b]);
        assert_eq!(pick_addresses(&[a, b, c], &[SocketAddr::new(c, 1), SocketAddr::new(b, 1)]), [c, b]);
        assert_eq!(pick_addresses(&[a, b], &[SocketAddr::new(c, 1), SocketAddr::new(b, 1)]), [b, a]);
    }
}
