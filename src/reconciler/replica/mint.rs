//! Minting an auth key and storing it, without losing one in between.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::key::{Record, with_record};
use super::stray::sweep_soon;
use super::{devices, stray};
use crate::cache::{Cached, Secret};
use crate::cluster::Name;
use crate::problem::{Cause, Problem};
use crate::proxy::Config;
use crate::reconciler::{Child, Effect, Executor, Step};
use crate::tailnet::{AuthKey, DeviceId, KeyId};
use crate::tailnets::{Access, TailnetName};
use crate::work::Subject;
use crate::writer::Setback;

/// A parent earns one reissue in this time, and can save up one per replica.
const REISSUE_INTERVAL: Duration = Duration::from_secs(30);

/// The keys that are on their way into a Secret.
#[derive(Default)]
pub struct Mint {
    /// By the key's description.
    pending: Mutex<HashMap<String, Pending>>,
    reissues: Mutex<Allowances>,
}

struct Pending {
    subject: Subject,
    tailnet: TailnetName,
    tags: Vec<String>,
    /// `None` while the request is under way.
    minted: Option<(KeyId, AuthKey)>,
}

impl Mint {
    /// After a pass that needed no further key, any that is left over is revoked.
    pub fn release_unused(&self, executor: &Executor, subject: &Subject) {
        for (_, pending) in self.pending.lock().extract_if(|_, pending| pending.subject == *subject) {
            sweep_soon(executor, &pending.tailnet);
        }
    }

    /// Whether the key may yet be stored.
    pub(super) fn awaits(&self, description: &str, id: &KeyId) -> bool {
        let pending = self.pending.lock();
        pending.get(description).is_some_and(|pending| pending.minted.as_ref().is_none_or(|(held, _)| held == id))
    }
}

/// For each parent, when its allowance of reissues will be whole again.
#[derive(Default)]
struct Allowances(HashMap<Subject, Instant>);

impl Allowances {
    /// How long the parent must wait for its next reissue.
    fn wait(&self, subject: &Subject, burst: usize) -> Duration {
        let debt = self.0.get(subject).map_or(Duration::ZERO, |whole| whole.saturating_duration_since(Instant::now()));
        debt.saturating_sub(REISSUE_INTERVAL.saturating_mul(burst.saturating_sub(1) as u32))
    }

    fn spend(&mut self, subject: &Subject) {
        let now = Instant::now();
        self.0.retain(|_, whole| *whole > now);
        *self.0.entry(subject.clone()).or_insert(now) += REISSUE_INTERVAL;
    }
}

pub struct IssueKey {
    pub subject: Subject,
    pub access: Access,
    pub tags: Vec<String>,
    pub replica: String,
    pub name: Name,
    pub secret: Child,
    pub config: Config,
    pub stored: Option<Cached<Secret>>,
    /// The device that the replica has now.
    pub device: Option<DeviceId>,
    pub is_reissue: bool,
    pub burst: usize,
}

impl IssueKey {
    async fn issue(&self, executor: &Executor) -> Result<(), Setback> {
        let description = executor.writer.cache.read(|view| stray::description(view, &self.replica));
        let previous = self.stored.as_ref().and_then(|secret| Record::of(secret.meta()));
        let (id, key) = self.obtain(executor, &description, previous.as_ref().map(|record| &record.id)).await?;
        if self.is_reissue
            && let Some(device) = &self.device
        {
            executor.take(&devices::delete(&self.access, device)).await?;
        }
        let record = Record { id, tags: self.tags.clone(), device: self.device.clone(), reissued: self.is_reissue };
        let files = self.config.files(Some(&key), self.stored.as_ref().map(|secret| &secret.data));
        let secret = with_record(self.secret.clone().files(files), Some(&record));
        if let Some(write) =
            Step::converge(self.name.clone(), secret, self.stored.as_ref().map(|secret| &secret.object))
        {
            executor.take(&write).await?;
        }
        executor.mint.pending.lock().remove(&description);
        if previous.is_some() {
            sweep_soon(executor, &self.access.name);
        }
        stray::watch_over(executor, &self.access.name);
        Ok(())
    }

    /// The key that an earlier pass could not store, or else a new one.
    async fn obtain(
        &self,
        executor: &Executor,
        description: &str,
        spent: Option<&KeyId>,
    ) -> Result<(KeyId, AuthKey), Setback> {
        let (mint, tailnet) = (&executor.mint, self.access.name.clone());
        if let Some(earlier) = mint.pending.lock().get(description) {
            match &earlier.minted {
                Some((id, key)) if earlier.tags == self.tags && earlier.tailnet == tailnet && Some(id) != spent => {
                    return Ok((id.clone(), key.clone()));
                }
                _ => sweep_soon(executor, &earlier.tailnet),
            }
        }
        let wait = mint.reissues.lock().wait(&self.subject, self.burst);
        if self.is_reissue && !wait.is_zero() {
            let message = format_args!(
                "{} asks for new auth keys faster than the rate limit of one in {} s; see its log for why it cannot log in",
                self.replica,
                REISSUE_INTERVAL.as_secs()
            );
            let problem = Problem::new(Cause::KeyRejected, message);
            return Err(Setback::Failed { problem, is_transient: false, retry_after: Some(wait) });
        }
        let client = executor.tailnet(&self.access)?;
        let pending = |minted| Pending {
            subject: self.subject.clone(),
            tailnet: tailnet.clone(),
            tags: self.tags.clone(),
            minted,
        };
        mint.pending.lock().insert(description.to_owned(), pending(None));
        let minted = client.create_key(&self.tags, description).await.inspect_err(|error| {
            mint.pending.lock().remove(description);
            // The key may exist although the reply never came.
            if error.is_transient() {
                sweep_soon(executor, &tailnet);
            }
        })?;
        tracing::info!(subject = %self.subject, replica = self.replica, id = %minted.id, "minted an auth key");
        if self.is_reissue {
            mint.reissues.lock().spend(&self.subject);
        }
        mint.pending.lock().insert(description.to_owned(), pending(Some((minted.id.clone(), minted.key.clone()))));
        Ok((minted.id, minted.key))
    }
}

impl Effect for IssueKey {
    fn tailnet(&self) -> Option<&TailnetName> {
        Some(&self.access.name)
    }

    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>> {
        Box::pin(self.issue(executor))
    }
}

impl fmt::Display for IssueKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(device) = self.device.as_ref().filter(|_| self.is_reissue) {
            write!(f, "delete device {device}, then ")?;
        }
        write!(f, "mint an auth key into Secret {}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn reissues_come_in_a_burst_and_then_one_per_interval() {
        let (mut allowances, subject) = (Allowances::default(), Subject::Installation);
        for _ in 0..2 {
            assert_eq!(allowances.wait(&subject, 2), Duration::ZERO);
            allowances.spend(&subject);
        }
        assert_eq!(allowances.wait(&subject, 2), REISSUE_INTERVAL);
        tokio::time::advance(REISSUE_INTERVAL).await;
        assert_eq!(allowances.wait(&subject, 2), Duration::ZERO);
    }
}
