//! Hardened mode: what it adds to Pod templates, the accounts of standalone proxies, and the switch from mode to mode.

pub mod account;
pub mod switch;
mod template;

pub use template::{Hardening, HealthCheck, is_hardened};
