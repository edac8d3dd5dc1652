//! The plan for a name that its owner has recorded: register it, claim it, and prepare for its certificate.

use std::sync::atomic::Ordering;

use tailkeeper_rules::tenancy::Usage;

use super::register::{registration_for, store};
use crate::apply::{Plan, Step, apply};
use crate::base::Problem;
use crate::cache::{ObjectExt, View};
use crate::policy::{routes, served, tenancy};
use crate::records::registration::{Observed, Registered, Registration};
use crate::records::selection::Selection;
use crate::records::{Finalizer, NameRecord};
use crate::tailscale_service::certificate::{self, KeyPair};
use crate::tailscale_service::claim::{self, ClaimResult, ClaimStage};
use crate::tailscale_service::registry::{self, NameOwner};
use crate::tailscale_service::{has_own_proxy, moving, own_domain};

/// `record` is the owner's, and `stored` is the name's registration as it is now.
pub fn plan(view: &View, owner: &NameOwner, record: &NameRecord, stored: Option<&Registered>) -> Plan {
    let mut plan = store(view, &registration(view, owner, record, stored)).map_or_else(Plan::from, Plan::of);
    plan.absorb(claim_and_prepare(view, owner, record).unwrap_or_else(Plan::from));
    plan
}

/// For an owner that is suspended: registers what TenantPolicies must know, and changes nothing that is served.
pub fn plan_while_suspended(view: &View, owner: &NameOwner, record: &NameRecord, stored: Option<&Registered>) -> Plan {
    let registration = match stored {
        Some(stored) if stored.is_for(&owner.holder) => {
            let route_namespaces = routes::permitted_namespaces(view, &owner.holder);
            if route_namespaces == stored.route_namespaces {
                return Plan::default();
            }
            Registration { route_namespaces, ..Registration::clone(stored) }
        }
        // It has been suspended since before it was taken over, and only a registered name can be revoked.
        None if tenancy::violation(view, &owner.holder).is_some() => registration(view, owner, record, None),
        _ => return Plan::default(),
    };
    store(view, &registration).map_or_else(Plan::from, Plan::of)
}

fn registration(view: &View, owner: &NameOwner, record: &NameRecord, stored: Option<&Registered>) -> Registration {
    let NameOwner { holder, entry, exposure } = owner;
    // An edit that is refused does not end the inheritance.
    let is_inherited = exposure.is_none() || registry::keeps_tags(view, holder, entry);
    Registration {
        inherited_tags: if is_inherited { registry::inherited_tags(view, holder, entry) } else { None },
        usage: usage(view, owner, stored),
        selection: selection(view, owner, stored),
        route_namespaces: routes::permitted_namespaces(view, holder),
        observed: observed(view, owner, stored),
        ..registration_for(view, holder, record, entry)
    }
}

/// The Tailscale Service as its claim left it. While the claim is under way, what is stored stands.
fn observed(view: &View, owner: &NameOwner, stored: Option<&Registered>) -> Option<Observed> {
    if ClaimResult::of(view, &owner.entry).is_some_and(|result| result.verdict.is_err()) {
        return None;
    }
    match view.fact::<ClaimStage>(&owner.entry.key()).as_deref() {
        Some(ClaimStage::Settled { observed, .. }) => Some(observed.clone()),
        _ => stored?.observed.clone(),
    }
}

/// What to register as in use by the owner, for tenant policies to judge.
fn usage(view: &View, owner: &NameOwner, stored: Option<&Registered>) -> Option<Usage> {
    let former = stored.and_then(|stored| stored.usage.as_ref());
    let mut usage = match former {
        Some(former) if owner.exposure.is_none() => Some(former.clone()),
        _ => tenancy::usage(view.settings, &owner.holder),
    };

    let stage = view.fact::<ClaimStage>(&owner.entry.key());
    match stage.as_deref() {
        Some(ClaimStage::Settled { tags, .. }) if is_claimed_as_requested(view, owner) => {
            served::add_tags(&mut usage, tags, view.settings);
            return usage;
        }
        // The write has failed, so the Tailscale Service may well be as it was read.
        Some(ClaimStage::PendingWrite { found: Some(found), was_tried, .. }) if was_tried.load(Ordering::Relaxed) => {
            served::add_tags(&mut usage, &found.tags, view.settings);
        }
        _ => {}
    }
    // The former tags stay in use until the tailnet has accepted the new ones, also if they were another holder's.
    if let Some(former) = former {
        served::add_tags(&mut usage, &former.tags, view.settings);
    }
    usage
}

fn is_claimed_as_requested(view: &View, owner: &NameOwner) -> bool {
    let Some(exposure) = &owner.exposure else { return false };
    ClaimResult::current(view, exposure).is_some_and(|result| result.verdict.is_ok())
}

/// Why the owner is ours, or why it last was.
fn selection(view: &View, owner: &NameOwner, stored: Option<&Registered>) -> Option<Selection> {
    if owner.holder.is_ours(view) { Selection::of(&owner.holder) } else { stored?.selection.clone() }
}

/// Claims the name. Once the tailnet has granted it, completes a rename and creates the certificate objects.
fn claim_and_prepare(view: &View, owner: &NameOwner, record: &NameRecord) -> Result<Plan, Problem> {
    let NameOwner { holder, entry, exposure } = owner;
    let Some(exposure) = exposure else { return Ok(Plan::default()) };
    // A Tailscale Service cannot have the name of a device, so such a proxy has to go first. It leaves its certificate.
    if has_own_proxy(holder) && !moving::has_other_name(view, exposure) {
        if !exposure.needs_certificate() {
            return Ok(Plan::default());
        }
        let initial = moving::certificate_of_proxy(view, exposure).unwrap_or_default();
        return Ok(Plan::of(apply(view, &entry.name.subject(), certificate::children(view, exposure, &initial))?));
    }

    let mut plan = claim::plan(view, exposure).unwrap_or_else(Plan::from);
    let is_granted = ClaimResult::of(view, entry).is_some_and(|result| result.verdict.is_ok());
    if !is_granted {
        return Ok(plan);
    }

    if record.next.as_ref() == Some(entry) {
        let mut promoted = record.clone();
        promoted.promote();
        plan.add([Step::edit(holder, promoted.patch(view, holder, Finalizer::Keep)?)]);
    }
    if exposure.needs_certificate() {
        plan.add(apply(view, &entry.name.subject(), certificate::children(view, exposure, &KeyPair::default()))?);
        plan.absorb(certificate::warn_if_overdue(view, exposure));
        plan.absorb(own_domain::plan(view, exposure));
    }
    Ok(plan)
}
