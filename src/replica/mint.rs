//! Minting an auth key and storing it, without losing one in between.

use tailkeeper_engine::{Cached, Child, Name};
use tailkeeper_tailscale::api::{AuthKey, DeviceId, KeyId};
use tailkeeper_tailscale::proxy::Config;

use super::former::FormerDevice;
use super::key::{KeyRecord, with_record};
use super::stray::{self, sweep_soon};
use crate::apply::pending_keys::{Pending, REISSUE_INTERVAL};
use crate::apply::{Confirmation, Impact, Pass, Step, StepError, tailnet_effect};
use crate::base::{FIELDS, problem};
use crate::cache::Secret;
use crate::tailnet::Access;

pub struct IssueKey {
    pub tags: Vec<String>,
    pub replica: String,
    pub name: Name,
    pub secret: Child,
    pub config: Config,
    pub stored: Option<Cached<Secret>>,
    /// The device that the replica has now.
    pub device: Option<DeviceId>,
    /// The same, if it has to go.
    pub former: Option<FormerDevice>,
    /// That the replica still needs this.
    pub confirmation: Confirmation,
    pub is_reissue: bool,
    pub burst: usize,
}

impl IssueKey {
    pub fn step(self, access: &Access) -> Step {
        let deletion = self.former.as_ref().map(|old| format!("delete device {}, then ", old.device.id));
        let description = format!("{}mint an auth key into Secret {}", deletion.unwrap_or_default(), self.name);
        tailnet_effect(access, Impact::Write, description, async move |pass, access| self.issue(&pass, &access).await)
    }

    async fn issue(&self, pass: &Pass, access: &Access) -> Result<(), StepError> {
        let description = pass.cache.read(|view| stray::description(view, &self.replica));
        let (id, key) = self.obtain(pass, access, &description).await?;
        match &self.former {
            Some(former) => former.delete(pass, access, &self.confirmation).await?,
            None if self.is_reissue => self.confirmation.ask(pass).await?,
            None => {}
        }
        let reissued = self.is_reissue || self.former.is_some();
        let record = KeyRecord { id, tags: self.tags.clone(), device: self.device.clone(), reissued };
        let files = self.config.files(Some(&key), self.stored.as_ref().map(|secret| &secret.data));
        let secret = with_record(self.secret.clone().files(files), Some(&record));
        let stored = self.stored.as_ref().map(|secret| &secret.object);
        if let Some(write) = secret.step(self.name.clone(), stored, &FIELDS) {
            pass.take(write).await?;
        }
        pass.pending_keys.pending.lock().remove(&description);
        if self.stored_key().is_some() {
            sweep_soon(pass, &access.name);
        }
        stray::watch_over(pass, &access.name);
        Ok(())
    }

    fn stored_key(&self) -> Option<KeyId> {
        Some(KeyRecord::of(self.stored.as_ref()?.meta())?.id)
    }

    /// The key that an earlier pass could not store, or else a new one.
    async fn obtain(&self, pass: &Pass, access: &Access, description: &str) -> Result<(KeyId, AuthKey), StepError> {
        let spent = self.stored_key();
        let (mint, tailnet) = (&pass.pending_keys, access.name.clone());
        if let Some(earlier) = mint.pending.lock().get(description) {
            match &earlier.minted {
                Some((id, key))
                    if earlier.tags == self.tags && earlier.tailnet == tailnet && Some(id) != spent.as_ref() =>
                {
                    return Ok((id.clone(), key.clone()));
                }
                _ => sweep_soon(pass, &earlier.tailnet),
            }
        }
        let wait = mint.reissues.lock().wait(&pass.subject, self.burst);
        if self.is_reissue && !wait.is_zero() {
            let problem = problem!(
                KeyRejected,
                "{} asks for new auth keys faster than the rate limit of one in {} s; see its log for why it cannot log in",
                self.replica,
                REISSUE_INTERVAL.as_secs()
            );
            return Err(StepError::Failed { problem, is_transient: false, retry_after: Some(wait) });
        }
        let client = pass.tailnet(access)?;
        let pending = |minted| Pending {
            subject: pass.subject.clone(),
            tailnet: tailnet.clone(),
            tags: self.tags.clone(),
            minted,
        };
        mint.pending.lock().insert(description.to_owned(), pending(None));
        let minted = client.create_key(&self.tags, description).await.inspect_err(|error| {
            mint.pending.lock().remove(description);
            // The key may exist although the reply never came.
            if error.is_transient() {
                sweep_soon(pass, &tailnet);
            }
        })?;
        tracing::info!(subject = %pass.subject, replica = self.replica, id = %minted.id, "minted an auth key");
        if self.is_reissue {
            mint.reissues.lock().spend(&pass.subject);
        }
        mint.pending.lock().insert(description.to_owned(), pending(Some((minted.id.clone(), minted.key.clone()))));
        Ok((minted.id, minted.key))
    }
}

/// After a pass that needed no further key, any that is left over is revoked.
pub fn revoke_unused_keys(pass: &Pass) {
    for (_, pending) in pass.pending_keys.pending.lock().extract_if(|_, pending| pending.subject == pass.subject) {
        sweep_soon(pass, &pending.tailnet);
    }
}
