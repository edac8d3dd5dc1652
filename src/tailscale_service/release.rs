//! Gives a name back to its tailnet.

use std::sync::Arc;
use std::time::Duration;

use tailkeeper_engine::{Check, Object};
use tailkeeper_tailscale::api::{Error, ErrorKind, Service};

use super::claim::{ClaimResult, ClaimStage, Key};
use super::owners::{self, OwningClusters};
use super::released::Released;
pub use super::released::was_released;
use crate::apply::{Confirmation, Impact, Pass, Step, StepError, tailnet_effect};
use crate::base::{ServiceName, TailnetName, warning};
use crate::cache::{ObjectExt, View};
use crate::records::installation::{OwnerId, owner_of};
use crate::records::registration::Registration;
use crate::tailnet::Access;

/// Long enough for a group to drop a name from its config.
const REMEMBER_RELEASE_FOR: Duration = Duration::from_secs(600);

/// Whether the Tailscale Service lists this installation among its owners.
pub fn is_ours(view: &View, service: &Service, tailnet: &TailnetName) -> bool {
    let Some(name) = ServiceName::parse(&service.name) else { return false };
    owners::is_owned_by(service, &owner_of(view, &name, tailnet))
}

/// The step that takes this cluster off the name's owners, and deletes a Tailscale Service that is left with none.
///
/// The API server must first confirm `checks`, and that the name's registration and its holder are as we saw them.
pub fn step(view: &View, access: Access, name: &ServiceName, checks: Vec<Check>) -> Step {
    let tailnet = &access.name;
    let mut confirmation = Confirmation::of(Registration::unchanged(view, name, tailnet)).and(checks);
    if let Some(check) = holder_is_still_gone(view, name, tailnet) {
        confirmation = confirmation.and([check]);
    }

    let key = (tailnet.clone(), name.clone());
    let registration = Registration::of(view, name, tailnet);
    let release = Release {
        name: name.to_string(),
        owner: owner_of(view, name, tailnet),
        confirmation,
        was_never_seen: registration.as_ref().is_some_and(|registration| registration.observed.is_none()),
        holder: registration.and_then(|registration| registration.live_holder(view).cloned()),
    };
    tailnet_effect(&access, Impact::Write, format!("release Tailscale Service {name}"), async move |pass, access| {
        mark_released(&pass, key);
        release.run(&pass, &access).await
    })
}

/// For a registered holder that we take for gone: the check that it has not come back, as itself or as an object that
/// asks for the name.
fn holder_is_still_gone(view: &View, name: &ServiceName, tailnet: &TailnetName) -> Option<Check> {
    let registration = Registration::of(view, name, tailnet)?;
    if registration.live_holder(view).is_some() {
        return None;
    }
    let (kind, holder_name) = registration.holder_ref(view)?;
    let holder_uid = registration.holder.uid.clone();
    let name = name.clone();
    let seen_version = view.object(kind, &holder_name).map(|object| object.meta.resource_version.clone());

    Some(Check::new(kind, holder_name, move |found| {
        let Some(found) = found else { return true };
        let is_holder = holder_uid.as_ref() == Some(&found.meta.uid);
        let asks_for_name = found.claimed_name().as_ref() == Some(&name);
        // The plan has taken this very version into account.
        let is_as_seen = seen_version.as_ref() == Some(&found.meta.resource_version);
        is_as_seen || (!is_holder && !asks_for_name)
    }))
}

/// Forgets the name's claim, and remembers for a while that it was released.
fn mark_released(pass: &Pass, key: Key) {
    pass.remove_fact::<ClaimResult>(&key);
    pass.remove_fact::<ClaimStage>(&key);

    // The fact must outlive the name's subject, so a timer ends it.
    let cache = pass.cache.clone();
    cache.engine.set_fact(&key, &key, Some(Released));
    tokio::spawn(async move {
        tokio::time::sleep(REMEMBER_RELEASE_FOR).await;
        cache.engine.forget(&key);
    });
}

/// The calls that release one Tailscale Service.
struct Release {
    /// With `svc:`.
    name: String,
    owner: OwnerId,
    confirmation: Confirmation,
    /// Whether the name is registered, and has never been read back from the tailnet as ours.
    was_never_seen: bool,
    holder: Option<Arc<Object>>,
}

/// A Tailscale Service that lists this installation among its owners.
struct OwnedService {
    service: Service,
    owners: OwningClusters,
}

impl Release {
    async fn run(&self, pass: &Pass, access: &Access) -> Result<(), StepError> {
        let Some(OwnedService { mut service, owners }) = self.read_if_ours(pass, access).await? else {
            // There is nothing to release, but the steps that follow delete things too.
            return self.confirmation.verify(pass).await;
        };

        let other_owners = owners.without(&self.owner);
        if other_owners.is_empty() {
            pass.tailnet(access)?.check_may_write_services().await?;
            let permit = self.confirmation.permit(pass, access).await?;
            permit.delete_service(&self.name).await?;
        } else {
            other_owners.store(&mut service);
            self.confirmation.verify(pass).await?;
            pass.tailnet(access)?.put_service(&service).await?;
            // Another cluster's write may have put us back.
            if self.read_if_ours(pass, access).await?.is_some() {
                return Err(StepError::Stale);
            }
        }
        tracing::info!(tailnet = %access.name, "done: release Tailscale Service {}", self.name);
        Ok(())
    }

    async fn read_if_ours(&self, pass: &Pass, access: &Access) -> Result<Option<OwnedService>, StepError> {
        let service = match pass.tailnet(access)?.get_service(&self.name).await {
            Ok(Some(service)) => service,
            Ok(None) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::NameOfDevice => return Ok(None),
            // The claim has failed in the same way, as a rule, and the deletion must not wait for a scope that nobody wants.
            Err(error) if self.was_never_seen && is_for_want_of_scope(&error) => {
                self.warn_of_doubt(pass, &error).await?;
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        };
        match OwningClusters::of(&service) {
            Ok(owners) if owners.position(&self.owner).is_some() => Ok(Some(OwnedService { service, owners })),
            _ => Ok(None),
        }
    }

    async fn warn_of_doubt(&self, pass: &Pass, why: &Error) -> Result<(), StepError> {
        let name = &self.name;
        let message = format!("if Tailscale Service {name} exists, delete it in the admin console; {why}");
        tracing::warn!("{message}");
        let Some(holder) = &self.holder else { return Ok(()) };
        pass.take(Step::Warn(holder.clone(), warning("TailscaleServiceLeftBehind", message))).await
    }
}

fn is_for_want_of_scope(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::ScopeMissing | ErrorKind::ScopeInDoubt)
}
