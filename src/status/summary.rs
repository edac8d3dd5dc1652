//! The verdict on an object as a whole: the `Ready` condition, after the kstatus conventions.

use std::net::IpAddr;

use jiff::Timestamp;
use tailkeeper_engine::Object;

use super::certificate::ServedCertificate;
use super::replicas::Replicas;
use super::report::Report;
use super::{diagnosis, tailnet_faults};
use crate::base::{
    Cause, Condition, ConditionStatus, Mode, Problem, READY, Rank, Source, Stage, TailnetName, problem, warning,
};
use crate::cache::{LastPass, Listing, ObjectExt, View};
use crate::policy::{Hold, lifecycle, selection, tenancy};
use crate::records::deviations::Deviations;
use crate::records::{devices, health, stored};

/// These two conditions are present only while true.
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";

/// What a person wants to know of an object, whatever its kind.
#[derive(Debug, Default)]
pub struct Summary {
    pub problem: Option<Problem>,
    /// The names and addresses under which it is reached, or which it reaches.
    pub addresses: Vec<String>,
    /// Those that it asks for, for its devices or its Tailscale Service.
    pub tags: Vec<String>,
    /// Whether Funnel opens it to the internet.
    pub is_public: bool,
    pub certificate_expiry: Option<Timestamp>,
    pub count: Option<ReplicaCount>,
    pub replicas: Vec<ReplicaSummary>,
}

impl Summary {
    pub fn reason(&self) -> String {
        self.problem.as_ref().map_or(READY.into(), |problem| problem.cause.to_string())
    }
}

#[derive(Debug)]
pub struct ReplicaSummary {
    pub name: String,
    pub fqdn: Option<String>,
    pub ips: Vec<IpAddr>,
    pub problem: Option<Problem>,
}

/// What keeps traffic from flowing although the proxies are in place. The official conditions know nothing of it.
#[derive(Debug, Default)]
pub struct Obstacles {
    root: Option<Problem>,
    others: Vec<Problem>,
}

impl Obstacles {
    pub fn add(&mut self, problem: Option<Problem>) {
        self.others.extend(problem);
    }

    /// Adds one that is also why a Pod crashes or does not log in.
    pub fn add_root(&mut self, problem: Option<Problem>) {
        self.root = self.root.take().or(problem);
    }

    /// The one problem to tell of, given that of the spec and the Pods.
    fn beside(self, problem: Option<Problem>) -> Option<Problem> {
        let is_symptom = |it: &Problem| it.cause.rank() == Rank::Symptom;

        let is_minor = |it: &Problem| it.cause.rank() == Rank::Minor;
        let problem = match (problem, self.root) {
            (Some(problem), Some(root)) if is_symptom(&problem) => Some(root),
            (problem, root) => problem.into_iter().chain(root).min_by_key(is_minor),
        };
        problem.into_iter().chain(self.others).min_by_key(is_minor)
    }
}

impl Report {
    /// Records the object's replicas, and returns the first problem among their Pods.
    pub fn add_replicas(&mut self, view: &View, parent: &Object, replicas: &Replicas) -> Option<Problem> {
        let (on, mut problems, mut ready) = (devices::tailnet_of(parent), Vec::new(), 0);
        for replica in &replicas.all {
            let problem = diagnosis::diagnose(view, replicas, replica);
            let (device, routes) =
                (tailnet_faults::of_device(view, &on, replica), tailnet_faults::of_routes(view, &on, replica));
            ready += u32::from(replica.is_logged_in() && device.is_none());
            let own = Obstacles { root: device.clone(), others: Vec::from_iter(routes.clone()) };
            self.summary.replicas.push(ReplicaSummary {
                name: replica.name.clone(),
                fqdn: replica.endpoints().map(|endpoints| endpoints.fqdn.clone()),
                ips: replica.endpoints().map(|endpoints| endpoints.ips.clone()).unwrap_or_default(),
                problem: own.beside(problem.clone()),
            });
            self.obstacles.add_root(device);
            self.obstacles.add(routes);
            self.recheck_within(replica.probation());
            problems.extend(problem);
        }
        // This is the platform's to mend, and an app's traffic flows meanwhile. A Tailnet resource speaks for itself.
        if parent.has_ready_condition() && on == TailnetName::OWN {
            self.obstacles.add(tailnet_faults::of_credentials(view, &on));
        }
        self.obstacles.add(devices::on_other_tailnet(parent, &on));
        self.summary.count = Some(ReplicaCount { desired: replicas.wanted, ready });
        self.summary.tags = parent.requested_tags(view.settings);
        // Replicas that nothing has been made for would only distract from the reason.
        if replicas.workload.is_none() && replicas.all.iter().all(|replica| replica.pod.is_none()) {
            self.summary.replicas.clear();
        }
        let rolling = || replicas.is_rolling().then(|| problem!(RollingOut, "waiting for Pods to be replaced"));
        Problem::most_important(problems).or_else(rolling)
    }

    pub fn add_certificate(&mut self, view: &View, certificate: &ServedCertificate) {
        let now = Timestamp::now();
        let end = certificate.validity.end;
        self.summary.certificate_expiry = Some(self.summary.certificate_expiry.map_or(end, |other| other.min(end)));
        self.obstacles.add(certificate.problem(view, now));
        self.recheck_within(certificate.next_change(now));
    }

    /// Records whether the object works. A custom resource shows it as `Ready`, any other object as its health and an Event.
    pub fn set_verdict(&mut self, view: &View, object: &Object, problem: Option<Problem>) {
        self.obstacles.add(Deviations::problem_of(view, &object.subject()));
        let obstacles = std::mem::take(&mut self.obstacles);
        let problem = match unheard_failure(view, object) {
            Some(failure) if problem.as_ref().is_none_or(|it| it.cause.is_routine()) => Some(failure),
            _ if object.meta.is_deleting() => {
                Some(problem.filter(|problem| !problem.cause.is_routine()).unwrap_or_else(Problem::terminating))
            }
            _ => obstacles.beside(problem),
        };
        let hold = Hold::on(view, object);
        self.recheck_within(hold.as_ref().and_then(|hold| hold.rest));
        let problem = match (hold.map(|hold| hold.problem), problem) {
            (Some(hold), Some(fault)) if hold.cause == Cause::Suspended && !fault.cause.is_routine() => {
                Some(problem!(Suspended, "{hold}. Meanwhile: {fault}"))
            }
            (hold, problem) => hold.or(problem),
        };
        let problem = problem.map(|problem| tenancy::revocation(view, object).unwrap_or(problem));
        self.set_ready(object, problem);
    }

    /// The same for an object that has no children and nothing to suspend, so that `problem` is all there is.
    pub fn set_ready(&mut self, object: &Object, problem: Option<Problem>) {
        if object.has_ready_condition() {
            let ready =
                problem.as_ref().map_or(Condition::met(READY, READY), |p| Condition::new(READY, false, p.cause, p));
            let abnormal =
                problem.as_ref().map(|it| if it.cause.stage() == Stage::Stalled { STALLED } else { RECONCILING });
            self.removed.extend([RECONCILING, STALLED].into_iter().filter(|name| abnormal != Some(name)));
            let abnormal =
                abnormal.map(|name| Condition { name: name.into(), status: ConditionStatus::True, ..ready.clone() });
            self.conditions.extend([ready].into_iter().chain(abnormal).map(|condition| condition.observing(object)));
        } else if let Some(problem) = problem.as_ref().filter(|problem| !problem.cause.is_routine())
            && health::problem(object).is_none_or(|told| told.message() != problem.message())
        {
            self.events.push(warning(problem.cause, problem));
        }
        self.summary.problem = problem;
    }
}

/// A failed pass that only the stored status tells of: in a command, or for a deletion right after a restart.
fn unheard_failure(view: &View, object: &Object) -> Option<Problem> {
    let (is_deleting, is_command) = (object.meta.is_deleting(), view.settings.mode == Mode::ReadOnly);
    // A name is released in a pass of its own, whose success ends the deletion.
    let is_pending = || LastPass::of(view, object).is_none() || object.held_names().next().is_some();
    let stored = (is_command || (is_deleting && is_pending())).then(|| stored::verdict(object))??;
    let needs_pass =
        stored.cause.source() == Source::Call || (is_deleting && stored.cause == Cause::TailnetUnavailable);
    (needs_pass && (!is_deleting || stored.cause.blocks_deletion())).then_some(stored)
}

/// Whether `status` and the metrics show the object.
pub fn is_listed(view: &View, object: &Object) -> bool {
    let is_held = || {
        let is_served = || !tenancy::served(view, object).is_empty();
        (lifecycle::is_suspended(object) && is_served()) || selection::lost(view, object).is_some()
    };
    (object.is_ours(view) || is_held()) && object.descriptor().is_some_and(|it| !matches!(it.listing, Listing::Never))
}

/// How many replicas a resource asks for, and how many of them work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplicaCount {
    pub desired: u32,
    pub ready: u32,
}
