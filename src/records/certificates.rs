//! The record of the certificates that a group's replicas may hold in memory.
//!
//! Replica 0 reads a certificate's Secret at each handshake. The others read it once, and keep it until they stop.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tailkeeper_engine::Kind;
use tailkeeper_tailscale::proxy::certificate::Validity;

use super::record::Record;
use crate::base::{ServiceName, labels};
use crate::cache::View;

pub const TYPE: &str = "certificates";
pub const KEY: &str = "certificates.json";

/// Both maps go by the first label of a name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeldCertificates {
    /// What each Secret had when it was last seen.
    pub stored: BTreeMap<String, Validity>,
    /// What the Secrets had before, for as long as a Pod from that time runs.
    pub former: BTreeMap<String, Vec<FormerCertificate>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FormerCertificate {
    #[serde(flatten)]
    pub validity: Validity,
    /// When the newest Pod that may hold it was created.
    pub newest_pod: Timestamp,
}

impl HeldCertificates {
    pub fn config_map_name(group: &str) -> String {
        labels::record_name(TYPE, group, group.into())
    }

    /// The first to expire of the certificates that the group's replicas may serve a name with.
    pub fn earliest(view: &View, group: &str, name: &ServiceName) -> Option<Validity> {
        let name = name.as_str().to_owned();
        view.aspect(Kind::CONFIG_MAP, &view.local_name(&Self::config_map_name(group)), move |config_map| {
            let record = Self::in_file(config_map)?;
            let former = record.former.get(&name).into_iter().flatten().map(|former| former.validity);
            former.chain(record.stored.get(&name).copied()).min_by_key(|validity| validity.end)
        })?
    }
}

impl Record for HeldCertificates {
    const KEY: &str = KEY;
}
