//! The machinery of a Kubernetes controller, with no knowledge of what it controls.
//!
//! Watches fill a [`Cache`]. A pass reads it through a [`View`], and its [`Subscriber`] queues the pass again when
//! anything that it read changes. A pass gives a [`Plan`], whose steps a [`Writer`] takes.
//!
//! This crate is internal: its items may change in any release.

mod cache;
mod cluster;
pub mod lease;
mod plan;
mod queue;
mod repeats;
#[cfg(test)]
mod tests;
mod writer;

pub use cache::*;
pub use cluster::{ApiError, ApiResource, Cluster, Kind, MANAGER, Name, Part};
pub use plan::{Check, Child, ChildMeta, FieldOwner, Plan, Step, changed_fields};
pub use queue::{Backoff, LULL_LIMIT, Pace, Queue, QueueKey, Trigger};
pub use repeats::Repeats;
pub use writer::{WarningEvent, WriteError, Writer};

pub type Labels = std::collections::BTreeMap<String, String>;

pub fn sha256_hex(content: impl AsRef<[u8]>) -> String {
    format!("{:x}", <sha2::Sha256 as sha2::Digest>::digest(content))
}
