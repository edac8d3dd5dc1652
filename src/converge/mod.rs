//! Turns what a parent wants into steps: finalizers, children, replicas and pruning, the same for every kind.

mod desired;
mod finalizers;
pub mod leftovers;
mod parent;
mod prune;
pub mod unknown_children;

pub use desired::{DesiredState, Parent};
pub use parent::plan;
pub use prune::stop_serving_if_revoked;
