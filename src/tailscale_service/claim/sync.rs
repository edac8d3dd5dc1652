//! The calls to the Tailscale API that bring a Tailscale Service in line with a claim.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tailkeeper_engine::Object;
use tailkeeper_tailscale::api::{Client, Error, ErrorKind, Service};

use super::facts::{ClaimResult, ClaimStage, DesiredService, Key, fingerprint};
use super::own_proxy::OwnProxy;
use crate::apply::{Pass, Step, StepError};
use crate::base::{Problem, problem, warning};
use crate::cache::ObjectExt;
use crate::records::registration::Observed;
use crate::tailnet::{Access, tags};
use crate::tailscale_service::owners::{self, OwningClusters, Refusal};
use crate::tailscale_service::ports;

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

/// Which machine has a name.
#[derive(PartialEq)]
enum Bearer {
    OwnProxy,
    OtherMachine,
    NotListed,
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
    pub async fn precheck(&self, pass: &Pass, access: &Access, own_proxy: &OwnProxy) -> Result<(), StepError> {
        let client = pass.tailnet(access)?;
        let is_name_of_other_machine = match client.get_service(&self.name()).await {
            Ok(Some(found)) => {
                self.needed_write(Some(&found)).map_err(|refusal| self.refuse(pass, refusal))?;
                false
            }
            // A server may say only on a write that a machine has the name, and by then the proxy would be gone.
            Ok(None) => {
                client.probe_services().await?;
                self.name_bearer(&client, own_proxy).await? == Bearer::OtherMachine
            }
            Err(error) if error.kind() == ErrorKind::NameOfDevice => {
                self.name_bearer(&client, own_proxy).await? != Bearer::OwnProxy
            }
            Err(error) => return Err(error.into()),
        };
        if is_name_of_other_machine {
            return Err(self.refuse(pass, self.taken_by_machine()));
        }
        client.check_may_write_services().await?;

        pass.set_fact(&self.key, ClaimStage::Prechecked(Instant::now()));
        pass.remove_fact::<ClaimResult>(&self.key);
        Ok(())
    }

    async fn name_bearer(&self, client: &Client, own_proxy: &OwnProxy) -> Result<Bearer, Error> {
        // The usual case needs no list, which is large on a large tailnet.
        if own_proxy.has_name {
            return Ok(Bearer::OwnProxy);
        }
        let (_tailnet, name) = &self.key;
        let devices = client.list_devices().await?;
        let bearer =
            devices.iter().find(|device| !device.is_external && device.label().eq_ignore_ascii_case(name.as_str()));
        Ok(match bearer {
            Some(device) if own_proxy.is(device) => Bearer::OwnProxy,
            Some(_) => Bearer::OtherMachine,
            None => Bearer::NotListed,
        })
    }

    /// Takes the claim one stage further. It writes to the tailnet only if `stage` is a pending write.
    pub async fn settle(&self, pass: &Pass, access: &Access, stage: Option<&ClaimStage>) -> Result<(), StepError> {
        let found = self.read(pass, access, stage).await?;
        let needed_write = self.needed_write(found.as_ref()).map_err(|refusal| self.refuse(pass, refusal))?;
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
        match pass.tailnet(access)?.get_service(&self.name()).await {
            Ok(found) => Ok(found),
            Err(error) if error.kind() == ErrorKind::NameOfDevice => {
                // No write is pending any more.
                pass.remove_fact::<ClaimStage>(&self.key);
                Err(self.refuse(pass, self.taken_by_machine()))
            }
            // The write will tell: it makes the tailnet's first Tailscale Service, or fails for want of the scope.
            Err(error) if error.kind() == ErrorKind::ScopeInDoubt => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// What to write in place of `found`, if anything. Fails if the Tailscale Service cannot be ours.
    fn needed_write(&self, found: Option<&Service>) -> Result<Option<Service>, Problem> {
        let DesiredService { owner, exclusive, .. } = &self.desired;
        let owners_before = match found {
            Some(found) => OwningClusters::of(found).map_err(|refusal| self.taken(&refusal))?,
            None => OwningClusters::default(),
        };
        let owners = owners_before.clone().with(owner, exclusive.clone()).map_err(|refusal| self.taken(&refusal))?;
        let tags = match found {
            Some(found) if self.keeps_tags => &found.tags,
            _ => &self.desired.tags,
        };

        let ports = self.ports_to_declare(found);

        if let Some(found) = found
            && owners == owners_before
        {
            // Clusters that disagree must not overwrite each other at every resync. So unless our object was just
            // edited, only the first owner corrects tags, and only a sole one ports: the official operator puts its
            // own back.
            let may_correct_tags = self.is_edited || owners.position(owner) == Some(0);
            // A Gateway asks for the same declaration whatever its listeners, so no edit of it ever shows here.
            let is_gateway = self.holder.exposer().is_some_and(|exposer| exposer.has_routes);
            let may_correct_ports = self.is_edited || is_gateway || !owners.has_other_than(owner);
            let corrects_tags = may_correct_tags && !tags::same(tags, &found.tags);
            let corrects_ports = may_correct_ports && ports != found.ports;
            if !corrects_tags && !corrects_ports {
                return Ok(None);
            }
        }

        let mut service = Service {
            name: self.name(),
            tags: tags.clone(),
            ports,
            comment: COMMENT.into(),
            ..found.cloned().unwrap_or_default()
        };
        owners.store(&mut service);
        Ok(Some(service))
    }

    fn ports_to_declare(&self, found: Option<&Service>) -> Vec<String> {
        match found {
            Some(found) if ports::fit(&found.ports, &self.desired.ports) => found.ports.clone(),
            None if !self.existed_before => self.desired.ports.clone(),
            // The name is being served, perhaps with other ports than are asked for now.
            _ => ports::not_validated(),
        }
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
            return Err(match error.kind() {
                ErrorKind::NameOfDevice => self.refuse(pass, self.taken_by_machine()),
                // Without the scope, a Tailscale Service that exists may look deleted.
                ErrorKind::ScopeMissing => error.into(),
                _ if was_deleted && !error.is_transient() => problem!(
                    TailscaleServiceGone,
                    "{name} was deleted on the tailnet, and cannot be made again: {error}"
                )
                .into(),
                _ => error.into(),
            });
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
        let service = service.unwrap_or_default();
        let is_shared = OwningClusters::of(&service).is_ok_and(|owners| owners.has_other_than(&self.desired.owner));
        let Service { tags, addrs, mut ports, .. } = service;
        let addresses: Vec<IpAddr> = addrs.iter().filter_map(|address| address.parse().ok()).collect();

        // These are stored, so the order in which the server lists them must not count as a change.
        let mut sorted_addresses = addresses.clone();
        sorted_addresses.sort();
        ports.sort();
        let observed = Observed { addresses: sorted_addresses, ports, is_shared };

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
            observed,
            fingerprint,
        };
        pass.set_fact(&self.key, stage);
        self.record_result(pass, Ok(addresses));
    }

    /// Records that the name cannot be ours, and returns that as the step's error.
    fn refuse(&self, pass: &Pass, refusal: Problem) -> StepError {
        self.record_result(pass, Err(refusal.clone()));
        refusal.into()
    }

    fn record_result(&self, pass: &Pass, verdict: Result<Vec<IpAddr>, Problem>) {
        pass.set_fact(&self.key, ClaimResult { desired: self.desired.clone(), verdict });
    }

    /// The Tailscale Service's name, with `svc:`.
    fn name(&self) -> String {
        let (_tailnet, name) = &self.key;
        name.to_string()
    }

    fn taken_by_machine(&self) -> Problem {
        let name = self.name();
        let fix = "rename or delete that on the admin console's Machines page, or choose another hostname";
        problem!(TailscaleServiceTaken, "cannot own Tailscale Service {name}: a machine has its name; {fix}")
    }

    fn taken(&self, refusal: &Refusal) -> Problem {
        let name = self.name();
        let fix = "delete it in the admin console, or choose another hostname";
        problem!(TailscaleServiceTaken, "cannot own Tailscale Service {name}: it {refusal}; {fix}")
    }
}
