//! The tailkeeper operator.
pub mod tailnet;
