//! Reads what a group serves, forwards and advertises now, from its ConfigMap and its replicas' config Secrets.

use std::sync::Arc;

use tailkeeper_api::{ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Cached, Kind, Object};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use super::entries::{Entries, Entry, EntryOf};
use crate::cache::{ConfigMap, Secret, View};
use crate::group::capacity::{Refused, RouteRoom};
use crate::group::{replica_names, shared_config_name};

/// A group's config as it is in the cluster.
#[derive(Default)]
pub struct StoredConfig {
    pub entries: Entries,
    pub refused: Refused,
    /// What routes hold of the entries.
    pub route_room: RouteRoom,
    /// The names that each replica is told to advertise, by ordinal.
    pub advertised: Vec<Vec<String>>,
    /// The name that a kube-apiserver group gets a certificate for.
    pub api_server_name: Option<String>,
    /// The files of the ConfigMap that must be written again.
    pub corrupt_files: Vec<&'static str>,
}

impl StoredConfig {
    pub fn read(view: &View, group: &Cached<ProxyGroup>) -> Self {
        let mut stored = Self { api_server_name: api_server_name(view, group), ..Self::default() };
        if let Some(config_map) = shared_config_name(group).and_then(|name| view.local::<ConfigMap>(&name)) {
            stored.entries = Entries::stored_in(&config_map);
            stored.refused = Refused::of(&config_map.object);
            stored.route_room = RouteRoom::of(&config_map.object);
            stored.corrupt_files = config_map.ingress().corrupt.clone();
        }

        for replica in replica_names(group) {
            let secret = view.local::<Secret>(&config_secret_name(&replica));
            let advertised = secret.and_then(|secret| Config::stored_field(&secret.data, "/AdvertiseServices"));
            stored.advertised.push(advertised.unwrap_or_default());
        }
        stored
    }

    /// The names that the config has, each with `svc:`.
    pub fn names(&self) -> Vec<&String> {
        let mut names: Vec<&String> = self.entries.names().collect();
        if let Some(name) = &self.api_server_name {
            names.push(name);
        }
        names
    }
}

/// The name that a kube-apiserver group is told to get a certificate for.
pub fn api_server_name(view: &View, group: &Cached<ProxyGroup>) -> Option<String> {
    if group.spec.type_ != ProxyGroupType::KubeApiServer {
        return None;
    }
    let mut secrets = replica_names(group).filter_map(|replica| view.local::<Secret>(&config_secret_name(&replica)));
    secrets.find_map(|secret| Config::stored_field(&secret.data, "/APIServerProxy/ServiceName"))
}

/// The stored entry of one name, with `svc:`. Changes to the others wake nothing.
pub fn entry(view: &View, group: &Cached<ProxyGroup>, name: &str) -> Entry {
    let Some(config_map) = shared_config_name(group) else { return Entry::default() };
    let name: Arc<str> = name.into();
    let place = move |config_map: &Object| {
        let config_map = config_map.body::<ConfigMap>()?;
        Some(EntryOf(name.clone(), Entries::stored_in(&config_map)))
    };
    match view.aspect(Kind::CONFIG_MAP, &view.local_name(&config_map), place).flatten() {
        Some(EntryOf(name, entries)) => entries.get(&name),
        None => Entry::default(),
    }
}
