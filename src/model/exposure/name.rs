//! The pass over one name. As no two run at once, a release can never undo the next holder's claim.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::claim::{self, ClaimResult};
use super::registry::{self, NameOwner};
use super::{certificate, has_own_proxy, record_name, release};
use crate::model::converge::confirm_unedited;
use crate::model::tailnet::access::Cleanup;
use crate::model::*;

/// An object that has the name in its record.
type Holder<'a> = (&'a Arc<Object>, NameRecord);

pub const TASK: Task = Task {
    title: "Tailscale Service svc:",
    category: "TailscaleService",
    instances: Instances::Named(|object| object.held_names().map(ServiceName::as_str).collect()),
    plan,
};

fn plan(view: &View, name: &str) -> Option<Plan> {
    let name = &ServiceName::new(name);
    let holders = Some(view.members(&Index::Holders(name.clone()))).filter(|holders| !holders.is_empty())?.iter();
    let holders: Vec<Holder> = holders.map(|holder| (holder, registry::name_record(view, holder))).collect();
    let entries = holders.iter().flat_map(|(_, record)| record.all()).filter(|entry| entry.name == *name);
    let tailnets: BTreeSet<&TailnetName> = entries.map(|entry| &entry.tailnet).collect();
    let owners: Vec<_> = tailnets.into_iter().map(|tailnet| (tailnet, registry::owner(view, name, tailnet))).collect();

    let is_wanted = |child: &Object| {
        let mut exposures = owners.iter().filter_map(|(_, owner)| Some(owner.as_ref()?.exposure.as_ref()));
        exposures.any(|found| found.is_none_or(|it| it.needs_certificate() && it.domain() == child.meta.name))
    };
    // Without a holder they are left alone: a restore from backup may bring a certificate first.
    let children = view.members(&Index::Children(name.subject())).iter();
    let surplus: Vec<_> = children.filter(|child| !is_wanted(child) && !child.meta.is_deleting()).collect();
    // In order of kind, so the Secret, which stands for all three, goes last.
    let mut pruning = surplus.iter().map(|child| Step::Delete((*child).clone()));

    let mut plan = Plan::default();
    for (tailnet, owner) in &owners {
        let here = holders.iter().filter(|(_, record)| record.all().any(|entry| entry.is(name, tailnet)));
        let is_holder = |object: &Object| owner.as_ref().is_some_and(|held| held.holder.meta.uid == object.meta.uid);
        let (staying, leaving): (Vec<&Holder>, Vec<&Holder>) = here.partition(|(object, _)| is_holder(object));
        let entered = staying.into_iter().find(|(_, record)| record.active(name, tailnet).is_some());
        let release = match owner.as_ref().map(|owner| (owner, entered.ok_or_else(|| record_name(view, &owner.holder))))
        {
            Some((owner, Ok((_, record)))) => {
                plan.absorb(maintain(view, owner, record).unwrap_or_else(Plan::from));
                Vec::new()
            }
            // Until the next holder has entered the name, these records are the only ones. Its own pass may be blocked,
            // so it is entered from here, unless the tailnet would refuse it.
            Some((_, Err(entry))) if !entry.as_ref().is_err_and(|why| why.cause == Cause::TailscaleServiceTaken) => {
                plan.add(entry.ok().flatten());
                continue;
            }
            _ => match release(view, name, tailnet, &leaving) {
                Ok(steps) => steps,
                Err(problem) => {
                    plan.absorb(Plan { problem: Some(problem), ..Plan::after(Cleanup::RECHECK) });
                    continue;
                }
            },
        };
        match leaving.into_iter().map(|holder| erase(view, holder, name, tailnet)).collect::<Result<Vec<_>, _>>() {
            Ok(erasures) => plan.add(release.into_iter().chain(pruning.by_ref()).chain(erasures)),
            Err(problem) => plan.absorb(problem.into()),
        }
    }
    Some(plan)
}

fn maintain(view: &View, owner: &NameOwner, record: &NameRecord) -> Result<Plan, Problem> {
    let NameOwner { holder, entry, exposure } = owner;
    // A Tailscale Service cannot have the name of a device, so a standalone proxy has to go first.
    let Some(exposure) = exposure.as_ref().filter(|_| !has_own_proxy(holder)) else { return Ok(Plan::default()) };
    let mut plan = claim::plan(view, exposure).unwrap_or_else(Plan::from);
    let granted = ClaimResult::of(view, entry).filter(|result| result.verdict.is_ok());
    if record.next.as_ref() == Some(entry) && granted.is_some() {
        let mut promoted = record.clone();
        promoted.promote();
        plan.add([Step::edit(holder, promoted.patch(view, holder, true)?)]);
    }
    if exposure.needs_certificate() && granted.is_some() {
        plan.add(apply(view, &entry.name.subject(), certificate::children(view, exposure))?);
        plan.absorb(certificate::reminder(view, exposure));
    }
    Ok(plan)
}

/// Fails while the tailnet's credentials are worth waiting for.
fn release(view: &View, name: &ServiceName, tailnet: &TailnetName, leaving: &[&Holder]) -> Result<Vec<Step>, Problem> {
    let objects = || leaving.iter().map(|(object, _)| *object);
    let problem = match Cleanup::on(view, tailnet, objects()) {
        Cleanup::Proceed(access) => {
            // Its addresses are lost for good, so an edit that has been undone since must not count.
            let checks = objects().filter(|object| !object.meta.is_deleting()).map(|it| confirm_unedited(it));
            return Ok(checks.chain([release::step(view, access, name)]).collect());
        }
        Cleanup::Wait(problem) => return Err(problem),
        Cleanup::Abandon(problem) => problem,
    };
    let message = format!("Tailscale Service {name} is left on its tailnet; delete it in the admin console. {problem}");
    let event = warning("TailscaleServiceLeftBehind", message);
    Ok(objects().map(|object| Step::Warn(object.clone(), event.clone())).collect())
}

fn erase(view: &View, (object, record): &Holder, name: &ServiceName, tailnet: &TailnetName) -> Result<Step, Problem> {
    let mut record = record.clone();
    record.erase(name, tailnet);
    // One that lives on in another mode drops the finalizer in its own pass, which also sees to its status.
    let has_changed_mode = !object.meta.is_deleting() && ServiceName::asked_by(object).is_none();
    Ok(Step::edit(object, record.patch(view, object, !record.is_empty() || has_changed_mode)?))
}
