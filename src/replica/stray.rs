//! Revokes auth keys that we minted and no Secret holds, as after a crash between the two.

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use tailkeeper_api::Tailnet;
use tailkeeper_engine::Backoff;
use tailkeeper_engine::{Fact, Kind, Meta, Name, Object, sha256_hex};
use tailkeeper_tailscale::api::{KeyId, key_description};

use super::devices;
use super::key::KeyRecord;
use crate::apply::{Impact, Instances, Pass, Plan, Step, StepError, Task, tailnet_effect};
use crate::base::{Subject, TailnetName, printable};
use crate::cache::View;
use crate::records::installation;
use crate::tailnet::Access;

const INTERVAL: Duration = Duration::from_secs(3600);
/// Long enough for a call that got no reply to have taken effect.
const DOUBT_DELAY: Duration = Duration::from_secs(1);
/// Long enough for one sweep to serve a burst of new keys.
const MINT_DELAY: Duration = Duration::from_secs(5);
const LAST_RETRIES: u32 = 3;

pub const OWN_TASK: Task = Task {
    title: "auth keys of the operator's tailnet",
    category: "StrayKeys",
    instances: Instances::One,
    skips_suspended: true,
    plan,
};
pub const TASK: Task = Task { title: "auth keys of Tailnet ", instances: Instances::each::<Tailnet>(), ..OWN_TASK };

fn subject(tailnet: &TailnetName) -> Subject {
    tailnet.resource().map_or(OWN_TASK.on(""), |name| TASK.on(name))
}

pub fn is_sweep(subject: &Subject) -> bool {
    matches!(subject, Subject::Task(title, _) if [OWN_TASK.title, TASK.title].contains(title))
}

/// Asks for a sweep, because a key may be stray.
pub fn sweep_soon(pass: &Pass, tailnet: &TailnetName) {
    pass.subscriber.queue.recheck(&subject(tailnet), DOUBT_DELAY);
}

/// Asks for a sweep after a key was stored. From that sweep on, the loss of its Secret brings another.
pub fn watch_over(pass: &Pass, tailnet: &TailnetName) {
    pass.subscriber.queue.recheck(&subject(tailnet), MINT_DELAY);
}

/// What the descriptions of this installation's keys start with. Other clusters may share the tailnet.
fn prefix(view: &View) -> String {
    format!("tailkeeper {} ", &sha256_hex(installation::owner_id(view).as_str())[..8])
}

pub fn description(view: &View, replica: &str) -> String {
    key_description(&format!("{}{replica}", prefix(view)))
}

fn plan(view: &View, tailnet: &str) -> Option<Plan> {
    let tailnet = Some(TailnetName::new(tailnet)).filter(|tailnet| view.unwatched(|| view.has_tailnet(tailnet)))?;
    let Ok(access) = Access::unchecked(view, &tailnet) else { return Some(Plan::default()) };
    for holder in view.unwatched(|| view.objects(Kind::SECRET)).filter(|secret| KeyRecord::of(&secret.meta).is_some()) {
        view.batched(|| view.aspect(Kind::SECRET, &holder.name(), |secret| secret.meta.uid.clone()));
    }
    let (prefix, mut plan) = (prefix(view), Plan::after(INTERVAL));
    plan.add([tailnet_effect(&access, Impact::Write, sweep_description(&access), async move |pass, access| {
        let awaited = sweep(&pass, &access, &prefix).await?;
        if awaited == 0 { Ok(()) } else { Err(StepError::Stale) }
    })]);
    Some(plan)
}

/// The sweep that a deleted Tailnet waits for, since none can follow it. `None` once it is done or given up.
pub fn last_sweep(view: &View, tailnet: &Object) -> Option<Step> {
    let (uid, prefix) = (tailnet.meta.uid.clone(), prefix(view));
    let access = Access::unchecked(view, &TailnetName::new(&tailnet.meta.name)).ok()?;
    let is_due = tailnet.meta.is_deleting() && view.fact::<Swept>(&uid).is_none();
    is_due.then_some(tailnet_effect(&access, Impact::Write, sweep_description(&access), async move |pass, access| {
        // It has no parent left, so a key that is on its way is another's. If it is gone for good, it must still go.
        let mut failures = 0;
        while let Err(error) = sweep(&pass, &access, &prefix).await {
            let StepError::Failed { problem, is_transient, .. } = error else { return Err(error) };
            if !is_transient || failures >= LAST_RETRIES {
                let (action, why) = (sweep_description(&access), printable(problem.message()));
                tracing::warn!("cannot {action}; any is left to expire: {why}");
                break;
            }
            tokio::time::sleep(Backoff::RETRY.jittered_delay(failures)).await;
            failures += 1;
        }
        pass.set_fact(&uid, Swept);
        Ok(())
    }))
}

/// A Tailnet has had its last sweep.
#[derive(PartialEq)]
struct Swept;

impl Fact for Swept {
    /// The Tailnet's UID.
    type Key = String;
}

fn sweep_description(access: &Access) -> String {
    format!("revoke stray auth keys of {}", access.name)
}

/// Returns how many keys it spared because they may yet be stored.
async fn sweep(pass: &Pass, access: &Access, prefix: &str) -> Result<usize, StepError> {
    #[derive(Deserialize)]
    struct Item {
        metadata: Meta,
    }
    let held_in = |secret: &Meta| Some(KeyRecord::of(secret)?.id);
    let mut keys = pass.tailnet(access)?.list_keys().await?;
    let cached: HashSet<KeyId> =
        pass.cache.read(|view| view.objects(Kind::SECRET).filter_map(|secret| held_in(&secret.meta)).collect());
    keys.retain(|key| key.description.starts_with(prefix) && !key.invalid && key.revoked.is_none());
    keys.retain(|key| !cached.contains(&key.id));
    let (awaited, unheld): (Vec<_>, Vec<_>) =
        keys.iter().partition(|key| pass.pending_keys.awaits(&key.description, &key.id));
    if !unheld.is_empty() {
        // A key may have been stored since we looked, or by the leader before us.
        let all = Name::new(&pass.cache.settings.namespace, "*");
        let secrets = pass.writer.cluster.list::<Item>(Kind::SECRET, &all.namespace).await;
        let secrets = secrets.map_err(|error| StepError::of_call("list", Kind::SECRET, &all, error))?;
        let stored: HashSet<KeyId> = secrets.iter().filter_map(|secret| held_in(&secret.metadata)).collect();
        for key in unheld.into_iter().filter(|key| !stored.contains(&key.id)) {
            pass.take(devices::revoke_key(access, &key.id)).await?;
        }
    }
    Ok(awaited.len())
}
