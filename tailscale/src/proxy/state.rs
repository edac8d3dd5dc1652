//! What a proxy writes to its state Secret.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::Deserialize;

use super::Data;
use crate::api::{AuthKey, DeviceId, MachineKey};

/// Where a proxy asks for a new auth key.
pub const REISSUE_KEY: &str = "reissue_authkey";

/// A state Secret's content. Each key is read by itself, so that one bad value does not hide the others.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    pod_uid: Option<String>,
    pub capability_version: Option<u32>,
    /// Written once the device has a network map. Older proxies clear it on each start.
    pub device_id: Option<DeviceId>,
    pub endpoints: Option<Endpoints>,
    /// The name that the proxy has certificates for, or `no-https`.
    pub https_endpoint: Option<String>,
    /// The key that failed to log in. Its presence asks for a new one, even if it is empty.
    pub rejected_key: Option<AuthKey>,
    pub profile: Option<Profile>,
    /// The keys whose values cannot be read.
    pub corrupt: Vec<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoints {
    /// The MagicDNS name, without its final dot.
    pub fqdn: String,
    pub ips: Vec<IpAddr>,
}

impl Endpoints {
    pub fn hostname(&self) -> &str {
        self.fqdn.split('.').next().unwrap_or_default()
    }
}

/// The daemon's stored login.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub node_id: DeviceId,
    /// For a tagged device, its MagicDNS name.
    pub login_name: String,
    pub advertised_services: BTreeSet<String>,
    /// Those of its config, and those that an app connector has added by itself.
    pub advertised_routes: Vec<String>,
    /// The routes that the tailnet's policy gives an app connector, if the tailnet has it store them.
    pub policy_routes: Vec<String>,
}

impl State {
    pub fn read(data: &Data) -> Self {
        let mut corrupt = Vec::new();
        let ips = data.get("device_ips").filter(|json| !json.is_empty());
        let ips = ips.map_or(Ok(None), serde_json::from_slice::<Option<Vec<IpAddr>>>);
        let ips = ips.map_err(|_| corrupt.push("device_ips")).ok();
        let fqdn = data.text("device_fqdn").filter(|fqdn| !fqdn.starts_with('.'));
        let endpoints = fqdn
            .zip(ips)
            .map(|(fqdn, ips)| Endpoints { fqdn: fqdn.trim_end_matches('.').to_owned(), ips: ips.unwrap_or_default() });
        let profile = read_profile(data).unwrap_or_else(|_| {
            corrupt.push("_current-profile");
            None
        });
        Self {
            pod_uid: data.text("pod_uid").map(str::to_owned),
            capability_version: data.text("tailscale_capver").and_then(|version| version.parse().ok()),
            device_id: data.text("device_id").and_then(DeviceId::parse),
            endpoints,
            https_endpoint: data.text("https_endpoint").map(|name| name.trim_end_matches('.').to_owned()),
            rejected_key: data.get(REISSUE_KEY).map(|key| AuthKey::new(String::from_utf8_lossy(key).into_owned())),
            profile,
            corrupt,
        }
    }

    /// Whether this Pod wrote the state. That proves that its container started, not that it logged in.
    pub fn is_from(&self, pod_uid: &str) -> bool {
        self.pod_uid.as_deref().is_some_and(|uid| uid.eq_ignore_ascii_case(pod_uid))
    }

    /// Whether all of it can be read, and it asks for no new key.
    pub fn is_sound(&self) -> bool {
        self.rejected_key.is_none() && self.corrupt.is_empty()
    }

    /// The MagicDNS suffix of the device's tailnet, from wherever it is recorded.
    pub fn domain(&self) -> Option<&str> {
        let name = match &self.endpoints {
            Some(endpoints) => &endpoints.fqdn,
            None => &self.profile.as_ref()?.login_name,
        };
        // The login name of a device with no tag is its user's address.
        if name.contains('@') {
            return None;
        }
        let (_hostname, domain) = name.split_once('.')?;
        Some(domain)
    }

    /// The device that the state belongs to, from wherever it is recorded.
    pub fn device(&self) -> Option<&DeviceId> {
        self.profile.as_ref().map(|profile| &profile.node_id).or(self.device_id.as_ref())
    }
}

/// What identifies a proxy on the tailnet even if it never got to store its login.
pub fn machine_key(state: &Data) -> Option<MachineKey> {
    let private = hex::decode(state.text("_machinekey")?.strip_prefix("privkey:")?).ok()?.try_into().ok()?;
    let public = x25519_dalek::x25519(private, x25519_dalek::X25519_BASEPOINT_BYTES);
    MachineKey::parse(&format!("mkey:{}", hex::encode(public)))
}

fn read_profile(data: &Data) -> Result<Option<Profile>, serde_json::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Preferences {
        advertise_services: Option<BTreeSet<String>>,
        advertise_routes: Option<Vec<String>>,
        config: Option<Login>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Login {
        #[serde(rename = "NodeID")]
        node_id: String,
        user_profile: Option<User>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct User {
        login_name: String,
    }
    let Some(key) = data.text("_current-profile") else { return Ok(None) };
    let Some(json) = data.get(key) else { return Ok(None) };
    let preferences: Preferences = serde_json::from_slice(json)?;
    let login = preferences.config.unwrap_or_default();
    Ok(DeviceId::parse(&login.node_id).map(|node_id| Profile {
        node_id,
        login_name: login.user_profile.unwrap_or_default().login_name,
        advertised_services: preferences.advertise_services.unwrap_or_default(),
        advertised_routes: preferences.advertise_routes.unwrap_or_default(),
        policy_routes: read_policy_routes(data, key).unwrap_or_default(),
    }))
}

/// The daemon goes on without these if it cannot read them, so that does not count as corrupt.
fn read_policy_routes(data: &Data, profile_key: &str) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct RouteInfo {
        control: Option<Vec<String>>,
    }
    let json = data.get(&format!("{profile_key}___routeInfo"))?;
    serde_json::from_slice::<RouteInfo>(json).ok()?.control
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(pairs: &[(&str, &str)]) -> State {
        State::read(&pairs.iter().copied().collect())
    }

    #[test]
    fn a_logged_in_proxy_is_read_whole() {
        let state = state(&[
            ("pod_uid", "AB-12"),
            ("device_fqdn", "pg-0.tail1.ts.net."),
            ("device_ips", r#"["100.64.0.1","fd7a:115c:a1e0::1"]"#),
            ("_current-profile", "profile-1a2b"),
            ("profile-1a2b", r#"{"AdvertiseServices":null,"Config":{"NodeID":"n1"}}"#),
        ]);
        assert!(state.is_from("ab-12") && !state.is_from("ab-13"));
        assert_eq!(state.device().unwrap().as_str(), "n1");
        let endpoints = state.endpoints.unwrap();
        assert_eq!((endpoints.hostname(), endpoints.ips.len()), ("pg-0", 2));
    }

    #[test]
    fn a_bad_profile_still_leaves_the_device_id() {
        let state =
            state(&[("device_id", "n2"), ("_current-profile", "profile-1"), ("profile-1", "{"), ("device_ips", "x")]);
        assert_eq!(state.corrupt, ["device_ips", "_current-profile"]);
        assert_eq!(state.device().unwrap().as_str(), "n2");
    }

    #[test]
    fn an_empty_marker_still_asks_for_a_key() {
        assert!(state(&[("reissue_authkey", "")]).rejected_key.is_some());
        assert_eq!(state(&[]).rejected_key, None);
    }

    #[test]
    fn a_control_server_may_give_names_without_a_domain() {
        assert_eq!(state(&[("device_fqdn", "bare")]).endpoints.unwrap().fqdn, "bare");
        assert_eq!(state(&[("device_fqdn", ".")]).endpoints, None);
    }

    #[test]
    fn the_machine_key_is_the_public_half() {
        let of = |private: &str| machine_key(&[("_machinekey", private)].into_iter().collect());
        // The first key pair of RFC 7748, section 6.1.
        let public = of("privkey:77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a").unwrap();
        assert_eq!(public.as_str(), "mkey:8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a");
        assert_eq!(of("privkey:7707"), None);
    }
}
