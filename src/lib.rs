//! The tailkeeper operator.
pub mod lease;
pub mod tailnet;
