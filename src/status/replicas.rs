//! What a parent's Pods and state Secrets say of its replicas.

use std::collections::BTreeSet;

use tailkeeper_engine::{Cached, Object};
use tailkeeper_tailscale::api::DeviceId;
use tailkeeper_tailscale::proxy::certificate::Validity;
use tailkeeper_tailscale::proxy::{Endpoints, State};

use crate::base::{Problem, ordinal, problem, replica_name};
use crate::cache::{Index, ObjectExt, Pod, Secret, StatefulSet, View};
use crate::workload::REVISION_LABEL;

/// The replicas of one workload.
pub struct Replicas {
    pub wanted: u32,
    pub workload: Option<Cached<StatefulSet>>,
    /// In ordinal order: those wanted, then those whose Pods have yet to stop.
    pub all: Vec<Replica>,
    /// Why a replica that is logged in does not pass its readiness gate, if its kind can tell.
    pub gate_failure: fn(&View, &Replicas, &Replica) -> Option<Problem>,
}

pub struct Replica {
    pub ordinal: u32,
    pub name: String,
    pub pod: Option<Cached<Pod>>,
    secret: Option<Cached<Secret>>,
    /// Whether its program writes the Pod's UID to its state.
    signs_state: bool,
    /// Taken once, or a pass could count the replica out and then find no time left to wait for.
    probation: Option<std::time::Duration>,
}

impl Replicas {
    pub fn observe(view: &View, parent: &Object, workload: &str, wanted: u32) -> Self {
        let subject = parent.subject();
        let is_ours = |object: &Object| object.owner() == Some(&subject);
        let pods = view.members(&Index::Pods(subject.clone())).iter().filter_map(|pod| ordinal(&pod.meta.name));
        // The rules refuse more, but an object can slip past them.
        let bounded = wanted.min(tailkeeper_rules::MAX_REPLICAS.unsigned_abs());
        let replica = |ordinal| Replica::observe(view, parent, replica_name(workload, ordinal));
        let all = (0..bounded).chain(pods).collect::<BTreeSet<_>>().into_iter().filter_map(replica).collect();
        let workload = view.local::<StatefulSet>(workload).filter(|found| is_ours(&found.object));
        Self { wanted, workload, all, gate_failure: |_, _, _| None }
    }

    /// The replicas that are on the tailnet.
    pub fn online(&self) -> impl Iterator<Item = (&Replica, &Endpoints)> {
        self.all.iter().filter_map(|replica| Some((replica, replica.endpoints()?)))
    }

    /// Whether a Pod is being replaced, or is about to be.
    pub fn is_rolling(&self) -> bool {
        let is_stopping = |replica: &Replica| replica.pod.as_ref().is_some_and(|pod| pod.meta().is_deleting());
        self.workload.as_ref().is_some_and(|workload| {
            let observed = workload.status.observed_generation;
            (observed > 0 && observed < workload.meta().generation)
                || self.all.iter().any(|replica| is_stopping(replica) || self.is_outdated(replica))
        })
    }

    /// Whether the replica's Pod is from an earlier template.
    pub fn is_outdated(&self, replica: &Replica) -> bool {
        let latest = self.workload.as_ref().map_or("", |workload| &workload.status.update_revision);
        let revision = replica.pod.as_ref().and_then(|pod| pod.meta().label(REVISION_LABEL));
        !latest.is_empty() && revision.is_some_and(|revision| revision != latest)
    }

    pub fn corruption(&self) -> Option<Problem> {
        self.all.iter().find_map(Replica::corruption)
    }
}

impl Replica {
    /// `None` if that is no replica's name.
    pub fn observe(view: &View, parent: &Object, name: String) -> Option<Self> {
        let ordinal = ordinal(&name)?;
        let pod = view.local::<Pod>(&name).filter(|pod| pod.object.owner() == Some(&parent.subject()));
        let probation = pod.as_ref().and_then(|pod| pod.probation(jiff::Timestamp::now()));
        let signs_state = parent.devices().is_some_and(|devices| devices.signs_state);
        Some(Self { ordinal, pod, secret: view.local(&name), name, signs_state, probation })
    }

    pub fn pod_uid(&self) -> Option<&String> {
        self.pod.as_ref().map(|pod| &pod.meta().uid)
    }

    /// Its device, unless it asks for another.
    pub fn device(&self) -> Option<&DeviceId> {
        self.state().filter(|state| state.rejected_key.is_none())?.device()
    }

    /// The certificate for this name, where the proxy keeps that with its state.
    pub fn certificate(&self, domain: &str) -> Option<Validity> {
        Validity::read(self.secret.as_ref()?.data.get(&format!("{domain}.crt"))?)
    }

    /// The state as stored, whichever Pod wrote it.
    pub fn state(&self) -> Option<&State> {
        self.secret.as_ref().map(|secret| secret.state())
    }

    /// The state, if the live Pod wrote it and nothing speaks against it.
    ///
    /// A proxy writes its Pod's UID before it logs in and keeps its old device's keys, so the UID alone proves little.
    pub fn trusted_state(&self) -> Option<&State> {
        let pod = self.pod.as_ref().filter(|pod| !pod.is_down() && self.probation().is_none())?;
        let is_current =
            |state: &State| if self.signs_state { state.is_from(&pod.meta().uid) } else { pod.is_running() };
        self.state().filter(|state| is_current(state) && state.is_sound())
    }

    pub fn probation(&self) -> Option<std::time::Duration> {
        self.probation
    }

    pub fn is_logged_in(&self) -> bool {
        self.trusted_state()
            .is_some_and(|state| state.endpoints.is_some() || (!self.signs_state && state.profile.is_some()))
    }

    pub fn endpoints(&self) -> Option<&Endpoints> {
        self.trusted_state()?.endpoints.as_ref()
    }

    pub fn corruption(&self) -> Option<Problem> {
        let keys = self.state().filter(|state| !state.corrupt.is_empty())?.corrupt.join(" and ");
        Some(problem!(
            StateCorrupt,
            "state Secret {} is corrupt at {keys}; repair it, or delete it and its Pod for a new device",
            self.name
        ))
    }
}
