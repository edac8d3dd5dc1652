//! The `tailscale.com/v1alpha1` API, tailkeeper's own kinds, and what the operator reads of Services, Ingresses and the
//! Gateway API.
//!
//! This crate is internal: its items may change in any release.

pub mod annotations;
mod app_capabilities;
pub mod gateway;
mod hostname;
pub mod images;
mod ingress;
mod metadata;
mod path;
mod reach;
mod route;
mod service;
mod tag;

pub use app_capabilities::{AppCapabilities, AppCapabilitiesError};
pub use hostname::{Hostname, HostnameError};
pub use ingress::*;
pub use metadata::{ForeignKey, Metadata, OurKeys};
pub use path::{Matching, PathFault};
pub use reach::{Reach, is_tailnet_address};
pub use route::{Route, RouteError};
pub use service::*;
pub use tag::{Tag, TagError};

mod crds;
pub mod installation;
mod kinds;
pub mod rbac;
mod schema;

pub use crds::{crds, crds_yaml, own_crds, own_crds_yaml};
pub use kinds::*;

/// The version that tailkeeper reports. `deploy/release.sh` sets it, so that an untagged build says that it is one.
pub const VERSION: &str = match option_env!("TAILKEEPER_BUILD_VERSION") {
    Some(version) => version,
    None => env!("CARGO_PKG_VERSION"),
};
