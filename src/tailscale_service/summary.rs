//! What a command that has no credentials can tell of an object's Tailscale Service.

use std::net::IpAddr;

use tailkeeper_engine::Object;

use super::registry;
use crate::base::ServiceName;
use crate::cache::{ObjectExt, View};
use crate::records::NameEntry;
use crate::records::registration::Registration;

/// An object's Tailscale Service, as the operator last read it.
#[derive(Debug, PartialEq)]
pub struct NameSummary {
    pub name: ServiceName,
    pub addresses: Vec<IpAddr>,
    /// Whether another cluster is among its owners, so that callers may land there.
    pub is_shared: bool,
}

/// `None` unless the tailnet has granted the object a name, and the view has that name's registration.
pub fn summary(view: &View, object: &Object) -> Option<NameSummary> {
    object.exposer()?;
    let NameEntry { name, tailnet, .. } = registry::name_record(view, object).current?;
    let registration = Registration::of(view, &name, &tailnet).filter(|registration| registration.is_for(object))?;
    let observed = registration.observed.as_ref()?;
    Some(NameSummary { name, addresses: observed.addresses.clone(), is_shared: observed.is_shared })
}
