//! Gives a name back to its tailnet.

use std::time::Duration;

use tailkeeper_engine::{Check, Fact};
use tailkeeper_tailscale::api::Service;

use super::claim::{ClaimResult, ClaimStage, Key};
use super::owners::Owners;
use crate::apply::{Confirmation, Impact, Step, StepError, tailnet_effect};
use crate::base::{ServiceName, TailnetName};
use crate::cache::{ObjectExt, View};
use crate::records::installation::owner_of;
use crate::records::registration::Registration;
use crate::tailnet::Access;

/// Long enough for a group to drop a name from its config.
const MEMORY: Duration = Duration::from_secs(600);

/// A group drops a name some time after its record has gone. This tells that from a name that had no record.
#[derive(PartialEq)]
struct Released;

impl Fact for Released {
    type Key = Key;
}

pub fn was_released(view: &View, name: &ServiceName, tailnet: &TailnetName) -> bool {
    view.fact::<Released>(&(tailnet.clone(), name.clone())).is_some()
}

/// Whether the Tailscale Service lists this installation among its owners.
pub fn is_ours(view: &View, service: &Service, tailnet: &TailnetName) -> bool {
    let owner = ServiceName::parse(&service.name).map(|name| owner_of(view, &name, tailnet));
    owner.zip(Owners::of(service).ok()).is_some_and(|(owner, owners)| owners.position(&owner).is_some())
}

/// A registered holder that we take for gone has not come back, as itself or as an object that asks for the name.
fn still_gone(view: &View, name: &ServiceName, tailnet: &TailnetName) -> Option<Check> {
    let registration = Registration::of(view, name, tailnet).filter(|it| it.live_holder(view).is_none())?;
    let ((kind, place), uid, name) = (registration.place(view)?, registration.holder.uid.clone(), name.clone());
    let seen = view.object(kind, &place).map(|it| it.meta.resource_version.clone());
    Some(Check::new(kind, place, move |found| {
        found.is_none_or(|it| {
            let is_another = uid.as_ref() != Some(&it.meta.uid) && it.claimed_name().as_ref() != Some(&name);
            is_another || seen.as_ref() == Some(&it.meta.resource_version)
        })
    }))
}

/// Takes this cluster off the name's owners, and deletes a Tailscale Service that is left with none.
pub fn step(view: &View, access: Access, name: &ServiceName, checks: Vec<Check>) -> Step {
    let confirmation = Confirmation::of(Registration::unchanged(view, name, &access.name));
    let confirmation = confirmation.and(checks).and(still_gone(view, name, &access.name));
    let (key, owner, name) =
        ((access.name.clone(), name.clone()), owner_of(view, name, &access.name), name.to_string());
    tailnet_effect(&access, Impact::Write, format!("release Tailscale Service {name}"), async move |pass, access| {
        pass.remove_fact::<ClaimResult>(&key);
        pass.remove_fact::<ClaimStage>(&key);
        // It must outlive the name's subject, so a timer ends it.
        let cache = pass.cache.clone();
        cache.engine.set_fact(&key, &key, Some(Released));
        tokio::spawn(async move {
            tokio::time::sleep(MEMORY).await;
            cache.engine.forget(&key);
        });

        let ours = async || {
            let found = pass.tailnet(&access)?.get_service(&name).await?;
            let owned = found.and_then(|found| Some((Owners::of(&found).ok()?, found)));
            Ok::<_, StepError>(owned.filter(|(owners, _)| owners.position(&owner).is_some()))
        };
        let Some((owners, mut service)) = ours().await? else { return confirmation.ask(&pass).await };
        let others = owners.without(&owner);
        if others.is_empty() {
            confirmation.permit(&pass, &access).await?.delete_service(&name).await?;
        } else {
            others.store(&mut service);
            confirmation.ask(&pass).await?;
            pass.tailnet(&access)?.put_service(&service).await?;
            if ours().await?.is_some() {
                return Err(StepError::Stale);
            }
        }
        tracing::info!(tailnet = %access.name, "done: release Tailscale Service {name}");
        Ok(())
    })
}
