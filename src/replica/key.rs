//! Decides what to do with a replica's auth key. docs/contributing/architecture.md has the decision as a table.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailkeeper_engine::{Cached, Child, Meta};
use tailkeeper_tailscale::api::{AuthKey, DeviceId, KeyId};
use tailkeeper_tailscale::proxy::{Config, State};

use crate::cache::Secret;
use crate::records::Record;

const ANNOTATION: &str = "tailkeeper.dev/auth-key";

/// What we know of a stored key. It is an annotation of the key's Secret, so one write stores both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyRecord {
    pub id: KeyId,
    pub tags: Vec<String>,
    /// The device that the replica had when the key was minted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<DeviceId>,
    /// Whether the key was minted to replace the replica's device.
    #[serde(default)]
    pub reissued: bool,
}

impl Record for KeyRecord {
    const KEY: &str = ANNOTATION;
}

impl KeyRecord {
    pub fn of(secret: &Meta) -> Option<Self> {
        Self::in_annotation(secret)
    }
}

/// Puts the record on the key's Secret. `None` takes it off.
pub fn with_record(secret: Child, record: Option<&KeyRecord>) -> Child {
    let text = record.and_then(|record| serde_json::to_string(record).ok());
    secret.with(json!({ "metadata": { "annotations": { ANNOTATION: text } } }))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyAction {
    /// Mint a key, and create the Secret with it.
    Create,
    /// Leave the key as it is, or the Secret without one.
    Keep,
    /// Delete the replica's device and mint a key for a new one.
    Reissue,
    /// Take the key out of the Secret, since the replica is logged in.
    Drop,
}

/// All that the decision about a replica's key depends on.
#[derive(Default)]
pub struct KeyState {
    /// Whether the key's Secret exists.
    has_secret: bool,
    /// Whether a missing Secret is made without a key, since the replica is known to have a device.
    pub starts_without_key: bool,
    /// The key that the Secret holds.
    pub key: Option<AuthKey>,
    pub record: Option<KeyRecord>,
    /// What the proxy has written to its state Secret.
    pub state: State,
    /// Whether the live Pod has written to the state.
    pub has_started: bool,
    /// The device, once the proxy has confirmed its login.
    confirmed_device: Option<DeviceId>,
}

impl KeyState {
    /// `stored` is the key's Secret.
    pub fn new(stored: Option<&Cached<Secret>>, state: State, has_started: bool, config: &Config) -> Self {
        // A recorder writes only its profile, and never a `device_id`.
        let confirmed = if matches!(config, Config::KeyOnly) { state.device() } else { state.device_id.as_ref() };
        Self {
            has_secret: stored.is_some(),
            starts_without_key: false,
            key: stored.and_then(|secret| Config::stored_key(&secret.data)),
            record: stored.and_then(|secret| KeyRecord::of(secret.meta())),
            confirmed_device: confirmed.cloned(),
            state,
            has_started,
        }
    }

    pub fn action(&self) -> KeyAction {
        if !self.has_secret {
            // With a key at hand, the next Pod would log in while the old device has the name, and become `name-1`.
            return if self.starts_without_key { KeyAction::Keep } else { KeyAction::Create };
        }

        // The proxy asks for a new key by naming the one that failed.
        if let Some(rejected) = &self.state.rejected_key {
            let is_answered = self.key.as_ref().is_some_and(|key| key != rejected);
            return if is_answered { KeyAction::Keep } else { KeyAction::Reissue };
        }

        if self.confirmed_device.is_some() {
            // A restart can clear the request and leave the deleted device's ID behind.
            return if self.names_replaced_device() { KeyAction::Keep } else { KeyAction::Drop };
        }

        // Older proxies never ask for a key, but one that started with no key and no login needs it.
        if self.has_started && self.key.is_none() && self.has_no_login() {
            return KeyAction::Reissue;
        }
        KeyAction::Keep
    }

    /// Whether the state still names the device that the stored key was minted to replace.
    fn names_replaced_device(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.reissued && record.device == self.confirmed_device)
    }

    /// A corrupt state may hide a login.
    fn has_no_login(&self) -> bool {
        self.state.device().is_none() && self.state.corrupt.is_empty()
    }

    /// The stored key, if the replica was logged in before it was minted and so never spent it.
    pub fn unspent_key(&self) -> Option<&KeyId> {
        let record = self.record.as_ref()?;
        if record.device == self.confirmed_device { Some(&record.id) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_state(key: Option<&str>, state: &[(&str, &str)]) -> KeyState {
        let state = State::read(&state.iter().copied().collect());
        let key = key.map(|key| AuthKey::new(key.into()));
        let confirmed_device = state.device_id.clone();
        KeyState { has_secret: true, key, confirmed_device, state, ..Default::default() }
    }

    fn record(device: &str, reissued: bool) -> Option<KeyRecord> {
        Some(KeyRecord { id: KeyId::parse("k1").unwrap(), tags: vec![], device: DeviceId::parse(device), reissued })
    }

    #[test]
    fn a_missing_secret_gets_a_key_even_after_login() {
        for state in [&[][..], &[("device_id", "n1")], &[("reissue_authkey", "old")]] {
            assert_eq!(KeyState { has_secret: false, ..key_state(None, state) }.action(), KeyAction::Create);
        }
    }

    #[test]
    fn a_request_is_answered_once() {
        for (key, marker, action) in [
            (Some("old"), "old", KeyAction::Reissue),
            (None, "old", KeyAction::Reissue),
            (None, "", KeyAction::Reissue),
            (Some("new"), "old", KeyAction::Keep),
            (Some("new"), "", KeyAction::Keep),
        ] {
            let key_state = key_state(key, &[("reissue_authkey", marker), ("device_id", "n1")]);
            assert_eq!(key_state.action(), action, "{key:?} against {marker:?}");
        }
    }

    #[test]
    fn a_key_is_kept_until_login_and_then_dropped() {
        assert_eq!(key_state(Some("k"), &[]).action(), KeyAction::Keep);
        assert_eq!(key_state(None, &[]).action(), KeyAction::Keep);
        assert_eq!(key_state(Some("k"), &[("device_id", "n1")]).action(), KeyAction::Drop);
    }

    #[test]
    fn a_reissued_key_is_kept_until_the_device_changes() {
        let after =
            |device| KeyState { record: record("n1", true), ..key_state(Some("new"), &[("device_id", device)]) };
        assert_eq!((after("n1").action(), after("n2").action()), (KeyAction::Keep, KeyAction::Drop));
        assert_eq!(after("n2").unspent_key(), None);
    }

    #[test]
    fn a_key_minted_after_login_is_unspent() {
        let key_state = KeyState { record: record("n1", false), ..key_state(Some("k"), &[("device_id", "n1")]) };
        assert_eq!((key_state.action(), key_state.unspent_key().is_some()), (KeyAction::Drop, true));
    }

    #[test]
    fn an_older_proxy_that_restarts_keeps_its_device() {
        let profile = [("_current-profile", "profile-1"), ("profile-1", r#"{"Config":{"NodeID":"n1"}}"#)];
        assert_eq!(KeyState { has_started: true, ..key_state(None, &profile) }.action(), KeyAction::Keep);
        assert_eq!(KeyState { has_started: true, ..key_state(None, &[]) }.action(), KeyAction::Reissue);
    }
}
