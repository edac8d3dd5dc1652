//! The machinery of a Kubernetes controller, with no knowledge of what it controls.
//!
//! [`Watches`] fill a [`Cache`]. A reconcile pass reads it through a [`View`], and its [`Subscriber`] requeues the pass
//! when anything that it read changes. A pass gives a [`Plan`], whose steps a [`Writer`] takes.
//!
//! This crate is internal: its items may change in any release.

// Each module imports only from the groups above its own.
mod backoff;
pub mod clock;
mod fair;
mod kind;
pub mod lease;

mod queue;
mod repeats;

mod cache;

mod cluster;

mod plan;
mod watch;

mod writer;

#[cfg(test)]
mod tests;

use sha2::{Digest, Sha256};

pub use backoff::Backoff;
pub use cache::{
    Backlog, Cache, CacheSizes, Cached, Decoded, Fact, FieldManager, IndexKey, Meta, Missing, Object, Samples,
    Subscriber, View,
};
pub use cluster::{ApiError, Cluster, Part};
pub use fair::{FairPermit, FairSemaphore, Flow};
pub use kind::{ApiResource, Kind, Name};
pub use plan::{Check, Child, ChildMeta, FieldOwner, Plan, Step, WarningEvent, changed_fields};
pub use queue::{Pace, Queue, QueueKey, Trigger};
pub use repeats::Repeats;
pub use watch::{LoadError, Need, Watch, Watches};
pub use writer::{WriteError, Writer};

/// The field manager of every write.
pub const MANAGER: &str = "tailkeeper";

pub type Labels = std::collections::BTreeMap<String, String>;

pub fn sha256_hex(content: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(content))
}
