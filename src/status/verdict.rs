//! Adds findings to a report, and records the verdict as the `Ready` condition, after the kstatus conventions.

use tailkeeper_engine::{Object, clock};

use super::certificate::ServedCertificate;
use super::precedence::{self, Obstacles};
use super::replicas::{Replica, Replicas};
use super::report::Report;
use super::summary::{ReplicaCount, ReplicaSummary};
use super::{diagnosis, tailnet_faults};
use crate::base::{Condition, ConditionStatus, Problem, READY, Stage, TailnetName, problem, warning};
use crate::cache::{ObjectExt, View};
use crate::records::deviations::Deviations;
use crate::records::{devices, health};

/// A condition that is present only while the object is not ready and may become so by itself.
const RECONCILING: &str = "Reconciling";
/// A condition that is present only while a person must correct something.
const STALLED: &str = "Stalled";

impl Report {
    /// Records the parent's replicas, and returns the most important problem among their Pods.
    pub fn add_replicas(&mut self, view: &View, parent: &Object, replicas: &Replicas) -> Option<Problem> {
        let tailnet = devices::tailnet_of(parent);
        let mut pod_problems = Vec::new();
        let mut ready = 0;
        for replica in &replicas.all {
            let findings = ReplicaFindings::of(view, &tailnet, replicas, replica);
            if replica.is_logged_in() && findings.device.is_none() {
                ready += 1;
            }
            self.summary.replicas.push(findings.summary(replica));
            self.obstacles.add_root_cause(findings.device);
            self.obstacles.add(findings.routes);
            self.recheck_within(replica.login_grace_left());
            if let Some(problem) = findings.pod {
                pod_problems.push(problem);
            }
        }
        self.add_tailnet_obstacles(view, parent, &tailnet);

        self.summary.count = Some(ReplicaCount { desired: replicas.wanted, ready });
        self.summary.tags = parent.requested_tags(view.settings);
        // Replicas that nothing has been created for would only distract from the reason.
        if replicas.workload.is_none() && replicas.all.iter().all(|replica| replica.pod.is_none()) {
            self.summary.replicas.clear();
        }

        if pod_problems.is_empty() && replicas.is_rolling() {
            return Some(problem!(RollingOut, "waiting for Pods to be replaced"));
        }
        Problem::most_important(pod_problems)
    }

    fn add_tailnet_obstacles(&mut self, view: &View, parent: &Object, tailnet: &TailnetName) {
        // Only custom resources report the operator's credentials: an app's team cannot fix them, and its traffic
        // flows meanwhile. A Tailnet resource reports its own.
        if parent.has_ready_condition() && *tailnet == TailnetName::OWN {
            self.obstacles.add(tailnet_faults::of_credentials(view, tailnet));
        }
        self.obstacles.add(devices::on_other_tailnet(parent, tailnet));
    }

    /// Records when a certificate expires, and whether its renewal is overdue.
    pub fn add_certificate(&mut self, view: &View, certificate: &ServedCertificate) {
        let expiry = certificate.validity.end;
        if self.summary.certificate_expiry.is_none_or(|earliest| expiry < earliest) {
            self.summary.certificate_expiry = Some(expiry);
        }

        let now = clock::now();
        self.obstacles.add(certificate.problem(view, now));
        self.recheck_within(certificate.next_change(now));
    }

    /// Records whether the object works, weighing `problem` against the obstacles added so far and any hold on it.
    pub fn set_verdict(&mut self, view: &View, object: &Object, problem: Option<Problem>) {
        self.obstacles.add(Deviations::problem_of(view, &object.subject()));
        let obstacles = std::mem::take(&mut self.obstacles);

        let verdict = precedence::verdict(view, object, problem, obstacles);
        self.recheck_within(verdict.recheck);
        self.set_ready(object, verdict.problem);
    }

    /// Records `problem` as the verdict, without weighing it against anything.
    ///
    /// A custom resource shows it as its `Ready` condition, any other object as its health and an Event.
    pub fn set_ready(&mut self, object: &Object, problem: Option<Problem>) {
        if object.has_ready_condition() {
            self.set_kstatus_conditions(object, problem.as_ref());
        } else if let Some(problem) = &problem
            && deserves_event(object, problem)
        {
            self.events.push(warning(problem.cause, problem));
        }
        self.summary.problem = problem;
    }

    /// Sets `Ready` and, while that is false, either `Reconciling` or `Stalled`.
    fn set_kstatus_conditions(&mut self, object: &Object, problem: Option<&Problem>) {
        let Some(problem) = problem else {
            self.conditions.push(Condition::met(READY, READY).observing(object));
            self.removed.extend([RECONCILING, STALLED]);
            return;
        };

        let (present, absent) = match problem.cause.stage() {
            Stage::Stalled => (STALLED, RECONCILING),
            Stage::Routine | Stage::Pending | Stage::Failing => (RECONCILING, STALLED),
        };
        let not_ready = Condition::new(READY, false, problem.cause, problem).observing(object);
        let detail = Condition { name: present.into(), status: ConditionStatus::True, ..not_ready.clone() };
        self.conditions.extend([not_ready, detail]);
        self.removed.push(absent);
    }
}

/// Whether the problem is a fault that the object's health annotations do not show yet.
fn deserves_event(object: &Object, problem: &Problem) -> bool {
    !problem.cause.is_routine()
        && health::problem(object).is_none_or(|reported| reported.message() != problem.message())
}

/// What is wrong with one replica, by where it shows.
struct ReplicaFindings {
    pod: Option<Problem>,
    device: Option<Problem>,
    routes: Option<Problem>,
}

impl ReplicaFindings {
    fn of(view: &View, tailnet: &TailnetName, replicas: &Replicas, replica: &Replica) -> Self {
        Self {
            pod: diagnosis::diagnose(view, replicas, replica),
            device: tailnet_faults::of_device(view, tailnet, replica),
            routes: tailnet_faults::of_routes(view, tailnet, replica),
        }
    }

    fn summary(&self, replica: &Replica) -> ReplicaSummary {
        let mut obstacles = Obstacles::default();
        obstacles.add_root_cause(self.device.clone());
        obstacles.add(self.routes.clone());

        let endpoints = replica.endpoints();
        ReplicaSummary {
            name: replica.name.clone(),
            fqdn: endpoints.map(|endpoints| endpoints.fqdn.clone()),
            ips: endpoints.map(|endpoints| endpoints.ips.clone()).unwrap_or_default(),
            problem: obstacles.most_important_with(self.pod.clone()),
        }
    }
}
