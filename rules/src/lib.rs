//! Validation and defaults, as pure functions of an object, its old version and a [`Lookup`].
//!
//! The webhook, the reconciler and `check` all call [`validate`], so an object gets the same words everywhere.
//!
//! This crate is internal: its items may change in any release.

mod app_capabilities;
mod catalogue;
mod checks;
mod claim;
mod defaults;
mod deletion;
mod field;
mod finding;
pub mod gateway;
mod lookup;
pub mod own_domain;
mod resource;
mod rule;
mod settings;
pub mod size;
pub mod tenancy;
mod validate;
mod world;

pub use catalogue::RuleId;
pub use checks::syntax::{is_dns_subdomain, is_label_key, is_label_value};
pub use claim::{Claim, Claimant, claims};
pub use defaults::defaults;
pub use deletion::{Dependency, dependency, validate_deletion};
pub use field::{FieldPath, Segment};
pub use finding::{Finding, Verdict, quote};
pub use lookup::{AccountFacts, Fact, Lookup, Owner, SecretFacts};
pub use resource::{DecodeError, Kind, Resource};
pub use rule::UnknownRule;
pub use settings::Settings;
pub use validate::validate;
pub use world::World;

/// The most replicas that an object may ask for, unless `replicas-limit` is switched off.
pub const MAX_REPLICAS: i32 = 100;
