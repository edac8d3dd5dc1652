//! Watches each tailnet's side, with a few calls per interval whatever the number of objects.
//!
//! A poll ([`run`]) notes what this cluster has there ([`watched`]), then calls the API and [`judge`]s each item. Once
//! two readings in a row agree, the [record](faults) follows them. Reports read only that, and so does [`restart`].

mod approvals;
mod claims;
mod judge;
mod listing;
mod polled;
mod restart;
mod run;
mod watched;

use std::time::{Duration, Instant};

use serde_json::json;
use tailkeeper_api::Tailnet;
use tailkeeper_engine::Kind;

use crate::apply::{Instances, Plan, Step, Task, apply};
use crate::base::{Subject, TailnetName};
use crate::cache::View;
use crate::records::faults::{self, Faults, Item};
use crate::tailnet::Access;
use crate::tailnet::credentials::CredentialCheck;
pub use polled::Polled;
pub use run::step;

/// The polls of the operator's own tailnet.
pub const OWN_TASK: Task = Task {
    title: "the health of the operator's tailnet",
    category: "TailnetPoll",
    instances: Instances::One,
    skips_suspended: true,
    plan,
};
/// The polls of each Tailnet.
pub const TASK: Task = Task { title: "the health of Tailnet ", instances: Instances::each::<Tailnet>(), ..OWN_TASK };

/// The task that polls this tailnet.
pub fn subject(tailnet: &TailnetName) -> Subject {
    match tailnet.resource() {
        Some(name) => TASK.on(name),
        None => OWN_TASK.on(""),
    }
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let tailnet = TailnetName::new(name);
    if !view.has_tailnet(&tailnet) {
        return None;
    }
    let Some(interval) = view.settings.tailnet_poll else {
        // With polling turned off, nothing would ever clear a fault.
        return Some(store_faults(view, &tailnet, Faults::new()));
    };
    let Ok(access) = Access::unchecked(view, &tailnet) else { return Some(Plan::default()) };
    Some(poll_and_act(view, &access, &tailnet, interval))
}

/// Polls if that is due, and acts on what the last poll found.
fn poll_and_act(view: &View, access: &Access, tailnet: &TailnetName, interval: Duration) -> Plan {
    let Some(polled) = view.fact::<Polled>(tailnet) else { return Plan::of([step(access, interval, None)]) };
    let mut plan = match polled.next_poll.checked_duration_since(Instant::now()) {
        Some(remaining) => Plan::after(remaining),
        None => Plan::of([step(access, interval, Some(polled.clone()))]),
    };

    let stored = faults::stored(view, tailnet);
    plan.absorb(store_faults(view, tailnet, polled.faults_to_store(&stored)));
    plan.add(view.unwatched(|| restart::next(view, tailnet, &polled, &stored)));
    if plan.problem.is_none() {
        plan.problem = polled.failure.clone();
    }
    plan
}

/// Makes the tailnet's record hold these faults. With none, its ConfigMap is deleted.
fn store_faults(view: &View, tailnet: &TailnetName, faults: Faults) -> Plan {
    if faults.is_empty() {
        return match view.object(Kind::CONFIG_MAP, &view.local_name(&faults::name(tailnet))) {
            Some(live) if !live.meta.is_deleting() => Plan::of([Step::Delete(live.clone())]),
            _ => Plan::default(),
        };
    }

    let mut record = faults::config_map(tailnet, faults);
    if let Some(resource) = tailnet.resource().and_then(|name| view.spec::<Tailnet>(name)) {
        // It goes with the Tailnet. As that one's child, it would be pruned for being in no desired state.
        let mut owner = resource.object.as_owner();
        owner["controller"] = json!(false);
        record = record.with(json!({ "metadata": { "ownerReferences": [owner] } }));
    }
    match apply(view, &subject(tailnet), [record.adoptable()]) {
        Ok(steps) => Plan::of(steps),
        Err(problem) => Plan::from(problem),
    }
}

/// Whether a tailnet's credentials work. `None` until anything has been learnt of them.
pub fn are_credentials_valid(view: &View, tailnet: &TailnetName) -> Option<bool> {
    let Ok(access) = Access::to(view, tailnet) else { return Some(false) };
    if faults::of(view, tailnet, Item::Credentials).is_some() {
        return Some(false);
    }
    let is_polled = view.fact::<Polled>(tailnet).is_some_and(|polled| polled.has_read(&Item::Credentials));
    if is_polled || CredentialCheck::of(view, &access).is_some() {
        return Some(true);
    }
    None
}
