//! A front, its entry, and what the group's replicas confirm of it. Each read is narrowed to this one Service.

use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tailkeeper_api::{ProxyGroup, Service, ServicePort};
use tailkeeper_engine::{Cached, Kind, Name};
use tailkeeper_tailscale::proxy::egress::{Entry, PortMap, Rules};

use super::{config_name, gate, group_of};
use crate::base::{count, replica_name};
use crate::cache::{Body, ConfigMap, EndpointSlice, ObjectExt, Pod, Secret, StatefulSet, View};

pub struct EgressRoute {
    pub front: Cached<Service>,
    /// The user's Service.
    pub parent: Name,
    pub group: String,
    /// What the group's config has under the Service's key. It may be a rival's.
    pub stored: Option<Arc<Entry>>,
    pub replicas: Vec<EgressPod>,
}

/// A Pod that has an address, and is neither down nor stopping.
pub struct EgressPod {
    pub uid: String,
    /// Whether its readiness gate has yet to open.
    pub is_new: bool,
    ips: Vec<IpAddr>,
    /// The addresses on which it has `rules` for the Service.
    confirmed_ips: Vec<IpAddr>,
    pub rules: Option<Arc<Rules>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AddressType {
    V4,
    V6,
}

impl AddressType {
    pub fn of(ip: &IpAddr) -> Self {
        if ip.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    pub fn name(self) -> &'static str {
        if self == Self::V4 { "IPv4" } else { "IPv6" }
    }

    pub fn slice_name(self, front: &str) -> String {
        format!("{front}-{}", self.name().to_ascii_lowercase())
    }
}

impl EgressRoute {
    pub fn of(view: &View, front: &Cached<Service>) -> Option<Self> {
        let parent = front.object.parent(Kind::SERVICE)?.clone();
        let (group, key) = (group_of(front.meta())?, Service::egress_key_of(&parent.namespace, &parent.name));
        Some(Self {
            stored: entry(view, group, &key).flatten(),
            replicas: replicas(view, group, &key),
            front: front.clone(),
            group: group.into(),
            parent,
        })
    }

    /// The entry, if it is this front's and the front has caught up with it.
    pub fn entry(&self) -> Option<&Entry> {
        self.stored.as_deref().filter(|entry| leads_to(&self.front, entry))
    }

    /// Whether the replica is kept out of the slices, as it cannot find a target that another one can.
    pub fn passes_over(&self, replica: &EgressPod) -> bool {
        let confirms = |replica: &EgressPod| self.entry().is_some_and(|entry| replica.confirms(entry));
        replica.is_unresolved()
            && confirms(replica)
            && self.replicas.iter().any(|other| confirms(other) && !other.is_unresolved())
    }

    /// The slice of each of the front's families, or `None` while one is missing.
    pub fn slices(&self, view: &View) -> Option<Vec<(AddressType, Cached<EndpointSlice>)>> {
        families(&self.front).map(|family| Some((family, view.local(&family.slice_name(self.front.name()))?))).collect()
    }
}

impl EgressPod {
    /// Its address in a family, if it has rules for the Service there.
    pub fn address(&self, family: AddressType) -> Option<IpAddr> {
        let ip = self.ips.iter().find(|ip| AddressType::of(ip) == family)?;
        self.confirmed_ips.contains(ip).then_some(*ip)
    }

    pub fn confirms(&self, entry: &Entry) -> bool {
        self.ips.iter().any(|ip| self.confirmed_ips.contains(ip))
            && self.rules.as_ref().is_some_and(|rules| rules.follow(entry))
    }

    pub fn is_unresolved(&self) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.is_unresolved())
    }

    pub fn is_in(&self, family: AddressType, slice: &EndpointSlice) -> bool {
        self.address(family).is_some_and(|ip| lists(slice, ip))
    }
}

pub fn lists(slice: &EndpointSlice, ip: IpAddr) -> bool {
    let is_pod = |addresses: &[String]| matches!(addresses, [only] if only.parse() == Ok(ip));
    slice.endpoints.iter().any(|endpoint| endpoint.is_ready() && is_pod(&endpoint.addresses))
}

/// The primary family comes first.
pub fn families(front: &Service) -> impl Iterator<Item = AddressType> {
    front.spec.cluster_ips.iter().filter_map(|ip| Some(AddressType::of(&ip.parse().ok()?)))
}

pub fn port_map(port: &ServicePort) -> Option<PortMap> {
    let Some(IntOrString::Int(match_port)) = port.target_port else { return None };
    Some(PortMap { protocol: port.protocol, match_port, target_port: port.port })
}

/// What a front forwards, its health check aside.
pub fn port_maps(front: &Service) -> impl Iterator<Item = PortMap> {
    front.spec.ports.iter().filter(|port| port.name != Service::HEALTH_PORT_NAME).filter_map(port_map)
}

pub fn leads_to(front: &Cached<Service>, entry: &Entry) -> bool {
    entry.front() == front.name()
        && port_maps(front).count() == entry.ports.len()
        && port_maps(front).all(|map| entry.ports.contains(&map))
}

/// The outer `None` means that the group has no ConfigMap.
pub fn entry(view: &View, group: &str, key: &str) -> Option<Option<Arc<Entry>>> {
    let key = key.to_owned();
    view.aspect(Kind::CONFIG_MAP, &view.local_name(&config_name(group)), move |map| {
        map.body::<ConfigMap>()?.egress()?.0.get(&key).cloned()
    })
}

/// How many Pods the group runs. Its spec may be refused, so its StatefulSet counts first.
pub fn size(view: &View, group: &str) -> u32 {
    let wanted = || view.spec::<ProxyGroup>(group).map(|group| count(group.replicas()));
    let running = view.aspect(Kind::STATEFUL_SET, &view.local_name(group), |workload| {
        workload.body::<StatefulSet>().map(|workload| workload.spec.replicas)
    });
    running.flatten().or_else(wanted).unwrap_or_default().min(count(tailkeeper_rules::MAX_REPLICAS))
}

pub fn replicas(view: &View, group: &str, key: &str) -> Vec<EgressPod> {
    let replica = |ordinal| {
        let (name, key) = (view.local_name(&replica_name(group, ordinal)), key.to_owned());
        let (uid, is_new, ips) = view.aspect(Kind::POD, &name, |object| {
            let is_proxy = object.parent(ProxyGroup::KIND).is_some();
            let pod = object.body::<Pod>().filter(|pod| is_proxy && !object.meta.is_deleting() && !pod.is_down())?;
            let ips: Vec<IpAddr> = pod.ips().collect();
            (!ips.is_empty()).then(|| (object.meta.uid.clone(), gate::is_closed(object), ips))
        })??;
        let confirmation =
            view.aspect(Kind::SECRET, &name, move |state| state.body::<Secret>()?.egress().confirmation(&key));
        let confirmation = confirmation.flatten();
        let confirmed_ips = confirmation.iter().flat_map(|confirmation| confirmation.pod_ips).flatten().collect();
        Some(EgressPod { uid, is_new, ips, confirmed_ips, rules: confirmation.map(|confirmation| confirmation.rules) })
    };
    (0..size(view, group)).filter_map(replica).collect()
}
