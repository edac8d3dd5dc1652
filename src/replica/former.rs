//! The device that has to go before a replica gets a new key, or the new one would become `name-1`.

use super::proof::ClaimedDevice;
use super::{devices, login_retry};
use crate::apply::{Confirmation, Pass, StepError};
use crate::tailnet::Access;

pub struct FormerDevice {
    pub device: ClaimedDevice,
    /// A replica that still has its login only asks for a key. That counts if the device is gone or has expired.
    pub has_login: bool,
}

impl FormerDevice {
    pub async fn delete(&self, pass: &Pass, access: &Access, confirmation: &Confirmation) -> Result<(), StepError> {
        if self.has_login && login_retry::look(pass, access, &self.device.id).await?.is_some() {
            return Err(StepError::Stale);
        }
        pass.take(devices::delete(access, self.device.clone(), confirmation.clone())).await
    }
}
