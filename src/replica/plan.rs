//! The steps for the replicas that a parent wants. Those for the ones that it no longer wants are in `retire.rs`.

use std::sync::Arc;

use tailkeeper_engine::{Cached, Object};
use tailkeeper_tailscale::proxy::State;

use super::desired::{DesiredReplica, DesiredReplicas};
use super::hostname;
use super::key::KeyState;
use super::key_plan::{KeyPlanner, stored_state};
use super::tracker::DeviceTracker;
use crate::apply::{Plan, Step, apply, live_child};
use crate::base::Problem;
use crate::cache::{ObjectExt, Pod, Secret, View};

/// What the replicas of one parent need.
pub struct ReplicaPlan<'a> {
    /// What must be in place before the workload is written.
    pub required: Vec<Step>,
    /// Sequences whose failure is retried, and holds up no other step.
    pub independent: Plan,
    pub tracker: DeviceTracker<'a>,
}

impl<'a> ReplicaPlan<'a> {
    /// Plans the Secrets, the auth key and the device of each desired replica.
    pub fn new(view: &'a View, parent: &'a Arc<Object>, desired: Option<&DesiredReplicas>) -> Result<Self, Problem> {
        let tracker = DeviceTracker::new(view, parent);
        let mut plan = Self { required: Vec::new(), independent: Plan::default(), tracker };
        let Some(desired) = desired else { return Ok(plan) };

        for replica in &desired.replicas {
            plan.plan_replica(desired, replica)?;
        }
        if let Some(warning) = plan.tracker.other_tailnet_warning() {
            plan.independent.add([warning]);
        }
        Ok(plan)
    }

    fn plan_replica(&mut self, desired: &DesiredReplicas, replica: &DesiredReplica) -> Result<(), Problem> {
        let view = self.tracker.view;
        let parent = self.tracker.parent;
        let subject = parent.subject();

        self.required.extend(apply(view, &subject, replica.state_secret.clone())?);
        let live_key_secret = live_child(view, &subject, &replica.key_secret)?;
        if live_key_secret.is_some_and(|secret| secret.meta.is_deleting()) {
            return Ok(());
        }

        let state = stored_state(view, replica);
        let has_started = has_pod_started(view, parent, replica, &state);
        let stored = live_key_secret.and_then(Cached::<Secret>::of);
        // A config Secret that a scale-down has emptied needs a first key, as a missing one does.
        let is_emptied = replica.state_secret.is_some() && stored.as_ref().is_some_and(|secret| secret.is_empty());
        let key_holder = if is_emptied { None } else { stored.as_ref() };
        let mut key_state = KeyState::new(key_holder, state, has_started, &replica.config);

        if let Some(step) = self.tracker.track(desired, &replica.name, &key_state) {
            self.independent.add([step]);
        }
        if let Some(rename) = hostname::plan(&mut self.tracker, &desired.access, replica, &key_state.state) {
            self.independent.add([rename]);
        }

        let recorded = self.tracker.record.devices.get(&replica.name);
        let has_lost_state_with_key = replica.state_secret.is_none() && live_key_secret.is_none();
        key_state.starts_without_key = has_lost_state_with_key && recorded.is_some();
        let planner = KeyPlanner { view, desired, replica, pod: &replica.name, stored, key_state, recorded };
        self.independent.absorb(planner.plan(&mut self.required));
        Ok(())
    }
}

/// Whether the replica's live Pod has written to this state.
fn has_pod_started(view: &View, parent: &Object, replica: &DesiredReplica, state: &State) -> bool {
    let Some(pod) = view.local::<Pod>(&replica.name) else { return false };
    let writes_pod_uid = parent.devices().is_some_and(|devices| devices.writes_pod_uid);
    if writes_pod_uid {
        state.is_from(&pod.meta().uid)
    } else {
        // A login is then the only sign.
        pod.is_running() && state.device().is_some()
    }
}
