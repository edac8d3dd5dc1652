//! What the Tailscale API sends and takes.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use sha2::{Digest, Sha256};

/// A proxy writes its own ID, and a very long one would make any call with it fail.
const LONGEST_ID: usize = 128;

macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            /// `None` for text that cannot be an ID, such as an empty string.
            pub fn parse(text: &str) -> Option<Self> {
                let text = text.trim();
                let usable = text.len() <= LONGEST_ID
                    && text.contains(|c: char| c != '.')
                    && !text.contains(char::is_control);
                usable.then(|| Self(text.to_owned()))
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = &'static str;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                Self::parse(&text).ok_or("not an ID")
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

identifier!(
    /// A device's stable node ID. Never empty.
    DeviceId
);
identifier!(
    /// Names an auth key without revealing it. Never empty.
    KeyId
);

identifier!(
    /// The public half of the key that a proxy makes before its first login, as `mkey:` and hex.
    MachineKey
);

/// A key that lets one device join the tailnet. It cannot be printed by accident.
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct AuthKey(String);

impl AuthKey {
    pub fn new(key: String) -> Self {
        Self(key)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for AuthKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AuthKey([redacted])")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct MintedKey {
    pub id: KeyId,
    pub key: AuthKey,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct KeyInfo {
    pub id: KeyId,
    #[serde(default, deserialize_with = "or_default")]
    pub description: String,
    #[serde(default, deserialize_with = "optional_time")]
    pub revoked: Option<Timestamp>,
    /// Revoked or expired.
    #[serde(default, deserialize_with = "or_default")]
    pub invalid: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Device {
    #[serde(default, deserialize_with = "or_default")]
    pub hostname: String,
    #[serde(default, deserialize_with = "or_default")]
    pub addresses: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub tags: Vec<String>,
}

/// A Tailscale Service. To update one, change the value that was read, so that other parties' fields survive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    /// With its `svc:` prefix.
    pub name: String,
    /// Assigned by Tailscale on creation.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub addrs: Vec<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "String::is_empty")]
    pub comment: String,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, serde_json::Value>,
}

/// The description that a key made with `text` carries. Tailscale takes at most 50 letters, digits, hyphens and
/// spaces; other text is cut down and ends in a digest, so that different texts stay different.
pub fn key_description(text: &str) -> String {
    const MAX: usize = 50;
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == ' ';
    if text.len() <= MAX && text.chars().all(allowed) {
        return text.to_owned();
    }
    let digest: String = Sha256::digest(text).iter().take(4).map(|byte| format!("{byte:02x}")).collect();
    let kept: String = text.chars().map(|c| if allowed(c) { c } else { '-' }).take(MAX - digest.len() - 1).collect();
    format!("{kept}-{digest}")
}

/// The API writes an empty list as `null`.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// The API writes an unset time as an empty string or as year 1.
pub(super) fn optional_time<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
    let text: String = or_default(input)?;
    Ok(text.parse().ok().filter(|time| *time > Timestamp::UNIX_EPOCH))
}
