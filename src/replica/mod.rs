//! The life of a replica of any kind: its Secrets, its auth key and its device.

mod devices;
mod former;
pub mod hostname;
mod key;
mod login_retry;
pub mod mint;
mod proof;
pub mod retain;
mod retire;
pub mod stray;

use std::sync::Arc;

use serde_json::Value;
use tailkeeper_engine::{Cached, Check, Child, Kind, Object};
use tailkeeper_tailscale::proxy::{Config, State};

use crate::apply::{Confirmation, Plan, Step, apply, live_child, other_writers};
use crate::base::{Problem, Subject};
use crate::cache::{ObjectExt, Pod, Secret, View};
use crate::policy::{lifecycle, tenancy};
use crate::records::DeviceRecord;
use crate::records::devices::DeviceEntry;
use crate::records::parent::ParentRecord;
use crate::tailnet::{Access, tags};
use devices::DeviceTracker;
pub use devices::{delete as delete_device, may_delete};
use former::FormerDevice;
use key::{KeyAction, KeyState};
use mint::IssueKey;
pub use proof::{ClaimedDevice, Proof};

/// The replicas that a parent wants.
pub struct DesiredReplicas {
    pub access: Access,
    pub tags: Vec<String>,
    pub replicas: Vec<DesiredReplica>,
}

pub struct DesiredReplica {
    /// The name of the Pod, and of the Secret that it keeps its state in.
    pub name: String,
    /// `None` where the key's Secret holds the state too. Give it metadata only: the data is the proxy's.
    pub state_secret: Option<Child>,
    /// The Secret that `config` and the auth key are added to.
    pub key_secret: Child,
    pub config: Config,
}

impl DesiredReplica {
    /// A recorder asks for the name of its Pod.
    fn hostname(&self) -> String {
        self.config.hostname().unwrap_or(&self.name).to_ascii_lowercase()
    }
}

impl DesiredReplicas {
    /// Has each state Secret outlast the parent: the garbage collector would take an identity along with an owner that
    /// lost its finalizer, or that came back from a backup with another UID.
    pub fn mark_states(&mut self, view: &View, parent: &Object) {
        for replica in &mut self.replicas {
            let mut record = ParentRecord {
                tailnet: self.access.name.clone(),
                hostname: replica.hostname(),
                tags: self.tags.clone(),
                ..lifecycle::parent_record(view, parent)
            };
            let stored = view.local::<Secret>(&replica.name).filter(|it| it.state().device().is_some());
            let former = stored.and_then(|it| ParentRecord::of(it.meta())?.usage).filter(|it| !it.tags.is_empty());
            let entry = || DeviceRecord::of(view, parent)?.devices.remove(&replica.name);
            let is_retagged = || entry().is_some_and(|it| !it.inherited && tags::same(&it.tags, &self.tags));
            tenancy::keep_tags(&mut record.usage, former.filter(|_| !is_retagged()).as_ref());
            let state = replica.state_secret.as_mut().unwrap_or(&mut replica.key_secret);
            record.put_on(state);
            state.body["metadata"].get_mut("ownerReferences").map(Value::take);
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Child> {
        self.replicas.iter().flat_map(|replica| replica.state_secret.iter().chain([&replica.key_secret]))
    }
}

/// What the replicas of one parent need.
pub struct ReplicaPlan<'a> {
    /// What must be in place before the workload is written.
    pub required: Vec<Step>,
    /// What may fail without holding up anything else.
    pub best_effort: Plan,
    pub tracker: DeviceTracker<'a>,
}

impl<'a> ReplicaPlan<'a> {
    pub fn new(view: &'a View, parent: &'a Arc<Object>, desired: Option<&DesiredReplicas>) -> Result<Self, Problem> {
        let mut plan =
            Self { required: Vec::new(), best_effort: Plan::default(), tracker: DeviceTracker::new(view, parent) };
        if let Some(desired) = desired {
            desired.replicas.iter().try_for_each(|replica| plan.plan_replica(desired, replica))?;
            plan.best_effort.add(plan.tracker.misplacement());
        }
        Ok(plan)
    }

    fn plan_replica(&mut self, desired: &DesiredReplicas, replica: &DesiredReplica) -> Result<(), Problem> {
        let Self { required, best_effort, tracker } = self;
        let (view, parent) = (tracker.view, tracker.parent);
        let subject = parent.subject();
        required.extend(apply(view, &subject, replica.state_secret.clone())?);
        let live = live_child(view, &subject, &replica.key_secret)?;
        if live.is_some_and(|live| live.meta.is_deleting()) {
            return Ok(());
        }

        let state = view.local::<Secret>(&replica.name).map(|secret| secret.state().clone()).unwrap_or_default();
        let signs_state = parent.devices().is_some_and(|devices| devices.signs_state);
        let has_started = view.local::<Pod>(&replica.name).is_some_and(|pod| match signs_state {
            true => state.is_from(&pod.meta().uid),
            // A login is then the only sign.
            false => pod.is_running() && state.device().is_some(),
        });
        let stored = live.and_then(Cached::<Secret>::of);
        let mut key_state = KeyState::new(stored.as_ref(), state, has_started, &replica.config);
        best_effort.add(tracker.enter(desired, &replica.name, &key_state).unwrap_or_default());
        best_effort.add(hostname::plan(tracker, &desired.access, replica, &key_state.state));
        let recorded = tracker.record.devices.get(&replica.name);
        key_state.starts_without_key = replica.state_secret.is_none() && live.is_none() && recorded.is_some();
        best_effort.absorb(desired.act_on_key(view, (replica, &replica.name), stored, &key_state, recorded, required));
        Ok(())
    }
}

impl DesiredReplicas {
    /// For the replicas of one Pod that have no parent to record their devices. It adds to `required` as
    /// [`ReplicaPlan`] does, and returns what may fail.
    pub fn keep_keys(
        &self,
        view: &View,
        owner: &Subject,
        pod: &str,
        required: &mut Vec<Step>,
    ) -> Result<Plan, Problem> {
        let mut best_effort = Plan::default();
        for replica in &self.replicas {
            required.extend(apply(view, owner, replica.state_secret.clone())?);
            let stored = live_child(view, owner, &replica.key_secret)?.and_then(Cached::<Secret>::of);
            let state = view.local::<Secret>(&replica.name).map(|secret| secret.state().clone()).unwrap_or_default();
            let has_started = view.local::<Pod>(pod).is_some_and(|pod| state.is_from(&pod.meta().uid));
            let mut key_state = KeyState::new(stored.as_ref(), state, has_started, &replica.config);
            key_state.starts_without_key = key_state.state.device().is_some();
            best_effort.absorb(self.act_on_key(view, (replica, pod), stored, &key_state, None, required));
        }
        Ok(best_effort)
    }

    /// `recorded` is the device that the replica had, if its state no longer tells.
    fn act_on_key(
        &self,
        view: &View,
        (replica, pod): (&DesiredReplica, &str),
        stored: Option<Cached<Secret>>,
        key_state: &KeyState,
        recorded: Option<&DeviceEntry>,
        required: &mut Vec<Step>,
    ) -> Plan {
        let (mut action, mut best_effort) = (key_state.action(), Plan::default());
        if action == KeyAction::Reissue
            && let Some(instead) = login_retry::plan(view, &self.access, &replica.name, pod)
        {
            (action, best_effort) = (KeyAction::Retain, instead);
        }
        if let KeyAction::Retain | KeyAction::Drop = action {
            let is_kept = action == KeyAction::Retain || matches!(replica.config, Config::KeyOnly);
            let key = key_state.key.as_ref().filter(|_| is_kept);
            let files = replica.config.files(key, stored.as_ref().map(|secret| &secret.data));
            let record = key_state.record.as_ref().filter(|_| action == KeyAction::Retain);
            let secret = key::with_record(replica.key_secret.clone().files(files), record);
            required.extend(other_writers::step(view, secret, stored.as_ref().map(|secret| &secret.object)));
            let spare = key_state.spare_key().filter(|_| action == KeyAction::Drop);
            best_effort.add(spare.map(|id| devices::revoke_key(&self.access, id)));
            return best_effort;
        }

        let (state, is_reissue) = (&key_state.state, action == KeyAction::Reissue);
        let device = state.device().or(recorded.map(|entry| &entry.id));
        // With its state and its Pod lost, nothing can use the device any longer.
        let no_pod = Check::absent(Kind::POD, view.local_name(pod));
        let is_wiped = state.device().is_none() && view.object(no_pod.kind, &no_pod.name).is_none();
        let former = device.filter(|_| is_reissue || is_wiped).and_then(|id| {
            let device = devices::claim(view, &replica.name, id, recorded);
            let may_go = devices::may_delete(view, &self.access.name, &device, &replica.name);
            may_go.then_some(FormerDevice { device, has_login: state.profile.is_some() })
        });
        let issue = IssueKey {
            tags: self.tags.clone(),
            replica: replica.name.clone(),
            secret: replica.key_secret.clone(),
            config: replica.config.clone(),
            name: view.local_name(&replica.key_secret.name),
            stored,
            device: device.cloned(),
            former,
            confirmation: Confirmation::of(same_login(view, replica, state)).and((!is_reissue).then_some(no_pod)),
            is_reissue,
            burst: self.replicas.len(),
        }
        .step(&self.access);
        // Without its first key a replica's Secret is missing, and then no Pod of the workload can start.
        if is_reissue {
            let orphan = key_state.key.as_ref().and_then(|_| delete_orphan(view, self, replica));
            best_effort.add(orphan.into_iter().chain([issue]));
        } else {
            required.push(issue);
        }
        best_effort
    }
}

/// The proxy has not logged in after all, nor taken its request back.
fn same_login(view: &View, replica: &DesiredReplica, seen: &State) -> Check {
    let login = |state: &State| (state.device().cloned(), state.rejected_key.clone());
    let seen = login(seen);
    Check::new(Kind::SECRET, view.local_name(&replica.name), move |found| {
        found.and_then(Object::body::<Secret>).map(|secret| login(secret.state())).unwrap_or_default() == seen
    })
}

/// A later login may have the same machine key, so both Secrets must still be as they were read.
fn delete_orphan(view: &View, desired: &DesiredReplicas, replica: &DesiredReplica) -> Option<Step> {
    let (key, state) = (view.local::<Secret>(&replica.key_secret.name)?, view.local::<Secret>(&replica.name)?);
    let confirmation = Confirmation::of(Check::unchanged(&key.object)).and([Check::unchanged(&state.object)]);
    devices::delete_unrecorded(&desired.access, &state, confirmation)
}
