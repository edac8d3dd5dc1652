//! What a group serves, forwards and advertises, worked out from all its names at once.

use std::collections::BTreeSet;
use std::net::IpAddr;

use tailkeeper_api::{ProxyGroup, ProxyGroupType, Service};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Object};
use tailkeeper_tailscale::proxy::ingress::{self, FORWARD_FILE, Forward, Installed, SERVE_FILE, Sites};
use tailkeeper_tailscale::proxy::serve::{Added, Changed, Site};
use tailkeeper_tailscale::proxy::{Config, config_secret_name, to_json};

use super::backends::has_ready_backend;
use super::certificate::Certificate;
use super::claim::ClaimResult;
use super::fit::Entries;
use super::registry::{self, NameOwner};
use super::{Exposure, release, site};
use crate::apply::{Plan, Step};
use crate::base::{Listener, ServiceName, warning};
use crate::cache::{ConfigMap, Index, ObjectExt, Pod, Secret, View};
use crate::group::capacity::Refused;
use crate::group::health::tailnet_domain;
use crate::group::{replica_names, rewrite_interval, shared_config_name};
use crate::policy::tenancy;
use crate::records::registration::Registration;
use crate::records::{NameEntry, devices};

#[derive(Clone, Default, PartialEq)]
pub struct GroupConfig {
    entries: Entries,
    refused: Refused,
    /// By ordinal. Each list keeps its stored order, so that an equal set is no change.
    advertised: Vec<Vec<String>>,
    /// The name that a kube-apiserver group gets a certificate for.
    pub api_server_name: Option<String>,
    /// The files of the ConfigMap that differ from the stored ones.
    changed: BTreeSet<&'static str>,
}

/// Which replicas advertise a name.
enum Advertisers {
    None,
    /// Those that do now.
    Same,
    /// Those that do now, and those that have installed this rule.
    Confirming(Forward),
    All,
}

impl GroupConfig {
    /// What the group's config should say now. `plan` gets what paces its writes.
    pub fn of(view: &View, group: &Cached<ProxyGroup>, plan: &mut Plan) -> Self {
        if group.spec.type_ == ProxyGroupType::Egress {
            return Self::default();
        }
        let stored = Self::stored(view, group);
        let wanted = view.batched(|| stored.updated(view, group));
        if wanted != stored {
            let members = view.batched(|| view.members(&Index::GroupMembers(group.name().into())));
            plan.min_interval = Some(rewrite_interval(members.len()));
        }
        let dropped = stored.names().filter(|name| !wanted.has(name)).filter_map(|name| ServiceName::parse(name));
        plan.add(view.batched(|| Vec::from_iter(dropped.filter_map(|name| left_behind(view, group, &name)))));
        wanted
    }

    /// For a group that is held: the edit that closes what its members no longer have open, and opens nothing.
    pub fn close(view: &View, group: &Cached<ProxyGroup>) -> Option<Step> {
        if group.spec.type_ != ProxyGroupType::Ingress {
            return None;
        }
        let live = view.object(Kind::CONFIG_MAP, &view.local_name(&shared_config_name(group)?))?;
        let stored = Self::stored(view, group);
        let closed = stored.entries.closed_to(&view.batched(|| stored.updated(view, group)).entries);
        if closed == stored.entries {
            return None;
        }
        let files = [(SERVE_FILE, to_json(&closed.sites)), (FORWARD_FILE, to_json(&closed.forwards))];
        let patch = ChildMeta::default().child(Kind::CONFIG_MAP, "").files(files).body;
        Some(Step::edit(live, patch))
    }

    /// The host and the stored site of a member's name.
    pub fn site_of(view: &View, member: &Object) -> Option<(String, Site)> {
        let NameEntry { name, group, .. } = registry::name_record(view, member).current?;
        let config = view.local::<ConfigMap>(&shared_config_name(&view.spec(&group)?)?)?;
        let site = config.sites().services.get(&name.to_string())?;
        Some((name.under(site.domain()?), site.clone()))
    }

    /// What a member's routes get now, and would not under tailkeeper.
    pub fn would_stop(view: &View, member: &Object) -> Option<Vec<String>> {
        let exposer = member.exposer().filter(|exposer| exposer.has_routes)?;
        let (host, open) = Self::site_of(view, member)?;
        let (name, domain) = host.split_once('.')?;
        let listeners = (exposer.listeners_while_held)(view, member, &ServiceName::new(name), domain)?;
        Some(site::diversions(member, &open, &site::build(view, &host, &listeners)))
    }

    /// Whether the stored config of the entry's group has its name.
    pub fn serves(view: &View, entry: &NameEntry) -> bool {
        view.spec(&entry.group).is_some_and(|group| Self::stored(view, &group).has(&entry.name.to_string()))
    }

    /// The ports that the stored config of the exposure's name does not have open as asked.
    pub fn closed_ports(view: &View, exposure: &Exposure) -> Option<Vec<u16>> {
        let wanted = site::build(view, &exposure.domain(), &exposure.listeners);
        let (name, config) = (exposure.entry.name.to_string(), shared_config_name(&exposure.group)?);
        view.aspect(Kind::CONFIG_MAP, &view.local_name(&config), move |config| {
            Some(wanted.ports_closed_in(config.body::<ConfigMap>()?.sites().services.get(&name)?))
        })?
    }

    pub fn advertised_by(&self, ordinal: u32) -> Vec<String> {
        self.advertised.get(ordinal as usize).cloned().unwrap_or_default()
    }

    /// Adds what has to change to the group's ConfigMap.
    pub fn fill(&self, config_map: Child) -> Child {
        let content =
            |file| if file == SERVE_FILE { to_json(&self.entries.sites) } else { to_json(&self.entries.forwards) };
        let config_map = config_map.with(self.refused.patch());
        if self.changed.is_empty() {
            return config_map;
        }
        config_map.files(self.changed.iter().map(|file| (*file, content(*file))))
    }

    /// The edits that bring the config which a group already has in line, and touch nothing else.
    pub fn edits(&self, view: &View, group: &Cached<ProxyGroup>) -> Vec<Step> {
        let owned = |kind, name: &str| {
            view.object(kind, &view.local_name(name)).filter(|live| live.owner() == Some(&group.object.subject()))
        };
        let blank = |kind| ChildMeta::default().child(kind, "");
        let config_map = shared_config_name(group).and_then(|name| owned(Kind::CONFIG_MAP, &name));
        let config_map = config_map.filter(|live| !self.changed.is_empty() || Refused::of(live) != self.refused);
        let mut edits =
            Vec::from_iter(config_map.map(|live| Step::edit(live, self.fill(blank(Kind::CONFIG_MAP)).body)));
        for (replica, services) in replica_names(group).zip(&self.advertised) {
            let Some(secret) = owned(Kind::SECRET, &config_secret_name(&replica)).and_then(Cached::<Secret>::of) else {
                continue;
            };
            let rewritten = |file| {
                Some((file, ingress::readvertised(secret.data.get(file)?, services, self.api_server_name.as_deref())?))
            };
            let files: Vec<_> =
                secret.data.keys().filter(|file| file.ends_with(".hujson")).filter_map(rewritten).collect();
            if !files.is_empty() {
                edits.push(Step::edit(&secret.object, blank(Kind::SECRET).files(files).body));
            }
        }
        edits
    }

    fn stored(view: &View, group: &Cached<ProxyGroup>) -> Self {
        let mut stored = Self::default();
        if let Some(config) = shared_config_name(group).and_then(|name| view.local::<ConfigMap>(&name)) {
            let (sites, forwards) =
                (ingress::read(&config.binary_data, SERVE_FILE), ingress::read(&config.binary_data, FORWARD_FILE));
            let corrupt = [sites.is_none().then_some(SERVE_FILE), forwards.is_none().then_some(FORWARD_FILE)];
            stored.refused = Refused::of(&config.object);
            stored.changed.extend(corrupt.into_iter().flatten());
            (stored.entries.sites, stored.entries.forwards) = (sites.unwrap_or_default(), forwards.unwrap_or_default());
        }
        for replica in replica_names(group) {
            let secret = view.local::<Secret>(&config_secret_name(&replica));
            let data = secret.as_ref().map(|secret| &secret.data);
            let services = data.and_then(|data| Config::stored_field(data, "/AdvertiseServices"));
            stored.advertised.push(services.unwrap_or_default());
            if stored.api_server_name.is_none() && group.spec.type_ == ProxyGroupType::KubeApiServer {
                stored.api_server_name =
                    data.and_then(|data| Config::stored_field(data, "/APIServerProxy/ServiceName"));
            }
        }
        stored
    }

    fn updated(&self, view: &View, group: &Cached<ProxyGroup>) -> Self {
        let members = view.members(&Index::GroupMembers(group.name().into())).iter().chain([&group.object]);
        let names: BTreeSet<ServiceName> = (self.names().filter_map(|name| ServiceName::parse(name)))
            .chain(members.filter_map(|member| member.requested_name(view)))
            .collect();

        let (mut next, mut advertisers) = (Self { changed: self.changed.clone(), ..Self::default() }, Vec::new());
        let tailnet = devices::tailnet_of(&group.object);
        let owners = names.iter().filter_map(|name| registry::owner(view, name, &tailnet));
        let owners = Vec::from_iter(owners.filter(|owner| owner.entry.group == group.name()));
        let (mut holders, applied) = (Vec::new(), std::cell::LazyCell::new(|| applied(view, group)));
        for owner in &owners {
            let name = owner.entry.name.to_string();
            holders.push((name.clone(), owner.holder.clone()));
            let result = ClaimResult::of(view, &owner.entry);
            let (exposure, addresses) = match (&owner.exposure, result.as_ref().map(|result| &result.verdict)) {
                (_, Some(Err(_))) => continue,
                _ if is_revoked(view, owner) => continue,
                (Some(exposure), Some(Ok(addresses))) => (exposure, addresses.clone()),
                // Until the tailnet has answered after a restart, being in the config is proof of the claim.
                (Some(exposure), None) if self.has(&name) => {
                    (exposure, self.entries.forwards.get(&name).map(Forward::service_ips).unwrap_or_default())
                }
                _ => {
                    advertisers.push((name, next.keep(view, group, owner, self)));
                    continue;
                }
            };
            let who = match &exposure.listeners[..] {
                [Listener::AllPorts(service)] => next.forward(view, &name, service, &addresses),
                _ => next.serve(view, &name, exposure).unwrap_or_else(|| next.keep(view, group, owner, self)),
            };
            let stored = self.entries.sites.services.get(&name);
            if let Some(site) = next.entries.sites.services.get_mut(&name).filter(|site| Some(&**site) != stored) {
                let earlier = applied.iter().filter_map(|sites| sites.services.get(&name)).chain(stored);
                earlier.for_each(|earlier| site.hold_back_changed_ports(earlier));
            }
            advertisers.push((name, who));
        }

        next.refused = next.entries.fit(&self.entries, &holders);
        advertisers.retain(|(name, who)| matches!(who, Advertisers::Same) || next.has(name));
        let replicas = replica_names(group).zip(&self.advertised);
        next.advertised = replicas.map(|(replica, stored)| advertised(view, &replica, stored, &advertisers)).collect();
        next.changed.extend((next.entries.sites != self.entries.sites).then_some(SERVE_FILE));
        next.changed.extend((next.entries.forwards != self.entries.forwards).then_some(FORWARD_FILE));
        next
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.entries.sites.services.keys().chain(self.entries.forwards.keys()).chain(&self.api_server_name)
    }

    fn has(&self, name: &str) -> bool {
        self.entries.sites.services.contains_key(name)
            || self.entries.forwards.contains_key(name)
            || self.api_server_name.as_deref() == Some(name)
    }

    /// Takes a name's entry from `stored`, less what its holder no longer has open.
    fn keep(&mut self, view: &View, group: &Cached<ProxyGroup>, owner: &NameOwner, stored: &Self) -> Advertisers {
        let (held, name) = (&owner.entry.name, owner.entry.name.to_string());
        if stored.api_server_name.as_ref() == Some(&name) {
            self.api_server_name = Some(name.clone());
        }
        let Some(exposer) = owner.holder.exposer() else { return Advertisers::Same };
        // Until a replica has logged in again, only the config knows the tailnet's domain.
        let open = stored.entries.sites.services.get(&name);
        let domain = open.and_then(Site::domain).map(str::to_owned).or_else(|| tailnet_domain(view, group));
        let domain = domain.unwrap_or_default();
        let listeners = (exposer.listeners_while_held)(view, &owner.holder, held, &domain);

        if let Some(open) = open {
            let wanted = listeners.as_ref().map(|listeners| site::build(view, &held.under(&domain), listeners));
            let site = match wanted {
                Some(wanted) if exposer.has_routes => wanted.within_ports(open),
                Some(wanted) => open.closed_to(&wanted, Changed::Fails, Added::Fails),
                None => open.clone(),
            };
            self.entries.sites.services.insert(name.clone(), site);
        }
        if let Some(forward) = stored.entries.forwards.get(&name) {
            let mut forward = forward.clone();
            if let Some([Listener::AllPorts(service)]) = listeners.as_deref() {
                forward.keep_only(&cluster_ips(service));
            }
            if forward == Forward::default() {
                return Advertisers::None;
            }
            self.entries.forwards.insert(name, forward);
        }
        Advertisers::Same
    }

    fn forward(&mut self, view: &View, name: &str, service: &Service, addresses: &[IpAddr]) -> Advertisers {
        let forward = Forward::new(addresses, &cluster_ips(service));
        if forward == Forward::default() {
            return Advertisers::None;
        }
        self.entries.forwards.insert(name.into(), forward.clone());
        if has_ready_backend(view, &service.metadata.namespace, &service.metadata.name) {
            Advertisers::Confirming(forward)
        } else {
            Advertisers::None
        }
    }

    /// `None` while the group has nowhere to store the certificate.
    fn serve(&mut self, view: &View, name: &str, exposure: &Exposure) -> Option<Advertisers> {
        let certificate = Certificate::of(view, exposure);
        if certificate == Certificate::Unprepared && exposure.needs_certificate() {
            return None;
        }
        match &exposure.listeners[..] {
            [Listener::ApiServer] => self.api_server_name = Some(name.into()),
            listeners => {
                drop(self.entries.sites.services.insert(name.into(), site::build(view, &exposure.domain(), listeners)))
            }
        }
        let has_open_port =
            exposure.listeners.iter().any(|it| certificate == Certificate::Issued || !it.needs_certificate());
        Some(if has_open_port { Advertisers::All } else { Advertisers::None })
    }
}

fn cluster_ips(service: &Service) -> Vec<IpAddr> {
    service.spec.cluster_ips.iter().filter_map(|ip| ip.parse().ok()).collect()
}

/// The serve configs that the running replicas have. One that starts begins with none.
fn applied(view: &View, group: &Cached<ProxyGroup>) -> Vec<Sites> {
    let running = replica_names(group).filter(|replica| view.local::<Pod>(replica).is_some_and(|pod| !pod.is_down()));
    let states = Vec::from_iter(running.filter_map(|replica| view.local::<Secret>(&replica)));
    states.iter().filter_map(|state| Sites::applied(&state.data)).collect()
}

/// Until a name is registered, the config may be the only proof that its holder has it.
fn is_revoked(view: &View, NameOwner { holder, entry, .. }: &NameOwner) -> bool {
    tenancy::revocation(view, holder).is_some() && Registration::of(view, &entry.name, &entry.tailnet).is_some()
}

/// Tells of a name that leaves the config with no object to release it. Releasing it here would lose its addresses and
/// certificate for good, and a restore from backup may bring the config before the object.
fn left_behind(view: &View, group: &Cached<ProxyGroup>, name: &ServiceName) -> Option<Step> {
    let tailnet = devices::tailnet_of(&group.object);
    let is_accounted_for = release::was_released(view, name, &tailnet)
        || !view.members(&Index::Holders(name.clone())).is_empty()
        || !view.members(&Index::Registrations(name.clone())).is_empty()
        || registry::holder(view, name, &tailnet).is_some();
    let message = format_args!(
        "no object asks for Tailscale Service {name}, so it is no longer served. It stays on its tailnet, and any \
         certificate in its Secret; `tailkeeper orphans --delete` removes both"
    );
    let event = (!is_accounted_for).then(|| warning("TailscaleServiceLeftBehind", message))?;
    Some(Step::Warn(group.object.clone(), event))
}

fn advertised(view: &View, replica: &str, stored: &[String], advertisers: &[(String, Advertisers)]) -> Vec<String> {
    let before: BTreeSet<&String> = stored.iter().collect();
    let installed = std::cell::LazyCell::new(|| {
        let pod_ips: Vec<IpAddr> = view.local::<Pod>(replica).map(|pod| pod.ips().collect()).unwrap_or_default();
        view.local::<Secret>(replica).map(|state| Installed::by(&state.data, &pod_ips)).unwrap_or_default()
    });
    let wanted = advertisers.iter().filter(|(name, who)| match who {
        Advertisers::None => false,
        Advertisers::Same => before.contains(name),
        Advertisers::Confirming(forward) => before.contains(name) || installed.get(name) == Some(forward),
        Advertisers::All => true,
    });
    let mut wanted: BTreeSet<&String> = wanted.map(|(name, _)| name).collect();
    let kept: Vec<&String> = stored.iter().filter(|name| wanted.remove(name)).collect();
    kept.into_iter().chain(wanted).cloned().collect()
}
