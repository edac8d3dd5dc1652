//! How a step is taken: writes to the cluster, calls to a tailnet, and the checks before a deletion.

mod children;
pub mod confirmation;
mod effect;
pub mod other_writers;
pub mod pending_keys;
mod task;

pub use children::{apply, live_child};
pub use confirmation::Confirmation;
pub use effect::{Context, Impact, Pass, Plan, Step, StepError, effect, tailnet_effect};
pub use task::{Instances, Task};
