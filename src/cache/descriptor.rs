//! What the cache and the shared code need to know of a kind. No field has a default, so a kind that forgets one does not compile.

use std::net::IpAddr;
use std::sync::Arc;

use tailkeeper_engine::{Decoded, Kind, Meta, Object};
use tailkeeper_rules::Resource;

use super::bodies::Body;
use super::view::View;
use crate::base::{Listener, Problem, ServiceName, Settings, Subject, TailnetName};

pub struct Descriptor {
    pub kind: Kind,
    pub crd: Crd,
    pub decode: fn(&str) -> Decoded,
    /// The object as the rules take it, if they judge this kind.
    pub resource: fn(&Object) -> Option<Resource>,
    pub ownership: Ownership,
    /// The subject of this kind whose child an object in the proxies' namespace is, going by its labels.
    pub parent_of: fn(Kind, &Meta) -> Option<Subject>,
    /// Puts an object of any kind in the indexes that this kind reads.
    pub index: fn(&mut Object, &Settings),
    /// Every finalizer that we put on an object of this kind, or on its children.
    pub finalizers: &'static [&'static str],

    pub status: StatusOwner,
    pub listing: Listing,
    pub devices: Option<Devices>,
    pub exposer: Option<Exposer>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Crd {
    /// The kind is part of Kubernetes.
    BuiltIn,
    /// The commands need it. The operator goes on without, and looks for it now and then.
    Required,
    /// An older official operator lacks it, so the commands and the operator both go on without.
    Recent,
    /// Ours alone. An installation that was written for an earlier release has neither the CRD nor the right to read it.
    Own,
    /// It may come and go while we run.
    Optional,
}

impl Crd {
    pub fn is_shipped(self) -> bool {
        matches!(self, Self::Required | Self::Recent | Self::Own)
    }
}

/// Which objects of a kind are ours.
pub struct Ownership {
    /// Whether it can be, going by the object alone. Only these get passes, besides those that we have managed before.
    pub may_be_ours: fn(&Object, &Settings) -> bool,
    /// Whether such an object is, going by others too, such as its class. A change to those wakes its passes.
    pub is_ours: fn(&View, &Object) -> bool,
}

impl Ownership {
    pub const ALL: Self = Self { may_be_ours: |_, _| true, is_ours: |_, _| true };
}

#[derive(Clone, Copy, PartialEq)]
pub enum StatusOwner {
    /// Only we write it, and it gets a `Ready` condition.
    Operator,
    /// Other controllers write it too. What they wrote is kept, and our verdict goes into an Event.
    Shared,
    /// We only read the kind.
    Others,
}

/// Whether `tailkeeper status` shows the kind unasked, and its short name there.
pub enum Listing {
    Always(&'static str),
    WhenFaulty(&'static str),
    Never,
}

/// For a kind whose replicas join a tailnet.
pub struct Devices {
    /// The Tailnet that the spec names.
    pub tailnet: fn(&Object) -> Option<String>,
    /// The tags that it asks for. None stands for the default.
    pub tags: fn(&Object) -> Option<Vec<String>>,
    /// Whether its program writes the Pod's UID to its state.
    pub writes_pod_uid: bool,
    /// From the names of a parent and of a Secret, the replica whose auth key that Secret holds under a name that
    /// does not start with the replica's.
    pub replica_with_key_in: fn(&str, &str) -> Option<String>,
    /// Whether a Pod stores data that would be lost with it. We never restart such a Pod to heal it.
    pub holds_data: fn(&serde_json::Value) -> bool,
    /// Whether its devices advertise routes that carry no traffic until they are approved.
    pub needs_approved_routes: fn(&Object) -> bool,
    pub egress_target: fn(&View, &Object) -> Option<EgressTarget>,
}

/// Where an egress Service leads.
pub struct EgressTarget {
    pub tailnet: TailnetName,
    pub name_or_address: String,
    /// The address that a proxy has found for the name, if one tells.
    pub resolved: Option<IpAddr>,
}

impl Devices {
    /// Stock proxies on the operator's own tailnet.
    pub const fn proxies(tags: fn(&Object) -> Option<Vec<String>>) -> Self {
        Self {
            tailnet: |_| None,
            tags,
            writes_pod_uid: true,
            replica_with_key_in: |_, _| None,
            holds_data: |_| false,
            needs_approved_routes: |_| false,
            egress_target: |_, _| None,
        }
    }
}

/// For a kind that can have a Tailscale Service: how an object translates to an `Exposure`.
pub struct Exposer {
    /// The finalizer that it has while it holds a name.
    pub finalizer: &'static str,
    pub group: fn(&Object) -> Option<&str>,
    /// Those of the Tailscale Service. None stands for the default.
    pub tags: fn(&Object) -> Option<Vec<String>>,
    /// Takes the tailnet's domain, once that is known.
    pub listeners: fn(&View, &Object, Option<&str>) -> Attempt<Vec<Listener>>,
    /// Its listeners under the name that it has, even while it is refused or suspended. What those lack is closed.
    pub listeners_while_on_hold: HeldListeners,
    /// Whether its routes are other objects. Its open ports follow those even while it is held.
    pub has_routes: bool,
    /// For an object that has left its group and still asks to be exposed: why it cannot be, in that other way.
    pub problem_in_new_mode: fn(&View, &Arc<Object>) -> Option<Problem>,
}

/// Takes the tailnet's domain too.
type HeldListeners = fn(&View, &Object, &ServiceName, &str) -> Option<Vec<Listener>>;
type Attempt<T> = Result<T, Problem>;

pub fn as_resource<T: Body>(object: &Object) -> Option<Resource>
where
    Resource: From<Arc<T>>,
{
    object.body().map(Resource::from)
}
