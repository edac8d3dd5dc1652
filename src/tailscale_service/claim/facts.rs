//! What is kept in memory of each claim, for other passes to read.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use tailkeeper_engine::Fact;
use tailkeeper_tailscale::api::Service;

use crate::base::{Listener, Problem, ServiceName, TailnetName};
use crate::cache::View;
use crate::records::NameEntry;
use crate::records::installation::{OwnerId, owner_of};
use crate::records::registration::Observed;
use crate::tailscale_service::owners::Exclusive;
use crate::tailscale_service::{Exposure, ports};

/// Identifies a Tailscale Service.
pub type Key = (TailnetName, ServiceName);

/// What we want a Tailscale Service to be.
#[derive(Clone, Debug, PartialEq)]
pub struct DesiredService {
    pub owner: OwnerId,
    /// Set for an API server proxy, which shares its name with no other cluster.
    pub exclusive: Option<Exclusive>,
    pub tags: Vec<String>,
    /// What it declares if it is new.
    pub ports: Vec<String>,
    /// The holder's namespace. One that takes the name from another claims it anew.
    pub namespace: String,
}

impl DesiredService {
    pub fn of(view: &View, exposure: &Exposure) -> Self {
        let Exposure { holder, listeners, tags, entry, .. } = exposure;
        let is_api_server = listeners.iter().any(|listener| matches!(listener, Listener::ApiServer));
        Self {
            owner: owner_of(view, &entry.name, &entry.tailnet),
            exclusive: is_api_server.then(|| Exclusive {
                kind: holder.kind.name.into(),
                name: holder.meta.name.to_string(),
                uid: holder.meta.uid.clone(),
            }),
            tags: tags.clone(),
            ports: ports::initial(exposure),
            namespace: holder.meta.namespace.to_string(),
        }
    }
}

/// What came of the last claim to a name.
#[derive(Debug, PartialEq)]
pub struct ClaimResult {
    /// What that claim asked for.
    pub(super) desired: DesiredService,
    /// The Tailscale Service's addresses, or why it cannot be ours.
    pub verdict: Result<Vec<IpAddr>, Problem>,
}

impl Fact for ClaimResult {
    type Key = Key;
}

impl ClaimResult {
    /// The result of the last claim to the entry's name, whatever that asked for.
    pub fn of(view: &View, entry: &NameEntry) -> Option<Arc<Self>> {
        view.fact(&entry.key())
    }

    /// The namespace of the holder that made the claim.
    pub fn namespace(&self) -> &str {
        &self.desired.namespace
    }

    /// The result of the last claim, if that asked for what the exposure asks for now.
    pub fn current(view: &View, exposure: &Exposure) -> Option<Arc<Self>> {
        Self::of(view, &exposure.entry).filter(|result| result.desired == DesiredService::of(view, exposure))
    }
}

/// How far a claim has come. It is apart from [`ClaimResult`], so that a resync which finds nothing new wakes nobody else.
pub enum ClaimStage {
    /// At this time, a read found that the name could be claimed.
    Prechecked(Instant),
    /// A read found that a write is needed. The two are separate steps, so that a dry run can read.
    PendingWrite {
        /// What was read. `None` if there is no such Tailscale Service.
        found: Option<Box<Service>>,
        read_at: Instant,
        was_tried: AtomicBool,
    },
    /// The Tailscale Service needs no write.
    Settled {
        /// When a resync is due.
        resync_at: Instant,
        /// Whether the name is requeued for `resync_at`. If not, the polls decide whether a resync is needed.
        has_timer: bool,
        /// The tags that it has. Another cluster that shares it may have set them.
        tags: Vec<String>,
        /// Whether it was taken over with other tags than those asked for.
        keeps_other_tags: bool,
        observed: Observed,
        /// The [`fingerprint`] of the Tailscale Service as it was last read.
        fingerprint: u64,
    },
}

/// No two stages are equal: each comes from a read of its own, and must wake the name's pass.
impl PartialEq for ClaimStage {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

impl Fact for ClaimStage {
    type Key = Key;
}

/// A hash of all the fields of a Tailscale Service that a claim depends on.
pub fn fingerprint(service: &Service) -> u64 {
    let lists = [&service.addrs, &service.ports, &service.tags].map(BTreeSet::from_iter);
    BuildHasherDefault::<DefaultHasher>::default().hash_one((lists, &service.annotations))
}
