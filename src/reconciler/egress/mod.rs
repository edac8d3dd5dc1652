//! Egress Services on a ProxyGroup.
//!
//! Traffic goes from the user's ExternalName Service to a ClusterIP Service of ours, its *front*, and through the
//! front's EndpointSlices to a match port on a replica. The work flows one way:
//!
//! 1. [`config`] gives each Service of a group an entry, and so its match ports, in the group's ConfigMap.
//! 2. [`front`] makes the front from that entry, and points the user's Service at it.
//! 3. [`slices`] lists the Pods that confirm the entry. It needs only the front, so it goes on for a refused Service.
//! 4. [`gate`] lets a new Pod become ready once every front leads to it.

mod config;
mod front;
mod gate;
mod member;
mod ports;
mod probe;
mod route;
mod slices;

use std::fmt;

pub use front::{blueprint, has_leftovers};
pub use gate::{GATE, failure as gate_failure};
pub use member::Member;
pub use route::Route;

use super::Plan;
use crate::cache::{Meta, Object, View};
use crate::cluster::Kind;
use crate::labels::{self, PROXY_GROUP, SERVICE_TYPE};
use crate::work::Subject;

const CONFIG_SUFFIX: &str = "-egress-config";

/// The work that is not a Service's own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Task {
    /// The entries of a group.
    Config(String),
    /// The EndpointSlices of a front.
    Slices(String),
    /// The readiness gate of a Pod.
    Gate(String),
}

impl Task {
    pub(super) fn root(object: &Object) -> Option<Subject> {
        let (owner, name) = (object.owner.as_ref()?, &object.meta.name);
        let task = match (object.kind, owner) {
            (Kind::ConfigMap, Subject::Parent(Kind::ProxyGroup, _)) => {
                Task::Config(name.strip_suffix(CONFIG_SUFFIX)?.into())
            }
            (Kind::Service, _) if group_of(&object.meta).is_some() => Task::Slices(name.to_string()),
            (Kind::EndpointSlice, Subject::Egress(task)) => task.clone(),
            (Kind::Pod, _) if gate::is_closed(object) => Task::Gate(name.to_string()),
            _ => return None,
        };
        Some(Subject::Egress(task))
    }

    /// The task that keeps this EndpointSlice, if it is a front's.
    pub fn owning(slice: &Meta) -> Option<Subject> {
        group_of(slice)?;
        Some(Subject::Egress(Task::Slices(slice.label(labels::SLICE_SERVICE)?.into())))
    }

    pub(super) fn plan(&self, view: &View) -> Plan {
        let plan = match self {
            Task::Config(group) => config::plan(view, group),
            Task::Slices(front) => slices::plan(view, front),
            Task::Gate(pod) => gate::plan(view, pod),
        };
        plan.unwrap_or_else(|| {
            view.abandon();
            Plan::default()
        })
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Task::Config(group) => write!(f, "the egress config of ProxyGroup {group}"),
            Task::Slices(front) => write!(f, "the EndpointSlices of Service {front}"),
            Task::Gate(pod) => write!(f, "the readiness gate of Pod {pod}"),
        }
    }
}

/// The group of a front, or of one of its slices.
pub fn group_of(child: &Meta) -> Option<&str> {
    child.label(PROXY_GROUP).filter(|_| child.label(SERVICE_TYPE) == Some("egress"))
}

fn config_name(group: &str) -> String {
    format!("{group}{CONFIG_SUFFIX}")
}
