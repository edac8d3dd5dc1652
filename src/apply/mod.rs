//! How a step is taken: writes to the cluster, calls to a tailnet, and the checks before a deletion.

mod children;
pub mod confirmation;
mod effect;
mod error;
mod execute;
pub mod other_writers;
mod pass;
pub mod pending_keys;
mod task;

pub use children::{apply, live_child};
pub use confirmation::Confirmation;
pub use effect::{Impact, Plan, Step, effect, tailnet_effect};
pub use error::StepError;
pub use pass::{Context, Pass};
pub use task::{Instances, Task};
