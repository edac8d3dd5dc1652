//! The device that has to go before a replica gets a new key, or the new one would become `name-1`.

use super::devices;
use super::login_retry::{self, DeviceStatus};
use super::proof::ClaimedDevice;
use crate::apply::{Confirmation, Pass, StepError};
use crate::tailnet::Access;

/// The device that a new auth key replaces.
pub struct FormerDevice {
    pub device: ClaimedDevice,
    /// Whether the replica's state still has the device's login.
    pub has_login: bool,
}

impl FormerDevice {
    /// Deletes the device. If the replica still has its login, it does so only if the device is gone or has expired.
    pub async fn delete(&self, pass: &Pass, access: &Access, confirmation: &Confirmation) -> Result<(), StepError> {
        if self.has_login {
            let status = login_retry::check_device(pass, access, &self.device.id).await?;
            if status != DeviceStatus::GoneOrExpired {
                return Err(StepError::Stale);
            }
        }
        pass.take(devices::delete(access, self.device.clone(), confirmation.clone())).await
    }
}
