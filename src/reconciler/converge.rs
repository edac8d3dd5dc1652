//! Turns what a parent wants into steps: finalizers, children, replicas and pruning, the same for every kind.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::replica::{Fleet, Roll};
use super::standalone::traces;
use super::{Child, Plan, Step, tailscale_service, workload};
use crate::cache::{Body, Cached, Index, Object, View};
use crate::cluster::{Kind, Name};
use crate::labels::PARENT_FINALIZERS;
use crate::ledger;
use crate::problem::{Cause, Problem};

/// All that a parent wants. What it has beyond this is removed, so the default removes everything.
#[derive(Default)]
pub struct Blueprint {
    pub finalizers: Vec<&'static str>,
    /// Written in order. The fleet's Secrets go in just ahead of the first workload.
    pub children: Vec<Child>,
    pub fleet: Option<Fleet>,
    /// Further steps, which run once the finalizers are in place.
    pub extra: Plan,
}

/// A kind of user's object that has children.
pub trait Parent: Body {
    /// What an object that is not being deleted wants. On a problem, its children are left as they are.
    fn blueprint(view: &View, parent: &Cached<Self>) -> Result<Blueprint, Problem>;

    /// Edits that come first and that no problem holds up, such as closing what is no longer meant to be open.
    fn safeguards(_view: &View, _parent: &Cached<Self>, _is_held_up: bool) -> Plan {
        Plan::default()
    }

    /// Whether a finalizer that is no longer wanted must stay, because something other than a child is left.
    fn still_needs(_view: &View, _parent: &Object, _finalizer: &str) -> bool {
        false
    }
}

pub fn plan<T: Parent>(view: &View, name: &Name) -> Plan {
    // Children whose parent is absent are left alone: a restore from backup may bring them first.
    let Some(parent) = view.object(T::KIND, name) else { return Plan::default() };
    let blueprint = match Cached::<T>::of(parent) {
        _ if parent.meta.is_deleting() => Ok(Blueprint::default()),
        Some(parent) => T::blueprint(view, &parent),
        None => Err(Problem::new(Cause::Invalid, parent.decode_error().unwrap_or_default())),
    };
    let planned = blueprint.and_then(|blueprint| converge(view, parent, blueprint, T::still_needs));
    let Some(parent) = Cached::<T>::of(parent) else { return planned.unwrap_or_else(Plan::from) };
    let mut plan = T::safeguards(view, &parent, planned.is_err());
    plan.absorb(planned.unwrap_or_else(Plan::from));
    plan
}

fn converge(
    view: &View,
    parent: &Arc<Object>,
    blueprint: Blueprint,
    still_needs: fn(&View, &Object, &str) -> bool,
) -> Result<Plan, Problem> {
    let Blueprint { finalizers, mut children, fleet, extra } = blueprint;
    let subject = parent.subject();
    let replica_secrets = fleet.iter().flat_map(Fleet::secrets);
    let wanted: HashSet<(Kind, &str)> =
        children.iter().chain(replica_secrets).map(|c| (c.kind, c.name.as_str())).collect();
    let owned = view.members(&Index::Children(subject.clone())).iter();
    let surplus: Vec<_> = owned.filter(|child| !wanted.contains(&(child.kind, child.meta.name.as_str()))).collect();

    let roll = Roll::call(view, parent, fleet.as_ref(), &surplus)?;
    let from_workload = children.split_off(children.iter().position(Child::is_workload).unwrap_or(children.len()));
    let apply = |children: Vec<Child>| -> Result<Vec<Step>, Problem> {
        children.into_iter().filter_map(|child| Step::apply(view, &subject, child).transpose()).collect()
    };
    let provisions: Vec<Step> =
        [apply(children)?, roll.provisions, apply(from_workload)?].into_iter().flatten().collect();

    let held = &parent.meta.finalizers;
    let missing: Vec<&str> = finalizers.iter().copied().filter(|wanted| !parent.meta.has_finalizer(wanted)).collect();
    if !missing.is_empty() {
        let all: Vec<&str> = held.iter().map(String::as_str).chain(missing).collect();
        let mut patch = json!({ "metadata": { "finalizers": all } });
        if let Some(ledger) = roll.ledger_update {
            patch["metadata"]["annotations"][ledger::ANNOTATION] = ledger;
        }
        return Ok(Plan::of([Step::edit(parent, patch)].into_iter().chain(provisions)));
    }

    let annotate =
        |ledger: Value| Step::Annotate { live: parent.clone(), annotations: json!({ ledger::ANNOTATION: ledger }) };
    let is_settled = provisions.is_empty();
    let mut plan = Plan::of(roll.ledger_update.map(annotate).into_iter().chain(provisions));
    plan.absorb(roll.upkeep);
    plan.absorb(extra);
    plan.add(workload::abandoned_pods(view, &subject).filter(|_| is_settled));

    // What is replaced goes only once its replacement is there.
    let prunable =
        surplus.iter().filter(|child| is_settled && !child.meta.is_deleting() && !roll.retained.holds(child));
    prunable.for_each(|child| plan.add([Step::Delete((*child).clone())]));

    let is_clean = roll.retained.is_empty() && surplus.iter().all(|child| roll.retained.ignores(child));
    let is_released = |finalizer: &str| {
        PARENT_FINALIZERS.contains(&finalizer)
            && !finalizers.contains(&finalizer)
            && !tailscale_service::guards(view, parent, finalizer)
            && !still_needs(view, parent, finalizer)
    };
    let kept: Vec<&String> = held.iter().filter(|finalizer| !is_released(finalizer)).collect();
    if is_clean && kept.len() < held.len() && !traces::remain(view, parent) {
        plan.add([Step::edit(parent, json!({ "metadata": { "finalizers": kept } }))]);
    }
    Ok(plan)
}
