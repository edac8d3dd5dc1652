//! A proxy writes its own state, so it can name any device there. Only the private machine key shows that a device is
//! its own.

use tailkeeper_engine::{Fact, Object};
use tailkeeper_tailscale::api::{DeviceId, ListedDevice, MachineKey};
use tailkeeper_tailscale::proxy::machine_key;

use crate::apply::{Pass, Step, StepError};
use crate::base::{Subject, TailnetName, warning};
use crate::cache::{Secret, View};
use crate::tailnet::Access;

/// A device that a replica names as its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ClaimedDevice {
    pub id: DeviceId,
    /// The public halves of the private keys that the replica has been seen with.
    pub machine_keys: Vec<MachineKey>,
}

/// The tailnet's answer to whether a claimed device is the replica's own.
pub enum Proof {
    /// The device has one of the replica's machine keys.
    Proved(Box<ListedDevice>),
    /// The device has another machine key, and must be left alone.
    Disproved,
    /// The tailnet has no such device.
    Gone,
}

/// The tailnet has the device with another machine key.
#[derive(PartialEq)]
struct Disproved;

impl Fact for Disproved {
    type Key = (TailnetName, ClaimedDevice);
}

impl ClaimedDevice {
    /// The claim that a state Secret makes, if it names a device.
    pub fn in_state(state: &Secret) -> Option<Self> {
        let id = state.state().device()?.clone();
        let machine_keys = match machine_key(&state.data) {
            Some(key) => vec![key],
            None => Vec::new(),
        };
        Some(Self { id, machine_keys })
    }

    /// Whether another state is a copy of the one that this claim is from, and does not merely name the same device.
    pub fn shares_key_with(&self, state: &Object) -> bool {
        let key = state.body::<Secret>().and_then(|state| machine_key(&state.data));
        key.is_some_and(|key| self.machine_keys.contains(&key))
    }

    /// Whether an earlier [`prove`](Self::prove) found that the device is someone else's.
    pub fn is_disproved(&self, view: &View, tailnet: &TailnetName) -> bool {
        view.fact::<Disproved>(&(tailnet.clone(), self.clone())).is_some()
    }

    /// Asks the tailnet whether the device has one of these machine keys. Call it right before each change to a device.
    pub async fn prove(&self, pass: &Pass, access: &Access) -> Result<Proof, StepError> {
        let Some(found) = pass.tailnet(access)?.get_listed_device(&self.id).await? else { return Ok(Proof::Gone) };
        if self.machine_keys.iter().any(|key| key.as_str() == found.machine_key) {
            return Ok(Proof::Proved(found.into()));
        }
        self.warn_unproven(pass).await?;
        pass.set_fact(&(access.name.clone(), self.clone()), Disproved);
        Ok(Proof::Disproved)
    }

    async fn warn_unproven(&self, pass: &Pass) -> Result<(), StepError> {
        let message = format!(
            "device {} is left as it is, since no machine key proves that it belongs to this proxy; if it does, change \
             or delete it in the admin console",
            self.id
        );
        tracing::warn!(subject = %pass.subject, "{message}");
        if let Subject::Parent(kind, name) = &pass.subject
            && let Some(parent) = pass.cache.read(|view| view.object(*kind, name).cloned())
        {
            pass.take(Step::Warn(parent, warning("DeviceUnproven", message))).await?;
        }
        Ok(())
    }
}
