//! A user's Service that asks for egress on a group, and whether it may have it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tailkeeper_api::{Protocol, Service, ServiceMode};
use tailkeeper_engine::{Cached, Kind, Name, Object};
use tailkeeper_rules::{Claim, Finding};
use tailkeeper_tailscale::proxy::egress::{Entry, PortMap, Size, Target};

use super::capacity::{self, Limit};
use super::ports::{RANGE, health_port};
use super::route::{self, StoredEntry};
use super::{config_name, external_name, group_of};
use crate::base::{Problem, Settings, generated_names, problem};
use crate::cache::{ConfigMap, Index, ObjectExt, View};
use crate::group::capacity as shares;
use crate::group::health::unavailable;
use crate::policy::{admit, findings};

/// A user's egress Service, as a member of its group.
pub struct Member {
    pub service: Cached<Service>,
    pub group: String,
    pub target: Target,
    /// Its front, which is still on another group while the Service moves.
    pub front: Option<Cached<Service>>,
    /// The name that its front has, or will get.
    pub front_name: String,
}

impl Member {
    /// `None` unless the Service asks for egress on a group.
    pub fn of(view: &View, service: &Cached<Service>) -> Option<Self> {
        let ServiceMode::GroupEgress { group, target } = service.mode(view.settings.default_load_balancer) else {
            return None;
        };
        let front = find_front(view, &service.object, group);
        let front_name = match &front {
            Some(front) => front.name().into(),
            None => free_front_name(view, &service.object),
        };
        Some(Self { service: service.clone(), group: group.into(), target: target.into(), front, front_name })
    }

    /// Its front, unless that is still on another group.
    pub fn front_on_group(&self) -> Option<&Cached<Service>> {
        self.front.as_ref().filter(|front| self.is_on_group(front))
    }

    fn is_on_group(&self, front: &Cached<Service>) -> bool {
        group_of(front.meta()) == Some(&self.group)
    }

    /// Fails if the Service must get nothing new.
    pub fn admit(&self, view: &View) -> Result<(), Problem> {
        admit(view, &self.service.object)?;

        if !self.owns_key(view) {
            return Err(problem!(
                Invalid,
                "metadata.name: another Service has the entry {:?} in this ProxyGroup's config; choose another name or \
                 ProxyGroup",
                self.service.egress_key()
            ));
        }

        let uses_iptables = view.settings.firewall_mode.as_deref() == Some("iptables");
        let sctp_port = self.service.spec.ports.iter().position(|port| port.protocol == Protocol::Sctp);
        if !uses_iptables && let Some(i) = sctp_port {
            return Err(problem!(
                Invalid,
                "spec.ports[{i}].protocol: SCTP would crash every replica that uses nftables; use TCP or UDP, or run the \
                 operator with PROXY_FIREWALL_MODE=iptables"
            ));
        }
        Ok(())
    }

    /// Whether the entry's key is this Service's. Keys are `<namespace>-<name>`, so `a-b/c` and `a/b-c` conflict.
    fn owns_key(&self, view: &View) -> bool {
        // The Service that the entry serves keeps it, even while it is being deleted.
        if let Some(served) = self.served_under_key(view) {
            return served == self.service.object.name();
        }

        let claim = Claim::EgressKey { group: self.group.clone(), key: self.service.egress_key() };
        let claimants = view.members(&Index::Claim(claim));
        if claimants.len() == 1 {
            return true;
        }
        match self.winner_among(view, claimants) {
            Some(winner) => winner.meta.uid == self.service.meta().uid,
            None => true,
        }
    }

    /// The Service whose front the stored entry leads to, if that Service still exists.
    fn served_under_key(&self, view: &View) -> Option<Name> {
        let entry = StoredEntry::read(view, &self.group, &self.service.egress_key()).found()?;
        let front = view.local::<Service>(entry.front()).filter(|front| self.is_on_group(front))?;
        let parent = front.object.parent(Kind::SERVICE)?;
        // An empty aspect, so that only the Service's creation or deletion wakes the pass.
        view.aspect(Kind::SERVICE, parent, |_| ())?;
        Some(parent.clone())
    }

    /// Who gets a contested key: the oldest that has a front on the group, or else the oldest that no rule denies.
    fn winner_among<'a>(&self, view: &View, claimants: &'a [Arc<Object>]) -> Option<&'a Arc<Object>> {
        let mut with_front = Vec::new();
        let mut without_front = Vec::new();
        for service in claimants.iter().filter(|service| !service.meta.is_deleting()) {
            let front = find_front(view, service, &self.group);
            if front.is_some_and(|front| self.is_on_group(&front)) {
                with_front.push(service);
            } else if !findings(view, service).iter().any(Finding::is_denial) {
                without_front.push(service);
            }
        }
        let candidates = if with_front.is_empty() { without_front } else { with_front };
        candidates.into_iter().min_by_key(|service| service.meta.creation_timestamp)
    }

    /// The Service's entry, once the group's config has it as the spec asks.
    pub fn entry(&self, view: &View) -> Result<Arc<Entry>, Problem> {
        match StoredEntry::read(view, &self.group, &self.service.egress_key()) {
            StoredEntry::Found(entry) if self.is_up_to_date(view.settings, &entry) => Ok(entry),
            StoredEntry::Found(_) | StoredEntry::Absent => Err(self.why_entry_is_pending(view)),
            // The ConfigMap comes with the group's first replica.
            StoredEntry::NoConfigMap => Err(unavailable(view, &self.group)),
        }
    }

    fn why_entry_is_pending(&self, view: &View) -> Problem {
        let group = &self.group;
        if let Some(limit) = self.exceeded_limit(view) {
            return problem!(
                GroupFull,
                "ProxyGroup {group} is full: {limit}, which leaves no room for this Service; use another ProxyGroup"
            );
        }
        if let Some(over_share) = shares::problem(view, group, &config_name(group), self.service.egress_key()) {
            return over_share;
        }
        problem!(Progressing, "adding the Service to the config of ProxyGroup {group}")
    }

    /// The limit that the group's config would exceed with the entry that the spec asks for.
    fn exceeded_limit(&self, view: &View) -> Option<Limit> {
        let key = self.service.egress_key();
        let wanted = self.wanted_size(view.settings);
        let name = view.local_name(&config_name(&self.group));
        let limit = view.aspect(Kind::CONFIG_MAP, &name, move |config_map| {
            let config_map = config_map.body::<ConfigMap>()?;
            let held = config_map.egress().map(|config| capacity::held_by(config, &key)).unwrap_or_default();
            capacity::resize(config_map.egress_size(), held, wanted).err()
        });
        limit.flatten()
    }

    /// The entry that the spec asks for, with these match ports.
    pub fn entry_with(&self, settings: &Settings, ports: BTreeSet<PortMap>) -> Entry {
        Entry::new(self.health_check_endpoint(settings), self.target.clone(), ports)
    }

    /// The most that its entry can take up, whichever match ports it gets.
    pub fn wanted_size(&self, settings: &Settings) -> Size {
        let longest_match_port = *RANGE.end();
        let mut ports = BTreeSet::new();
        for port in &self.service.spec.ports {
            ports.insert(PortMap { protocol: port.protocol, match_port: longest_match_port, target_port: port.port });
        }
        self.entry_with(settings, ports).size(&self.service.egress_key())
    }

    /// Whether the entry has the target and the ports that the spec asks for.
    fn is_up_to_date(&self, settings: &Settings, entry: &Entry) -> bool {
        let ports = &self.service.spec.ports;
        let match_ports = entry.by_target();
        entry.tailnet_target == self.target
            && entry.health_check_endpoint == self.health_check_endpoint(settings)
            && entry.ports.len() == ports.len()
            && ports.iter().all(|port| match_ports.contains_key(&(port.protocol, port.port)))
    }

    /// Whether the front matches the entry, and the user's Service leads to the front.
    pub fn is_connected(&self, view: &View, entry: &Entry) -> bool {
        let Some(front) = self.front_on_group() else { return false };
        route::front_matches(front, entry) && external_name::leads_to(view, &self.service, &self.front_name)
    }

    fn health_check_endpoint(&self, settings: &Settings) -> String {
        healthz_url(settings, &self.front_name, health_port(&self.service.spec.ports))
    }
}

/// Where a front answers health checks, if it does.
pub fn health_check_url(settings: &Settings, front: &Cached<Service>) -> Option<String> {
    let port = front.spec.ports.iter().find(|port| port.name == Service::HEALTH_PORT_NAME)?;
    Some(healthz_url(settings, front.name(), port.port))
}

fn healthz_url(settings: &Settings, front: &str, port: i32) -> String {
    format!("http://{front}.{}.svc.{}:{port}/healthz", settings.namespace, settings.cluster_domain)
}

/// The Service's oldest front on this group, or else its oldest on any.
///
/// The official operator leaves a front behind on every group that a Service has been on.
fn find_front(view: &View, service: &Object, group: &str) -> Option<Cached<Service>> {
    let children = view.members_of_kind::<Service>(&Index::Children(service.subject()));
    let fronts = children.filter(|child| group_of(child.meta()).is_some());
    fronts.min_by_key(|front| {
        let is_on_other_group = group_of(front.meta()) != Some(group);
        (is_on_other_group, front.meta().creation_timestamp)
    })
}

/// A name for a new front, shaped like a generated one.
///
/// Services of one name in many namespaces can get the same suffix. The later one then tries the next.
fn free_front_name(view: &View, service: &Object) -> String {
    let prefix = generated_names::long_prefix(&service.meta.name);
    let owner = service.subject();
    let mut attempt = 0_u32;
    loop {
        let name = generated_names::with_suffix(&prefix, &format!("egress {attempt} {}", service.meta.uid));
        let existing = view.object(Kind::SERVICE, &view.local_name(&name));
        if existing.is_none_or(|existing| existing.owner() == Some(&owner)) {
            return name;
        }
        attempt += 1;
    }
}
