//! The replicas that a parent wants.

use serde_json::Value;
use tailkeeper_engine::{Cached, Child, Object};
use tailkeeper_tailscale::proxy::Config;

use super::devices::DeviceChange;
use super::key::KeyRecord;
use crate::cache::{Secret, View};
use crate::policy::{lifecycle, served};
use crate::records::parent::ParentRecord;
use crate::tailnet::Access;

/// The replicas that a parent wants, with the tailnet that they join and the tags of their devices.
pub struct DesiredReplicas {
    pub access: Access,
    pub tags: Vec<String>,
    pub replicas: Vec<DesiredReplica>,
}

/// The Secrets and the config of one proxy.
pub struct DesiredReplica {
    /// The name of the Pod, and of the Secret that it keeps its state in.
    pub name: String,
    /// `None` where the key's Secret holds the state too. Give it metadata only: the data is the proxy's.
    pub state_secret: Option<Child>,
    /// The Secret that `config` and the auth key are added to.
    pub key_secret: Child,
    pub config: Config,
}

impl DesiredReplica {
    /// The name that the device asks for. Where the config has none, as for a recorder, that is the name of the Pod.
    pub(super) fn hostname(&self) -> String {
        self.config.hostname().unwrap_or(&self.name).to_ascii_lowercase()
    }
}

impl DesiredReplicas {
    /// Ties each state Secret to the parent by a [`ParentRecord`], in place of an owner reference.
    ///
    /// The garbage collector would delete an identity along with an owner that lost its finalizer, or that came back
    /// from a backup with another UID.
    pub fn tie_states_to_parent_by_record(&mut self, view: &View, parent: &Object) {
        for replica in &mut self.replicas {
            let mut record = ParentRecord {
                tailnet: self.access.name.clone(),
                hostname: replica.hostname(),
                tags: self.tags.clone(),
                ..lifecycle::parent_record(view, parent)
            };
            if record.usage.is_some()
                && let Some(secret) = view.local::<Secret>(&replica.name)
            {
                add_tags_in_use(view, &secret, &mut record);
            }

            let state_secret = replica.state_secret.as_mut().unwrap_or(&mut replica.key_secret);
            record.put_on(state_secret);
            if let Some(owners) = state_secret.body["metadata"].get_mut("ownerReferences") {
                *owners = Value::Null;
            }
        }
    }

    /// The state Secret and the key's Secret of every replica.
    pub fn secrets(&self) -> Vec<&Child> {
        let mut secrets = Vec::new();
        for replica in &self.replicas {
            if let Some(state_secret) = &replica.state_secret {
                secrets.push(state_secret);
            }
            secrets.push(&replica.key_secret);
        }
        secrets
    }
}

/// Adds the tags that the device in this Secret may have or get, for TenantPolicies to judge.
///
/// Only the tailnet can tell that a tag is off. The parent's device record cannot, as its owner can put an old one back.
fn add_tags_in_use(view: &View, secret: &Cached<Secret>, record: &mut ParentRecord) {
    let device = secret.state().device();
    if let Some(key) = KeyRecord::of(secret.meta())
        && (key.device.is_none() || key.device.as_ref() != device)
    {
        let is_other = |tag: &String| !record.tags.contains(tag) && !view.settings.default_tags.contains(tag);
        record.key_tags = key.tags.into_iter().filter(is_other).collect();
    }

    let Some(device) = device else { return };
    let tags = match DeviceChange::of(view, &record.tailnet, device).as_deref() {
        Some(DeviceChange::Tagged(tags) | DeviceChange::SeenWithTags(tags)) => tags.clone(),
        Some(DeviceChange::Deleted | DeviceChange::NotFound) => Vec::new(),
        None => {
            let stored = ParentRecord::of(secret.meta()).unwrap_or_default();
            [stored.usage.unwrap_or_default().tags, stored.key_tags].concat()
        }
    };
    served::add_tags(&mut record.usage, &tags, view.settings);
}
