//! The pass over one name. As no two run at once, a release can never undo the next holder's claim.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::registry::{self, Tenure};
use super::{Standing, certificate, claim, enrol, has_own_proxy};
use crate::cache::{Index, Object, View};
use crate::holdings::{Holdings, ServiceName};
use crate::problem::{Cause, Problem};
use crate::reconciler::plan::Expected;
use crate::reconciler::{Plan, Step};
use crate::tailnets::{Cleanup, TailnetName};
use crate::work::Subject;
use crate::writer::Notice;

/// An object that has the name in its record.
type Entrant<'a> = (&'a Arc<Object>, Holdings);

pub fn plan(view: &View, name: &ServiceName) -> Plan {
    let holders = view.members(&Index::Holders(name.clone())).iter();
    let entrants: Vec<Entrant> = holders.map(|holder| (holder, registry::holdings(view, holder))).collect();
    let entries = entrants.iter().flat_map(|(_, holdings)| holdings.all()).filter(|entry| entry.name == *name);
    let tailnets: BTreeSet<&TailnetName> = entries.map(|entry| &entry.tailnet).collect();
    let tenures: Vec<_> =
        tailnets.into_iter().map(|tailnet| (tailnet, registry::tenure(view, name, tailnet))).collect();

    let is_wanted = |child: &Object| {
        let mut offers = tenures.iter().filter_map(|(_, tenure)| Some(tenure.as_ref()?.offer.as_ref()));
        offers.any(|offer| offer.is_none_or(|offer| offer.needs_certificate() && offer.domain() == child.meta.name))
    };
    // Without a holder they are left alone: a restore from backup may bring a certificate first.
    let children = view.members(&Index::Children(Subject::TailscaleService(name.clone()))).iter();
    let surplus: Vec<_> = children.filter(|child| !is_wanted(child) && !child.meta.is_deleting()).collect();
    let mut pruning = surplus.iter().rev().map(|child| Step::Delete((*child).clone()));

    let mut plan = Plan::default();
    for (tailnet, tenure) in &tenures {
        let here = entrants.iter().filter(|(_, holdings)| holdings.all().any(|entry| entry.is(name, tailnet)));
        let is_holder = |object: &Object| tenure.as_ref().is_some_and(|held| held.holder.meta.uid == object.meta.uid);
        let (staying, leaving): (Vec<&Entrant>, Vec<&Entrant>) = here.partition(|(object, _)| is_holder(object));
        let entered = staying.into_iter().find(|(_, holdings)| holdings.active(name, tailnet).is_some());
        let release = match tenure.as_ref().map(|tenure| (tenure, entered.ok_or_else(|| enrol(view, &tenure.holder)))) {
            Some((tenure, Ok((_, holdings)))) => {
                plan.absorb(uphold(view, tenure, holdings).unwrap_or_else(Plan::from));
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
                    plan.absorb(Plan { recheck: Some(Cleanup::RECHECK), ..problem.into() });
                    continue;
                }
            },
        };
        match leaving.into_iter().map(|entrant| erase(view, entrant, name, tailnet)).collect::<Result<Vec<_>, _>>() {
            Ok(erasures) => plan.add(release.into_iter().chain(pruning.by_ref()).chain(erasures)),
            Err(problem) => plan.absorb(problem.into()),
        }
    }
    plan
}

fn uphold(view: &View, Tenure { holder, holding, offer }: &Tenure, holdings: &Holdings) -> Result<Plan, Problem> {
    // A Tailscale Service cannot have the name of a device, so a standalone proxy has to go first.
    let Some(offer) = offer.as_ref().filter(|_| !has_own_proxy(holder)) else { return Ok(Plan::default()) };
    let mut plan = claim::plan(view, holder, offer);
    let granted = Standing::of(view, holding).filter(|standing| standing.verdict.is_ok());
    if holdings.next.as_ref() == Some(holding) && granted.is_some() {
        let mut promoted = holdings.clone();
        promoted.promote();
        plan.add([Step::edit(holder, promoted.patch(view, holder, true)?)]);
    }
    if offer.needs_certificate() && granted.is_some() {
        let subject = Subject::TailscaleService(holding.name.clone());
        let children = certificate::children(view, holder, offer).into_iter();
        let steps = children.filter_map(|child| Step::apply(view, &subject, child).transpose());
        plan.add(steps.collect::<Result<Vec<_>, _>>()?);
        plan.absorb(certificate::reminder(view, holder, offer));
    }
    Ok(plan)
}

/// Fails while the tailnet's credentials are worth waiting for.
fn release(view: &View, name: &ServiceName, tailnet: &TailnetName, leaving: &[&Entrant]) -> Result<Vec<Step>, Problem> {
    let objects = || leaving.iter().map(|(object, _)| *object);
    let problem = match Cleanup::on(view, tailnet, objects()) {
        Cleanup::Proceed(access) => {
            // Its addresses are lost for good, so an edit that has been undone since must not count.
            let checks = objects().filter(|object| !object.meta.is_deleting()).map(|object| Step::Confirm {
                kind: object.kind,
                name: object.name(),
                expected: Expected::Unedited(object.clone()),
            });
            return Ok(checks.chain([claim::release(view, access, name)]).collect());
        }
        Cleanup::Wait(problem) => return Err(problem),
        Cleanup::Abandon(problem) => problem,
    };
    let message = format!("Tailscale Service {name} is left on its tailnet; delete it in the admin console. {problem}");
    let notice = Notice::new("TailscaleServiceLeftBehind", message);
    Ok(objects().map(|object| Step::Notify { about: object.clone(), notice: notice.clone() }).collect())
}

fn erase(
    view: &View,
    (object, holdings): &Entrant,
    name: &ServiceName,
    tailnet: &TailnetName,
) -> Result<Step, Problem> {
    let mut holdings = holdings.clone();
    holdings.erase(name, tailnet);
    // One that lives on in another mode drops the finalizer in its own pass, which also sees to its status.
    let has_changed_mode = !object.meta.is_deleting() && ServiceName::asked_by(object).is_none();
    Ok(Step::edit(object, holdings.patch(view, object, !holdings.is_empty() || has_changed_mode)?))
}
