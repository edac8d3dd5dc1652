//! How an object is doing, and the status that says so. All of it is a function of the cache and the facts.
//!
//! A kind builds a [`Report`] from what it finds. An object may have several problems at once, and `precedence.rs`
//! decides which of them is reported.

pub mod certificate;
pub mod diagnosis;
pub mod health;
pub mod load_balancer;
mod precedence;
mod provisioning;
mod replicas;
mod report;
mod revocation;
mod summary;
pub mod tailnet_faults;
mod verdict;

pub use provisioning::{OfficialCondition, Provisioning};
pub use replicas::{Replica, Replicas};
pub use report::{Report, ReportFn};
pub use summary::{ReplicaCount, Summary, is_listed};
