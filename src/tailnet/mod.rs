//! The tailnets that objects are on, and how to call their APIs.

mod access;
mod clients;
pub mod credentials;
pub mod tags;

pub use access::{Access, Cleanup};
pub use clients::CallObserver;
pub use clients::Clients;
