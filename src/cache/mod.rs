//! What we know of the cluster: the fields kept of each kind, the indexes, and the `View` that passes read.

pub mod bodies;
mod descriptor;
mod index;
mod last_pass;
mod object;
pub mod official;
pub mod own_namespace;
mod view;

pub(crate) use bodies::custom_kind;
pub use bodies::{Body, ConfigMap, Deployment, EndpointSlice, Event, Pod, Role, Secret, StatefulSet};
pub use descriptor::{Crd, Descriptor, Devices, EgressTarget, Exposer, Listing, Ownership, StatusOwner, as_resource};
pub use index::Index;
pub use last_pass::{LastPass, SpecVersion};
pub use object::ObjectExt;
pub use view::{Cache, View};
