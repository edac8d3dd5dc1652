//! What the API lists of a tailnet's health. A field that a server leaves out is `None`, and proves nothing.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use serde::Deserialize;

use super::DeviceId;
use super::types::{optional_time, or_default};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListedDevice {
    #[serde(deserialize_with = "or_default")]
    node_id: String,
    /// The MagicDNS name. Headscale gives only its first label.
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    /// The name that it asked for.
    #[serde(deserialize_with = "or_default")]
    pub hostname: String,
    #[serde(deserialize_with = "or_default")]
    pub tags: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    addresses: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub machine_key: String,
    /// Whether it is shared from another tailnet.
    #[serde(deserialize_with = "or_default")]
    pub is_external: bool,
    pub authorized: Option<bool>,
    pub connected_to_control: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    key_expiry_disabled: bool,
    #[serde(deserialize_with = "optional_time")]
    expires: Option<Timestamp>,
    #[serde(deserialize_with = "or_default")]
    tailnet_lock_error: String,
    #[serde(deserialize_with = "or_default")]
    advertised_routes: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    enabled_routes: Vec<String>,
    /// When it was read, by the control server's clock.
    #[serde(skip)]
    pub read_at: Timestamp,
}

impl ListedDevice {
    pub fn id(&self) -> Option<DeviceId> {
        DeviceId::parse(&self.node_id)
    }

    /// The first label of its name.
    pub fn label(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// The rest of its name, which is its tailnet's MagicDNS suffix.
    pub fn domain(&self) -> Option<&str> {
        let (_label, domain) = self.name.trim_end_matches('.').split_once('.')?;
        Some(domain)
    }

    pub fn is_online(&self) -> bool {
        self.connected_to_control == Some(true)
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().filter_map(|address| address.parse().ok())
    }

    pub fn is_expired(&self) -> bool {
        !self.key_expiry_disabled && self.expires.is_some_and(|expiry| expiry <= self.read_at)
    }

    pub fn is_locked_out(&self) -> bool {
        !self.tailnet_lock_error.is_empty()
    }

    pub fn advertises_routes(&self) -> bool {
        !self.advertised_routes.is_empty()
    }

    /// The advertised routes that are approved, or those that are not.
    pub fn routes(&self, is_approved: bool) -> impl Iterator<Item = IpNet> {
        let enabled: std::collections::HashSet<IpNet> = parsed(&self.enabled_routes).collect();
        parsed(&self.advertised_routes).filter(move |route| enabled.contains(route) == is_approved)
    }
}

fn parsed(routes: &[String]) -> impl Iterator<Item = IpNet> {
    routes.iter().filter_map(|route| route.parse().ok())
}
