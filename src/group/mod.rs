//! What the objects on a ProxyGroup need to know of it.

pub mod capacity;
pub mod certificates;
pub mod health;
mod names;
mod rate_limit;
pub mod userspace;

pub use names::{account, replica_names, shared_config_name};
pub use rate_limit::rewrite_interval;
