//! What a group serves, forwards and advertises, worked out from all its names at once.

mod advertising;
mod builder;
mod fit;
mod route_room;
mod route_verdicts;
mod routes;
mod usage;

use std::collections::BTreeSet;
use std::sync::Arc;

use tailkeeper_api::{ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Object};
use tailkeeper_tailscale::proxy::ingress::{self, FORWARD_FILE, SERVE_FILE, Sites};
use tailkeeper_tailscale::proxy::serve::Site;
use tailkeeper_tailscale::proxy::{config_secret_name, to_json};

pub use self::route_verdicts::{RouteKey, RouteVerdict};
use self::routes::{RouteOutcome, SharedSite};
use self::usage::Usage;
use super::entries::Entries;
use super::stored_config::StoredConfig;
use super::{Exposure, registry, release, site};
use crate::apply::{Plan, Step};
use crate::base::{Listener, ServiceName, warning};
use crate::cache::{ConfigMap, Index, ObjectExt, Secret, View};
use crate::group::capacity::{Refused, RouteRoom};
use crate::group::{replica_names, rewrite_interval, shared_config_name};
use crate::records::{NameEntry, devices};

/// A group's config as it should be.
#[derive(Clone, Default, PartialEq)]
pub struct GroupConfig {
    entries: Entries,
    refused: Refused,
    routes: RouteOutcome,
    /// By ordinal. Each list keeps its stored order, so that an equal set is no change.
    advertised: Vec<Vec<String>>,
    /// The name that a kube-apiserver group gets a certificate for.
    pub api_server_name: Option<String>,
    /// The files of the ConfigMap that differ from the stored ones.
    changed_files: BTreeSet<&'static str>,
}

impl GroupConfig {
    /// What the group's config should say now. `plan` gets the rate limit for its writes, and any Events.
    pub fn of(view: &View, group: &Cached<ProxyGroup>, plan: &mut Plan) -> Self {
        if group.spec.type_ == ProxyGroupType::Egress {
            return Self::default();
        }
        let stored = StoredConfig::read(view, group);
        let route_room = stored_route_room(view, group);
        let wanted = view.batched(|| builder::build(view, group, &stored, &route_room));

        if wanted.differs_from(&stored) {
            let members = view.batched(|| view.members(&Index::GroupMembers(group.name().into())));
            plan.min_interval = Some(rewrite_interval(members.len()));
        }
        plan.add(view.batched(|| wanted.orphan_warnings(view, group, &stored)));
        plan.add(view.batched(|| route_verdicts::record(view, group.name(), &wanted.routes.verdicts)));
        wanted
    }

    /// For a group that is on hold: the edit that closes what its members no longer have open, and opens nothing.
    pub fn close(view: &View, group: &Cached<ProxyGroup>) -> Option<Step> {
        if group.spec.type_ != ProxyGroupType::Ingress {
            return None;
        }
        let config_map = view.object(Kind::CONFIG_MAP, &view.local_name(&shared_config_name(group)?))?;
        let stored = StoredConfig::read(view, group);
        let route_room = stored_route_room(view, group);
        let wanted = view.batched(|| builder::build(view, group, &stored, &route_room));

        let closed = stored.entries.closed_to(&wanted.entries);
        if closed == stored.entries {
            return None;
        }
        let files = [(SERVE_FILE, to_json(&closed.sites)), (FORWARD_FILE, to_json(&closed.forwards))];
        Some(Step::edit(config_map, empty_patch(Kind::CONFIG_MAP).files(files).body))
    }

    /// The host and the stored site of a member's name.
    pub fn site_of(view: &View, member: &Object) -> Option<(String, Site)> {
        let NameEntry { name, group, .. } = registry::name_record(view, member).current?;
        let group = view.spec::<ProxyGroup>(&group)?;
        let config_map = view.local::<ConfigMap>(&shared_config_name(&group)?)?;
        let site = config_map.sites().services.get(&name.to_string())?;
        Some((name.under(site.domain()?), site.clone()))
    }

    /// For `tailkeeper plan`: the requests that a member's routes get now, and would not under tailkeeper.
    pub fn diverted_requests(view: &View, member: &Object) -> Option<Vec<String>> {
        let exposer = member.exposer().filter(|exposer| exposer.has_routes)?;
        let (host, open) = Self::site_of(view, member)?;
        let (name, domain) = host.split_once('.')?;
        let listeners = (exposer.listeners_while_on_hold)(view, member, &ServiceName::new(name), domain)?;
        let mut sites = Sites::default();
        sites.services.insert(name.into(), site::build(view, &host, &listeners));
        if let Some(routes) = listeners.first().and_then(Listener::attached_routes) {
            let shared = SharedSite { name: name.into(), host: host.clone(), holder: member, routes: routes.clone() };
            routes::add(view, &mut sites, &[shared], Usage::default(), &RouteRoom::default());
        }
        Some(site::diversions(member, &open, sites.services.get(name)?))
    }

    /// The ports that the stored config of the exposure's name does not have open as asked.
    pub fn closed_ports(view: &View, exposure: &Exposure) -> Option<Vec<u16>> {
        let wanted = site::build(view, &exposure.domain(), &exposure.listeners);
        let name = exposure.entry.name.to_string();
        let config_map = view.local_name(&shared_config_name(&exposure.group)?);
        let closed_ports = view.aspect(Kind::CONFIG_MAP, &config_map, move |config_map| {
            let config_map = config_map.body::<ConfigMap>()?;
            let stored = config_map.sites().services.get(&name)?;
            Some(wanted.ports_closed_in(stored))
        });
        closed_ports.flatten()
    }

    /// The names that the replica with this ordinal is to advertise.
    pub fn advertised_by(&self, ordinal: u32) -> Vec<String> {
        self.advertised.get(ordinal as usize).cloned().unwrap_or_default()
    }

    /// Adds what has to change to the group's ConfigMap.
    pub fn fill(&self, config_map: Child) -> Child {
        let config_map = config_map.with(self.refused.patch()).with(self.routes.held.patch());
        if self.changed_files.is_empty() {
            return config_map;
        }
        config_map.files(self.changed_files.iter().map(|file| (*file, self.content_of(file))))
    }

    /// The edits that bring the config which a group already has in line, and touch nothing else.
    pub fn edits(&self, view: &View, group: &Cached<ProxyGroup>) -> Vec<Step> {
        let mut edits = Vec::new();
        if let Some(edit) = self.config_map_edit(view, group) {
            edits.push(edit);
        }
        for (replica, advertised) in replica_names(group).zip(&self.advertised) {
            if let Some(edit) = self.config_secret_edit(view, group, &replica, advertised) {
                edits.push(edit);
            }
        }
        edits
    }

    fn config_map_edit(&self, view: &View, group: &Cached<ProxyGroup>) -> Option<Step> {
        let config_map = child_of(view, group, Kind::CONFIG_MAP, &shared_config_name(group)?)?;
        let are_records_current =
            Refused::of(config_map) == self.refused && RouteRoom::of(config_map) == self.routes.held;
        if self.changed_files.is_empty() && are_records_current {
            return None;
        }
        Some(Step::edit(config_map, self.fill(empty_patch(Kind::CONFIG_MAP)).body))
    }

    /// The edit that has a replica advertise these names, in each of its config files.
    fn config_secret_edit(
        &self,
        view: &View,
        group: &Cached<ProxyGroup>,
        replica: &str,
        advertised: &[String],
    ) -> Option<Step> {
        let secret = Cached::<Secret>::of(child_of(view, group, Kind::SECRET, &config_secret_name(replica))?)?;
        let mut files = Vec::new();
        for file in secret.data.keys().filter(|file| file.ends_with(".hujson")) {
            if let Some(stored) = secret.data.get(file)
                && let Some(rewritten) = ingress::readvertised(stored, advertised, self.api_server_name.as_deref())
            {
                files.push((file, rewritten));
            }
        }
        if files.is_empty() {
            return None;
        }
        Some(Step::edit(&secret.object, empty_patch(Kind::SECRET).files(files).body))
    }

    fn content_of(&self, file: &str) -> Vec<u8> {
        if file == SERVE_FILE { to_json(&self.entries.sites) } else { to_json(&self.entries.forwards) }
    }

    fn has(&self, name: &str) -> bool {
        self.entries.has(name) || self.api_server_name.as_deref() == Some(name)
    }

    fn differs_from(&self, stored: &StoredConfig) -> bool {
        self.entries != stored.entries
            || self.refused != stored.refused
            || self.advertised != stored.advertised
            || self.api_server_name != stored.api_server_name
    }

    /// An Event for each name that leaves the config with no object to release it. Releasing it here would lose its
    /// addresses and certificate for good, and a restore from backup may bring the config before the object.
    fn orphan_warnings(&self, view: &View, group: &Cached<ProxyGroup>, stored: &StoredConfig) -> Vec<Step> {
        let mut warnings = Vec::new();
        for name in stored.names() {
            if self.has(name) {
                continue;
            }
            let Some(name) = ServiceName::parse(name) else { continue };
            if is_accounted_for(view, group, &name) {
                continue;
            }
            let message = format!(
                "no object asks for Tailscale Service {name}, so it is no longer served. It stays on its tailnet, and \
                 any certificate in its Secret; `tailkeeper orphans --delete` removes both"
            );
            warnings.push(Step::Warn(group.object.clone(), warning("TailscaleServiceLeftBehind", message)));
        }
        warnings
    }
}

/// What routes hold of the config that the group has now.
fn stored_route_room(view: &View, group: &Cached<ProxyGroup>) -> RouteRoom {
    let config_map = shared_config_name(group).and_then(|name| view.local::<ConfigMap>(&name));
    config_map.map(|config_map| RouteRoom::of(&config_map.object)).unwrap_or_default()
}

/// Whether the name has just been released, or something still holds or registers it.
fn is_accounted_for(view: &View, group: &Cached<ProxyGroup>, name: &ServiceName) -> bool {
    let tailnet = devices::tailnet_of(&group.object);
    release::was_released(view, name, &tailnet)
        || !view.members(&Index::Holders(name.clone())).is_empty()
        || !view.members(&Index::Registrations(name.clone())).is_empty()
        || registry::choose_owner(view, name, &tailnet).is_some()
}

/// An object in the proxies' namespace, if it belongs to the group.
fn child_of<'a>(view: &View<'a>, group: &Cached<ProxyGroup>, kind: Kind, name: &str) -> Option<&'a Arc<Object>> {
    view.object(kind, &view.local_name(name)).filter(|live| live.owner() == Some(&group.object.subject()))
}

/// A child with no name or labels, whose body is used as a merge patch.
fn empty_patch(kind: Kind) -> Child {
    ChildMeta::default().child(kind, "")
}
