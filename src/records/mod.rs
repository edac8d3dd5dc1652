//! What we keep in users' objects and beside them.
//!
//! docs/contributing/architecture.md gives the formats, which must stay readable.

pub mod certificates;
pub mod deviations;
pub mod devices;
pub mod failure;
pub mod faults;
pub mod health;
pub mod installation;
mod merge_patch;
pub mod names;
pub mod parent;
mod record;
pub mod registration;
pub mod retained;
pub mod seal;
pub mod selection;
pub mod stored;
pub mod template;
pub mod turn;

pub use devices::DeviceRecord;
pub use names::{Finalizer, NameEntry, NameRecord};
pub use record::Record;
