//! The status of a Tailnet.

use tailkeeper_api::Tailnet;

use super::{Condition, Report};
use crate::cache::{Cached, View};
use crate::reconciler::tailnet::{Verdict, dependants};
use crate::reconciler::{Outcome, admit};
use crate::tailnets::Access;
use crate::writer::Notice;

const READY: &str = "TailnetReady";
const REFUSED: &str = "InvalidOAuth";

pub fn report(view: &View, tailnet: &Cached<Tailnet>) -> Report {
    let mut report = Report::default();
    report.conditions.extend(ready(view, tailnet).map(|ready| ready.observing(&tailnet.object)));
    let holder = dependants(view, &tailnet.object).next().filter(|_| tailnet.meta().is_deleting());
    match holder {
        Some(holder) => {
            let message = format!("{holder:?} needs this Tailnet to delete its devices; delete it first");
            report.notices.push(Notice::new("TailnetInUse", &message));
            report
                .conditions
                .push(Condition::new("TailnetInUse", true, "DeletionBlocked", message).observing(&tailnet.object));
        }
        None => report.retired.push("TailnetInUse"),
    }
    report
}

/// `None` while the credentials have not been tried.
fn ready(view: &View, tailnet: &Cached<Tailnet>) -> Option<Condition> {
    let access = match admit(view, &tailnet.object).and_then(|()| Access::through(view, tailnet)) {
        Ok(access) => access,
        Err(problem) => return Some(Condition::new(READY, false, "InvalidSecret", problem)),
    };
    if let Some(verdict) = Verdict::on(view, &access) {
        let refused = |refusal| Condition::new(READY, false, REFUSED, refusal);
        return Some(verdict.refusal.as_ref().map_or_else(|| Condition::met(READY, "TailnetValid"), refused));
    }
    // A network fault says nothing of the credentials, so it halts nothing and takes no earlier verdict away.
    let outcome = Outcome::of(view, &tailnet.object)?;
    let fault = outcome.problem.as_ref().filter(|problem| !problem.cause.is_derived())?;
    let mut stored = tailnet.status.iter().flat_map(|status| &status.conditions);
    let was_valid = stored
        .any(|c| c.type_ == READY && c.status == "True" && c.observed_generation == Some(tailnet.meta().generation));
    (!was_valid).then(|| Condition { holds: None, ..Condition::new(READY, false, "TailnetUnreachable", fault) })
}
