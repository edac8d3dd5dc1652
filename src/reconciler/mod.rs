//! The loop that makes the cluster and the tailnet what the users' objects ask for.
//!
//! A subject's kind or task gives a plan, as a pure function of the cache, and the [`Executor`] carries it out.

mod executor;
mod flow;
mod permits;
mod planner;

pub use executor::Executor;
pub use flow::flow_of;
#[cfg(test)]
pub use permits::PERMITS_PER_BACKEND;
pub use planner::{Planned, plan};
