//! A Tailnet's credentials are probed, and it stays until nothing needs it to clean up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Cached, Fact, Object};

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

/// The resources that still have to clean up on this Tailnet.
pub fn dependants<'a>(view: &View<'a>, tailnet: &Object) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
    let name = TailnetName::new(&tailnet.meta.name);
    // The index takes an Ingress or a Service at its word.
    let is_true = |user: &Object| {
        !user.kind.is_namespaced
            || NameRecord::verified(view, user).is_some_and(|record| record.all().any(|held| held.tailnet == name))
    };
    let users = view.members(&Index::TailnetUsers(name.clone())).iter();
    let users = users.filter(|user| user.has_our_finalizer());
    Vec::from_iter(users.filter(|user| is_true(user))).into_iter()
}

impl Parent for Tailnet {
    fn desired_state(view: &View, tailnet: &Cached<Self>) -> Result<DesiredState, Problem> {
        Ok(DesiredState { finalizers: vec![FINALIZER], extra: probe(view, tailnet)?, ..DesiredState::default() })
    }

    fn urgent_edits(view: &View, tailnet: &Cached<Self>, _is_blocked: bool) -> Plan {
        if !tailnet.meta().is_deleting() {
            return Plan::default();
        }
        match dependants(view, &tailnet.object).next() {
            // They go by its check for as long as they keep it from going.
            Some(_) => probe(view, tailnet).unwrap_or_default(),
            None => Plan::of(stray::last_sweep(view, &tailnet.object)),
        }
    }

    fn still_needs(view: &View, tailnet: &Object, _finalizer: &str) -> bool {
        let mut records = view.members(&Index::TailnetRecords(TailnetName::new(&tailnet.meta.name))).iter();
        records.any(|record| !record.may_be_restored())
            || dependants(view, tailnet).next().is_some()
            || stray::last_sweep(view, tailnet).is_some()
    }
}

/// Tries the credentials, if that is due.
fn probe(view: &View, tailnet: &Cached<Tailnet>) -> Result<Plan, Problem> {
    admit(view, &tailnet.object)?;
    let access = Access::through(view, tailnet)?;
    if let Some((check, last)) = CredentialCheck::of(view, &access).zip(view.fact::<LastCheck>(&access.name)) {
        let is_doubted = matches!(faults::of(view, &access.name, Item::Credentials), Some(Fault::Refused(_)));
        let interval = match (&check.refusal, view.settings.tailnet_poll) {
            (Some(_), _) => RECHECK_REFUSED,
            (None, Some(poll)) if is_doubted => poll.min(RECHECK_REFUSED),
            (None, _) => RECHECK_VALID,
        };
        if let Some(rest) = interval.checked_sub(last.0.elapsed()) {
            return Ok(Plan::after(rest));
        }
    }
    let description = format!("check the credentials of {}", access.name);
    Ok(Plan::of([tailnet_effect(&access, Impact::Read, description, async move |pass, access| {
        let refusal = match pass.tailnet(&access)?.probe().await {
            Err(error) if error.is_transient() => return Err(error.into()),
            result => result.err().map(Problem::from),
        };
        pass.set_fact(&access.name, LastCheck(Instant::now()));
        pass.set_fact(&access.name.clone(), CredentialCheck { access, refusal });
        Ok(())
    })]))
}
