//! A Tailnet's credentials are probed, and it stays until nothing needs it to clean up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Cached, Fact, Object};
use tailkeeper_tailscale::api::ErrorKind;

use crate::apply::{Impact, Plan, tailnet_effect};
use crate::base::labels::FINALIZER;
use crate::base::{Problem, TailnetName};
use crate::cache::{Index, ObjectExt, View};
use crate::converge::{DesiredState, Parent};
use crate::policy::admit;
use crate::records::NameRecord;
use crate::records::faults::{self, Fault, Item};
use crate::replica::stray;
use crate::tailnet::Access;
use crate::tailnet::credentials::CredentialCheck;

const RECHECK_VALID: Duration = Duration::from_secs(600);
const RECHECK_REFUSED: Duration = Duration::from_secs(30);

/// It is apart from the result, so that a check which finds nothing new wakes nobody else.
#[derive(PartialEq)]
struct LastCheck(Instant);

impl Fact for LastCheck {
    type Key = TailnetName;
}

/// A resource that still has to clean up on this Tailnet.
pub fn first_dependant<'a>(view: &View<'a>, tailnet: &Object) -> Option<&'a Arc<Object>> {
    let name = TailnetName::new(&tailnet.meta.name);
    for user in view.members(&Index::TailnetUsers(name.clone())) {
        if !user.has_our_finalizer() {
            continue;
        }
        if !user.kind.is_namespaced {
            return Some(user);
        }
        // The index takes an Ingress or a Service at its word.
        if NameRecord::verified(view, user).is_some_and(|record| record.all().any(|held| held.tailnet == name)) {
            return Some(user);
        }
    }
    None
}

impl Parent for Tailnet {
    fn desired_state(view: &View, tailnet: &Cached<Self>) -> Result<DesiredState, Problem> {
        Ok(DesiredState { finalizers: vec![FINALIZER], extra: probe(view, tailnet)?, ..DesiredState::default() })
    }

    fn urgent_edits(view: &View, tailnet: &Cached<Self>, _is_blocked: bool) -> Plan {
        if !tailnet.meta().is_deleting() {
            return Plan::default();
        }
        match first_dependant(view, &tailnet.object) {
            // Its dependants need the credentials to clean up, so those are still checked.
            Some(_) => probe(view, tailnet).unwrap_or_default(),
            None => Plan::of(stray::last_sweep(view, &tailnet.object)),
        }
    }

    fn still_needs(view: &View, tailnet: &Object, _finalizer: &str) -> bool {
        let mut records = view.members(&Index::TailnetRecords(TailnetName::new(&tailnet.meta.name))).iter();
        records.any(|record| !record.may_be_restored())
            || first_dependant(view, tailnet).is_some()
            || stray::last_sweep(view, tailnet).is_some()
    }
}

/// Tries the credentials, if that is due.
fn probe(view: &View, tailnet: &Cached<Tailnet>) -> Result<Plan, Problem> {
    admit(view, &tailnet.object)?;
    let access = Access::from_tailnet(view, tailnet)?;
    if let Some(delay) = next_probe_in(view, &access) {
        return Ok(Plan::after(delay));
    }
    let description = format!("check the credentials of {}", access.name);
    Ok(Plan::of([tailnet_effect(&access, Impact::Read, description, async move |pass, access| {
        let refusal = match pass.tailnet(&access)?.probe().await {
            Err(error) if error.is_transient() => return Err(error.into()),
            // They are valid, and what is served on the Tailnet stays Ready. The polls report this.
            Err(error) if error.kind() == ErrorKind::WrongTailnet => None,
            result => result.err().map(Problem::from),
        };
        pass.set_fact(&access.name, LastCheck(Instant::now()));
        pass.set_fact(&access.name.clone(), CredentialCheck { access, refusal });
        Ok(())
    })]))
}

/// `None` if a probe is due now.
fn next_probe_in(view: &View, access: &Access) -> Option<Duration> {
    let last = view.fact::<LastCheck>(&access.name);
    let check = CredentialCheck::of(view, access)?;
    let is_refused_at_polls = matches!(faults::of(view, &access.name, Item::Credentials), Some(Fault::Refused(_)));
    let interval = match view.settings.tailnet_poll {
        _ if check.refusal.is_some() => RECHECK_REFUSED,
        Some(poll) if is_refused_at_polls => poll.min(RECHECK_REFUSED),
        _ => RECHECK_VALID,
    };
    interval.checked_sub(last?.0.elapsed())
}
