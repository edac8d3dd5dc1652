//! How the Tailscale Service of an object is doing, whatever the object's kind.

use std::net::IpAddr;
use std::sync::Arc;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Object;

use super::certificate::{self, Certificate};
use super::claim::{ClaimResult, ClaimStage};
use super::{Exposure, backends, has_own_proxy, registry, site};
use crate::base::{Cause, Condition, Listener, Mode, Problem, Source, problem};
use crate::cache::{LastPass, ObjectExt, View};
use crate::group::health::{advertising, is_available, tailnet_domain, unavailable, unreachable};
use crate::group::{capacity, shared_config_name};
use crate::records::deviations::Deviations;
use crate::records::stored;
use crate::status::{Report, tailnet_faults};

pub struct ExposureState {
    pub exposure: Result<Exposure, Problem>,
    /// The MagicDNS name that is served for the object, which a refused edit leaves as it was.
    domain: Option<String>,
    /// Whether `domain` is a former name, which is served until the tailnet grants the new one.
    pub is_renaming: bool,
    /// `None` until the tailnet has answered, as after a restart.
    pub verdict: Option<Result<Vec<IpAddr>, Problem>>,
    /// A fault that is no refusal, such as that of the name's last pass.
    pub failure: Option<Problem>,
    pub advertising: usize,
    pub replicas: i32,
}

impl ExposureState {
    /// `validity` is the condition that remembers the tailnet's refusal across a restart.
    pub fn observe(view: &View, object: &Arc<Object>, validity: &str) -> Self {
        let exposure = registry::grant(view, object);
        let held = registry::name_record(view, object).current.filter(|held| {
            registry::holder(view, &held.name, &held.tailnet)
                .is_none_or(|(holder, _)| holder.meta.uid == object.meta.uid)
        });
        let entry = exposure.as_ref().map(|exposure| &exposure.entry).ok().or(held.as_ref());
        let former = held.as_ref().filter(|held| entry.is_some_and(|asked| !asked.is(&held.name, &held.tailnet)));
        let group = former.or(entry).and_then(|entry| view.spec::<ProxyGroup>(&entry.group));
        let served = former.or(entry).zip(group.as_ref());

        // A member that still has a proxy of its own asks the tailnet in its own pass. Any other only records its name there.
        let own = LastPass::of(view, object).and_then(|last_pass| last_pass.problem.clone());
        let failure = match has_own_proxy(object) {
            true => own,
            false => own
                .filter(|problem| problem.cause == Cause::WriteFailed)
                .or_else(|| LastPass::problem_of(view, &entry?.name.subject())),
        };
        let result = exposure.as_ref().ok().and_then(|exposure| ClaimResult::current(view, exposure));
        // After a rename, a stored refusal may be of the name before, and must not hide why the tailnet does not answer.
        let may_be_stored = exposure.is_ok() && (failure.is_none() || (former.is_none() && !has_own_proxy(object)));
        let stored = || may_be_stored.then(|| stored_refusal(object, validity))?.map(Err);
        let verdict = result.map(|result| result.verdict.clone()).or_else(stored);
        let stored_failure = || stored::problem(object).filter(|problem| problem.cause.source() == Source::Call);
        let is_unanswered = exposure.is_ok() && verdict.is_none() && view.settings.mode != Mode::StatusOnly;
        let failure = failure.filter(|problem| problem.cause != Cause::TailscaleServiceTaken);
        let advertising = served.map_or(0, |(entry, group)| view.batched(|| advertising(view, group, &entry.name)));
        // After a restart, a name that cannot be read is served as it was.
        let is_unread = || entry.is_some_and(|entry| view.fact::<ClaimStage>(&entry.key()).is_none());
        let is_served = advertising > 0 && former.is_none() && !object.meta.is_deleting() && !has_own_proxy(object);
        let failure = failure.filter(|it| {
            !(matches!(it.cause, Cause::CredentialsRefused | Cause::TailscaleApiFailed) && is_served && is_unread())
        });
        Self {
            domain: served.and_then(|(held, group)| Some(held.name.under(&tailnet_domain(view, group)?))),
            failure: failure.or_else(|| is_unanswered.then(stored_failure)?),
            advertising,
            replicas: group.map_or(0, |group| group.replicas()),
            is_renaming: former.is_some(),
            exposure,
            verdict,
        }
    }

    /// What makes the object invalid: the rules, an older claim, or the name's owner on the tailnet.
    pub fn refusal(&self) -> Option<&Problem> {
        match (&self.exposure, &self.verdict) {
            (Err(problem), _) => Some(problem).filter(|problem| problem.cause == Cause::Invalid),
            (_, verdict) => verdict.as_ref()?.as_ref().err(),
        }
    }

    pub fn served_domain(&self) -> Option<&String> {
        self.domain.as_ref().filter(|_| self.advertising > 0)
    }

    pub fn advertising_message(&self) -> String {
        format!("{}/{} proxy backends ready and advertising", self.advertising, self.replicas)
    }

    pub fn problem(&self, view: &View) -> Option<Problem> {
        let exposure = match (&self.exposure, self.refusal().or(self.failure.as_ref())) {
            (Err(problem), _) | (_, Some(problem)) => return Some(problem.clone()),
            (Ok(exposure), None) => exposure,
        };
        let (name, group) = (&exposure.entry.name, &exposure.entry.group);
        if self.advertising == 0 && !is_available(view, group) {
            return Some(unavailable(view, group));
        }
        let config = shared_config_name(&exposure.group);
        if let Some(full) = config.and_then(|config| capacity::problem(view, group, &config, name.to_string())) {
            return Some(full);
        }
        let obstacle = match &exposure.listeners[..] {
            [Listener::AllPorts(_)] => backends::problem(view, &exposure.listeners).map(|_| {
                problem!(NoBackends, "{name} is not advertised, as the Service has no ready endpoint; check its Pods")
            }),
            _ => Certificate::of(view, exposure).problem(view, exposure),
        };
        let waiting = || problem!(Progressing, "waiting for a replica to advertise {name}");
        obstacle.or_else(|| (self.advertising == 0).then(waiting))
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
        report.obstacles.add(backends::problem(view, &exposure.listeners));
        report.obstacles.add(site::unsupported(view, exposure.group.name(), &exposure.listeners));
    }

    /// Ends a member's report. Its Events have the official reasons, where there are any.
    pub fn finish(&self, view: &View, member: &Object, invalid: &str, mut report: Report) -> Report {
        report.summary.addresses.splice(..0, self.served_domain().cloned());
        report.summary.tags = member.requested_tags(view.settings);
        self.add_obstacles(view, &mut report);
        let problem = if member.meta.is_deleting() { self.failure.clone() } else { self.problem(view) };
        let cause = problem.as_ref().map(|problem| problem.cause);
        let reason = match cause {
            Some(Cause::Invalid) => Some(invalid),
            Some(Cause::TailscaleServiceTaken) => Some("InvalidTailscaleService"),
            Some(Cause::ProxyGroupMissing) => Some("ProxyGroupNotFound"),
            Some(Cause::HTTPSNotEnabled) => Some("HTTPSNotEnabled"),
            _ => None,
        };
        let earlier = std::mem::take(&mut report.events);
        report.set_verdict(view, member, problem);
        // The name's pass tells of a pending certificate, once it is overdue.
        report.events.retain(|_| cause != Some(Cause::CertificatePending));
        report.events.iter_mut().zip(reason).for_each(|(event, reason)| event.reason = reason.into());
        report.events.extend(earlier);
        report
    }
}

/// The tailnet's refusal that the status tells of. `validity` is also false for a fault that the rules found.
fn stored_refusal(object: &Object, validity: &str) -> Option<Problem> {
    let invalid = stored::current(object, validity).filter(Condition::is_false)?;
    let is_by_tailnet = stored::problem(object)?.cause != Cause::Invalid;
    is_by_tailnet.then(|| Problem::new(Cause::TailscaleServiceTaken, invalid.message))
}
