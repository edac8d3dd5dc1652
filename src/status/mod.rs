//! How an object is doing, and the status that says so. All of it is a function of the cache and the facts.

pub mod certificate;
pub mod diagnosis;
pub mod health;
pub mod load_balancer;
mod provisioning;
mod replicas;
mod report;
mod summary;
pub mod tailnet_faults;

pub use provisioning::Provisioning;
pub use replicas::{Replica, Replicas};
pub use report::Report;
pub use report::ReportFn;
pub use summary::is_listed;
pub use summary::{ReplicaCount, Summary};
