//! The status of a Tailnet.

use tailkeeper_api::Tailnet;

use super::{Condition, Report};
use crate::cache::{Cached, View};
use crate::problem::{Cause, Problem};
use crate::reconciler::tailnet::{Verdict, dependants};
use crate::reconciler::{Outcome, admit};
use crate::tailnets::{Access, TAILNET_READY};
use crate::writer::Notice;

const IN_USE: &str = "TailnetInUse";
const BAD_SECRET: &str = "InvalidSecret";
const BAD_SPEC: &str = "TailnetInvalid";
const REFUSED: &str = "InvalidOAuth";

pub fn report(view: &View, tailnet: &Cached<Tailnet>) -> Report {
    let mut report = Report::default();
    let ready = ready(view, tailnet).or_else(|| stored(tailnet));
    let mut problem = match &ready {
        Some(ready) => (ready.holds != Some(true)).then(|| Problem::new(cause(&ready.reason), &ready.message)),
        None => Some(Problem::new(Cause::Progressing, "trying the credentials")),
    };
    report.conditions.extend(ready.map(|ready| ready.observing(&tailnet.object)));

    match tailnet.meta().is_deleting().then(|| dependants(view, &tailnet.object).next()).flatten() {
        Some(holder) => {
            let message = format!("{holder:?} needs this Tailnet to delete its devices; delete it first");
            let in_use = Condition::new(IN_USE, true, "DeletionBlocked", &message);
            report.notices.push(Notice::new(IN_USE, &message));
            report.conditions.push(in_use.observing(&tailnet.object));
            problem = Some(Problem::new(Cause::InUse, message));
        }
        None => report.retired.push(IN_USE),
    }
    report.conclude(&tailnet.object, problem);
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
    let access = match (Access::through(view, tailnet), admit(view, &tailnet.object)) {
        (Ok(access), Ok(())) => access,
        (Err(problem), _) => return Some(Condition::new(TAILNET_READY, false, BAD_SECRET, problem)),
        (_, Err(problem)) => return Some(Condition::new(TAILNET_READY, false, BAD_SPEC, problem)),
    };
    if let Some(verdict) = Verdict::on(view, &access) {
        let refused = |refusal| Condition::new(TAILNET_READY, false, REFUSED, refusal);
        return Some(verdict.refusal.as_ref().map_or_else(|| Condition::met(TAILNET_READY, "TailnetValid"), refused));
    }
    // A network fault says nothing of the credentials, so it halts nothing and takes no earlier verdict away.
    let outcome = Outcome::of(view, &tailnet.object)?;
    let fault = outcome.problem.as_ref().filter(|problem| !problem.cause.is_derived())?;
    let was_valid = stored(tailnet).is_some_and(|stored| stored.holds == Some(true));
    (!was_valid).then(|| Condition { holds: None, ..Condition::new(TAILNET_READY, false, "TailnetUnreachable", fault) })
}

/// What the status says of the current spec, which is all that we know right after a restart.
fn stored(tailnet: &Cached<Tailnet>) -> Option<Condition> {
    let mut conditions = tailnet.status.iter().flat_map(|status| &status.conditions);
    let ready =
        conditions.find(|it| it.type_ == TAILNET_READY && it.observed_generation == Some(tailnet.meta().generation))?;
    let holds = (ready.status != "Unknown").then(|| ready.status == "True");
    Some(Condition { holds, ..Condition::new(TAILNET_READY, false, &ready.reason, &ready.message) })
}
