//! How the Tailscale Service of an object is doing, whatever the object's kind.

use std::net::IpAddr;
use std::sync::Arc;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Object;

use super::certificate::{self, Certificate};
use super::claim::{ClaimResult, ClaimStage};
use super::{Exposure, backends, has_own_proxy, own_domain, registry, site};
use crate::base::{Cause, Condition, Listener, Mode, Problem, Source, problem};
use crate::cache::{LastPass, ObjectExt, View};
use crate::group::certificates::Sources;
use crate::group::health::{advertising, is_available, tailnet_domain, unavailable, unreachable};
use crate::group::{capacity, shared_config_name};
use crate::records::deviations::Deviations;
use crate::records::{NameEntry, stored};
use crate::status::{Report, tailnet_faults};

/// What an object's status is made of, as far as its Tailscale Service goes.
pub struct ExposureState {
    /// What the object asks for, or why it cannot have that.
    pub exposure: Result<Exposure, Problem>,
    /// The MagicDNS name that is served for the object, which a refused edit leaves as it was.
    domain: Option<String>,
    /// Whether `domain` is a former name, which is served until the tailnet grants the new one.
    pub is_renaming: bool,
    /// The name's addresses, or the tailnet's refusal. `None` until the tailnet has answered, as after a restart.
    pub verdict: Option<Result<Vec<IpAddr>, Problem>>,
    /// A fault that is no refusal, such as that of the name's last pass.
    pub failure: Option<Problem>,
    /// How many of the group's `replicas` advertise the name.
    pub advertising: usize,
    pub replicas: i32,
}

impl ExposureState {
    /// `validity` is the type of the condition that remembers the tailnet's refusal across a restart.
    pub fn observe(view: &View, object: &Arc<Object>, validity: Option<&str>) -> Self {
        let exposure = registry::grant(view, object);
        let names = Names::of(view, object, exposure.as_ref().ok());
        let mut state = Self {
            exposure,
            domain: None,
            is_renaming: names.former.is_some(),
            verdict: None,
            failure: None,
            advertising: 0,
            replicas: 0,
        };

        if let Some(served) = names.served() {
            state.observe_group(view, served);
        }

        let latest = names.latest.as_ref();
        let last_failure = last_failure(view, object, latest);
        state.verdict = state.tailnet_verdict(view, object, validity, last_failure.as_ref());
        state.failure = match last_failure {
            Some(failure) if state.is_worth_reporting(view, object, latest, &failure) => Some(failure),
            _ => state.remembered_failure(view, object),
        };
        state
    }

    /// Fills in how the entry's group serves its name.
    fn observe_group(&mut self, view: &View, served: &NameEntry) {
        let Some(group) = view.spec::<ProxyGroup>(&served.group) else { return };
        self.advertising = view.batched(|| advertising(view, &group, &served.name));
        self.domain = tailnet_domain(view, &group).map(|tailnet_domain| served.name.under(&tailnet_domain));
        self.replicas = group.replicas();
    }

    /// The tailnet's answer to the claim or, until there is one, the refusal that the object's status remembers.
    fn tailnet_verdict(
        &self,
        view: &View,
        object: &Object,
        validity: Option<&str>,
        last_failure: Option<&Problem>,
    ) -> Option<Result<Vec<IpAddr>, Problem>> {
        let exposure = self.exposure.as_ref().ok()?;
        if let Some(result) = ClaimResult::current(view, exposure) {
            return Some(result.verdict.clone());
        }
        // After a rename, a stored refusal may be of the name before, and must not hide why the tailnet does not answer.
        if last_failure.is_some() && (self.is_renaming || has_own_proxy(object)) {
            return None;
        }
        stored_refusal(object, validity).map(Err)
    }

    /// Until the tailnet has answered: the failed call that the object's status remembers from before a restart.
    fn remembered_failure(&self, view: &View, object: &Object) -> Option<Problem> {
        let awaits_tailnet = self.exposure.is_ok() && self.verdict.is_none() && view.settings.mode != Mode::StatusOnly;
        if !awaits_tailnet {
            return None;
        }
        stored::problem(object).filter(|problem| problem.cause.source() == Source::Call)
    }

    fn is_worth_reporting(&self, view: &View, object: &Object, entry: Option<&NameEntry>, failure: &Problem) -> bool {
        match failure.cause {
            // That is a refusal, which the verdict reports.
            Cause::TailscaleServiceTaken => false,
            // After a restart, a name that cannot be read is served as it was.
            Cause::CredentialsRefused | Cause::WrongTailnet | Cause::TailscaleApiFailed => {
                let is_served =
                    self.advertising > 0 && !self.is_renaming && !object.meta.is_deleting() && !has_own_proxy(object);
                !(is_served && entry.is_some_and(|entry| is_unread(view, entry)))
            }
            _ => true,
        }
    }

    /// What makes the object invalid: the rules, an older claim, or the name's owner on the tailnet.
    pub fn refusal(&self) -> Option<&Problem> {
        match &self.exposure {
            Err(problem) if problem.cause == Cause::Invalid => Some(problem),
            Err(_) => None,
            Ok(_) => self.verdict.as_ref()?.as_ref().err(),
        }
    }

    /// The object's MagicDNS name, while a replica advertises it.
    pub fn served_domain(&self) -> Option<&String> {
        if self.advertising > 0 { self.domain.as_ref() } else { None }
    }

    fn served_own_domain(&self, view: &View) -> Option<&str> {
        let exposure = self.exposure.as_ref().ok()?;
        let domain = own_domain::needing_certificate(exposure)?;
        let sources = Sources::of(view, &exposure.group);
        if own_domain::can_be_served(view, &exposure.group, &sources, domain) { Some(domain) } else { None }
    }

    /// A condition's message that says how many replicas advertise the name.
    pub fn advertising_message(&self) -> String {
        format!("{}/{} proxy backends ready and advertising", self.advertising, self.replicas)
    }

    /// The first thing that keeps the object from being served as it asks.
    pub fn problem(&self, view: &View) -> Option<Problem> {
        let exposure = match &self.exposure {
            Ok(exposure) => exposure,
            Err(problem) => return Some(problem.clone()),
        };
        if let Some(problem) = self.refusal().or(self.failure.as_ref()) {
            return Some(problem.clone());
        }

        let NameEntry { name, group, .. } = &exposure.entry;
        if self.advertising == 0 && !is_available(view, group) {
            return Some(unavailable(view, group));
        }
        if let Some(config_map) = shared_config_name(&exposure.group)
            && let Some(group_is_full) = capacity::problem(view, group, &config_map, name.to_string())
        {
            return Some(group_is_full);
        }
        if let Some(problem) = missing_prerequisite(view, exposure) {
            return Some(problem);
        }
        if self.advertising == 0 {
            return Some(problem!(Progressing, "waiting for a replica to advertise {name}"));
        }
        None
    }

    /// Adds what keeps traffic from a name that is advertised.
    pub fn add_obstacles(&self, view: &View, report: &mut Report) {
        let Ok(exposure) = &self.exposure else { return };
        report.obstacles.add(Deviations::problem_of(view, &exposure.entry.name.subject()));
        report.obstacles.add(unreachable(view, &exposure.group));
        report.obstacles.add(tailnet_faults::of_service(view, &exposure.entry));
        for certificate in certificate::served(view, exposure) {
            report.add_certificate(view, &certificate);
        }
        own_domain::add_obstacles(view, exposure, report);
        report.obstacles.add(backends::problem(view, &exposure.listeners));
        report.obstacles.add(site::unsupported(view, exposure.group.name(), &exposure.listeners));
    }

    /// Completes a member's report. `invalid` is the reason of the Event for an object that is invalid.
    pub fn finish(&self, view: &View, member: &Object, invalid: &str, mut report: Report) -> Report {
        if let Some(domain) = self.served_domain() {
            report.summary.addresses.insert(0, domain.clone());
            report.summary.addresses.extend(self.served_own_domain(view).map(Into::into));
        }
        report.summary.tags = member.requested_tags(view.settings);
        self.add_obstacles(view, &mut report);

        let problem = if member.meta.is_deleting() { self.failure.clone() } else { self.problem(view) };
        let cause = problem.as_ref().map(|problem| problem.cause);

        // The other Events are set aside, so that only the verdict's own is changed.
        let other_events = std::mem::take(&mut report.events);
        report.set_verdict(view, member, problem);
        // The name's pass tells of a pending certificate, once it is overdue.
        if cause == Some(Cause::CertificatePending) {
            report.events.clear();
        }
        if let Some(reason) = cause.and_then(|cause| official_reason(cause, invalid))
            && let Some(event) = report.events.first_mut()
        {
            event.reason = reason.into();
        }
        report.events.extend(other_events);
        report
    }
}

/// The names that an object's status is about.
struct Names {
    /// The name that the object is granted or, if it is granted none, the one that it still holds.
    latest: Option<NameEntry>,
    /// During a rename, the name that it holds until the tailnet grants the latest.
    former: Option<NameEntry>,
}

impl Names {
    fn of(view: &View, object: &Object, exposure: Option<&Exposure>) -> Self {
        let current = registry::name_record(view, object).current;
        let held = current.filter(|entry| !registry::is_held_by_another(view, object, entry));
        let Some(exposure) = exposure else { return Self { latest: held, former: None } };

        let former = held.filter(|held| !exposure.entry.is(&held.name, &held.tailnet));
        Self { latest: Some(exposure.entry.clone()), former }
    }

    /// The name that clients reach the object by.
    fn served(&self) -> Option<&NameEntry> {
        self.former.as_ref().or(self.latest.as_ref())
    }
}

/// The problem of the last pass that acted for the object: its own, or that of its name.
fn last_failure(view: &View, object: &Object, entry: Option<&NameEntry>) -> Option<Problem> {
    let own_problem = LastPass::of(view, object).and_then(|last_pass| last_pass.problem.clone());
    // A member that still has a proxy of its own asks the tailnet in its own pass. Any other only records its name there.
    let failed_to_record = own_problem.as_ref().is_some_and(|problem| problem.cause == Cause::WriteFailed);
    let waits_for_name = own_problem.as_ref().is_some_and(|problem| problem.cause == Cause::RollingOut);
    if (has_own_proxy(object) && !waits_for_name) || failed_to_record {
        return own_problem;
    }
    LastPass::problem_of(view, &entry?.name.subject())
}

/// Whether no read of the entry's Tailscale Service is on record, as after a restart.
fn is_unread(view: &View, entry: &NameEntry) -> bool {
    view.fact::<ClaimStage>(&entry.key()).is_none()
}

/// The tailnet's refusal that the status tells of. `validity` is also false for a fault that the rules found.
fn stored_refusal(object: &Object, validity: Option<&str>) -> Option<Problem> {
    let condition = stored::current_condition(object, validity?).filter(Condition::is_false)?;
    let is_refused_by_rules = stored::problem(object)?.cause == Cause::Invalid;
    if is_refused_by_rules {
        return None;
    }
    Some(Problem::new(Cause::TailscaleServiceTaken, condition.message))
}

/// What the name waits for before it is served: a ready endpoint if all ports are forwarded, or else its certificate.
fn missing_prerequisite(view: &View, exposure: &Exposure) -> Option<Problem> {
    let [Listener::AllPorts(service)] = &exposure.listeners[..] else {
        return Certificate::of(view, exposure).problem(view, exposure);
    };
    if backends::has_ready_backend(view, &service.metadata.namespace, &service.metadata.name) {
        return None;
    }
    let name = &exposure.entry.name;
    Some(problem!(NoBackends, "{name} is not advertised, as the Service has no ready endpoint; check its Pods"))
}

/// The reason that the official operator gives its Event for this cause, if it has one.
fn official_reason(cause: Cause, invalid: &str) -> Option<&str> {
    match cause {
        Cause::Invalid => Some(invalid),
        Cause::TailscaleServiceTaken => Some("InvalidTailscaleService"),
        Cause::ProxyGroupMissing => Some("ProxyGroupNotFound"),
        Cause::HTTPSNotEnabled => Some("HTTPSNotEnabled"),
        _ => None,
    }
}
