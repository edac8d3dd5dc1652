//! Tailnet: its credentials are probed, and it stays until nothing needs it to clean up.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use tailkeeper_api::Tailnet;

use super::replica::stray;
use super::{Blueprint, Effect, Executor, Parent, Plan, Step};
use crate::cache::{Cached, Fact, Index, Object, View};
use crate::holdings::Holdings;
use crate::labels::{FINALIZER, PARENT_FINALIZERS};
use crate::problem::Problem;
use crate::tailnets::{Access, TailnetName};
use crate::writer::Setback;

const RECHECK_VALID: Duration = Duration::from_secs(600);
const RECHECK_REFUSED: Duration = Duration::from_secs(30);

/// What Tailscale last said of a Tailnet's credentials. A network fault says nothing of them.
#[derive(PartialEq)]
pub struct Verdict {
    access: Access,
    at: Instant,
    pub refusal: Option<Problem>,
}

impl Fact for Verdict {
    type Key = TailnetName;
}

impl Verdict {
    pub fn on(view: &View, access: &Access) -> Option<Arc<Self>> {
        view.fact::<Self>(&access.name).filter(|verdict| verdict.access == *access)
    }
}

/// The resources that still have to clean up on this Tailnet.
pub fn dependants<'a>(view: &View<'a>, tailnet: &Object) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
    let name = TailnetName::new(&tailnet.meta.name);
    // The index takes an Ingress or a Service at its word.
    let is_true = |user: &Object| {
        user.kind.is_custom()
            || Holdings::recorded(view, user).is_some_and(|record| record.all().any(|held| held.tailnet == name))
    };
    let users = view.members(&Index::TailnetUsers(name.clone())).iter();
    let users = users.filter(|user| PARENT_FINALIZERS.iter().any(|finalizer| user.meta.has_finalizer(finalizer)));
    Vec::from_iter(users.filter(|user| is_true(user))).into_iter()
}

impl Parent for Tailnet {
    fn blueprint(view: &View, tailnet: &Cached<Self>) -> Result<Blueprint, Problem> {
        Ok(Blueprint { finalizers: vec![FINALIZER], extra: probe(view, tailnet)?, ..Blueprint::default() })
    }

    fn safeguards(view: &View, tailnet: &Cached<Self>, _is_held_up: bool) -> Plan {
        if !tailnet.meta().is_deleting() {
            return Plan::default();
        }
        match dependants(view, &tailnet.object).next() {
            // They go by its status for as long as they keep it from going.
            Some(_) => probe(view, tailnet).unwrap_or_default(),
            None => stray::last_sweep(view, &tailnet.object).unwrap_or_default(),
        }
    }

    fn still_needs(view: &View, tailnet: &Object, _finalizer: &str) -> bool {
        dependants(view, tailnet).next().is_some() || stray::last_sweep(view, tailnet).is_some()
    }
}

/// Tries the credentials, if that is due.
fn probe(view: &View, tailnet: &Cached<Tailnet>) -> Result<Plan, Problem> {
    super::admit(view, &tailnet.object)?;
    let access = Access::through(view, tailnet)?;
    let due_in = Verdict::on(view, &access).and_then(|verdict| {
        let interval = if verdict.refusal.is_some() { RECHECK_REFUSED } else { RECHECK_VALID };
        interval.checked_sub(verdict.at.elapsed())
    });
    Ok(match due_in {
        Some(delay) => Plan { recheck: Some(delay), ..Plan::default() },
        None => Plan::of([Step::effect(Probe(access))]),
    })
}

struct Probe(Access);

impl Effect for Probe {
    fn tailnet(&self) -> Option<&TailnetName> {
        Some(&self.0.name)
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>> {
        Box::pin(async move {
            let refusal = match executor.tailnet(&self.0)?.probe().await {
                Err(error) if error.is_transient() => return Err(error.into()),
                result => result.err().map(Problem::from),
            };
            let verdict = Verdict { access: self.0.clone(), at: Instant::now(), refusal };
            executor.writer.cache.set_fact(&self.0.name, Some(verdict));
            Ok(())
        })
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "check the credentials of {}", self.0.name)
    }
}
