//! A user's Service that may use its group.

use std::collections::BTreeSet;
use std::sync::Arc;

use tailkeeper_api::{Protocol, Service, ServiceMode};
use tailkeeper_engine::{Cached, Kind, Name, Object};
use tailkeeper_rules::{Claim, Finding};
use tailkeeper_tailscale::proxy::egress::{Entry, PortMap, Size, Target};

use super::ports::{RANGE, health_port};
use super::{config_name, external_name, group_of, room, route};
use crate::base::{Cause, Problem, Settings, generated_names, problem};
use crate::cache::{ConfigMap, Index, ObjectExt, View};
use crate::group::health::unavailable;
use crate::policy::{admit, findings};

pub struct Member {
    pub service: Cached<Service>,
    pub group: String,
    pub target: Target,
    /// It is still on another group while the Service moves.
    pub front: Option<Cached<Service>>,
    pub front_name: String,
}

impl Member {
    /// `None` unless the Service asks for egress on a group.
    pub fn of(view: &View, service: &Cached<Service>) -> Option<Self> {
        let ServiceMode::GroupEgress { group, target } = service.mode(view.settings.default_load_balancer) else {
            return None;
        };
        let front = front(view, &service.object, group);
        let front_name = front.as_ref().map_or_else(|| free_name(view, &service.object), |front| front.name().into());
        Some(Self { service: service.clone(), group: group.into(), target: target.into(), front, front_name })
    }

    /// Fails if the Service must get nothing new.
    pub fn admit(&self, view: &View) -> Result<(), Problem> {
        admit(view, &self.service.object)?;
        let invalid = |message: String| Err(Problem::new(Cause::Invalid, message));
        if !self.holds_key(view) {
            return invalid(format!(
                "metadata.name: another Service has the entry {:?} in this group's config; choose another name or group",
                self.service.egress_key()
            ));
        }
        let sctp = self.service.spec.ports.iter().position(|port| port.protocol == Protocol::Sctp);
        if let Some(i) = sctp.filter(|_| view.settings.firewall_mode.as_deref() != Some("iptables")) {
            return invalid(format!(
                "spec.ports[{i}].protocol: SCTP would crash every replica that uses nftables; use TCP or UDP, or run the \
                 operator with PROXY_FIREWALL_MODE=iptables"
            ));
        }
        Ok(())
    }

    /// Whoever is served keeps the key, even on its way out. Otherwise the oldest that is not refused gets it.
    fn holds_key(&self, view: &View) -> bool {
        if let Some(served) = self.user_of_key(view) {
            return served == self.service.object.name();
        }
        let claim = Claim::EgressKey { group: self.group.clone(), key: self.service.egress_key() };
        let claimants = view.members(&Index::Claim(claim));
        let is_served =
            |service: &Object| front(view, service, &self.group).is_some_and(|front| self.is_on_group(&front));
        let contenders = claimants.iter().filter(|service| !service.meta.is_deleting());
        let contenders = contenders.filter(|service| is_served(service) || denials(view, service).is_empty());
        claimants.len() == 1
            || contenders
                .min_by_key(|service| (!is_served(service), service.meta.creation_timestamp))
                .is_none_or(|winner| winner.meta.uid == self.service.meta().uid)
    }

    /// The Service whose front the stored entry leads to.
    fn user_of_key(&self, view: &View) -> Option<Name> {
        let entry = route::entry(view, &self.group, &self.service.egress_key())??;
        let front = view.local::<Service>(entry.front()).filter(|front| self.is_on_group(front))?;
        let parent = front.object.parent(Kind::SERVICE)?.clone();
        view.aspect(Kind::SERVICE, &parent, |_| ()).map(|()| parent)
    }

    pub fn is_on_group(&self, front: &Cached<Service>) -> bool {
        group_of(front.meta()) == Some(&self.group)
    }

    /// The Service's entry, once the group's config has it as the spec asks.
    pub fn entry(&self, view: &View) -> Result<Arc<Entry>, Problem> {
        let group = &self.group;
        // The ConfigMap comes with the group's first replica.
        let stored = route::entry(view, group, &self.service.egress_key()).ok_or_else(|| unavailable(view, group))?;
        if let Some(entry) = stored.filter(|entry| self.is_described_by(view.settings, entry)) {
            return Ok(entry);
        }
        let (key, wanted) = (self.service.egress_key(), self.wanted_size(view.settings));
        let limit = view.aspect(Kind::CONFIG_MAP, &view.local_name(&config_name(group)), move |map| {
            let map = map.body::<ConfigMap>()?;
            let held = map.egress().and_then(|config| config.0.get(&key)).map(|entry| entry.size(&key));
            room::resize(map.egress_size(), held.unwrap_or_default(), wanted).err()
        });
        Err(match limit.flatten() {
            Some(limit) => problem!(
                GroupFull,
                "ProxyGroup {group} is full: {limit}, which leaves no room for this Service; use another ProxyGroup"
            ),
            None => crate::group::capacity::problem(view, group, &config_name(group), self.service.egress_key())
                .unwrap_or_else(|| problem!(Progressing, "adding the Service to the config of ProxyGroup {group}")),
        })
    }

    pub fn entry_with(&self, settings: &Settings, ports: BTreeSet<PortMap>) -> Entry {
        Entry::new(self.health_check_endpoint(settings), self.target.clone(), ports)
    }

    /// What its entry takes up, whichever match ports it gets: none has more digits than this one.
    pub fn wanted_size(&self, settings: &Settings) -> Size {
        let ports = self.service.spec.ports.iter();
        let maps =
            ports.map(|port| PortMap { protocol: port.protocol, match_port: *RANGE.end(), target_port: port.port });
        self.entry_with(settings, maps.collect()).size(&self.service.egress_key())
    }

    fn is_described_by(&self, settings: &Settings, entry: &Entry) -> bool {
        let (ports, match_ports) = (&self.service.spec.ports, entry.by_target());
        entry.tailnet_target == self.target
            && entry.health_check_endpoint == self.health_check_endpoint(settings)
            && entry.ports.len() == ports.len()
            && ports.iter().all(|port| match_ports.contains_key(&(port.protocol, port.port)))
    }

    /// Whether the front follows the entry, and the user's Service leads to the front.
    pub fn is_connected(&self, view: &View, entry: &Entry) -> bool {
        self.front.as_ref().is_some_and(|front| self.is_on_group(front) && route::leads_to(front, entry))
            && external_name::leads_to(view, &self.service, &self.front_name)
    }

    fn health_check_endpoint(&self, settings: &Settings) -> String {
        health_url(settings, &self.front_name, health_port(&self.service.spec.ports))
    }
}

fn health_url(settings: &Settings, front: &str, port: i32) -> String {
    format!("http://{front}.{}.svc.{}:{port}/healthz", settings.namespace, settings.cluster_domain)
}

/// Where a front answers health checks, if it does.
pub fn health_check(settings: &Settings, front: &Cached<Service>) -> Option<String> {
    let port = front.spec.ports.iter().find(|port| port.name == Service::HEALTH_PORT_NAME)?;
    Some(health_url(settings, front.name(), port.port))
}

fn denials(view: &View, service: &Object) -> Vec<Finding> {
    let mut findings = findings(view, service);
    findings.retain(Finding::is_denial);
    findings
}

/// The official operator leaves a front behind on every group that a Service has been on.
fn front(view: &View, service: &Object, group: &str) -> Option<Cached<Service>> {
    let children = view.members_of_kind::<Service>(&Index::Children(service.subject()));
    let fronts = children.filter(|child| group_of(child.meta()).is_some());
    fronts.min_by_key(|front| (group_of(front.meta()) != Some(group), front.meta().creation_timestamp))
}

/// A name shaped like a generated one. Services of one name in many namespaces can meet on a suffix, and then go on.
fn free_name(view: &View, service: &Object) -> String {
    let stem = generated_names::long_prefix(&service.meta.name);
    let mut names =
        (0u32..).map(|attempt| generated_names::with_suffix(&stem, &format!("egress {attempt} {}", service.meta.uid)));
    let owner = service.subject();
    let is_free =
        |name: &String| view.object(Kind::SERVICE, &view.local_name(name)).is_none_or(|o| o.owner() == Some(&owner));
    names.find(is_free).unwrap_or_default()
}
