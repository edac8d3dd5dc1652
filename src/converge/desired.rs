//! What a kind of parent declares, for the shared code to bring about.

use tailkeeper_engine::{Cached, Child, Object};

use super::unknown_children::Endings;
use crate::apply::Plan;
use crate::base::Problem;
use crate::cache::{Body, View};
use crate::replica::DesiredReplicas;
use crate::workload::Inputs;

/// All that a parent wants. What it has beyond this is removed, so the default removes everything.
#[derive(Default)]
pub struct DesiredState {
    pub finalizers: Vec<&'static str>,
    /// Written in order. The replicas' Secrets go in just ahead of the first workload.
    pub children: Vec<Child>,
    /// What feeds the Pod template of the workload among them.
    pub template_inputs: Inputs,
    pub replicas: Option<DesiredReplicas>,
    /// Further steps, which run once the finalizers are in place.
    pub extra: Plan,
}

/// A kind of user's object that has children.
pub trait Parent: Body {
    /// How the names of its children end, beyond those that every kind has. Others are not ours to prune.
    const CHILD_ENDINGS: Endings = &[];

    /// What an object of ours wants, unless it is being deleted. On a problem, its children are left as they are.
    fn desired_state(view: &View, parent: &Cached<Self>) -> Result<DesiredState, Problem>;

    /// Edits that come first and that no problem holds up, such as closing what is no longer meant to be open.
    fn urgent_edits(_view: &View, _parent: &Cached<Self>, _is_blocked: bool) -> Plan {
        Plan::default()
    }

    /// Whether a finalizer that is no longer wanted must stay, because something other than a child is left.
    fn still_needs(_view: &View, _parent: &Object, _finalizer: &str) -> bool {
        false
    }
}
