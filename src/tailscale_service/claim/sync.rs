//! The calls to the Tailscale API that bring a Tailscale Service in line with a claim.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tailkeeper_engine::Object;
use tailkeeper_tailscale::api::Service;

use super::facts::{ClaimResult, ClaimStage, DesiredService, Key, fingerprint};
use crate::apply::{Pass, Step, StepError};
use crate::base::{Problem, problem, warning};
use crate::tailnet::{Access, tags};
use crate::tailscale_service::owners::{self, OwningClusters, Refusal};

const COMMENT: &str = "This Tailscale Service is managed by the Tailscale Kubernetes Operator, do not modify";
const RESYNC_AFTER_WRITE_SECONDS: Range<u64> = 10..20;
const PERIODIC_RESYNC_SECONDS: Range<u64> = 300..540;
/// A write that rests on an older read would likely undo another cluster's.
const MAX_READ_AGE: Duration = Duration::from_millis(500);

/// When a settled Tailscale Service is read again.
#[derive(Clone, Copy, PartialEq)]
enum Resync {
    /// Soon, since another cluster may have written at the same moment.
    AfterWrite,
    Periodic,
}

/// One attempt to claim a name.
pub struct Claim {
    pub key: Key,
    pub desired: DesiredService,
    pub holder: Arc<Object>,
    /// Whether what is desired has changed since the last claim.
    pub is_edited: bool,
    /// Whether an existing Tailscale Service keeps its tags, whatever is desired.
    pub keeps_tags: bool,
    /// Whether the Tailscale Service has been ours, so that its absence means that someone deleted it.
    pub existed_before: bool,
}

impl Claim {
    /// Records whether the name could be claimed. It writes nothing to the tailnet.
    pub async fn precheck(&self, pass: &Pass, access: &Access) -> Result<(), StepError> {
        let found = pass.tailnet(access)?.get_service(&self.name()).await?;
        if found.is_none() {
            pass.tailnet(access)?.probe_services().await?;
        }
        self.needed_write(found.as_ref()).inspect_err(|refusal| self.record_result(pass, Err(refusal.clone())))?;

        pass.set_fact(&self.key, ClaimStage::Prechecked(Instant::now()));
        pass.remove_fact::<ClaimResult>(&self.key);
        Ok(())
    }

    /// Takes the claim one stage further. It writes to the tailnet only if `stage` is a pending write.
    pub async fn settle(&self, pass: &Pass, access: &Access, stage: Option<&ClaimStage>) -> Result<(), StepError> {
        let found = self.read(pass, access, stage).await?;
        let needed_write =
            self.needed_write(found.as_ref()).inspect_err(|refusal| self.record_result(pass, Err(refusal.clone())))?;
        let Some(service) = needed_write else {
            self.record_settled(pass, found, Resync::Periodic);
            return Ok(());
        };

        // This step was planned as a read, which `tailkeeper plan` runs too, so it must not write.
        // The new stage wakes the pass, which then plans the write.
        if !matches!(stage, Some(ClaimStage::PendingWrite { .. })) {
            self.record_pending_write(pass, found);
            return Ok(());
        }

        let written = self.write(pass, access, &service, found.as_ref()).await?;
        self.record_settled(pass, Some(written), Resync::AfterWrite);
        Ok(())
    }

    /// The Tailscale Service as it is now. What a pending write has just read is used once, in place of a call.
    async fn read(
        &self,
        pass: &Pass,
        access: &Access,
        stage: Option<&ClaimStage>,
    ) -> Result<Option<Service>, StepError> {
        if let Some(ClaimStage::PendingWrite { found, read_at, was_tried }) = stage {
            // A write that was tried may have taken effect, even though it failed.
            let is_retry = was_tried.swap(true, Ordering::Relaxed);
            if !is_retry && read_at.elapsed() < MAX_READ_AGE {
                return Ok(found.as_deref().cloned());
            }
        }
        Ok(pass.tailnet(access)?.get_service(&self.name()).await?)
    }

    /// What to write in place of `found`, if anything. Fails if the Tailscale Service cannot be ours.
    fn needed_write(&self, found: Option<&Service>) -> Result<Option<Service>, Problem> {
        let DesiredService { owner, exclusive, ports, .. } = &self.desired;
        let owners_before = match found {
            Some(found) => OwningClusters::of(found).map_err(|refusal| self.taken(&refusal))?,
            None => OwningClusters::default(),
        };
        let owners = owners_before.clone().with(owner, exclusive.clone()).map_err(|refusal| self.taken(&refusal))?;
        let tags = match found {
            Some(found) if self.keeps_tags => &found.tags,
            _ => &self.desired.tags,
        };

        if let Some(found) = found
            && owners == owners_before
        {
            // Only the first owner, or one whose object was just edited, corrects tags and ports. Clusters that
            // disagree would otherwise overwrite each other at every resync.
            let is_primary_owner = owners_before.position(owner) == Some(0);
            let may_correct = is_primary_owner || self.is_edited;
            let is_as_desired = tags::same(tags, &found.tags) && tags::same(ports, &found.ports);
            if is_as_desired || !may_correct {
                return Ok(None);
            }
        }

        let mut service = Service {
            name: self.name(),
            tags: tags.clone(),
            ports: ports.clone(),
            comment: COMMENT.into(),
            ..found.cloned().unwrap_or_default()
        };
        owners.store(&mut service);
        Ok(Some(service))
    }

    /// Writes `service` in place of `found`, and returns what is read back. Fails if that does not list us as an owner.
    async fn write(
        &self,
        pass: &Pass,
        access: &Access,
        service: &Service,
        found: Option<&Service>,
    ) -> Result<Service, StepError> {
        let name = self.name();
        let client = pass.tailnet(access)?;
        let was_deleted = self.existed_before && found.is_none();

        if let Err(error) = client.put_service(service).await {
            if was_deleted && !error.is_transient() {
                let gone = problem!(
                    TailscaleServiceGone,
                    "{name} was deleted on the tailnet, and cannot be made again: {error}"
                );
                return Err(gone.into());
            }
            return Err(error.into());
        }
        if was_deleted {
            let message = format!("{name} was deleted on the tailnet, and has been made again with new addresses");
            pass.take(Step::Warn(self.holder.clone(), warning("TailscaleServiceRecreated", message))).await?;
        }
        tracing::info!(tailnet = %access.name, "wrote Tailscale Service {name}");

        match client.get_service(&name).await? {
            Some(written) if owners::is_owned_by(&written, &self.desired.owner) => Ok(written),
            _ => Err(StepError::Stale),
        }
    }

    fn record_pending_write(&self, pass: &Pass, found: Option<Service>) {
        let stage = ClaimStage::PendingWrite {
            found: found.map(Box::new),
            read_at: Instant::now(),
            was_tried: AtomicBool::new(false),
        };
        pass.set_fact(&self.key, stage);
    }

    /// Records that the Tailscale Service is ours, its addresses, and when to read it again.
    fn record_settled(&self, pass: &Pass, service: Option<Service>, resync: Resync) {
        let fingerprint = service.as_ref().map_or(0, fingerprint);
        let Service { tags, addrs, .. } = service.unwrap_or_default();
        let keeps_other_tags = self.keeps_tags && !tags::same(&tags, &self.desired.tags);
        let seconds = match resync {
            Resync::AfterWrite => RESYNC_AFTER_WRITE_SECONDS,
            Resync::Periodic => PERIODIC_RESYNC_SECONDS,
        };
        let stage = ClaimStage::Settled {
            resync_at: Instant::now() + Duration::from_secs(fastrand::u64(seconds)),
            has_timer: resync == Resync::AfterWrite || pass.cache.settings.tailnet_poll.is_none(),
            tags,
            keeps_other_tags,
            fingerprint,
        };
        pass.set_fact(&self.key, stage);

        let addresses = addrs.iter().filter_map(|address| address.parse().ok()).collect();
        self.record_result(pass, Ok(addresses));
    }

    fn record_result(&self, pass: &Pass, verdict: Result<Vec<IpAddr>, Problem>) {
        pass.set_fact(&self.key, ClaimResult { desired: self.desired.clone(), verdict });
    }

    /// The Tailscale Service's name, with `svc:`.
    fn name(&self) -> String {
        let (_tailnet, name) = &self.key;
        name.to_string()
    }

    fn taken(&self, refusal: &Refusal) -> Problem {
        let name = self.name();
        let fix = "delete it in the admin console, or choose another hostname";
        problem!(TailscaleServiceTaken, "cannot own Tailscale Service {name}: it {refusal}; {fix}")
    }
}
