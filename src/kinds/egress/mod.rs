//! Egress Services on a ProxyGroup.
//!
//! Traffic goes from the user's ExternalName Service to a ClusterIP Service of ours, its *front*, and through the
//! front's EndpointSlices to a *match port* on a replica. The group's ConfigMap has an *entry* for each Service, which
//! maps its match ports to the target on the tailnet. A replica *confirms* an entry by listing it in its state Secret.
//!
//! The work flows one way:
//!
//! 1. [`config`] gives each Service of a group an entry, and so its match ports, in the group's ConfigMap.
//! 2. [`front`] makes the front from that entry, and points the user's Service at it.
//! 3. [`slices`] lists the Pods that confirm the entry. It needs only the front, so it goes on for a refused Service.
//! 4. [`gate`] lets a new Pod become ready once every front leads to it. Before one does, the Pod gets a [`warm_up`].

mod admitted;
mod capacity;
pub mod config;
mod config_hash;
mod entries;
pub mod external_name;
pub mod front;
pub mod gate;
mod gate_condition;
pub mod isolation;
pub mod lookup;
mod member;
mod negation;
pub mod network_policy;
mod ports;
mod probe;
mod readiness;
mod route;
pub mod slices;
pub mod status;
pub mod target_family;
mod warm_up;

pub use route::resolved_address;

use tailkeeper_engine::{IndexKey, Kind, Meta, Name, Object};

use crate::base::labels;
use crate::cache::ObjectExt;

const CONFIG_SUFFIX: &str = "-egress-config";

/// The indexes of fronts and their EndpointSlices.
#[derive(PartialEq, Eq, Hash)]
pub enum EgressIndex {
    /// The fronts that lead to a group.
    Fronts(String),
    /// The EndpointSlices that were made for a user's Service.
    Slices(Name),
}

impl IndexKey for EgressIndex {}

impl EgressIndex {
    /// The index that the object belongs in, if it is a front or a front's EndpointSlice.
    pub fn of(child: &Object) -> Option<Self> {
        // Labels alone do not make an object ours.
        child.owner()?;
        let group = group_of(&child.meta)?;
        if child.kind == Kind::SERVICE {
            return Some(Self::Fronts(group.into()));
        }

        slices::owning_task(child.kind, &child.meta)?;
        let namespace = child.meta.label(labels::PARENT_NAMESPACE)?;
        let name = child.meta.label(labels::PARENT_NAME)?;
        Some(Self::Slices(Name::new(namespace, name)))
    }
}

/// The group of a front, or of one of its slices.
pub fn group_of(child: &Meta) -> Option<&str> {
    if child.label(labels::SERVICE_TYPE) != Some("egress") {
        return None;
    }
    child.label(labels::PROXY_GROUP)
}

/// The name of the ConfigMap that holds a group's entries.
fn config_name(group: &str) -> String {
    format!("{group}{CONFIG_SUFFIX}")
}
