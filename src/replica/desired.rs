//! The replicas that a parent wants.

use serde_json::Value;
use tailkeeper_engine::{Child, Object};
use tailkeeper_rules::tenancy::Usage;
use tailkeeper_tailscale::proxy::Config;

use crate::cache::{Secret, View};
use crate::policy::{lifecycle, tenancy};
use crate::records::DeviceRecord;
use crate::records::parent::ParentRecord;
use crate::tailnet::{Access, tags};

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
    pub fn replace_owner_references_of_states(&mut self, view: &View, parent: &Object) {
        for replica in &mut self.replicas {
            let mut record = ParentRecord {
                tailnet: self.access.name.clone(),
                hostname: replica.hostname(),
                tags: self.tags.clone(),
                ..lifecycle::parent_record(view, parent)
            };
            // A TenantPolicy must go on judging the former tags for as long as the device may have them.
            if let Some(former) = usage_of_tagged_device(view, &replica.name)
                && !is_known_to_have_tags(view, parent, &replica.name, &self.tags)
            {
                tenancy::keep_tags(&mut record.usage, Some(&former));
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

/// The usage that the replica's state Secret records, if the replica has a device and that usage has tags.
fn usage_of_tagged_device(view: &View, replica: &str) -> Option<Usage> {
    let secret = view.local::<Secret>(replica).filter(|secret| secret.state().device().is_some())?;
    let usage = ParentRecord::of(secret.meta())?.usage?;
    if usage.tags.is_empty() { None } else { Some(usage) }
}

/// Whether the parent's device record shows that the replica's device has exactly these tags.
fn is_known_to_have_tags(view: &View, parent: &Object, replica: &str, wanted: &[String]) -> bool {
    let Some(record) = DeviceRecord::of(view, parent) else { return false };
    record.devices.get(replica).is_some_and(|entry| !entry.inherited && tags::same(&entry.tags, wanted))
}
