//! Gives a name back to its tailnet.

use std::time::Duration;

use super::claim::{ClaimResult, ClaimStage, Key};
use super::owners::Owners;
use crate::model::installation::owner_id;
use crate::model::*;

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

/// Takes this cluster off the name's owners, and deletes a Tailscale Service that is left with none.
pub fn step(view: &View, access: Access, name: &ServiceName) -> Step {
    let (key, owner, name) = ((access.name.clone(), name.clone()), owner_id(view), name.to_string());
    access.effect(Impact::Changes, format!("release Tailscale Service {name}"), async move |pass, access| {
        pass.unlearn::<ClaimResult>(&key);
        pass.unlearn::<ClaimStage>(&key);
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
        let Some((owners, mut service)) = ours().await? else { return Ok(()) };
        let (others, client) = (owners.without(&owner), pass.tailnet(&access)?);
        if others.is_empty() {
            client.delete_service(&name).await?;
        } else {
            others.store(&mut service);
            client.put_service(&service).await?;
            if ours().await?.is_some() {
                return Err(StepError::Stale);
            }
        }
        tracing::info!(tailnet = %access.name, "done: release Tailscale Service {name}");
        Ok(())
    })
}
