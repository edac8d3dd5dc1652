//! Revokes auth keys that we minted and no Secret holds, as after a crash between minting and storing.
//!
//! Each tailnet has a task that finds them, the *sweep*.

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Backoff, Fact, Kind, Meta, Name, Object, sha256_hex};
use tailkeeper_tailscale::api::{self, KeyId};

use super::key::KeyRecord;
use crate::apply::{Impact, Instances, Pass, Plan, Step, StepError, Task, tailnet_effect};
use crate::base::{Subject, TailnetName, printable};
use crate::cache::View;
use crate::records::installation;
use crate::tailnet::Access;

const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
/// Long enough for a call that got no reply to have taken effect.
const SWEEP_SOON_DELAY: Duration = Duration::from_secs(1);
/// Long enough for one sweep to serve a burst of new keys.
const AFTER_MINT_DELAY: Duration = Duration::from_secs(5);
/// How often the last sweep of a deleted Tailnet is retried.
const LAST_SWEEP_RETRIES: u32 = 3;

/// The sweep of the operator's own tailnet.
pub const OWN_TASK: Task = Task {
    title: "auth keys of the operator's tailnet",
    category: "StrayKeys",
    instances: Instances::One,
    skips_suspended: true,
    plan,
};
/// The sweep of each Tailnet.
pub const TASK: Task = Task { title: "auth keys of Tailnet ", instances: Instances::each::<Tailnet>(), ..OWN_TASK };

/// A deleted Tailnet has had its last sweep.
#[derive(PartialEq)]
struct Swept;

impl Fact for Swept {
    /// The Tailnet's UID.
    type Key = String;
}

fn subject(tailnet: &TailnetName) -> Subject {
    match tailnet.resource() {
        Some(name) => TASK.on(name),
        None => OWN_TASK.on(""),
    }
}

/// Whether the subject is a tailnet's sweep for stray auth keys.
pub fn is_sweep(subject: &Subject) -> bool {
    matches!(subject, Subject::Task(title, _) if [OWN_TASK.title, TASK.title].contains(title))
}

/// Asks for a sweep, because a key may be stray.
pub fn sweep_soon(pass: &Pass, tailnet: &TailnetName) {
    pass.subscriber.queue.recheck(&subject(tailnet), SWEEP_SOON_DELAY);
}

/// Asks for a sweep after a key was stored. From that sweep on, the loss of the key's Secret brings another.
pub fn sweep_after_mint(pass: &Pass, tailnet: &TailnetName) {
    pass.subscriber.queue.recheck(&subject(tailnet), AFTER_MINT_DELAY);
}

/// What the descriptions of this installation's keys start with. Other clusters may share the tailnet.
fn description_prefix(view: &View) -> String {
    format!("tailkeeper {} ", &sha256_hex(installation::owner_id(view).as_str())[..8])
}

/// The description to mint a replica's key with, by which a sweep knows the key as ours.
pub fn key_description(view: &View, replica: &str) -> String {
    api::key_description(&format!("{}{replica}", description_prefix(view)))
}

/// The step that revokes one auth key.
pub fn revoke_key(access: &Access, key: &KeyId) -> Step {
    let key = key.clone();
    let description = format!("revoke auth key {key}");
    tailnet_effect(access, Impact::Write, description.clone(), async move |pass, access| {
        if let Err(error) = pass.tailnet(&access)?.revoke_key(&key).await {
            // The key's Secret may be gone or rewritten by the next pass, and then only a sweep finds the key.
            sweep_soon(&pass, &access.name);
            return Err(error.into());
        }
        tracing::info!(tailnet = %access.name, "done: {description}");
        Ok(())
    })
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let tailnet = TailnetName::new(name);
    if !view.unwatched(|| view.has_tailnet(&tailnet)) {
        return None;
    }
    let Ok(access) = Access::unchecked(view, &tailnet) else { return Some(Plan::default()) };
    watch_secrets_with_keys(view);

    let prefix = description_prefix(view);
    let step = tailnet_effect(&access, Impact::Write, sweep_description(&access), async move |pass, access| {
        let pending_keys = sweep(&pass, &access, &prefix).await?;
        // A pending key may never be stored, so the sweep has to be repeated.
        if pending_keys > 0 { Err(StepError::Stale) } else { Ok(()) }
    });
    let mut plan = Plan::after(SWEEP_INTERVAL);
    plan.add([step]);
    Some(plan)
}

/// Has the sweep run again when a Secret that holds a key is deleted or replaced, and for no other change to Secrets.
fn watch_secrets_with_keys(view: &View) {
    for secret in view.unwatched(|| view.objects(Kind::SECRET)) {
        if KeyRecord::of(&secret.meta).is_some() {
            view.batched(|| view.aspect(Kind::SECRET, &secret.name(), |secret| secret.meta.uid.clone()));
        }
    }
}

/// The sweep that a deleted Tailnet waits for, since none can follow it. `None` once it is done or given up.
pub fn last_sweep(view: &View, tailnet: &Object) -> Option<Step> {
    let uid = tailnet.meta.uid.clone();
    let prefix = description_prefix(view);
    let access = Access::unchecked(view, &TailnetName::new(&tailnet.meta.name)).ok()?;
    if !tailnet.meta.is_deleting() || view.fact::<Swept>(&uid).is_some() {
        return None;
    }
    Some(tailnet_effect(&access, Impact::Write, sweep_description(&access), async move |pass, access| {
        sweep_or_give_up(&pass, &access, &prefix).await?;
        pass.set_fact(&uid, Swept);
        Ok(())
    }))
}

/// Retries a few times only, since a Tailnet must be deletable even if its tailnet is gone for good.
///
/// It does not wait for pending keys: no parent uses the Tailnet any longer, so those are being minted for another.
async fn sweep_or_give_up(pass: &Pass, access: &Access, prefix: &str) -> Result<(), StepError> {
    let mut failures = 0;
    while let Err(error) = sweep(pass, access, prefix).await {
        let StepError::Failed { problem, is_transient, .. } = error else { return Err(error) };
        if !is_transient || failures >= LAST_SWEEP_RETRIES {
            let why = printable(problem.message());
            tracing::warn!("cannot {}; any that exist will expire by themselves: {why}", sweep_description(access));
            break;
        }
        tokio::time::sleep(Backoff::RETRY.jittered_delay(failures)).await;
        failures += 1;
    }
    Ok(())
}

fn sweep_description(access: &Access) -> String {
    format!("revoke stray auth keys of {}", access.name)
}

/// Revokes our valid keys that no Secret holds. Returns how many it skipped because a pass may yet store them.
async fn sweep(pass: &Pass, access: &Access, prefix: &str) -> Result<usize, StepError> {
    let listed = pass.tailnet(access)?.list_keys().await?;
    let cached = pass.cache.read(keys_in_cached_secrets);

    let mut pending_keys = 0;
    let mut suspects = Vec::new();
    for key in listed {
        let is_ours = key.description.starts_with(prefix);
        let is_valid = !key.invalid && key.revoked.is_none();
        if !is_ours || !is_valid || cached.contains(&key.id) {
            continue;
        }
        if pass.pending_keys.awaits(&key.description, &key.id) {
            pending_keys += 1;
        } else {
            suspects.push(key.id);
        }
    }
    if suspects.is_empty() {
        return Ok(pending_keys);
    }

    // The cache may be behind: a key may have been stored since we read it, or by the leader before us.
    let stored = keys_in_live_secrets(pass).await?;
    for id in &suspects {
        if !stored.contains(id) {
            pass.take(revoke_key(access, id)).await?;
        }
    }
    Ok(pending_keys)
}

fn keys_in_cached_secrets(view: &View) -> HashSet<KeyId> {
    view.objects(Kind::SECRET).filter_map(|secret| key_in(&secret.meta)).collect()
}

/// The keys that Secrets hold, as the API server has them now.
async fn keys_in_live_secrets(pass: &Pass) -> Result<HashSet<KeyId>, StepError> {
    #[derive(Deserialize)]
    struct MetadataOnly {
        metadata: Meta,
    }

    let all = Name::new(&pass.cache.settings.namespace, "*");
    let listed = pass.writer.cluster.list::<MetadataOnly>(Kind::SECRET, &all.namespace).await;
    let secrets = listed.map_err(|error| StepError::of_call("list", Kind::SECRET, &all, error))?;
    Ok(secrets.iter().filter_map(|secret| key_in(&secret.metadata)).collect())
}

fn key_in(secret: &Meta) -> Option<KeyId> {
    KeyRecord::of(secret).map(|record| record.id)
}
