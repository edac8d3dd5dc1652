//! Works out a group's next config from the stored one and what each of its names needs.

use std::sync::Arc;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Cached;

use super::advertising;
use super::fit::fit;
use super::name_config::NameConfig;
use super::routes::{self, RouteOutcome};
use super::usage::Usage;
use crate::base::ServiceName;
use crate::cache::{Index, ObjectExt, View};
use crate::group::capacity::Refused;
use crate::group::replica_names;
use crate::records::devices;
use crate::records::registration::Registration;
use crate::tailscale_service::entries::{Entries, Entry};
use crate::tailscale_service::stored_config::StoredConfig;
use crate::tailscale_service::{ports, site};

/// A group's config as it should be.
pub struct Wanted {
    pub entries: Entries,
    pub refused: Refused,
    pub routes: RouteOutcome,
    /// By ordinal. Each list keeps its stored order, so that an equal set is no change.
    pub advertised: Vec<Vec<String>>,
    /// The name that a kube-apiserver group gets a certificate for.
    pub api_server_name: Option<String>,
}

/// The config that the group should have in place of `stored`.
///
/// Gateways first get only their ports. Their routes come last, when it is known how much room is left.
pub fn build(view: &View, group: &Cached<ProxyGroup>, stored: &StoredConfig) -> Wanted {
    let names = name_configs(view, group, stored);
    let before = without_attached_routes(&stored.entries, &names);

    let mut entries = before.clone();
    for name in before.names() {
        if names.binary_search_by(|config| config.name.cmp(name)).is_err() {
            entries.set(name, Entry::default());
        }
    }
    for config in &names {
        if let Some(entry) = &config.entry {
            entries.set(&config.name, Entry::clone(entry));
        }
    }
    let refused = fit(&mut entries, &before, &names, &stored.route_room);

    let mut routes = RouteOutcome::default();
    let shared_sites = Vec::from_iter(names.iter().filter_map(|config| config.shared_site.as_deref()));
    if !shared_sites.is_empty() {
        let usage = Usage::of(&entries, &names);
        routes = routes::add(view, Arc::make_mut(&mut entries.sites), &shared_sites, usage, &stored.route_room);
    }

    for config in names.iter().filter(|config| config.entry.is_some()) {
        if let Some(site) = entries.site_mut(&config.name) {
            site::close_if_forgeable(view, group.name(), site);
        }
        keep_declared_ports(view, group, &config.name, &mut entries, &stored.entries);
    }

    let advertisements = advertising::advertisements(&names, &entries, &stored.advertised);
    let mut advertised = Vec::new();
    for (replica, advertised_now) in replica_names(group).zip(&stored.advertised) {
        advertised.push(advertising::names_for(view, &replica, advertised_now, &advertisements));
    }
    let api_server_name = names.iter().rfind(|config| config.is_api_server).map(|config| config.name.clone());
    Wanted { entries, refused, routes, advertised, api_server_name }
}

/// The names that the group has now or is asked for, and that it is to serve, in order.
fn name_configs(view: &View, group: &Cached<ProxyGroup>, stored: &StoredConfig) -> Vec<Arc<NameConfig>> {
    let mut names: Vec<ServiceName> = stored.names().into_iter().filter_map(|name| ServiceName::parse(name)).collect();
    let members = view.members(&Index::GroupMembers(group.name().into()));
    names.extend(members.iter().filter_map(|member| member.requested_name(view)));
    // A kube-apiserver group asks for a name of its own.
    names.extend(group.object.requested_name(view));
    names.sort();
    names.dedup();

    let group = group.name().into();
    names.into_iter().filter_map(|name| NameConfig::of(view, &group, name)).collect()
}

/// The entries, less the handlers that come from routes.
fn without_attached_routes(entries: &Entries, names: &[Arc<NameConfig>]) -> Entries {
    let mut entries = entries.clone();
    for config in names.iter().filter(|config| config.has_routes) {
        if let Some(site) = entries.site_mut(&config.name) {
            site.clear_handlers();
        }
    }
    entries
}

/// Keeps listening, with nothing behind it, on each port that is closing while the Tailscale Service may still declare it.
/// A replica without that port would get no traffic on the others either.
fn keep_declared_ports(view: &View, group: &Cached<ProxyGroup>, name: &str, entries: &mut Entries, stored: &Entries) {
    let Some(stored_site) = stored.sites.services.get(name) else { return };
    let (Some(site), Some(name)) = (entries.site_mut(name), ServiceName::parse(name)) else { return };
    for port in stored_site.ports_closed_in(site) {
        // Read only now, so that a registration does not wake the group otherwise.
        let registration = Registration::of(view, &name, &devices::tailnet_of(&group.object));
        let observed = registration.as_ref().and_then(|registration| registration.observed.as_ref());
        if observed.is_none_or(|observed| ports::require(&observed.ports, port)) {
            site.keep_listening(stored_site, port);
        }
    }
}
