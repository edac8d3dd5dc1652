//! Units of work, and the queue that hands them out.

mod queue;
mod subject;

pub use queue::{Backoff, Pace, Queue};
pub use subject::Subject;
