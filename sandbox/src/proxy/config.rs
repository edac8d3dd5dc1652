//! The config files of containerboot and k8s-proxy, read as strictly as they read them.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::ObjectExt;

/// The settings that decide what a simulated proxy does.
#[derive(Default)]
pub(super) struct Config {
    pub server_url: String,
    pub auth_key: String,
    pub hostname: String,
    /// `None` keeps the routes that are advertised already.
    pub routes: Option<Vec<String>>,
    pub services: Vec<String>,
    pub state_secret: Option<String>,
    pub health_check: bool,
    /// The Tailscale Service that k8s-proxy gets a certificate for.
    pub certified_service: Option<String>,
}

/// Every field that an operator writes, with its type. tailscaled refuses a file with any field that it does not know.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tailscaled {
    version: String,
    locked: Option<bool>,
    serverurl: String,
    authkey: Option<String>,
    hostname: String,
    #[serde(rename = "acceptdns")]
    _accept_dns: Option<bool>,
    #[serde(rename = "acceptroutes")]
    _accept_routes: Option<bool>,
    advertiseroutes: Option<Vec<IpNet>>,
    advertiseservices: Option<Vec<String>>,
    appconnector: Option<Map<String, Value>>,
    #[serde(rename = "nostatefulfiltering")]
    _no_stateful_filtering: Option<bool>,
    #[serde(rename = "staticendpoints")]
    _static_endpoints: Option<Vec<SocketAddr>>,
    #[serde(rename = "relayserverport")]
    _relay_port: Option<u16>,
    #[serde(rename = "relayserverstaticendpoints")]
    _relay_endpoints: Option<Vec<SocketAddr>>,
}

/// Of the names `cap-N.hujson`, the highest N that is not above `capver`.
pub(super) fn choose_version(names: &[String], capver: u32) -> Option<u32> {
    let version = |name: &String| name.strip_prefix("cap-")?.strip_suffix(".hujson")?.parse().ok();
    names.iter().filter_map(version).filter(|version| *version <= capver).max()
}

pub(super) fn parse_tailscaled(text: &str, version: u32) -> Result<Config> {
    let file: Tailscaled = serde_json::from_value(fold_case(text)?).context("config file")?;
    ensure!(file.version == "alpha0", "config file: Version is not alpha0");
    ensure!(file.locked == Some(false), "config file: without Locked false, the proxy cannot configure its daemon");
    ensure!(version >= 107 || file.appconnector.is_none(), "config file: version {version} has no AppConnector");
    let has_host_bits = file.advertiseroutes.iter().flatten().any(|route| *route != route.trunc());
    ensure!(!has_host_bits, "config file: a route has host bits set");
    Ok(Config {
        server_url: file.serverurl,
        auth_key: file.authkey.unwrap_or_default(),
        hostname: file.hostname,
        routes: file.advertiseroutes.map(|routes| routes.iter().map(IpNet::to_string).collect()),
        services: file.advertiseservices.unwrap_or_default(),
        ..Config::default()
    })
}

pub(super) fn parse_k8s_proxy(text: &str) -> Result<Config> {
    let file = fold_case(text)?;
    let proxy = &file["apiserverproxy"];
    ensure!(file["version"] == "v1alpha1", "config.hujson: Version is not v1alpha1");
    ensure!(matches!(proxy["Mode"].text(), "" | "auth" | "noauth"), "config.hujson: unknown Mode");
    Ok(Config {
        server_url: file["serverurl"].text().to_owned(),
        auth_key: file["authkey"].text().to_owned(),
        hostname: file["hostname"].text().to_owned(),
        routes: None,
        services: file["advertiseservices"].items().iter().map(|name| name.text().to_owned()).collect(),
        state_secret: file["state"].text().strip_prefix("kube:").map(str::to_owned),
        health_check: file["healthcheckenabled"] == true,
        certified_service: proxy["ServiceName"].as_str().filter(|_| proxy["IssueCerts"] == true).map(str::to_owned),
    })
}

/// Go matches field names in any case.
fn fold_case(text: &str) -> Result<Value> {
    let fields: Map<String, Value> = serde_json::from_str(text).context("the config file is missing or not JSON")?;
    Ok(fields.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect())
}
