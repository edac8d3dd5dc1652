//! The life of a replica of any kind: its Secrets, its auth key and its device.
//!
//! A parent states its [`DesiredReplicas`], and a [`ReplicaPlan`] works out the steps that bring them about and that
//! remove all others.

mod desired;
mod devices;
mod former;
pub mod hostname;
mod key;
mod key_plan;
mod login_retry;
pub mod mint;
mod plan;
mod proof;
pub mod retain;
mod retire;
pub mod stray;
mod tracker;

pub use desired::{DesiredReplica, DesiredReplicas};
pub use devices::{delete as delete_device, may_delete};
pub use plan::ReplicaPlan;
pub use proof::{ClaimedDevice, Proof};
pub use retire::{Retirement, is_copied_secret};
