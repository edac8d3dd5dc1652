//! What a parent's Pods and state Secrets say of its replicas.

use std::collections::BTreeSet;
use std::time::Duration;

use tailkeeper_engine::{Cached, Object, clock};
use tailkeeper_tailscale::api::DeviceId;
use tailkeeper_tailscale::proxy::certificate::Validity;
use tailkeeper_tailscale::proxy::{Endpoints, State};

use crate::base::{Problem, ordinal, problem, replica_name};
use crate::cache::{Index, ObjectExt, Pod, Secret, StatefulSet, View};
use crate::workload::has_old_revision;

/// The replicas of one workload.
pub struct Replicas {
    pub wanted: u32,
    pub workload: Option<Cached<StatefulSet>>,
    /// In ordinal order: those wanted, then those whose Pods have yet to stop.
    pub all: Vec<Replica>,
    /// Why a replica that is logged in does not pass its readiness gate, if its kind can tell.
    pub gate_failure: fn(&View, &Replicas, &Replica) -> Option<Problem>,
}

/// One replica, with its Pod and its state Secret if they exist.
pub struct Replica {
    pub ordinal: u32,
    pub name: String,
    pub pod: Option<Cached<Pod>>,
    secret: Option<Cached<Secret>>,
    /// Whether its program writes the Pod's UID to its state.
    writes_pod_uid: bool,
    /// Measured once, or a reconcile could count the replica as failing and then find no time left to requeue after.
    login_grace_left: Option<Duration>,
}

impl Replicas {
    /// Reads from the cache the replicas of the parent's StatefulSet, which is called `workload`.
    pub fn observe(view: &View, parent: &Object, workload: &str, wanted: u32) -> Self {
        let subject = parent.subject();

        // The rules refuse more, but an object can slip past them.
        let bounded = wanted.min(tailkeeper_rules::MAX_REPLICAS.unsigned_abs());
        let mut ordinals: BTreeSet<u32> = (0..bounded).collect();
        let pods = view.members(&Index::Pods(subject.clone()));
        ordinals.extend(pods.iter().filter_map(|pod| ordinal(&pod.meta.name)));

        let names = ordinals.into_iter().map(|ordinal| replica_name(workload, ordinal));
        let all = names.filter_map(|name| Replica::observe(view, parent, name)).collect();
        let workload = view.local::<StatefulSet>(workload).filter(|found| found.object.owner() == Some(&subject));
        Self { wanted, workload, all, gate_failure: |_, _, _| None }
    }

    /// The replicas that are not being scaled away.
    pub fn wanted_replicas(&self) -> impl Iterator<Item = &Replica> {
        self.all.iter().filter(|replica| replica.ordinal < self.wanted)
    }

    /// The replicas that are on the tailnet.
    pub fn online(&self) -> impl Iterator<Item = (&Replica, &Endpoints)> {
        self.all.iter().filter_map(|replica| Some((replica, replica.endpoints()?)))
    }

    /// Whether a Pod is being replaced, or is about to be.
    pub fn is_rolling(&self) -> bool {
        let Some(workload) = &self.workload else {
            return false;
        };
        let observed = workload.status.observed_generation;
        let has_unobserved_update = observed > 0 && observed < workload.meta().generation;
        has_unobserved_update || self.all.iter().any(|replica| replica.is_terminating() || self.is_outdated(replica))
    }

    /// Whether the replica's Pod is from an earlier template.
    pub fn is_outdated(&self, replica: &Replica) -> bool {
        match (&self.workload, &replica.pod) {
            (Some(workload), Some(pod)) => has_old_revision(pod, workload),
            _ => false,
        }
    }

    /// The problem of the first replica whose state Secret is corrupt.
    pub fn corruption(&self) -> Option<Problem> {
        self.all.iter().find_map(Replica::corruption)
    }
}

impl Replica {
    /// Reads the replica of this name from the cache. `None` if the name does not end in an ordinal.
    pub fn observe(view: &View, parent: &Object, name: String) -> Option<Self> {
        let ordinal = ordinal(&name)?;
        let pod = view.local::<Pod>(&name).filter(|pod| pod.object.owner() == Some(&parent.subject()));
        let secret = view.local::<Secret>(&name);
        let login_grace_left = pod.as_ref().and_then(|pod| pod.login_grace_left(clock::now()));
        let writes_pod_uid = parent.devices().is_some_and(|devices| devices.writes_pod_uid);
        Some(Self { ordinal, name, pod, secret, writes_pod_uid, login_grace_left })
    }

    pub fn pod_uid(&self) -> Option<&String> {
        self.pod.as_ref().map(|pod| &pod.meta().uid)
    }

    fn is_terminating(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.meta().is_deleting())
    }

    /// The replica's device, unless the replica has asked for a new auth key to get another.
    pub fn device(&self) -> Option<&DeviceId> {
        let state = self.state()?;
        if state.rejected_key.is_some() {
            return None;
        }
        state.device()
    }

    /// The validity of the certificate for `domain`, if the proxy keeps one in its state Secret.
    pub fn certificate(&self, domain: &str) -> Option<Validity> {
        let secret = self.secret.as_ref()?;
        let pem = secret.data.get(&format!("{domain}.crt"))?;
        Validity::read(pem)
    }

    /// The state as stored, whichever Pod wrote it.
    pub fn state(&self) -> Option<&State> {
        self.secret.as_ref().map(|secret| secret.state())
    }

    /// The state, if it is sound and was written by the current Pod, and that Pod is not failing.
    ///
    /// A proxy writes its Pod's UID before it logs in and keeps its old device's keys, so the UID alone proves little.
    pub fn trusted_state(&self) -> Option<&State> {
        let pod = self.pod.as_ref()?;
        if pod.is_down() || self.login_grace_left.is_some() {
            return None;
        }
        let state = self.state()?;
        let is_current = if self.writes_pod_uid { state.is_from(&pod.meta().uid) } else { pod.is_running() };
        if is_current && state.is_sound() { Some(state) } else { None }
    }

    /// How much longer a Pod that was restarted after a failed login must keep running to be trusted again.
    pub fn login_grace_left(&self) -> Option<Duration> {
        self.login_grace_left
    }

    pub fn is_logged_in(&self) -> bool {
        let Some(state) = self.trusted_state() else {
            return false;
        };
        // A program that does not sign its state need not write its endpoints either, so its profile counts.
        state.endpoints.is_some() || (!self.writes_pod_uid && state.profile.is_some())
    }

    /// The replica's name and addresses on the tailnet, if its state can be trusted.
    pub fn endpoints(&self) -> Option<&Endpoints> {
        self.trusted_state()?.endpoints.as_ref()
    }

    /// The problem of a state Secret that has unreadable entries.
    pub fn corruption(&self) -> Option<Problem> {
        let state = self.state()?;
        if state.corrupt.is_empty() {
            return None;
        }
        let keys = state.corrupt.join(" and ");
        Some(problem!(
            StateCorrupt,
            "state Secret {} is corrupt at {keys}; repair it, or delete it and its Pod for a new device",
            self.name
        ))
    }
}
