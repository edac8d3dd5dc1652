//! What is permitted: the rules' verdict, TenantPolicies, and the holds that stop us from changing an object.

mod admission;
mod hold;
pub mod lifecycle;
mod lookup;
pub mod proxy_class;
mod restore;
pub mod routes;
pub mod selection;
pub mod served;
pub mod tally;
pub mod tenancy;
pub mod violators;

pub use admission::{admit, findings, refuse};
pub use hold::Hold;
