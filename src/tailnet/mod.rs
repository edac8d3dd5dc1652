//! The tailnets that objects are on, and how to call their APIs.

mod access;
mod cleanup;
mod clients;
pub mod credentials;
mod known_devices;
pub mod tags;

pub use access::Access;
pub use cleanup::Cleanup;
pub use clients::{CallObserver, Clients};
