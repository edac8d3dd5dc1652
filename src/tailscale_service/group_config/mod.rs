//! What a group serves, forwards and advertises, worked out from all its names at once.

mod advertisers;
mod advertising;
mod builder;
mod fit;
mod name_config;
mod route_room;
mod route_verdicts;
mod routes;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use tailkeeper_api::{ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Object};
use tailkeeper_tailscale::proxy::ingress::{self, FORWARD_FILE, SERVE_FILE, Sites};
use tailkeeper_tailscale::proxy::serve::Site;
use tailkeeper_tailscale::proxy::{config_secret_name, to_json};

use self::builder::Wanted;
use self::name_config::SharedSite;
pub use self::route_verdicts::{RouteKey, RouteVerdict};
use self::routes::RouteOutcome;
use self::usage::Usage;
use super::stored_config::StoredConfig;
use super::{Exposure, registry, release, site};
use crate::apply::{Plan, Step};
use crate::base::{Listener, ServiceName, warning};
use crate::cache::{ConfigMap, Index, ObjectExt, Secret, View};
use crate::group::capacity::{Refused, RouteRoom};
use crate::group::{replica_names, rewrite_interval, shared_config_name};
use crate::records::{NameEntry, devices};

/// What a group's config should be, and how that differs from the stored one.
#[derive(Default)]
pub struct GroupConfig {
    refused: Refused,
    routes: RouteOutcome,
    /// By ordinal.
    advertised: Vec<Vec<String>>,
    /// The name that a kube-apiserver group gets a certificate for.
    pub api_server_name: Option<String>,
    /// The files of the ConfigMap that differ from the stored ones.
    changed_files: Vec<(&'static str, Vec<u8>)>,
    /// The stored names that it no longer has.
    dropped: Vec<ServiceName>,
    /// How long the next rewrite must wait, if this is one.
    min_interval: Option<Duration>,
}

impl GroupConfig {
    /// What the group's config should say now. `plan` gets the rate limit for its writes, and any Events.
    pub fn of(view: &View, group: &Cached<ProxyGroup>, plan: &mut Plan) -> Arc<Self> {
        if group.spec.type_ == ProxyGroupType::Egress {
            return Arc::default();
        }
        view.batched(|| {
            let config = Self::kept(view, group.name());
            plan.min_interval = config.min_interval;
            plan.add(config.orphan_warnings(view, group));
            plan.add(Self::record_verdicts(view, group.name()));
            config
        })
    }

    /// Most passes of a group are woken by its Pods, and find its config as the last one left it.
    fn kept(view: &View, group: &str) -> Arc<Self> {
        view.memo(group.to_owned(), |name| match view.spec::<ProxyGroup>(name) {
            Some(group) => Self::work_out(view, &group),
            None => Self::default(),
        })
    }

    fn work_out(view: &View, group: &Cached<ProxyGroup>) -> Self {
        let stored = StoredConfig::read(view, group);
        let Wanted { entries, refused, routes, advertised, api_server_name } = builder::build(view, group, &stored);

        let mut changed_files = Vec::new();
        if entries.sites != stored.entries.sites || stored.corrupt_files.contains(&SERVE_FILE) {
            changed_files.push((SERVE_FILE, to_json(&entries.sites)));
        }
        if entries.forwards != stored.entries.forwards || stored.corrupt_files.contains(&FORWARD_FILE) {
            changed_files.push((FORWARD_FILE, to_json(&entries.forwards)));
        }

        let is_rewritten = !changed_files.is_empty()
            || refused != stored.refused
            || advertised != stored.advertised
            || api_server_name != stored.api_server_name;
        let (mut min_interval, mut dropped) = (None, Vec::new());
        if is_rewritten {
            min_interval = Some(rewrite_interval(view.members(&Index::GroupMembers(group.name().into())).len()));
            let is_dropped = |name: &&String| !entries.has(name) && api_server_name.as_ref() != Some(name);
            dropped.extend(stored.names().into_iter().filter(is_dropped).filter_map(|name| ServiceName::parse(name)));
        }
        Self { refused, routes, advertised, api_server_name, changed_files, dropped, min_interval }
    }

    fn record_verdicts(view: &View, group: &str) -> Option<Step> {
        let changes = view.memo(group.to_owned(), |group| {
            route_verdicts::Changes::of(view, group, &Self::kept(view, group).routes.verdicts)
        });
        changes.step()
    }

    /// For a group that is on hold: the edit that closes what its members no longer have open, and opens nothing.
    pub fn close(view: &View, group: &Cached<ProxyGroup>) -> Option<Step> {
        if group.spec.type_ != ProxyGroupType::Ingress {
            return None;
        }
        let config_map = view.object(Kind::CONFIG_MAP, &view.local_name(&shared_config_name(group)?))?;
        let stored = StoredConfig::read(view, group);
        let wanted = view.batched(|| builder::build(view, group, &stored));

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
        let site = config_map.ingress().sites.services.get(&name.to_string())?;
        Some((name.under(site.domain()?), site.clone()))
    }

    /// For `tailkeeper plan`: the requests that a member's routes get now, and would not under tailkeeper.
    pub fn diverted_requests(view: &View, member: &Arc<Object>) -> Option<Vec<String>> {
        let exposer = member.exposer().filter(|exposer| exposer.has_routes)?;
        let (host, open) = Self::site_of(view, member)?;
        let (name, domain) = host.split_once('.')?;
        let listeners = (exposer.listeners_while_on_hold)(view, member, &ServiceName::new(name), domain)?;
        let mut sites = Sites::default();
        sites.services.insert(name.into(), site::build(view, &host, &listeners));
        if let Some(routes) = listeners.first().and_then(Listener::attached_routes) {
            let shared =
                SharedSite { name: name.into(), host: host.clone(), holder: member.clone(), routes: routes.clone() };
            routes::add(view, &mut sites, &[&shared], Usage::default(), &RouteRoom::default());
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
            let stored = config_map.ingress().sites.services.get(&name)?;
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
        config_map.files(self.changed_files.iter().map(|(file, content)| (file, content)))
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

    /// An Event for each name that leaves the config with no object to release it. Releasing it here would lose its
    /// addresses and certificate for good, and a restore from backup may bring the config before the object.
    fn orphan_warnings(&self, view: &View, group: &Cached<ProxyGroup>) -> Vec<Step> {
        let mut warnings = Vec::new();
        for name in &self.dropped {
            if is_accounted_for(view, group, name) {
                continue;
            }
            let message = format!(
                "no object asks for Tailscale Service {name}, so it is no longer served. It is left on its tailnet, \
                 and any certificate is left in its Secret; to remove both, run \
                 `tailkeeper orphans {name} --delete` with the OAuth client's files"
            );
            warnings.push(Step::Warn(group.object.clone(), warning("TailscaleServiceLeftBehind", message)));
        }
        warnings
    }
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
