//! The pass over one name. As no two run at once, a release can never undo the next holder's claim.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;
use tailkeeper_engine::{Kind, Object};

use super::claim::{self, ClaimResult};
use super::registry::{self, NameOwner};
use super::{certificate, has_own_proxy, record_name, release};
use crate::apply::{Instances, Plan, Step, Task, apply, confirmation};
use crate::base::{Cause, Problem, ServiceName, TailnetName, labels, warning};
use crate::cache::{Index, ObjectExt, View};
use crate::policy::{Hold, lifecycle, tenancy};
use crate::records::installation::owner_of;
use crate::records::registration::{self, Registered, Registration};
use crate::records::selection::Selection;
use crate::records::{NameEntry, NameRecord, Record};
use crate::tailnet::Cleanup;

/// An object that has the name in its record.
type Holder<'a> = (&'a Arc<Object>, NameRecord);

pub const TASK: Task = Task {
    title: ServiceName::TASK_TITLE,
    category: "TailscaleService",
    instances: Instances::Named(names),
    skips_suspended: true,
    plan,
};

fn names(object: &Object) -> Vec<&str> {
    let registered =
        object.indexes().filter_map(|it| if let Index::Registrations(name) = it { Some(name) } else { None });
    object.held_names().chain(registered).map(ServiceName::as_str).collect()
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let name = &ServiceName::new(name);
    let registrations = Vec::from_iter(Registration::among(view, &Index::Registrations(name.clone())));
    let holders = Vec::from_iter(registry::holders(view, name).map(|it| (it, registry::name_record(view, it))));
    if holders.is_empty() && registrations.is_empty() {
        return None;
    }
    let entries = holders.iter().flat_map(|(_, record)| record.all()).filter(|entry| entry.name == *name);
    let tailnets = BTreeSet::from_iter(entries.chain(registrations.iter().map(|it| &it.entry)).map(|it| &it.tailnet));
    let owners: Vec<_> = tailnets.into_iter().map(|tailnet| (tailnet, registry::owner(view, name, tailnet))).collect();

    let is_wanted = |child: &Object| {
        let mut exposures = owners.iter().filter_map(|(_, owner)| Some(owner.as_ref()?.exposure.as_ref()));
        let is_reserved = |(tailnet, owner): &(&TailnetName, Option<_>)| {
            owner.is_none() && registry::reserved_for(view, name, tailnet).is_some()
        };
        owners.iter().any(is_reserved)
            || exposures.any(|found| found.is_none_or(|it| it.needs_certificate() && it.domain() == child.meta.name))
    };
    let children = view.members(&Index::Children(name.subject())).iter();
    let surplus: Vec<_> = children.filter(|child| !is_wanted(child) && !child.meta.is_deleting()).collect();
    // In order of kind, so the Secret, which stands for all three, goes last.
    let mut pruning = surplus.iter().map(|child| Step::Delete((*child).clone()));

    let mut plan = Plan::default();
    for (tailnet, owner) in &owners {
        let here = holders.iter().filter(|(_, record)| record.all().any(|entry| entry.is(name, tailnet)));
        let is_holder = |object: &Object| owner.as_ref().is_some_and(|held| held.holder.meta.uid == object.meta.uid);
        let (staying, mut leaving): (Vec<&Holder>, Vec<&Holder>) = here.partition(|(object, _)| is_holder(object));
        let entered = staying.into_iter().find(|(_, record)| record.active(name, tailnet).is_some());
        let registration = registrations.iter().find(|it| it.entry.tailnet == **tailnet);
        // Anyone can claim to have a name and suspend the object. That must not hold up the one that does have it.
        if let Some(registered) = registration.and_then(|it| it.live_holder(view)) {
            leaving.retain(|(it, _)| it.meta.uid == registered.meta.uid || !lifecycle::is_frozen(view, it));
        }
        let (release, unregister) = match owner
            .as_ref()
            .map(|owner| (owner, entered.ok_or_else(|| record_name(view, &owner.holder))))
        {
            Some((owner, _)) if let Some(hold) = Hold::on(view, &owner.holder) => {
                plan.absorb(Plan { recheck: hold.rest, ..Plan::default() });
                continue;
            }
            Some((owner, Ok((_, record)))) => {
                let former = registration.and_then(|it| it.usage.as_ref());
                let mut usage =
                    owner.exposure.as_ref().map_or(former.cloned(), |_| tenancy::usage(view.settings, &owner.holder));
                let result = || ClaimResult::current(view, owner.exposure.as_ref()?);
                let is_claimed = || result().is_some_and(|result| result.verdict.is_ok());
                tenancy::keep_tags(&mut usage, former.filter(|it| !it.tags.is_empty() && !is_claimed()));
                let selection = if owner.holder.is_ours(view) {
                    Selection::of(&owner.holder)
                } else {
                    registration.and_then(|it| it.selection.clone())
                };
                let registration =
                    Registration { usage, selection, ..register(view, &owner.holder, record, &owner.entry) };
                plan.absorb(store(view, &registration).map_or_else(Plan::from, Plan::of));
                plan.absorb(maintain(view, owner, record).unwrap_or_else(Plan::from));
                (Vec::new(), None)
            }
            // Until the next holder has entered the name, these records are the only ones. Its own pass may be blocked,
            // so it is entered from here, unless the tailnet would refuse it.
            Some((_, Err(entry))) if !entry.as_ref().is_err_and(|why| why.cause == Cause::TailscaleServiceTaken) => {
                plan.add(entry.ok().flatten());
                continue;
            }
            _ if leaving.iter().any(|(object, _)| lifecycle::is_frozen(view, object)) => continue,
            _ => match let_go(view, name, tailnet, registration, &leaving) {
                Ok(LetGo::Retained(steps)) => {
                    pruning.by_ref().for_each(drop);
                    (steps, None)
                }
                Ok(LetGo::Released(steps)) => (steps, registration.map(|it| Step::Delete(it.config_map.clone()))),
                Err(problem) => {
                    plan.absorb(Plan { problem: Some(problem), ..Plan::after(Cleanup::RECHECK) });
                    continue;
                }
            },
        };
        let written = leaving.into_iter().filter(|(object, _)| object.held_names().any(|held| held == name));
        match written.map(|holder| erase(view, holder, name, tailnet)).collect::<Result<Vec<_>, _>>() {
            Ok(erasures) => plan.add(release.into_iter().chain(pruning.by_ref()).chain(unregister).chain(erasures)),
            Err(problem) => plan.absorb(problem.into()),
        }
    }
    Some(plan)
}

fn register(view: &View, holder: &Object, record: &NameRecord, entry: &NameEntry) -> Registration {
    let is_current = record.current.as_ref().is_some_and(|current| current.is(&entry.name, &entry.tailnet));
    Registration {
        entry: entry.clone(),
        holder: holder.into(),
        owner_ids: owner_of(view, &entry.name, &entry.tailnet).known,
        retain: is_current && lifecycle::retains(holder),
        inherited_tags: record.inherited_tags.clone().filter(|_| is_current),
        usage: None,
        selection: None,
    }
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

enum LetGo {
    Retained(Vec<Step>),
    Released(Vec<Step>),
}

/// For a name that nobody can use. Fails while the tailnet's credentials are worth waiting for.
fn let_go(
    view: &View,
    name: &ServiceName,
    tailnet: &TailnetName,
    registration: Option<&Registered>,
    leaving: &[&Holder],
) -> Result<LetGo, Problem> {
    let may_retain = |object: &Object| match registration {
        Some(registration) => registration.holder.uid.as_ref() == Some(&object.meta.uid),
        None => tenancy::fits(view, object),
    };
    let retaining = leaving.iter().filter(|(object, _)| may_retain(object)).find_map(|(object, record)| {
        Some(register(view, object, record, registry::retained_by(object, record).filter(|it| it.is(name, tailnet))?))
    });
    if let Some(mut retained) = retaining {
        retained.holder.uid = None;
        return store(view, &retained).map(LetGo::Retained);
    }
    if registry::reserved_for(view, name, tailnet).is_some() {
        return Ok(LetGo::Retained(Vec::new()));
    }
    let objects = || leaving.iter().map(|(object, _)| *object);
    let problem = match Cleanup::on(view, tailnet, objects()) {
        Cleanup::Proceed(access) => {
            // Its addresses are lost for good, so an edit that has been undone since must not count.
            let checks = objects().map(|object| confirmation::unedited(object));
            return Ok(LetGo::Released(vec![release::step(view, access, name, checks.collect())]));
        }
        Cleanup::Wait(problem) => return Err(problem),
        Cleanup::Abandon(problem) => problem,
    };
    let message = format!("Tailscale Service {name} is left on its tailnet; delete it in the admin console. {problem}");
    let event = warning("TailscaleServiceLeftBehind", message);
    Ok(LetGo::Released(objects().map(|object| Step::Warn(object.clone(), event.clone())).collect()))
}

fn erase(view: &View, (object, record): &Holder, name: &ServiceName, tailnet: &TailnetName) -> Result<Step, Problem> {
    let mut record = record.clone();
    record.erase(name, tailnet);
    // One that lives on in another mode drops the finalizer in its own pass, which also sees to its status.
    let has_changed_mode = !object.meta.is_deleting() && object.requested_name(view).is_none();
    Ok(Step::edit(object, record.patch(view, object, !record.is_empty() || has_changed_mode)?))
}

fn store(view: &View, registration: &Registration) -> Result<Vec<Step>, Problem> {
    let NameEntry { name, tailnet, .. } = &registration.entry;
    let config_map =
        labels::record(registration::TYPE).child(Kind::CONFIG_MAP, Registration::config_map_name(name, tailnet));
    apply(
        view,
        &name.subject(),
        [config_map.with(json!({ "data": { Registration::KEY: json!(registration).to_string() } })).adoptable()],
    )
}
