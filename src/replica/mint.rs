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

/// Mints an auth key for a replica, deletes the device that the key replaces, and stores the key.
pub struct IssueKey {
    pub tags: Vec<String>,
    pub replica: String,
    pub secret_name: Name,
    /// The key's Secret as it is wanted, without its files.
    pub secret: Child,
    pub config: Config,
    /// The key's Secret as it is in the cluster.
    pub stored: Option<Cached<Secret>>,
    /// The device that the replica has now.
    pub device: Option<DeviceId>,
    /// The replica's device, if it has to be deleted before the key is stored.
    pub former: Option<FormerDevice>,
    /// Confirms that the replica still needs the key.
    pub confirmation: Confirmation,
    /// Whether the key's Secret exists, and its proxy needs another key. Such keys are rate limited.
    pub is_reissue: bool,
    /// How many reissues the rate limit allows the parent at once.
    pub reissue_burst: usize,
}

struct MintedKey {
    id: KeyId,
    key: AuthKey,
}

impl IssueKey {
    pub fn step(self, access: &Access) -> Step {
        let mint = format!("mint an auth key into Secret {}", self.secret_name);
        let description = match &self.former {
            Some(former) => format!("delete device {}, then {mint}", former.device.id),
            None => mint,
        };
        tailnet_effect(access, Impact::Write, description, async move |pass, access| self.issue(&pass, &access).await)
    }

    async fn issue(&self, pass: &Pass, access: &Access) -> Result<(), StepError> {
        // The key comes first, so that no device is deleted for a key that cannot be had.
        let description = pass.cache.read(|view| stray::key_description(view, &self.replica));
        let minted = match self.reuse_pending_key(pass, access, &description) {
            Some(minted) => minted,
            None => self.mint(pass, access, &description).await?,
        };

        if let Some(former) = &self.former {
            former.delete(pass, access, &self.confirmation).await?;
        } else if self.is_reissue {
            self.confirmation.verify(pass).await?;
        }

        self.store(pass, minted).await?;
        pass.pending_keys.pending.lock().remove(&description);

        // No Secret holds the key that was overwritten any longer.
        if self.stored_key_id().is_some() {
            sweep_soon(pass, &access.name);
        }
        stray::sweep_after_mint(pass, &access.name);
        Ok(())
    }

    fn stored_key_id(&self) -> Option<KeyId> {
        let record = KeyRecord::of(self.stored.as_ref()?.meta())?;
        Some(record.id)
    }

    /// The key that an earlier pass minted and could not store, if it still fits. If not, a sweep revokes it.
    fn reuse_pending_key(&self, pass: &Pass, access: &Access, description: &str) -> Option<MintedKey> {
        let stored_id = self.stored_key_id();
        let pending = pass.pending_keys.pending.lock();
        let earlier = pending.get(description)?;
        if let Some((id, key)) = &earlier.minted
            && earlier.tags == self.tags
            && earlier.tailnet == access.name
            && Some(id) != stored_id.as_ref()
        {
            return Some(MintedKey { id: id.clone(), key: key.clone() });
        }
        sweep_soon(pass, &earlier.tailnet);
        None
    }

    /// Mints a key. It is pending from before the call until it is stored, so that no sweep takes it for a stray one.
    async fn mint(&self, pass: &Pass, access: &Access, description: &str) -> Result<MintedKey, StepError> {
        if self.is_reissue {
            self.check_rate_limit(pass)?;
        }
        let client = pass.tailnet(access)?;

        self.set_pending(pass, access, description, None);
        let minted = match client.create_key(&self.tags, description).await {
            Ok(created) => MintedKey { id: created.id, key: created.key },
            Err(error) => {
                pass.pending_keys.pending.lock().remove(description);
                // The key may exist although the reply never came.
                if error.is_transient() {
                    sweep_soon(pass, &access.name);
                }
                return Err(error.into());
            }
        };
        tracing::info!(subject = %pass.subject, replica = self.replica, id = %minted.id, "minted an auth key");

        if self.is_reissue {
            pass.pending_keys.reissues.lock().spend(&pass.subject);
        }
        self.set_pending(pass, access, description, Some(&minted));
        Ok(minted)
    }

    fn check_rate_limit(&self, pass: &Pass) -> Result<(), StepError> {
        let wait = pass.pending_keys.reissues.lock().wait(&pass.subject, self.reissue_burst);
        if wait.is_zero() {
            return Ok(());
        }
        let problem = problem!(
            KeyRejected,
            "{} asks for new auth keys faster than the rate limit of one in {} s; see its log for why it cannot log in",
            self.replica,
            REISSUE_INTERVAL.as_secs()
        );
        Err(StepError::Failed { problem, is_transient: false, retry_after: Some(wait) })
    }

    /// `minted` is `None` while the call is under way.
    fn set_pending(&self, pass: &Pass, access: &Access, description: &str, minted: Option<&MintedKey>) {
        let pending = Pending {
            subject: pass.subject.clone(),
            tailnet: access.name.clone(),
            tags: self.tags.clone(),
            minted: minted.map(|minted| (minted.id.clone(), minted.key.clone())),
        };
        pass.pending_keys.pending.lock().insert(description.to_owned(), pending);
    }

    /// Writes the key and its record to the key's Secret.
    async fn store(&self, pass: &Pass, minted: MintedKey) -> Result<(), StepError> {
        let record = KeyRecord {
            id: minted.id,
            tags: self.tags.clone(),
            device: self.device.clone(),
            reissued: self.is_reissue || self.former.is_some(),
        };
        let stored = self.stored.as_ref();
        let files = self.config.files(Some(&minted.key), stored.map(|secret| &secret.data));
        let secret = with_record(self.secret.clone().files(files), Some(&record));
        if let Some(write) = secret.step(self.secret_name.clone(), stored.map(|secret| &secret.object), &FIELDS) {
            pass.take(write).await?;
        }
        Ok(())
    }
}

/// Has a sweep revoke the subject's pending keys. Call it after a pass that needed no further key.
pub fn revoke_unused_keys(pass: &Pass) {
    let mut pending = pass.pending_keys.pending.lock();
    for (_, unused) in pending.extract_if(|_, key| key.subject == pass.subject) {
        sweep_soon(pass, &unused.tailnet);
    }
}
