//! What a stock proxy reads and writes.

pub mod certificate;
mod config;
mod data;
pub mod egress;
pub mod ingress;
pub mod mounts;
pub mod own_certificate;
pub mod serve;
mod state;

pub use config::{ApiServerConfig, AppConnector, CapVersion, Config, TailscaledConfig};
pub use data::Data;
pub use state::{Endpoints, REISSUE_KEY, State, machine_key};

/// The port of a proxy's health and metrics endpoints.
pub const LOCAL_PORT: u16 = 9002;

/// JSON as the official operator writes it, so that a take-over finds nothing to rewrite.
pub fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    let json = serde_json::to_string(value).unwrap_or_default();
    json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026").into_bytes()
}

/// What a proxy gives as its HTTPS endpoint on a tailnet that issues no certificates.
pub const NO_HTTPS: &str = "no-https";

/// The Secret with a replica's config, where its state has another.
pub fn config_secret_name(replica: &str) -> String {
    format!("{replica}-config")
}
