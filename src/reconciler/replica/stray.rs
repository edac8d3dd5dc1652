//! Revokes auth keys that we minted and no Secret holds, as after a crash between the two.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Deserialize;

use super::devices;
use super::key::Record;
use crate::cache::{Fact, Meta, Object, View};
use crate::cluster::{self, Kind, Name};
use crate::labels::sha256_hex;
use crate::problem::printable;
use crate::reconciler::{Effect, Executor, Plan, Step, installation};
use crate::tailnet::{KeyId, key_description};
use crate::tailnets::{Access, TailnetName};
use crate::work::{Backoff, Pace, Subject};
use crate::writer::{self, Setback};

const INTERVAL: Duration = Duration::from_secs(3600);
/// Long enough for a call that got no reply to have taken effect.
const DOUBT_DELAY: Duration = Duration::from_secs(1);
/// Long enough for one sweep to serve a burst of new keys.
const MINT_DELAY: Duration = Duration::from_secs(5);
const LAST_RETRIES: u32 = 3;

/// Asks for a sweep, because a key may be stray.
pub(super) fn sweep_soon(executor: &Executor, tailnet: &TailnetName) {
    executor.follower.queue.push(&Subject::StrayKeys(tailnet.clone()), Pace::After(DOUBT_DELAY));
}

/// Asks for a sweep after a key was stored. From that sweep on, the loss of its Secret brings another.
pub(super) fn watch_over(executor: &Executor, tailnet: &TailnetName) {
    executor.follower.queue.push(&Subject::StrayKeys(tailnet.clone()), Pace::After(MINT_DELAY));
}

/// What the descriptions of this installation's keys start with. Other clusters may share the tailnet.
fn prefix(view: &View) -> String {
    format!("tailkeeper {} ", &sha256_hex(installation::owner_id(view).as_str())[..8])
}

pub(super) fn description(view: &View, replica: &str) -> String {
    key_description(&format!("{}{replica}", prefix(view)))
}

pub fn plan(view: &View, tailnet: &TailnetName) -> Plan {
    let Ok(access) = Access::unchecked(view, tailnet) else { return Plan::default() };
    for holder in view.unwatched(|| view.objects(Kind::Secret)).filter(|secret| Record::of(&secret.meta).is_some()) {
        view.batched(|| view.aspect(Kind::Secret, &holder.name(), |secret| secret.meta.uid.clone()));
    }
    let sweep = Sweep { access, prefix: prefix(view), last_of: None };
    Plan { recheck: Some(INTERVAL), ..Plan::of([Step::effect(sweep)]) }
}

/// The sweep that a deleted Tailnet waits for, since none can follow it. `None` once it is done or given up.
pub fn last_sweep(view: &View, tailnet: &Object) -> Option<Plan> {
    let name = TailnetName::new(&tailnet.meta.name);
    let access = Access::unchecked(view, &name).ok()?;
    let is_done = view.fact::<Swept>(&name).is_some_and(|swept| swept.uid == tailnet.meta.uid);
    let sweep = Sweep { access, prefix: prefix(view), last_of: Some(tailnet.meta.uid.clone()) };
    (tailnet.meta.is_deleting() && !is_done).then(|| Plan::of([Step::effect(sweep)]))
}

/// The Tailnet with this UID has had its last sweep.
#[derive(PartialEq)]
struct Swept {
    uid: String,
}

impl Fact for Swept {
    type Key = TailnetName;
}

struct Sweep {
    access: Access,
    prefix: String,
    /// The UID of the deleted Tailnet that waits for this sweep.
    last_of: Option<String>,
}

impl Sweep {
    async fn sweep(&self, executor: &Executor) -> Result<(), Setback> {
        let mut keys = executor.tailnet(&self.access)?.list_keys().await?;
        let cached: HashSet<KeyId> = executor
            .writer
            .cache
            .read(|view| view.objects(Kind::Secret).filter_map(|secret| Some(Record::of(&secret.meta)?.id)).collect());
        keys.retain(|key| key.description.starts_with(&self.prefix) && !key.invalid && key.revoked.is_none());
        keys.retain(|key| !cached.contains(&key.id));
        let (awaited, unheld): (Vec<_>, Vec<_>) =
            keys.iter().partition(|key| executor.mint.awaits(&key.description, &key.id));
        if !unheld.is_empty() {
            // A key may have been stored since we looked, or by the leader before us.
            let stored = stored_keys(executor).await?;
            for key in unheld.into_iter().filter(|key| !stored.contains(&key.id)) {
                executor.take(&devices::revoke_key(&self.access, &key.id)).await?;
            }
        }
        // A deleted Tailnet has no parent left, so a key that is on its way is another's.
        if awaited.is_empty() || self.last_of.is_some() { Ok(()) } else { Err(Setback::Stale) }
    }
}

async fn stored_keys(executor: &Executor) -> Result<HashSet<KeyId>, Setback> {
    #[derive(Deserialize)]
    struct List {
        items: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Item {
        metadata: Meta,
    }
    let namespace = &executor.writer.cache.settings.namespace;
    let reply = executor.writer.cluster.call(http::Method::GET, &Kind::Secret.collection(namespace), None).await;
    let list = reply.and_then(|json| serde_json::from_str::<List>(&json).map_err(cluster::Error::from));
    let list = list.map_err(|error| writer::failed("list", Kind::Secret, &Name::new(namespace, "*"), error))?;
    Ok(list.items.iter().filter_map(|secret| Some(Record::of(&secret.metadata)?.id)).collect())
}

impl Effect for Sweep {
    fn tailnet(&self) -> Option<&TailnetName> {
        Some(&self.access.name)
    }

    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>> {
        Box::pin(async move {
            let Some(uid) = self.last_of.clone() else { return self.sweep(executor).await };
            // A tailnet that is gone for good must not keep its Tailnet from going.
            let mut backoff = Backoff::default();
            while let Err(setback) = self.sweep(executor).await {
                match setback {
                    Setback::Stale => return Err(setback),
                    Setback::Failed { is_transient: true, .. } if backoff.failures() < LAST_RETRIES => {
                        tokio::time::sleep(backoff.fail()).await;
                    }
                    Setback::Failed { problem, .. } => {
                        tracing::warn!("cannot {self}; any is left to expire: {}", printable(problem.message()));
                        break;
                    }
                }
            }
            executor.writer.cache.set_fact(&self.access.name, Some(Swept { uid }));
            Ok(())
        })
    }
}

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "revoke stray auth keys of {}", self.access.name)
    }
}
