//! Logging in, the stored profile, and the handshake that replaces a dead auth key.

use anyhow::{Context, Result};
use serde_json::json;

use super::{DEVICE_KEYS, Program, Proxy, REISSUE_KEY};
use crate::{Device, Hold, ObjectExt};

impl Proxy<'_> {
    pub(super) async fn start_daemon(&mut self) -> Result<()> {
        if self.state.get("_machinekey").is_none() {
            self.state.set("_machinekey", &private_key()).await?;
        }
        // tailscaled records its config before it connects. k8s-proxy advertises only once it has.
        if self.program == Program::K8sProxy { Ok(()) } else { self.update_profile(None).await }
    }

    /// Reuses the stored login, or else spends the auth key. Gives the node ID, or `None` if neither works.
    pub(super) async fn log_in(&mut self) -> Result<Option<String>> {
        let stored = self.profile();
        let stored_id = stored.as_ref().map_or("", |(_, profile)| profile["Config"]["NodeID"].text());
        self.device_id = self.tailnet.read(|tailnet| tailnet.live_device(stored_id).map(|device| device.id.clone()));
        if self.device_id.is_some() {
            return Ok(self.device_id.clone());
        }
        let machine_key = public_key(self.state.get("_machinekey").unwrap_or_default())?;
        let login = self.tailnet.edit(|tailnet| {
            let device = tailnet.log_in(&self.config.auth_key, &self.config.hostname)?;
            tailnet.devices.get_mut(&device.id)?.machine_key = machine_key;
            Some(device)
        });
        let Some(device) = login else { return Ok(None) };
        self.device_id = Some(device.id.clone());
        let (controls, sigterm) = (&self.container.controls, &self.container.sigterm);
        sigterm
            .run_until_cancelled(controls.released(Hold::StoringLogin))
            .await
            .context("stopped before storing the login")?;

        let key = stored.map_or_else(|| format!("profile-{:04x}", fastrand::u16(..)), |(key, _)| key);
        let (id, user) = (key.trim_start_matches("profile-"), json!({"LoginName": device.name}));
        let record = json!({id: {"ID": id, "Key": key, "NodeID": device.id, "UserProfile": user}});
        let profile = json!({
            "AdvertiseServices": self.advertised(),
            "Config": {"NodeID": device.id, "PrivateNodeKey": private_key(), "UserProfile": user},
        });
        // Three patches, so that readers meet the states in between.
        self.state.set("_profiles", &record.to_string()).await?;
        self.state.set(&key, &format!("{profile:#}")).await?;
        self.state.set("_current-profile", &key).await?;
        Ok(Some(device.id))
    }

    pub(super) async fn update_profile(&mut self, device: Option<&Device>) -> Result<()> {
        let Some((key, mut profile)) = self.profile() else { return Ok(()) };
        profile["AdvertiseServices"] = json!(self.advertised());
        if let Some(device) = device {
            profile["AdvertiseRoutes"] = json!(device.advertised_routes);
            profile["Config"]["UserProfile"] = json!({"LoginName": device.name});
        }
        self.state.set(&key, &format!("{profile:#}")).await
    }

    /// Asks the operator for a new key. Once it comes, forgets the old identity and exits, to log in on restart.
    pub(super) async fn await_new_key(&mut self) -> Result<()> {
        let dead_key = self.config.auth_key.clone();
        self.state.set(REISSUE_KEY, &dead_key).await?;
        while self.config.auth_key.is_empty() || self.config.auth_key == dead_key {
            if self.container.sigterm.run_until_cancelled(self.file.changed()).await.is_none() {
                return Ok(());
            }
            self.config = self.program.parse(self.container, &self.file.content)?;
        }
        let profile = self.state.get("_current-profile").unwrap_or_default().to_owned();
        let identity = [REISSUE_KEY, "_machinekey", "_current-profile", "_profiles", &profile];
        self.state.write(&[], &[&identity[..], &DEVICE_KEYS].concat()).await
    }

    fn advertised(&self) -> Option<&[String]> {
        Some(self.config.services.as_slice()).filter(|services| !services.is_empty())
    }
}

fn private_key() -> String {
    format!("privkey:{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..))
}

fn public_key(private: &str) -> Result<String> {
    let mut scalar = [0; 32];
    hex::decode_to_slice(private.trim_start_matches("privkey:"), &mut scalar)?;
    Ok(format!("mkey:{}", hex::encode(x25519_dalek::x25519(scalar, x25519_dalek::X25519_BASEPOINT_BYTES))))
}
