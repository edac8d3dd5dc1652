//! The words that all other folders use. Nothing here reads the cluster.

mod cause;
mod condition;
pub mod generated_names;
pub mod labels;
pub mod listener;
pub mod managers;
pub mod names;
mod problem;
mod settings;
mod subject;

pub use cause::{Cause, READY, Rank, Source, Stage};
pub use condition::{Condition, ConditionStatus};
pub use listener::Listener;
pub use managers::FIELDS;
pub use names::{ServiceName, TailnetName, count, ordinal, replica_name};
pub(crate) use problem::problem;
pub use problem::{Problem, printable, redacted, warning};
pub use settings::{ApiProxySettings, Mode, Settings};
pub use subject::Subject;
