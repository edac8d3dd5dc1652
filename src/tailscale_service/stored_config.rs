//! Reads what a group serves, forwards and advertises now, from its ConfigMap and its replicas' config Secrets.

use std::collections::BTreeSet;

use tailkeeper_api::{ProxyGroup, ProxyGroupType};
use tailkeeper_engine::Cached;
use tailkeeper_tailscale::proxy::ingress::{self, FORWARD_FILE, SERVE_FILE};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use super::entries::Entries;
use crate::cache::{ConfigMap, Secret, View};
use crate::group::capacity::Refused;
use crate::group::{replica_names, shared_config_name};

/// A group's config as it is in the cluster.
#[derive(Default)]
pub struct StoredConfig {
    pub entries: Entries,
    pub refused: Refused,
    /// The names that each replica is told to advertise, by ordinal.
    pub advertised: Vec<Vec<String>>,
    /// The name that a kube-apiserver group gets a certificate for.
    pub api_server_name: Option<String>,
    /// The files of the ConfigMap that cannot be parsed. They count as empty.
    pub corrupt_files: BTreeSet<&'static str>,
}

impl StoredConfig {
    pub fn read(view: &View, group: &Cached<ProxyGroup>) -> Self {
        let mut stored = Self::default();
        if let Some(config_map) = shared_config_name(group).and_then(|name| view.local::<ConfigMap>(&name)) {
            stored.read_config_map(&config_map);
        }

        let is_api_server = group.spec.type_ == ProxyGroupType::KubeApiServer;
        for replica in replica_names(group) {
            let Some(secret) = view.local::<Secret>(&config_secret_name(&replica)) else {
                stored.advertised.push(Vec::new());
                continue;
            };
            stored.advertised.push(Config::stored_field(&secret.data, "/AdvertiseServices").unwrap_or_default());
            if is_api_server && stored.api_server_name.is_none() {
                stored.api_server_name = Config::stored_field(&secret.data, "/APIServerProxy/ServiceName");
            }
        }
        stored
    }

    fn read_config_map(&mut self, config_map: &Cached<ConfigMap>) {
        self.refused = Refused::of(&config_map.object);
        if let Some(sites) = ingress::read(&config_map.binary_data, SERVE_FILE) {
            self.entries.sites = sites;
        } else {
            self.corrupt_files.insert(SERVE_FILE);
        }
        if let Some(forwards) = ingress::read(&config_map.binary_data, FORWARD_FILE) {
            self.entries.forwards = forwards;
        } else {
            self.corrupt_files.insert(FORWARD_FILE);
        }
    }

    /// The names that the config has, each with `svc:`.
    pub fn names(&self) -> Vec<&String> {
        let mut names: Vec<&String> = self.entries.names().collect();
        if let Some(name) = &self.api_server_name {
            names.push(name);
        }
        names
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.has(name) || self.api_server_name.as_deref() == Some(name)
    }
}
