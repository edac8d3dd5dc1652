//! The checks of `tailkeeper doctor`, and their report. The command finds what they are run on.

mod answers;
pub mod cluster;
pub mod deadline;
mod features;
pub mod needs;
pub mod operator;
pub mod report;
mod tags;
pub mod tailnet;
