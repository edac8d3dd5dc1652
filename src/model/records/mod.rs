//! What we keep in annotations of users' objects. docs/architecture.md gives the formats, which must stay readable.

pub mod devices;
pub mod failure;
pub mod names;
pub mod seal;
