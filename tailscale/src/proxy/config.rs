//! The config files that a proxy reads. Field order is the official operator's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailkeeper_api::KubeApiServerMode;

use super::Data;
use super::{LOCAL_PORT, to_json};
use crate::api::AuthKey;

const API_SERVER_FILE: &str = "config.hujson";
const KEY_FILE: &str = "authkey";

/// A proxy's capability version. It reads the highest `cap-N` file that it is new enough for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CapVersion(pub u32);

impl CapVersion {
    const APP_CONNECTORS: Self = Self(107);

    fn of_file(name: &str) -> Option<Self> {
        name.strip_prefix("cap-")?.strip_suffix(".hujson")?.parse().ok().map(Self)
    }

    fn file(self) -> String {
        format!("cap-{}.hujson", self.0)
    }
}

/// What goes into the Secret that carries a replica's auth key.
#[derive(Clone, Debug)]
pub enum Config {
    /// A file for each of these versions, unless the Secret has its own.
    Tailscaled(&'static [CapVersion], TailscaledConfig),
    ApiServer(ApiServerConfig),
    /// The bare key, which stays after login because the Pod mounts it by name.
    KeyOnly,
}

/// The daemon refuses a file with a field that it does not know.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct TailscaledConfig {
    #[serde(skip)]
    pub server_url: String,
    pub hostname: String,
    #[serde(rename = "acceptDNS")]
    pub accept_dns: bool,
    #[serde(rename = "acceptRoutes")]
    pub accept_routes: bool,
    /// `None` keeps the routes that the daemon has stored; an empty list clears them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advertise_routes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub advertise_services: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_connector: Option<AppConnector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_stateful_filtering: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub static_endpoints: Vec<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relay_server_port: Option<u16>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub relay_server_static_endpoints: Vec<SocketAddr>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct AppConnector {
    pub advertise: bool,
}

#[derive(Clone, Debug)]
pub struct ApiServerConfig {
    pub state_secret: String,
    pub debug: bool,
    pub server_url: String,
    pub metrics: Option<bool>,
    pub hostname: String,
    pub accept_routes: Option<bool>,
    pub advertise_services: Vec<String>,
    pub mode: KubeApiServerMode,
    pub service_name: Option<String>,
    pub issues_certificates: bool,
    pub static_endpoints: Vec<SocketAddr>,
}

impl Config {
    /// The name that the device asks for, where the config has that.
    pub fn hostname(&self) -> Option<&str> {
        match self {
            Config::Tailscaled(_, TailscaledConfig { hostname, .. })
            | Config::ApiServer(ApiServerConfig { hostname, .. }) => Some(hostname),
            Config::KeyOnly => None,
        }
    }

    /// The files to write, given those that the Secret has now.
    pub fn files(&self, key: Option<&AuthKey>, stored: Option<&Data>) -> BTreeMap<String, Vec<u8>> {
        let key = key.map(AuthKey::expose);
        match self {
            Config::Tailscaled(versions, config) => {
                // A running proxy exits if its file vanishes, so every file that exists is kept current.
                let mut present: BTreeSet<_> = stored.into_iter().flat_map(stored_versions).collect();
                if versions.len() > 1 || present.is_empty() {
                    present.extend(*versions);
                }
                present.into_iter().map(|version| (version.file(), config.render(version, key))).collect()
            }
            Config::ApiServer(config) => [(API_SERVER_FILE.to_owned(), config.render(key))].into(),
            Config::KeyOnly => [(KEY_FILE.to_owned(), key.unwrap_or_default().into())].into(),
        }
    }

    /// The auth key in a Secret of any of these forms.
    pub fn stored_key(stored: &Data) -> Option<AuthKey> {
        let key = stored.text(KEY_FILE).map(str::to_owned).or_else(|| Self::stored_field(stored, "/AuthKey"));
        key.filter(|key| !key.is_empty()).map(AuthKey::new)
    }

    /// The tailscaled config files in a Secret, less their auth key.
    pub fn stored_without_key(stored: &Data) -> Vec<Value> {
        let files = stored_versions(stored).into_iter().map(CapVersion::file);
        let configs = files.filter_map(|file| serde_json::from_slice(stored.get(&file)?).ok());
        let without_key = |mut config: serde_json::Map<String, Value>| {
            config.remove("AuthKey");
            config.into()
        };
        configs.map(without_key).collect()
    }

    /// A field of the newest readable config file, by JSON pointer.
    pub fn stored_field<T: for<'de> Deserialize<'de>>(stored: &Data, pointer: &str) -> Option<T> {
        let files = stored_versions(stored).into_iter().rev().map(CapVersion::file).chain([API_SERVER_FILE.to_owned()]);
        let config: Value = files.into_iter().find_map(|file| serde_json::from_slice(stored.get(&file)?).ok())?;
        T::deserialize(config.pointer(pointer)?).ok()
    }
}

fn stored_versions(stored: &Data) -> BTreeSet<CapVersion> {
    stored.keys().filter_map(CapVersion::of_file).collect()
}

impl TailscaledConfig {
    fn render(&self, version: CapVersion, auth_key: Option<&str>) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "PascalCase")]
        struct File<'a> {
            version: &'a str,
            locked: bool,
            #[serde(rename = "ServerURL")]
            server_url: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            auth_key: Option<&'a str>,
            #[serde(flatten)]
            rest: TailscaledConfig,
        }
        let app_connector = self.app_connector.filter(|_| version >= CapVersion::APP_CONNECTORS);
        let rest = Self { app_connector, ..self.clone() };
        to_json(&File { version: "alpha0", locked: false, server_url: &self.server_url, auth_key, rest })
    }
}

impl ApiServerConfig {
    fn render(&self, auth_key: Option<&str>) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "PascalCase")]
        struct File<'a> {
            version: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            auth_key: Option<&'a str>,
            state: String,
            log_level: &'a str,
            app: &'a str,
            #[serde(rename = "ServerURL")]
            server_url: &'a str,
            local_port: u16,
            #[serde(skip_serializing_if = "Option::is_none")]
            metrics_enabled: Option<bool>,
            health_check_enabled: bool,
            hostname: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            accept_routes: Option<bool>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            advertise_services: &'a [String],
            #[serde(rename = "APIServerProxy")]
            proxy: Proxy<'a>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            static_endpoints: &'a [SocketAddr],
        }
        #[derive(Serialize)]
        #[serde(rename_all = "PascalCase")]
        struct Proxy<'a> {
            enabled: bool,
            mode: KubeApiServerMode,
            #[serde(skip_serializing_if = "Option::is_none")]
            service_name: Option<&'a str>,
            issue_certs: bool,
        }
        to_json(&File {
            version: "v1alpha1",
            auth_key,
            state: format!("kube:{}", self.state_secret),
            log_level: if self.debug { "debug" } else { "info" },
            app: "k8s-operator-proxygroup-kube-apiserver",
            server_url: &self.server_url,
            local_port: LOCAL_PORT,
            metrics_enabled: self.metrics,
            health_check_enabled: true,
            hostname: &self.hostname,
            accept_routes: self.accept_routes,
            advertise_services: &self.advertise_services,
            proxy: Proxy {
                enabled: true,
                mode: self.mode,
                service_name: self.service_name.as_deref(),
                issue_certs: self.issues_certificates,
            },
            static_endpoints: &self.static_endpoints,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config() -> TailscaledConfig {
        TailscaledConfig { server_url: "https://login.example".into(), hostname: "pg-0".into(), ..Default::default() }
    }

    #[test]
    fn a_group_config_has_the_official_order() {
        let config = TailscaledConfig {
            advertise_services: vec!["svc:web".into()],
            static_endpoints: vec!["203.0.113.7:30001".parse().unwrap()],
            ..config()
        };
        let files = Config::Tailscaled(&[CapVersion(106)], config).files(Some(&AuthKey::new("k".into())), None);
        assert_eq!(
            str::from_utf8(&files["cap-106.hujson"]).unwrap(),
            r#"{"Version":"alpha0","Locked":false,"ServerURL":"https://login.example","AuthKey":"k","Hostname":"pg-0","acceptDNS":false,"acceptRoutes":false,"AdvertiseServices":["svc:web"],"StaticEndpoints":["203.0.113.7:30001"]}"#
        );
    }

    #[test]
    fn files_that_exist_are_kept_and_hold_only_what_their_version_knows() {
        let config = TailscaledConfig { app_connector: Some(AppConnector { advertise: true }), ..config() };
        let stored: Data = [("cap-140.hujson", "{}")].into_iter().collect();
        let files = Config::Tailscaled(&[CapVersion(95), CapVersion(107)], config).files(None, Some(&stored));
        let knows = |file: &str| str::from_utf8(&files[file]).unwrap().contains("AppConnector");
        assert_eq!((knows("cap-95.hujson"), knows("cap-107.hujson"), knows("cap-140.hujson")), (false, true, true));
    }

    #[test]
    fn the_key_comes_from_the_newest_readable_file() {
        let files = [
            ("cap-95.hujson", r#"{"AuthKey":"old"}"#),
            ("cap-107.hujson", r#"{"AuthKey":"new"}"#),
            ("cap-200.hujson", "{"),
        ];
        assert_eq!(Config::stored_key(&files.into_iter().collect()).unwrap().expose(), "new");
    }
}
