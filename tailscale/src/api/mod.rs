//! The Tailscale API client: auth keys, devices and Tailscale Services of one tailnet.

mod client;
mod credentials;
mod devices;
mod error;
mod guard;
mod inspect;
mod keys;
mod listing;
mod probe;
mod scopes;
mod services;
#[cfg(test)]
mod tests;
mod throttle;
mod token;
mod transport;
mod types;

pub use client::{Client, DEFAULT_BASE_URL, DeletionPermit};
pub use credentials::{Credentials, DEFAULT_JWT_FILE, NoToken};
pub use error::{Error, ErrorKind, has_key};
pub use guard::KnownDevice;
pub use inspect::{AnswerHeaders, RawAnswer, TRIAL_KEY_SECONDS};
pub use listing::ListedDevice;
pub use scopes::{Scope, Scopes};
pub use services::ServiceHost;
pub use types::{AuthKey, Device, DeviceId, KeyId, MachineKey, Service, key_description};
