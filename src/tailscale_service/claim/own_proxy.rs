//! Tells a holder's standalone proxy, which will give its name up, from any other machine that has the name.

use std::collections::BTreeSet;

use tailkeeper_tailscale::api::{DeviceId, ListedDevice};

use crate::base::TailnetName;
use crate::cache::{Index, ObjectExt, Secret, View};
use crate::records::devices::DeviceRecord;
use crate::tailscale_service::Exposure;

/// The standalone proxy of an object that is moving to a group.
#[derive(Default)]
pub struct OwnProxy {
    devices: BTreeSet<DeviceId>,
    /// Whether its state says that it has the very name that the object asks for.
    pub has_name: bool,
}

impl OwnProxy {
    pub fn of(view: &View, exposure: &Exposure) -> Self {
        let Exposure { holder, entry, .. } = exposure;
        let mut proxy = Self::default();
        // A standalone proxy is always on the operator's tailnet.
        if entry.tailnet != TailnetName::OWN {
            return proxy;
        }

        if let Some(record) = DeviceRecord::of(view, holder) {
            proxy.devices.extend(record.devices.into_values().map(|device| device.id));
        }
        for secret in view.members_of_kind::<Secret>(&Index::Children(holder.subject())) {
            let state = secret.state();
            if let Some(id) = state.device() {
                proxy.devices.insert(id.clone());
            }
            if let Some(endpoints) = &state.endpoints
                && endpoints.fqdn.split('.').next() == Some(entry.name.as_str())
            {
                proxy.has_name = true;
            }
        }
        proxy
    }

    pub fn is(&self, device: &ListedDevice) -> bool {
        device.id().is_some_and(|id| self.devices.contains(&id))
    }
}
