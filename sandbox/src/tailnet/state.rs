//! What a simulated tailnet holds, and the rules of its control plane.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use jiff::Timestamp;
use serde_json::Value;

use super::policy::PolicyRule;
use crate::json::random_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Devices,
    AuthKeys,
    Services,
    Settings,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyState {
    Unused,
    /// Spent by the device with this ID.
    Used(String),
    Revoked,
    Expired,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AuthKey {
    pub id: String,
    /// The `tskey-auth-…` text.
    pub secret: String,
    pub description: String,
    pub tags: Vec<String>,
    pub reusable: bool,
    pub ephemeral: bool,
    pub preauthorized: bool,
    pub created: Timestamp,
    pub expires: Timestamp,
    pub state: KeyState,
}

impl AuthKey {
    /// Whether a device could log in with this key now.
    pub fn is_valid(&self) -> bool {
        self.state == KeyState::Unused && self.expires > Timestamp::now()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    /// The stable node ID.
    pub id: String,
    pub(super) legacy_id: u32,
    /// The public half, as `mkey:` and hex. Empty unless a simulated proxy logged in.
    pub machine_key: String,
    /// The name that the device asked for.
    pub hostname: String,
    /// Its MagicDNS name without the final dot. The first label has `-1`, `-2`, … added if the hostname was taken.
    pub name: String,
    pub addresses: [IpAddr; 2],
    pub tags: Vec<String>,
    pub created: Timestamp,
    pub online: bool,
    /// Set this to expire the node key, so that the device needs a new login.
    pub expired: bool,
    /// These two show only in the API and to real nodes.
    pub authorized: bool,
    pub locked_out: bool,
    /// Clear this to have the API's list leave the device out.
    pub is_listed: bool,
    pub advertised_routes: Vec<String>,
    pub advertised_services: Vec<String>,
    /// The TCP ports in its serve config, by `svc:` name. For a name that is absent, it counts as serving every port.
    pub service_ports: BTreeMap<String, BTreeSet<u16>>,
}

/// Tests read and change this freely, through [`Tailnet::state`](super::Tailnet::state) and
/// [`Tailnet::edit`](super::Tailnet::edit).
#[derive(Clone, Debug)]
pub struct TailnetState {
    /// The MagicDNS suffix.
    pub suffix: String,
    pub https: bool,
    pub client_id: String,
    pub client_secret: String,
    /// When set, token exchange accepts only ID tokens for this audience.
    pub audience: Option<String>,
    /// While set, no token is issued or honoured.
    pub refuse_credentials: bool,
    /// The access tokens that are honoured. Clear this to revoke them.
    pub tokens: BTreeSet<String>,
    /// The scopes that each token was issued with.
    pub(super) token_scopes: BTreeMap<String, BTreeSet<Scope>>,
    pub token_seconds: u32,
    /// Whether the answer with a token names its scopes.
    pub tells_scopes: bool,
    /// Like most real credentials, the simulated one starts without [`Scope::Settings`].
    pub scopes: BTreeSet<Scope>,
    /// The credential owns every tag but these.
    pub forbidden_tags: BTreeSet<String>,
    /// Every key ever made, oldest first.
    pub keys: Vec<AuthKey>,
    /// By node ID.
    pub devices: BTreeMap<String, Device>,
    /// The devices whose proxies ever stored their login, deleted ones included.
    pub stored_logins: BTreeSet<String>,
    /// Tailscale Services as the API shows them, by `svc:` name.
    pub services: BTreeMap<String, Value>,
    /// Whether listing the Tailscale Services fails with 404 while there are none.
    pub empty_service_list_is_404: bool,
    /// The routes and `svc:` names that no device is approved for. All else is approved as it is advertised.
    pub unapproved: BTreeSet<String>,
    pub policy: Vec<PolicyRule>,
    /// How many addresses have been given out.
    pub allocated: u32,
}

impl TailnetState {
    pub(super) fn new(suffix: &str) -> Self {
        Self {
            suffix: suffix.to_owned(),
            https: true,
            client_id: new_id('k'),
            client_secret: format!("tskey-client-{}", random_text(32)),
            audience: None,
            refuse_credentials: false,
            tokens: BTreeSet::new(),
            token_scopes: BTreeMap::new(),
            token_seconds: 3600,
            tells_scopes: true,
            scopes: [Scope::Devices, Scope::AuthKeys, Scope::Services].into(),
            forbidden_tags: BTreeSet::new(),
            keys: Vec::new(),
            devices: BTreeMap::new(),
            stored_logins: BTreeSet::new(),
            services: BTreeMap::new(),
            empty_service_list_is_404: false,
            unapproved: BTreeSet::new(),
            policy: Vec::new(),
            allocated: 0,
        }
    }

    /// The oldest device that asked for `hostname`.
    pub fn device(&self, hostname: &str) -> Option<&Device> {
        self.devices.values().filter(|device| device.hostname == hostname).min_by_key(|device| device.legacy_id)
    }

    /// Registers a device with no auth key, as a user's laptop or server would.
    pub fn add_device(&mut self, hostname: &str, tags: &[String]) -> Device {
        let addresses = self.allocate_addresses();
        let device = Device {
            machine_key: String::new(),
            id: new_id('n'),
            legacy_id: self.allocated,
            hostname: hostname.to_owned(),
            name: self.free_name(hostname, ""),
            addresses,
            tags: tags.to_vec(),
            created: Timestamp::now(),
            online: true,
            expired: false,
            authorized: true,
            locked_out: false,
            is_listed: true,
            advertised_routes: Vec::new(),
            advertised_services: Vec::new(),
            service_ports: BTreeMap::new(),
        };
        self.devices.insert(device.id.clone(), device.clone());
        device
    }

    /// Spends an auth key on a new device.
    pub fn log_in(&mut self, secret: &str, hostname: &str) -> Option<Device> {
        let index = self.keys.iter().position(|key| key.secret == secret && key.is_valid())?;
        let device = self.add_device(hostname, &self.keys[index].tags.clone());
        if !self.keys[index].reusable {
            self.keys[index].state = KeyState::Used(device.id.clone());
        }
        Some(device)
    }

    /// Makes a single-use, preauthorised key that lasts 90 days.
    pub fn add_key(&mut self, tags: &[String]) -> &mut AuthKey {
        let (id, created, index) = (new_id('k'), Timestamp::now(), self.keys.len());
        self.keys.push(AuthKey {
            secret: format!("tskey-auth-{id}-{}", random_text(32)),
            id,
            description: String::new(),
            tags: tags.to_vec(),
            reusable: false,
            ephemeral: false,
            preauthorized: true,
            created,
            expires: created + std::time::Duration::from_secs(MAX_KEY_SECONDS),
            state: KeyState::Unused,
        });
        &mut self.keys[index]
    }

    pub(crate) fn live_device(&self, id: &str) -> Option<&Device> {
        self.devices.get(id).filter(|device| !device.expired)
    }

    /// Gives a device the hostname that its proxy now asks for.
    pub fn rename(&mut self, id: &str, hostname: &str) {
        if self.devices.get(id).is_none_or(|device| device.hostname == hostname) {
            return;
        }
        let name = self.free_name(hostname, id);
        if let Some(device) = self.devices.get_mut(id) {
            (device.hostname, device.name) = (hostname.to_owned(), name);
        }
    }

    /// The addresses of the device or Tailscale Service with this MagicDNS name.
    pub(crate) fn resolve(&self, name: &str) -> Option<Value> {
        let name = name.trim_end_matches('.').to_lowercase();
        if let Some(device) = self.devices.values().find(|device| device.name == name) {
            return Some(serde_json::json!(device.addresses));
        }
        Some(self.service_at(&name)?["addrs"].clone())
    }

    pub(crate) fn service_at(&self, domain: &str) -> Option<&Value> {
        let label = domain.strip_suffix(&self.suffix)?.strip_suffix('.')?;
        self.services.get(&format!("svc:{label}"))
    }

    pub(super) fn allocate_addresses(&mut self) -> [IpAddr; 2] {
        self.allocated += 1;
        let v4 = Ipv4Addr::from_bits(Ipv4Addr::new(100, 64, 0, 0).to_bits() + self.allocated);
        let v6 = Ipv6Addr::from_bits((0xfd7a_115c_a1e0 << 80) + u128::from(self.allocated));
        [v4.into(), v6.into()]
    }

    pub(super) fn free_name(&self, hostname: &str, own_id: &str) -> String {
        let label = hostname.to_lowercase();
        let (mut name, mut duplicates) = (format!("{label}.{}", self.suffix), 0);
        while self.service_at(&name).is_some() || self.devices.values().any(|it| it.name == name && it.id != own_id) {
            duplicates += 1;
            name = format!("{label}-{duplicates}.{}", self.suffix);
        }
        name
    }
}

pub(super) const MAX_KEY_SECONDS: u64 = 90 * 24 * 3600;

fn new_id(prefix: char) -> String {
    format!("{prefix}{}CNTRL", random_text(10))
}
