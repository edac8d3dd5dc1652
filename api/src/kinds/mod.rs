//! The custom resources, a file for each kind.
//!
//! Fields hold whatever the schema lets in, so that a wrong tag or route can be reported. Accessors apply the defaults.

#![expect(clippy::duplicated_attributes, reason = "printer columns repeat their type")]

mod connector;
mod dns_config;
mod peer_relay;
mod pod;
mod proxy_class;
mod proxy_group;
mod proxy_group_policy;
mod recorder;
mod tailnet;
mod tenant_policy;

pub use connector::*;
pub use dns_config::*;
pub use peer_relay::*;
pub use pod::*;
pub use proxy_class::*;
pub use proxy_group::*;
pub use proxy_group_policy::*;
pub use recorder::*;
pub use tailnet::*;
pub use tenant_policy::*;

/// An empty string means the same as an absent one throughout the API.
fn non_empty(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|value| !value.is_empty())
}

/// The API server does not hold an `int32` field to 32 bits. A larger count reads as the largest, for rules to refuse.
fn replica_count<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<i32>, D::Error> {
    let count: Option<f64> = serde::Deserialize::deserialize(field)?;
    Ok(count.map(|count| count as i32))
}

/// Empty while the API server has yet to fill in a `generateName`.
fn name_of(object: &impl kube::Resource) -> &str {
    object.meta().name.as_deref().unwrap_or_default()
}

#[cfg(test)]
mod tests;
