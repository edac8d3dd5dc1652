//! Reconciles one name. As no two passes over a name run at once, a release can never undo the next holder's claim.

mod cleanup;
mod holders;
mod owned;
mod register;

use std::collections::BTreeSet;
use std::sync::Arc;

use tailkeeper_engine::Object;

use self::cleanup::Disposal;
use self::holders::{Holder, NameOnTailnet};
use super::record_name;
use super::registry::NameOwner;
use crate::apply::{Instances, Plan, Step, Task};
use crate::base::{Cause, Problem, ServiceName, TailnetName};
use crate::cache::{Index, ObjectExt, View};
use crate::policy::{Hold, lifecycle};
use crate::records::NameRecord;
use crate::records::registration::{Registered, Registration};
use crate::tailnet::Cleanup;

/// The task that runs once for each name that an object holds, or that is registered.
pub const TASK: Task = Task {
    title: ServiceName::TASK_TITLE,
    category: "TailscaleService",
    instances: Instances::Named(names),
    skips_suspended: true,
    plan,
};

/// The names that an object holds, or that a ConfigMap registers.
fn names(object: &Object) -> Vec<&str> {
    let mut names: Vec<&str> = object.held_names().map(ServiceName::as_str).collect();
    for index in object.indexes() {
        if let Index::Registrations(name) = index {
            names.push(name.as_str());
        }
    }
    names
}

/// Plans the name on each tailnet that it is on. `None` once nothing holds or registers it.
fn plan(view: &View, name: &str) -> Option<Plan> {
    let name = ServiceName::new(name);
    let registrations: Vec<Registered> = Registration::in_index(view, &Index::Registrations(name.clone())).collect();
    let holders = Holder::all(view, &name);
    if holders.is_empty() && registrations.is_empty() {
        return None;
    }

    let mut tailnets = Vec::new();
    for tailnet in tailnets_of(&name, &holders, &registrations) {
        tailnets.push(NameOnTailnet::observe(view, &name, tailnet, &holders, &registrations));
    }

    let mut planner = Planner { view, plan: Plan::default(), unused_children: unused_children(view, &name, &tailnets) };
    for on_tailnet in &tailnets {
        planner.reconcile(on_tailnet);
    }
    Some(planner.plan)
}

/// The tailnets on which a record or a registration has the name.
fn tailnets_of<'a>(
    name: &ServiceName,
    holders: &'a [Holder],
    registrations: &'a [Registered],
) -> BTreeSet<&'a TailnetName> {
    let mut tailnets = BTreeSet::new();
    for entry in holders.iter().flat_map(|holder| holder.record.all()) {
        if entry.name == *name {
            tailnets.insert(&entry.tailnet);
        }
    }
    for registration in registrations {
        tailnets.insert(&registration.entry.tailnet);
    }
    tailnets
}

/// The name's certificate objects that no tailnet needs. They are in order of kind, so the Secret, whose existence
/// implies that of its Role and RoleBinding, comes last.
fn unused_children(view: &View, name: &ServiceName, tailnets: &[NameOnTailnet]) -> Vec<Arc<Object>> {
    let mut unused = Vec::new();
    for child in view.members(&Index::Children(name.subject())) {
        let is_needed = tailnets.iter().any(|on_tailnet| on_tailnet.is_unowned_but_reserved(view))
            || tailnets.iter().any(|on_tailnet| on_tailnet.owner_may_need(child));
        if !is_needed && !child.meta.is_deleting() {
            unused.push(child.clone());
        }
    }
    unused
}

/// Whether a name has an owner on a tailnet, and how far that has come.
enum Ownership<'a> {
    /// The owner is suspended, is deselected by a setting, or awaits a restore, so nothing may change.
    OnHold(Hold),
    /// The owner has the name in its record.
    Recorded { owner: &'a NameOwner, record: &'a NameRecord },
    /// The owner has yet to record the name. `write` does that, if it can be done now.
    Unrecorded { write: Option<Step> },
    /// There is no owner, or only a new one that the tailnet would refuse.
    Unowned,
}

impl<'a> Ownership<'a> {
    fn of(view: &View, on_tailnet: &'a NameOnTailnet) -> Self {
        let Some(owner) = &on_tailnet.owner else { return Self::Unowned };
        let unless_on_hold = match on_tailnet.owner_record {
            Some(record) => Self::Recorded { owner, record },
            None => match record_name(view, &owner.holder) {
                Ok(write) => Self::Unrecorded { write },
                Err(problem) if problem.cause == Cause::TailscaleServiceTaken => Self::Unowned,
                Err(_) => Self::Unrecorded { write: None },
            },
        };
        match Hold::on(view, &owner.holder) {
            Some(hold) => Self::OnHold(hold),
            None => unless_on_hold,
        }
    }
}

/// Builds a name's plan, tailnet by tailnet.
struct Planner<'a> {
    view: &'a View<'a>,
    plan: Plan,
    /// The certificate objects to delete. The first tailnet whose cleanup is planned takes them all.
    unused_children: Vec<Arc<Object>>,
}

impl Planner<'_> {
    fn reconcile(&mut self, on_tailnet: &NameOnTailnet) {
        match Ownership::of(self.view, on_tailnet) {
            Ownership::OnHold(hold) => {
                if let Some(delay) = hold.remaining {
                    self.plan.recheck_within(delay);
                }
                if hold.problem.cause == Cause::Suspended
                    && let Some(owner) = &on_tailnet.owner
                    && let Some(record) = on_tailnet.owner_record
                {
                    self.plan.absorb(owned::plan_while_suspended(self.view, owner, record, on_tailnet.registration));
                }
            }
            Ownership::Recorded { owner, record } => {
                // Registers the name, claims it on the tailnet, completes a rename, and makes the certificate's objects.
                self.plan.absorb(owned::plan(self.view, owner, record, on_tailnet.registration));
                self.clean_up(on_tailnet, Vec::new(), None);
            }
            // The former holders' records stay until the owner has its own. The owner's pass may be blocked, so its
            // record is written from here.
            Ownership::Unrecorded { write: Some(write) } => self.plan.add([write]),
            Ownership::Unrecorded { write: None } => {}
            Ownership::Unowned => self.retain_or_release(on_tailnet),
        }
    }

    fn retain_or_release(&mut self, on_tailnet: &NameOnTailnet) {
        // Such a holder keeps all that it has.
        if on_tailnet.leaving.iter().any(|holder| lifecycle::is_suspended_or_deselected(self.view, holder.object)) {
            return;
        }
        match cleanup::dispose(self.view, on_tailnet) {
            Ok(Disposal::Retained(steps)) => {
                // A retained name keeps its certificate.
                self.unused_children.clear();
                self.clean_up(on_tailnet, steps, None);
            }
            Ok(Disposal::Released(steps)) => self.clean_up(on_tailnet, steps, on_tailnet.registration),
            // The tailnet's credentials are missing, and worth waiting for.
            Err(problem) => self.requeue(problem),
        }
    }

    /// Adds one sequence, which stops at its first failure: `first_steps`, the deletion of the unused children and of
    /// `to_unregister`, and last the erasure of the name from the records of the holders that are leaving.
    fn clean_up(&mut self, on_tailnet: &NameOnTailnet, first_steps: Vec<Step>, to_unregister: Option<&Registered>) {
        let erasures = match cleanup::erase_from_records(self.view, on_tailnet) {
            Ok(erasures) => erasures,
            Err(problem) => {
                self.plan.absorb(Plan::from(problem));
                return;
            }
        };

        let mut steps = first_steps;
        steps.extend(self.unused_children.drain(..).map(Step::Delete));
        if let Some(registration) = to_unregister {
            steps.push(Step::Delete(registration.config_map.clone()));
        }
        steps.extend(erasures);
        self.plan.add(steps);
    }

    fn requeue(&mut self, problem: Problem) {
        self.plan.absorb(Plan::from(problem));
        self.plan.recheck_within(Cleanup::RECHECK);
    }
}
