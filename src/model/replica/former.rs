//! The device that has to go before a replica gets a new key, or the new one would become `name-1`.

use tailkeeper_tailscale::api::DeviceId;

use super::{devices, second_try};
use crate::model::tailnet::tags;
use crate::model::*;

pub struct FormerDevice {
    pub id: DeviceId,
    pub evidence: Evidence,
}

/// Why the replica is thought to have no use for it.
pub enum Evidence {
    /// The replica has its login, and asks for a key. That counts only if the device is gone or has expired.
    Request,
    /// The replica has lost its login.
    NoLogin,
    /// The same, but the record that names it may be forged. It must be offline, and have this hostname and these tags.
    UnprovenRecord(String, Vec<String>),
}

impl FormerDevice {
    pub async fn delete(&self, pass: &Pass, access: &Access, confirmation: &Confirmation) -> Result<(), StepError> {
        match &self.evidence {
            Evidence::Request if second_try::look(pass, access, &self.id).await?.is_some() => {
                return Err(StepError::Stale);
            }
            Evidence::Request | Evidence::NoLogin => {}
            Evidence::UnprovenRecord(hostname, tags) => {
                let found = pass.tailnet(access)?.get_listed_device(&self.id).await?;
                if !found.is_some_and(|it| {
                    !it.is_online() && it.hostname.eq_ignore_ascii_case(hostname) && tags::same(&it.tags, tags)
                }) {
                    return confirmation.ask(pass).await;
                }
            }
        }
        pass.take(devices::delete(access, &self.id, confirmation.clone())).await
    }
}
