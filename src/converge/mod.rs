//! Turns what a parent wants into steps: finalizers, children, replicas and pruning, the same for every kind.

pub mod leftovers;
mod parent;
pub mod unknown_children;

pub use parent::cut_off;
pub use parent::{DesiredState, Parent, plan};
