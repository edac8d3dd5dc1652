//! The admission webhook: an AdmissionReview in, a verdict or a patch out.
//!
//! `POST /validate` runs the rules and `POST /mutate` writes the defaults. Neither has a side effect, so dry runs
//! need no care.
//!
//! This crate is internal: its items may change in any release.

mod admission;
mod body;
mod connection;
mod deadline;
mod drain;
mod refusal;
mod reply;
mod request;
mod routes;
mod server;

pub use admission::{Admission, Endpoint, Host, Mode, Observation, Outcome, UnknownMode};
pub use server::{MAX_CONNECTIONS, serve};
