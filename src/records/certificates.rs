//! The record of the certificates that a group's replicas may hold in memory.
//!
//! Replica 0 reads a certificate's Secret at each handshake. The others read it once, and keep it until they stop.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tailkeeper_engine::{Kind, Meta};
use tailkeeper_tailscale::proxy::certificate::Validity;

use super::record::Record;
use crate::base::labels;
use crate::cache::View;

pub const TYPE: &str = "certificates";
pub const KEY: &str = "certificates.json";

/// The certificates that a group's replicas may be serving. Both maps are by [`HeldCertificates::key`].
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeldCertificates {
    /// What each Secret had when it was last seen.
    pub stored: BTreeMap<String, Validity>,
    /// What the Secrets had before, for as long as a Pod from that time runs.
    pub former: BTreeMap<String, Vec<FormerCertificate>>,
}

/// A certificate that has been replaced in its Secret.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FormerCertificate {
    #[serde(flatten)]
    pub validity: Validity,
    /// When the newest Pod that may hold it was created.
    pub newest_pod: Timestamp,
}

impl Record for HeldCertificates {
    const KEY: &str = KEY;
}

impl HeldCertificates {
    pub fn config_map_name(group: &str) -> String {
        labels::record_name(TYPE, group, group.into())
    }

    /// The key of a certificate's Secret: the first label of a MagicDNS name, and the whole of a domain of one's own.
    pub fn key(secret: &Meta) -> &str {
        if secret.label(labels::OWN_DOMAIN).is_some() {
            return &secret.name;
        }
        secret.name.split('.').next().unwrap_or_default()
    }

    pub fn is_own_domain(key: &str) -> bool {
        key.contains('.')
    }

    /// The first to expire of the certificates that the group's replicas may hold under this key.
    pub fn earliest(view: &View, group: &str, name: String) -> Option<Validity> {
        let config_map_name = view.local_name(&Self::config_map_name(group));
        view.aspect(Kind::CONFIG_MAP, &config_map_name, move |config_map| {
            Self::in_file(config_map)?.first_to_expire(&name)
        })?
    }

    fn first_to_expire(&self, name: &str) -> Option<Validity> {
        let mut held = Vec::new();
        if let Some(former) = self.former.get(name) {
            held.extend(former.iter().map(|certificate| certificate.validity));
        }
        if let Some(stored) = self.stored.get(name) {
            held.push(*stored);
        }
        held.into_iter().min_by_key(|validity| validity.end)
    }
}
