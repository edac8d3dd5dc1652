//! The verdict on an object as a whole: the `Ready` condition, after the kstatus conventions.

use std::net::IpAddr;

use super::ConditionStatus;
use crate::model::observe::diagnosis;
use crate::model::*;

/// These two conditions are present only while true.
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";

/// What a person wants to know of an object, whatever its kind.
#[derive(Debug, Default)]
pub struct Summary {
    pub problem: Option<Problem>,
    /// The names and addresses under which it is reached, or which it reaches.
    pub addresses: Vec<String>,
    pub count: Option<ReplicaCount>,
    pub replicas: Vec<ReplicaSummary>,
}

#[derive(Debug)]
pub struct ReplicaSummary {
    pub name: String,
    pub fqdn: Option<String>,
    pub ips: Vec<IpAddr>,
    pub problem: Option<Problem>,
}

impl Report {
    /// Records the object's replicas, and returns the first problem among them.
    pub fn add_replicas(&mut self, view: &View, replicas: &Replicas) -> Option<Problem> {
        self.summary.count = Some(ReplicaCount { desired: replicas.wanted, ready: replicas.logged_in() });
        self.recheck = replicas.all.iter().filter_map(Replica::probation).min();
        let summaries = replicas.all.iter().map(|replica| ReplicaSummary {
            name: replica.name.clone(),
            fqdn: replica.endpoints().map(|endpoints| endpoints.fqdn.clone()),
            ips: replica.endpoints().map(|endpoints| endpoints.ips.clone()).unwrap_or_default(),
            problem: diagnosis::diagnose(view, replicas, replica),
        });
        self.summary.replicas = summaries.collect();
        let problems = self.summary.replicas.iter().filter_map(|replica| replica.problem.as_ref());
        let rolling = || replicas.is_rolling().then(|| problem!(RollingOut, "waiting for Pods to be replaced"));
        let first = problems.min_by_key(|problem| problem.cause.is_routine()).cloned().or_else(rolling);
        // Replicas that nothing has been made for would only distract from the reason.
        if replicas.workload.is_none() && replicas.all.iter().all(|replica| replica.pod.is_none()) {
            self.summary.replicas.clear();
        }
        first
    }

    /// Records whether the object works. A custom resource shows it as `Ready`, any other object as one Event.
    pub fn set_verdict(&mut self, object: &Object, problem: Option<Problem>) {
        let terminating = || problem!(Terminating, "stopping Pods and deleting devices");
        let problem = match object.meta.is_deleting() {
            true => Some(problem.filter(|problem| !problem.cause.is_routine()).unwrap_or_else(terminating)),
            false => problem,
        };
        if object.has_ready_condition() {
            let ready =
                problem.as_ref().map_or(Condition::met(READY, READY), |p| Condition::new(READY, false, p.cause, p));
            let abnormal =
                problem.as_ref().map(|problem| if problem.cause == Cause::Invalid { STALLED } else { RECONCILING });
            self.removed.extend([RECONCILING, STALLED].into_iter().filter(|name| abnormal != Some(name)));
            let abnormal =
                abnormal.map(|name| Condition { name: name.into(), status: ConditionStatus::True, ..ready.clone() });
            self.conditions.extend([ready].into_iter().chain(abnormal).map(|condition| condition.observing(object)));
        } else if let Some(problem) = problem.as_ref().filter(|problem| !problem.cause.is_routine()) {
            self.events.push(warning(problem.cause, problem));
        }
        self.summary.problem = problem;
    }
}
