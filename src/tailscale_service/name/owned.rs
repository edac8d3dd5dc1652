//! The plan for a name that its owner has recorded: register it, claim it, and prepare for its certificate.

use tailkeeper_rules::tenancy::Usage;

use super::register::{registration_for, store};
use crate::apply::{Plan, Step, apply};
use crate::base::Problem;
use crate::cache::{ObjectExt, View};
use crate::policy::tenancy;
use crate::records::registration::{Registered, Registration};
use crate::records::selection::Selection;
use crate::records::{Finalizer, NameRecord};
use crate::tailscale_service::claim::{self, ClaimResult};
use crate::tailscale_service::registry::NameOwner;
use crate::tailscale_service::{certificate, has_own_proxy};

/// `record` is the owner's, and `stored` is the name's registration as it is now.
pub fn plan(view: &View, owner: &NameOwner, record: &NameRecord, stored: Option<&Registered>) -> Plan {
    let registration = Registration {
        usage: usage(view, owner, stored),
        selection: selection(view, owner, stored),
        ..registration_for(view, &owner.holder, record, &owner.entry)
    };
    let mut plan = store(view, &registration).map_or_else(Plan::from, Plan::of);
    plan.absorb(claim_and_prepare(view, owner, record).unwrap_or_else(Plan::from));
    plan
}

/// What to register as in use by the owner, for tenant policies to judge.
fn usage(view: &View, owner: &NameOwner, stored: Option<&Registered>) -> Option<Usage> {
    let former = stored.and_then(|stored| stored.usage.as_ref());
    let mut usage = match owner.exposure {
        Some(_) => tenancy::usage(view.settings, &owner.holder),
        None => former.cloned(),
    };

    // The former tags stay in use until the tailnet has accepted the new ones.
    let had_tags = former.is_some_and(|former| !former.tags.is_empty());
    if had_tags && !is_claimed_as_requested(view, owner) {
        tenancy::keep_tags(&mut usage, former);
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
    // A Tailscale Service cannot have the name of a device, so a standalone proxy has to go first.
    if has_own_proxy(holder) {
        return Ok(Plan::default());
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
        plan.add(apply(view, &entry.name.subject(), certificate::children(view, exposure))?);
        plan.absorb(certificate::warn_if_overdue(view, exposure));
    }
    Ok(plan)
}
