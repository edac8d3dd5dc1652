//! What tailkeeper knows of Tailscale itself: its API, and the files of the stock proxies. Nothing here reads a cluster.
//!
//! This crate is internal: its items may change in any release.

pub mod api;
pub mod proxy;
mod rate_limiter;

pub use rate_limiter::RateLimiter;

#[expect(deprecated, reason = "ring is the provider that kube brings")]
fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
