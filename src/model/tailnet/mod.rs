//! The tailnets that objects are on.

pub mod access;
pub mod clients;
pub mod tags;

pub use access::{Access, TailnetName};
