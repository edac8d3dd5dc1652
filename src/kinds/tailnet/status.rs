//! The status of a Tailnet.

use tailkeeper_api::Tailnet;
use tailkeeper_engine::Cached;

use super::plan::first_dependant;
use crate::base::{Cause, Condition, Problem, Source, TailnetName, problem, warning};
use crate::cache::{LastPass, View};
use crate::policy::admit;
use crate::records::stored;
use crate::status::{Report, tailnet_faults};
use crate::tailnet::Access;
use crate::tailnet::credentials::{CredentialCheck, TAILNET_READY};

const IN_USE: &str = "TailnetInUse";
const BAD_SECRET: &str = "InvalidSecret";
const BAD_SPEC: &str = "TailnetInvalid";
const REFUSED: &str = "InvalidOAuth";

pub fn report(view: &View, tailnet: &Cached<Tailnet>) -> Report {
    let mut report = Report::default();
    let ready = ready(view, tailnet).or_else(|| stored::current_condition(&tailnet.object, TAILNET_READY));
    let mut problem = match &ready {
        Some(ready) if ready.is_true() => None,
        Some(ready) => Some(Problem::new(cause(&ready.reason), &ready.message)),
        None => Some(problem!(Progressing, "trying the credentials")),
    };
    report.conditions.extend(ready.map(|ready| ready.observing(&tailnet.object)));

    let dependant = if tailnet.meta().is_deleting() { first_dependant(view, &tailnet.object) } else { None };
    match dependant {
        Some(holder) => {
            let message = format!("{holder:?} needs this Tailnet to delete its devices; delete it first");
            let in_use = Condition::new(IN_USE, true, "DeletionBlocked", &message);
            report.events.push(warning(IN_USE, &message));
            report.conditions.push(in_use.observing(&tailnet.object));
            problem = Some(Problem::new(Cause::InUse, message));
        }
        None => report.removed.push(IN_USE),
    }
    let fault = tailnet_faults::of_credentials(view, &TailnetName::new(tailnet.name()));
    // A refusal only brings the next check forward, whose answer is the fresher.
    report.obstacles.add(fault.filter(|fault| fault.cause == Cause::WrongTailnet));
    report.set_verdict(view, &tailnet.object, problem);
    report
}

fn cause(reason: &str) -> Cause {
    match reason {
        BAD_SECRET => Cause::CredentialsMissing,
        BAD_SPEC => Cause::Invalid,
        REFUSED => Cause::CredentialsRefused,
        _ => Cause::TailscaleApiFailed,
    }
}

/// `None` while the credentials have not been tried.
fn ready(view: &View, tailnet: &Cached<Tailnet>) -> Option<Condition> {
    let access = match (Access::from_tailnet(view, tailnet), admit(view, &tailnet.object)) {
        (Ok(access), Ok(())) => access,
        (Err(problem), _) => return Some(Condition::new(TAILNET_READY, false, BAD_SECRET, problem)),
        (_, Err(problem)) => return Some(Condition::new(TAILNET_READY, false, BAD_SPEC, problem)),
    };
    if let Some(check) = CredentialCheck::of(view, &access) {
        return Some(match &check.refusal {
            Some(refusal) => Condition::new(TAILNET_READY, false, REFUSED, refusal),
            None => Condition::met(TAILNET_READY, "TailnetValid"),
        });
    }
    // A network fault says nothing of the credentials, so it halts nothing and takes no earlier verdict away.
    let last_pass = LastPass::of(view, &tailnet.object)?;
    let fault = last_pass.problem.as_ref().filter(|problem| problem.cause.source() != Source::Cache)?;
    if stored::current_condition(&tailnet.object, TAILNET_READY).is_some_and(|stored| stored.is_true()) {
        return None;
    }
    Some(Condition::unknown(TAILNET_READY, "TailnetUnreachable", fault))
}
