//! Claims a name on its tailnet.
//!
//! The API has no compare-and-swap, so another cluster can undo a write. Each write is therefore read back, read again
//! soon after, and from then on whenever a poll shows that it has changed. While no poll shows it as it was left,
//! it is resynced every few minutes.

mod facts;
mod own_proxy;
mod sync;

use std::time::{Duration, Instant};

use self::facts::DesiredService;
pub use self::facts::{ClaimResult, ClaimStage, Key, fingerprint};
use self::own_proxy::OwnProxy;
use self::sync::Claim;
use super::{Exposure, registry};
use crate::apply::{Impact, Plan, Step, tailnet_effect};
use crate::base::{Cause, Problem, problem, warning};
use crate::cache::View;
use crate::records::{NameEntry, stored};
use crate::tailnet::{Access, tags};

/// How long a precheck may justify taking a standalone proxy away.
const PRECHECK_VALIDITY: Duration = Duration::from_secs(30);

/// Claims the name, unless it is known to be as desired.
pub fn plan(view: &View, exposure: &Exposure) -> Result<Plan, Problem> {
    let NameEntry { name, tailnet, .. } = &exposure.entry;
    let key = exposure.entry.key();
    let last_result = ClaimResult::of(view, &exposure.entry);
    let desired = DesiredService::of(view, exposure);
    let stage = view.fact::<ClaimStage>(&key);

    let is_edited = last_result.as_ref().is_some_and(|result| result.desired != desired);
    let was_ours = last_result.is_some_and(|result| result.verdict.is_ok());
    if was_ours
        && !is_edited
        && let Some(idle) = plan_while_settled(exposure, stage.as_deref())
    {
        return Ok(idle);
    }

    let existed_before = was_ours || is_reported_gone(exposure);
    let keeps_tags = registry::keeps_tags(view, &exposure.holder, &exposure.entry);
    let claim = Claim { key, desired, holder: exposure.holder.clone(), is_edited, keeps_tags, existed_before };

    let (impact, verb) = match stage.as_deref() {
        Some(ClaimStage::PendingWrite { found: Some(_), .. }) => (Impact::Write, "update"),
        Some(ClaimStage::PendingWrite { found: None, .. }) => (Impact::Write, "create"),
        Some(ClaimStage::Prechecked(_) | ClaimStage::Settled { .. }) | None => (Impact::Read, "read"),
    };
    let access = Access::to(view, tailnet)?;
    let description = format!("{verb} Tailscale Service {name}");
    let settle = async move |pass, access| claim.settle(&pass, &access, stage.as_deref()).await;
    Ok(Plan::of([tailnet_effect(&access, impact, description, settle)]))
}

/// The plan for a claim that needs no call to the tailnet now. `None` if it is not settled, or its resync is due.
fn plan_while_settled(exposure: &Exposure, stage: Option<&ClaimStage>) -> Option<Plan> {
    let Some(ClaimStage::Settled { resync_at, has_timer, tags, keeps_other_tags, observed, .. }) = stage else {
        return None;
    };

    let mut plan = Plan::default();
    if *has_timer {
        let now = Instant::now();
        if *resync_at <= now {
            return None;
        }
        plan.recheck_within(*resync_at - now);
    }
    if *keeps_other_tags {
        let service = format!("Tailscale Service {}", exposure.entry.name);
        plan.add([Step::Warn(exposure.holder.clone(), tags::differ_warning(service, tags, &exposure.tags))]);
    }
    if observed.is_shared {
        let message = format!(
            "another cluster serves Tailscale Service {} too, so callers may land there; if that is not intended, choose \
             another hostname in one of them",
            exposure.entry.name
        );
        plan.add([Step::Warn(exposure.holder.clone(), warning("TailscaleServiceShared", message))]);
    }
    Some(plan)
}

/// Whether the holder's status says that its Tailscale Service was deleted on the tailnet. That outlasts a restart.
fn is_reported_gone(exposure: &Exposure) -> bool {
    stored::problem(&exposure.holder).is_some_and(|problem| problem.cause == Cause::TailscaleServiceGone)
}

/// Fails unless the name is ours, or a recent precheck says that it can be.
pub fn check_claimable(view: &View, exposure: &Exposure) -> Result<(), Problem> {
    let result = ClaimResult::current(view, exposure);
    let stage = view.fact::<ClaimStage>(&exposure.entry.key());

    if let Some(result) = result {
        return match &result.verdict {
            Ok(_) => Ok(()),
            Err(refusal) => Err(refusal.clone()),
        };
    }
    match stage.as_deref() {
        Some(ClaimStage::Prechecked(at)) if at.elapsed() < PRECHECK_VALIDITY => Ok(()),
        _ => Err(problem!(Progressing, "checking that {} can be claimed", exposure.entry.name)),
    }
}

/// Finds out whether the name could be claimed, without claiming it.
pub fn plan_precheck(view: &View, exposure: &Exposure) -> Result<Plan, Problem> {
    let claim = Claim {
        key: exposure.entry.key(),
        desired: DesiredService::of(view, exposure),
        holder: exposure.holder.clone(),
        is_edited: false,
        keeps_tags: false,
        existed_before: false,
    };
    let access = Access::to(view, &exposure.entry.tailnet)?;
    let description = format!("read Tailscale Service {}", exposure.entry.name);
    let own_proxy = OwnProxy::of(view, exposure);
    let precheck = async move |pass, access| claim.precheck(&pass, &access, &own_proxy).await;
    Ok(Plan::of([tailnet_effect(&access, Impact::Read, description, precheck)]))
}
