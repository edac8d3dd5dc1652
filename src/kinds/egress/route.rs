//! A front, its entry, and what the group's replicas confirm of it. Each read is narrowed to this one Service.

use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tailkeeper_api::{ProxyGroup, Service, ServicePort};
use tailkeeper_engine::{Cached, Kind, Name, Object};
use tailkeeper_rules::MAX_REPLICAS;
use tailkeeper_tailscale::proxy::egress::{Confirmation, Entry, PortMap, Rules};

use super::{config_name, gate_condition, group_of};
use crate::base::{count, replica_name};
use crate::cache::{Body, ConfigMap, EndpointSlice, ObjectExt, Pod, Secret, StatefulSet, View};
use crate::status::diagnosis::is_node_silent;

/// The way that one Service's traffic takes through its group.
pub struct EgressRoute {
    pub front: Cached<Service>,
    /// The user's Service.
    pub parent: Name,
    pub group: String,
    /// What the group's config has under the Service's key. It may belong to another Service with the same key.
    stored: Option<Arc<Entry>>,
    pub replicas: Vec<EgressPod>,
}

impl EgressRoute {
    /// The route through a front. `None` if the Service is no front of ours.
    pub fn of(view: &View, front: &Cached<Service>) -> Option<Self> {
        let parent = front.object.parent(Kind::SERVICE)?.clone();
        let group = group_of(front.meta())?;
        let key = Service::egress_key_of(&parent.namespace, &parent.name);
        Some(Self {
            stored: StoredEntry::read(view, group, &key).found(),
            replicas: replicas(view, group, &key),
            front: front.clone(),
            group: group.into(),
            parent,
        })
    }

    /// The entry, if it is this front's and the front has caught up with it.
    pub fn entry(&self) -> Option<&Entry> {
        self.stored.as_deref().filter(|entry| front_matches(&self.front, entry))
    }

    /// Whether the entry under the Service's key names another Service's front.
    pub fn is_key_taken(&self) -> bool {
        let Some(entry) = &self.stored else { return false };
        !entry.front().is_empty() && entry.front() != self.front.name()
    }

    pub fn replica(&self, pod_uid: &str) -> Option<&EgressPod> {
        self.replicas.iter().find(|replica| replica.uid == pod_uid)
    }

    /// Whether the replica has installed the rules of the route's [entry](Self::entry).
    pub fn is_confirmed_by(&self, replica: &EgressPod) -> bool {
        self.entry().is_some_and(|entry| replica.confirms(entry))
    }

    /// Whether the replica is kept out of the slices, as it cannot find a target that another one can.
    pub fn excludes(&self, replica: &EgressPod) -> bool {
        if !replica.is_unresolved() || !self.is_confirmed_by(replica) {
            return false;
        }
        self.replicas.iter().any(|other| self.is_confirmed_by(other) && !other.is_unresolved())
    }

    /// The slice of each of the front's families, or `None` while one is missing.
    pub fn slices(&self, view: &View) -> Option<Vec<(AddressType, Cached<EndpointSlice>)>> {
        let mut slices = Vec::new();
        for family in families(&self.front) {
            let slice = view.local(&family.slice_name(self.front.name()))?;
            slices.push((family, slice));
        }
        Some(slices)
    }
}

/// What a group's config has under one key.
pub enum StoredEntry {
    NoConfigMap,
    Absent,
    Found(Arc<Entry>),
}

impl StoredEntry {
    /// Reads one entry. Changes to the others wake nothing.
    pub fn read(view: &View, group: &str, key: &str) -> Self {
        let name = view.local_name(&config_name(group));
        let key = key.to_owned();
        let Some(entry) = view.aspect(Kind::CONFIG_MAP, &name, move |config_map| entry_in(config_map, &key)) else {
            return Self::NoConfigMap;
        };
        entry.map_or(Self::Absent, Self::Found)
    }

    pub fn found(self) -> Option<Arc<Entry>> {
        match self {
            Self::Found(entry) => Some(entry),
            Self::NoConfigMap | Self::Absent => None,
        }
    }
}

fn entry_in(config_map: &Object, key: &str) -> Option<Arc<Entry>> {
    let config_map = config_map.body::<ConfigMap>()?;
    config_map.egress()?.0.get(key).cloned()
}

/// A Pod of the group that has an address and is neither down nor stopping, with its rules for one Service.
pub struct EgressPod {
    pub uid: String,
    /// Whether its readiness gate has yet to open.
    pub is_new: bool,
    ips: Vec<IpAddr>,
    /// The addresses on which it has `rules` for the Service.
    confirmed_ips: Vec<IpAddr>,
    rules: Option<Arc<Rules>>,
}

impl EgressPod {
    /// Reads the Pod and the state Secret, which both have this name. `key` is that of the Service's entry.
    fn read(view: &View, name: &Name, key: &str) -> Option<Self> {
        let RunningPod { uid, is_new, ips, unready_on } = view.aspect(Kind::POD, name, RunningPod::of).flatten()?;
        if unready_on.is_some_and(|node| is_node_silent(view, &node)) {
            return None;
        }
        let mut pod = Self { uid, is_new, ips, confirmed_ips: Vec::new(), rules: None };

        let key = key.to_owned();
        let confirmation = view.aspect(Kind::SECRET, name, move |state| confirmation_in(state, &key));
        if let Some(Confirmation { pod_ips, rules }) = confirmation.flatten() {
            pod.confirmed_ips = pod_ips.into_iter().flatten().collect();
            pod.rules = Some(rules);
        }
        Some(pod)
    }

    /// Its address in a family, if it has rules for the Service there.
    pub fn address(&self, family: AddressType) -> Option<IpAddr> {
        let ip = self.ips.iter().copied().find(|ip| AddressType::of(ip) == family);
        ip.filter(|ip| self.confirmed_ips.contains(ip))
    }

    /// Whether this very Pod, and not an earlier one of its name, has installed the entry's rules.
    pub fn confirms(&self, entry: &Entry) -> bool {
        let Some(rules) = &self.rules else { return false };
        self.ips.iter().any(|ip| self.confirmed_ips.contains(ip)) && rules.follow(entry)
    }

    /// Whether it forwards this port of a front.
    pub fn has_rule_for(&self, port: &ServicePort) -> bool {
        let Some(rules) = &self.rules else { return false };
        port_map(port).is_some_and(|map| rules.ports.contains(&map))
    }

    /// Whether it could not find the target's name on the tailnet.
    pub fn is_unresolved(&self) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.is_unresolved())
    }

    /// Whether the slice of this family lists it as ready.
    pub fn is_in(&self, family: AddressType, slice: &EndpointSlice) -> bool {
        self.address(family).is_some_and(|ip| lists(slice, ip))
    }
}

/// The address that a replica of the group has found for the name that this egress Service leads to.
pub fn resolved_address(view: &View, group: &str, service: &Name) -> Option<IpAddr> {
    let key = Service::egress_key_of(&service.namespace, &service.name);
    replicas(view, group, &key).iter().find_map(|replica| replica.rules.as_ref()?.resolved_address())
}

/// All that a route reads of a Pod, so that other changes to the Pod wake nothing.
#[derive(Hash)]
struct RunningPod {
    uid: String,
    is_new: bool,
    ips: Vec<IpAddr>,
    /// The Node of a Pod that is not ready. Such a Pod shows no sign when its Node is lost.
    unready_on: Option<String>,
}

impl RunningPod {
    fn of(object: &Object) -> Option<Self> {
        let pod = object.body::<Pod>()?;
        if object.parent(ProxyGroup::KIND).is_none() || object.meta.is_deleting() || pod.is_down() {
            return None;
        }
        let ips: Vec<IpAddr> = pod.ips().collect();
        if ips.is_empty() {
            return None;
        }
        let unready_on = if pod.is_ready() { None } else { Some(pod.node().to_owned()) };
        Some(Self { uid: object.meta.uid.clone(), is_new: gate_condition::is_closed(object), ips, unready_on })
    }
}

fn confirmation_in(state: &Object, key: &str) -> Option<Confirmation> {
    state.body::<Secret>()?.egress().confirmation(key)
}

/// The group's running Pods, each with its rules for the entry under `key`.
pub fn replicas(view: &View, group: &str, key: &str) -> Vec<EgressPod> {
    let names = (0..replica_count(view, group)).map(|ordinal| view.local_name(&replica_name(group, ordinal)));
    names.filter_map(|name| EgressPod::read(view, &name, key)).collect()
}

/// How many Pods the group runs. Its spec may be refused, so its StatefulSet counts first.
pub fn replica_count(view: &View, group: &str) -> u32 {
    let of_stateful_set = view.aspect(Kind::STATEFUL_SET, &view.local_name(group), |workload| {
        workload.body::<StatefulSet>().map(|workload| workload.spec.replicas)
    });
    let replicas = match of_stateful_set.flatten() {
        Some(replicas) => replicas,
        None => view.spec::<ProxyGroup>(group).map_or(0, |group| count(group.replicas())),
    };
    replicas.min(count(MAX_REPLICAS))
}

/// An IP family. A front has one EndpointSlice for each.
#[derive(Clone, Copy, PartialEq)]
pub enum AddressType {
    V4,
    V6,
}

impl AddressType {
    pub fn of(ip: &IpAddr) -> Self {
        if ip.is_ipv4() { Self::V4 } else { Self::V6 }
    }

    /// As Kubernetes spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        }
    }

    pub fn slice_name(self, front: &str) -> String {
        format!("{front}-{}", self.name().to_ascii_lowercase())
    }
}

/// Whether the slice has a ready endpoint with this address and no other.
pub fn lists(slice: &EndpointSlice, ip: IpAddr) -> bool {
    let is_only_ip = |addresses: &[String]| matches!(addresses, [only] if only.parse() == Ok(ip));
    slice.endpoints.iter().any(|endpoint| endpoint.is_ready() && is_only_ip(&endpoint.addresses))
}

/// The families of a front's cluster IPs, the primary one first.
pub fn families(front: &Service) -> impl Iterator<Item = AddressType> {
    let ips = front.spec.cluster_ips.iter().filter_map(|ip| ip.parse::<IpAddr>().ok());
    ips.map(|ip| AddressType::of(&ip))
}

/// A front's port, as an entry has it: the `targetPort` is the match port, and the `port` is that on the tailnet.
pub fn port_map(port: &ServicePort) -> Option<PortMap> {
    let Some(IntOrString::Int(match_port)) = port.target_port else { return None };
    Some(PortMap { protocol: port.protocol, match_port, target_port: port.port })
}

/// What a front forwards, its health check aside.
pub fn port_maps(front: &Service) -> impl Iterator<Item = PortMap> {
    front.spec.ports.iter().filter(|port| port.name != Service::HEALTH_PORT_NAME).filter_map(port_map)
}

/// Whether the entry names this front, and the two have the same ports.
pub fn front_matches(front: &Cached<Service>, entry: &Entry) -> bool {
    entry.front() == front.name()
        && port_maps(front).count() == entry.ports.len()
        && port_maps(front).all(|map| entry.ports.contains(&map))
}
