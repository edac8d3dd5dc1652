//! Turns the decision about a replica's auth key, a [`KeyAction`], into steps.

use tailkeeper_engine::{Cached, Check, Kind, Object};
use tailkeeper_tailscale::api::{AuthKey, DeviceId};
use tailkeeper_tailscale::proxy::{Config, State};

use super::desired::{DesiredReplica, DesiredReplicas};
use super::former::FormerDevice;
use super::key::{KeyAction, KeyRecord, KeyState, with_record};
use super::mint::IssueKey;
use super::{devices, login_retry, stray};
use crate::apply::{Confirmation, Plan, Step, apply, live_child, other_writers};
use crate::base::{Problem, Subject};
use crate::cache::{Pod, Secret, View};
use crate::records::devices::DeviceEntry;

/// Plans the steps for one replica's auth key.
pub struct KeyPlanner<'a> {
    pub view: &'a View<'a>,
    pub desired: &'a DesiredReplicas,
    pub replica: &'a DesiredReplica,
    /// The name of the Pod that the replica runs in.
    pub pod: &'a str,
    /// The key's Secret, as it is in the cluster.
    pub stored: Option<Cached<Secret>>,
    pub key_state: KeyState,
    /// The replica's entry in its parent's device record. It names the device even if the state is lost.
    pub recorded: Option<&'a DeviceEntry>,
}

impl KeyPlanner<'_> {
    /// Adds the steps that the workload must wait for to `required`, and returns those that may fail.
    pub fn plan(&self, required: &mut Vec<Step>) -> Plan {
        match self.key_state.action() {
            KeyAction::Create => {
                // Without its first key a replica's Secret is missing, and then no Pod of the workload can start.
                required.push(self.issue_key(KeyAction::Create));
                Plan::default()
            }
            KeyAction::Keep => {
                self.retain_key(required);
                Plan::default()
            }
            KeyAction::Drop => {
                self.drop_key(required);
                self.revoke_unspent_key()
            }
            KeyAction::Reissue => {
                // A proxy also asks for a key when its device is fine. It then only has to log in again.
                if let Some(retry) = login_retry::plan(self.view, &self.desired.access, &self.replica.name, self.pod) {
                    self.retain_key(required);
                    return retry;
                }
                self.reissue_key()
            }
        }
    }

    fn retain_key(&self, required: &mut Vec<Step>) {
        self.write_secret(self.key_state.key.as_ref(), self.key_state.record.as_ref(), required);
    }

    fn drop_key(&self, required: &mut Vec<Step>) {
        // A Secret whose whole config is the key keeps that, and loses only the record.
        let is_key_only = matches!(self.replica.config, Config::KeyOnly);
        let key = if is_key_only { self.key_state.key.as_ref() } else { None };
        self.write_secret(key, None, required);
    }

    /// Makes the key's Secret hold the replica's config with this key and record, unless it does already.
    fn write_secret(&self, key: Option<&AuthKey>, record: Option<&KeyRecord>, required: &mut Vec<Step>) {
        let stored = self.stored.as_ref();
        let files = self.replica.config.files(key, stored.map(|secret| &secret.data));
        let secret = with_record(self.replica.key_secret.clone().files(files), record);
        if let Some(write) = other_writers::step(self.view, secret, stored.map(|secret| &secret.object)) {
            required.push(write);
        }
    }

    fn revoke_unspent_key(&self) -> Plan {
        match self.key_state.unspent_key() {
            Some(id) => Plan::of([stray::revoke_key(&self.desired.access, id)]),
            None => Plan::default(),
        }
    }

    fn reissue_key(&self) -> Plan {
        let issue = self.issue_key(KeyAction::Reissue);
        // The proxy may have spent the stored key on a login that it then failed to store.
        if self.key_state.key.is_some()
            && let Some(delete) = self.delete_unrecorded_device()
        {
            return Plan::of([delete, issue]);
        }
        Plan::of([issue])
    }

    fn delete_unrecorded_device(&self) -> Option<Step> {
        let key_secret = self.view.local::<Secret>(&self.replica.key_secret.name)?;
        let state_secret = self.view.local::<Secret>(&self.replica.name)?;
        // A later login may have the same machine key, so both Secrets must still be as they were read.
        let confirmation =
            Confirmation::of(Check::unchanged(&key_secret.object)).and([Check::unchanged(&state_secret.object)]);
        devices::delete_unrecorded(&self.desired.access, &state_secret, confirmation)
    }

    /// The step that mints a key and stores it. `action` is `Create` or `Reissue`.
    fn issue_key(&self, action: KeyAction) -> Step {
        let is_reissue = action == KeyAction::Reissue;
        let pod_name = self.view.local_name(self.pod);

        // With its state and its Pod lost, nothing can use the device any longer.
        let is_wiped = self.key_state.state.device().is_none() && self.view.object(Kind::POD, &pod_name).is_none();
        let former = if is_reissue || is_wiped { self.device_to_delete() } else { None };

        let mut confirmation = Confirmation::of(self.login_is_unchanged());
        if !is_reissue {
            confirmation = confirmation.and([Check::absent(Kind::POD, pod_name)]);
        }

        let issue = IssueKey {
            tags: self.desired.tags.clone(),
            replica: self.replica.name.clone(),
            secret_name: self.view.local_name(&self.replica.key_secret.name),
            secret: self.replica.key_secret.clone(),
            config: self.replica.config.clone(),
            stored: self.stored.clone(),
            device: self.device().cloned(),
            former,
            confirmation,
            is_reissue,
            reissue_burst: self.desired.replicas.len(),
        };
        issue.step(&self.desired.access)
    }

    /// The device that the replica's state names, or else the one that its parent has recorded.
    fn device(&self) -> Option<&DeviceId> {
        self.key_state.state.device().or(self.recorded.map(|entry| &entry.id))
    }

    /// The replica's device, unless another replica uses it or it is known to be someone else's.
    fn device_to_delete(&self) -> Option<FormerDevice> {
        let device = devices::claim(self.view, &self.replica.name, self.device()?, self.recorded);
        if !devices::may_delete(self.view, &self.desired.access.name, &device, &self.replica.name) {
            return None;
        }
        Some(FormerDevice { device, has_login: self.key_state.state.profile.is_some() })
    }

    /// Checks that the proxy has not logged in after all, nor withdrawn its request for a key.
    fn login_is_unchanged(&self) -> Check {
        let planned_with = Login::of(&self.key_state.state);
        Check::new(Kind::SECRET, self.view.local_name(&self.replica.name), move |found| {
            let state_secret = found.and_then(Object::body::<Secret>);
            let current = state_secret.map(|secret| Login::of(secret.state())).unwrap_or_default();
            current == planned_with
        })
    }
}

/// The part of a replica's state that decides whether it needs a key.
#[derive(Default, PartialEq)]
struct Login {
    device: Option<DeviceId>,
    rejected_key: Option<AuthKey>,
}

impl Login {
    fn of(state: &State) -> Self {
        Self { device: state.device().cloned(), rejected_key: state.rejected_key.clone() }
    }
}

/// What the replica's state Secret holds. A missing Secret counts as an empty state.
pub fn stored_state(view: &View, replica: &DesiredReplica) -> State {
    view.local::<Secret>(&replica.name).map(|secret| secret.state().clone()).unwrap_or_default()
}

impl DesiredReplicas {
    /// Plans the Secrets and auth keys of replicas that share one Pod, and have no parent to record their devices.
    ///
    /// It adds the steps that the workload must wait for to `required`, and returns those that may fail.
    pub fn plan_keys(
        &self,
        view: &View,
        owner: &Subject,
        pod: &str,
        required: &mut Vec<Step>,
    ) -> Result<Plan, Problem> {
        let mut independent = Plan::default();
        for replica in &self.replicas {
            required.extend(apply(view, owner, replica.state_secret.clone())?);

            let stored = live_child(view, owner, &replica.key_secret)?.and_then(Cached::<Secret>::of);
            let state = stored_state(view, replica);
            let has_started = view.local::<Pod>(pod).is_some_and(|pod| state.is_from(&pod.meta().uid));
            let mut key_state = KeyState::new(stored.as_ref(), state, has_started, &replica.config);
            key_state.starts_without_key = key_state.state.device().is_some();

            let planner = KeyPlanner { view, desired: self, replica, pod, stored, key_state, recorded: None };
            independent.absorb(planner.plan(required));
        }
        Ok(independent)
    }
}
