//! The names of tailnets, Tailscale Services and replicas.

use std::fmt;

use serde::{Deserialize, Serialize};
use tailkeeper_api::ProxyGroupType;
use tailkeeper_rules::Claim;

use super::subject::Subject;

/// The key under which a standalone proxy's Secret holds its serve config.
pub const STANDALONE_SERVE_FILE: &str = "serve-config";

/// The name of the ConfigMap that the replicas of an ingress or egress group share.
pub fn group_config_name(group: &str, type_: ProxyGroupType) -> String {
    format!("{group}-{type_}-config")
}

/// The name of a Tailnet resource; empty for the operator's own tailnet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TailnetName(String);

impl TailnetName {
    pub const OWN: Self = Self(String::new());

    pub fn new(name: &str) -> Self {
        Self(name.to_owned())
    }

    /// The Tailnet resource, unless this is the operator's own tailnet.
    pub fn resource(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|name| !name.is_empty())
    }
}

impl fmt::Display for TailnetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.resource() {
            Some(name) => write!(f, "Tailnet {name:?}"),
            None => f.write_str("the operator's tailnet"),
        }
    }
}

/// The name of a Tailscale Service, in lower case. It displays with its `svc:` prefix.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[display("svc:{_0}")]
pub struct ServiceName(String);

impl ServiceName {
    /// The title of the task that each name has.
    pub const TASK_TITLE: &str = "Tailscale Service svc:";

    pub fn new(hostname: &str) -> Self {
        Self(hostname.to_ascii_lowercase())
    }

    /// From the form with the prefix.
    pub fn parse(text: &str) -> Option<Self> {
        text.strip_prefix("svc:").map(Self::new)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The subject of the name's own pass.
    pub fn subject(&self) -> Subject {
        Subject::Task(Self::TASK_TITLE, self.0.as_str().into())
    }

    pub fn claim(&self) -> Claim {
        Claim::TailscaleService(self.0.clone())
    }

    /// Its MagicDNS name on the tailnet with this domain.
    pub fn under(&self, tailnet_domain: &str) -> String {
        format!("{}.{tailnet_domain}", self.0)
    }
}

pub fn replica_name(workload: &str, ordinal: u32) -> String {
    format!("{workload}-{ordinal}")
}

/// The ordinal that a replica's name ends in.
pub fn ordinal(name: &str) -> Option<u32> {
    name.rsplit_once('-')?.1.parse().ok()
}

/// A replica count from a spec that the rules have admitted.
pub fn count(replicas: i32) -> u32 {
    replicas.try_into().unwrap_or(0)
}
