//! How things stand, going by the cache and the facts. Plans and reports both ask here, and never each other.

pub mod backends;
pub mod certificate;
pub mod credentials;
pub mod diagnosis;
pub mod exposure;
pub mod group;
mod last_pass;
mod provisioning;
mod replicas;
pub mod stored;
pub mod tailnet;

pub use last_pass::{LastPass, SpecVersion};
pub use provisioning::Provisioning;
pub use replicas::{Replica, Replicas};
