//! Keeps a parent's ledger true, and its devices in line with it.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::key::Situation;
use super::{Fleet, stray};
use crate::cache::{Fact, Object, Secret, View};
use crate::cluster::Kind;
use crate::ledger::{self, Entry, Ledger};
use crate::problem::Problem;
use crate::proxy::machine_key;
use crate::reconciler::plan::Expected;
use crate::reconciler::{Effect, Executor, Step, tags};
use crate::seal;
use crate::tailnet::{DeviceId, KeyId, MachineKey};
use crate::tailnets::{Access, TailnetName};
use crate::writer::{Notice, Setback};

/// What we last did to a device, or saw of it. The next pass carries it into the ledger.
#[derive(PartialEq)]
enum Done {
    Deleted,
    Tagged(Vec<String>),
    /// Its tags, or `None` if the tailnet has no such device.
    Seen(Option<Vec<String>>),
}

impl Fact for Done {
    type Key = DeviceId;
}

/// A parent's ledger during one pass.
pub struct Books<'a> {
    view: &'a View<'a>,
    parent: &'a Arc<Object>,
    pub ledger: Ledger,
}

impl<'a> Books<'a> {
    pub fn open(view: &'a View<'a>, parent: &'a Arc<Object>) -> Self {
        let mut ledger =
            Ledger::of(view, parent).unwrap_or_else(|| Ledger::new(parent, TailnetName::declared_by(parent)));
        ledger.devices.retain(|_, entry| match view.fact::<Done>(&entry.id).as_deref() {
            Some(Done::Deleted) => false,
            Some(Done::Tagged(tags)) => {
                (entry.tags, entry.inherited) = (tags.clone(), false);
                true
            }
            Some(Done::Seen(_)) | None => true,
        });
        Self { view, parent, ledger }
    }

    pub fn device(&self, replica: &str) -> Option<&DeviceId> {
        self.ledger.devices.get(replica).map(|entry| &entry.id)
    }

    pub fn is_deleted(&self, device: &DeviceId) -> bool {
        self.view.fact::<Done>(device).as_deref() == Some(&Done::Deleted)
    }

    /// Notes a wanted replica's device, and returns what the tailnet must be told about it.
    pub fn enter(&mut self, fleet: &Fleet, replica: &str, situation: &Situation) -> Option<Vec<Step>> {
        let Situation { state, record, has_started, .. } = situation;
        let device = state.device().filter(|device| state.rejected_key.is_none() && !self.is_deleted(device))?;
        let entry = self.ledger.devices.entry(replica.to_owned()).or_insert_with(|| {
            let spent_key = record.as_ref().filter(|record| record.device.as_ref() != Some(device));
            let tags = spent_key.map_or(&fleet.tags, |record| &record.tags).clone();
            Entry { id: device.clone(), tags, inherited: spent_key.is_none() }
        });
        if entry.id != *device {
            // The replica lost its state and logged in anew. Only the running Pod's word is proof of that.
            let is_certain = *has_started && state.device_id.as_ref().is_none_or(|id| id == device);
            let name = self.view.local_name(replica);
            let expected = Expected::Unchanged(self.view.object(Kind::Secret, &name)?.clone());
            return is_certain
                .then(|| vec![Step::Confirm { kind: Kind::Secret, name, expected }, delete(&fleet.access, &entry.id)]);
        }
        if !tags::same(&entry.tags, &fleet.tags) {
            // The ledger forgets the old tags first. A call may work unheard, and the edit then be taken back.
            entry.tags.clear();
            let stored = Ledger::of(self.view, self.parent)?.devices.remove(replica)?;
            let retag = || vec![call(&fleet.access, Request::Retag(device.clone(), fleet.tags.clone()))];
            return stored.tags.is_empty().then(retag);
        }
        if !entry.inherited {
            return None;
        }
        match self.view.fact::<Done>(device).as_deref() {
            Some(Done::Seen(Some(actual))) if !tags::same(actual, &fleet.tags) => {
                Some(vec![tags::report(self.parent, format_args!("the device of {replica}"), actual, &fleet.tags)])
            }
            Some(_) => {
                entry.inherited = false;
                None
            }
            None => Some(vec![call(&fleet.access, Request::ReadTags(device.clone()))]),
        }
    }

    /// A warning if the spec names another tailnet than the devices are on.
    pub fn misplacement(&self) -> Option<Step> {
        let (actual, declared) = (&self.ledger.tailnet, TailnetName::declared_by(self.parent));
        let message =
            format_args!("spec.tailnet: the devices stay on {actual}; to move them to {declared}, scale to 0 and back");
        (*actual != declared)
            .then(|| Step::Notify { about: self.parent.clone(), notice: Notice::new("TailnetNotChanged", message) })
    }

    /// The annotation's new value, if it needs one.
    pub fn close(self) -> Result<Option<Value>, Problem> {
        let is_needed = !self.ledger.devices.is_empty() && !self.parent.meta.is_deleting();
        let text =
            is_needed.then(|| seal::close(self.view, self.parent, ledger::ANNOTATION, &self.ledger)).transpose()?;
        let is_changed = text.as_deref() != self.parent.meta.annotation(ledger::ANNOTATION);
        Ok((is_changed && !self.parent.meta.is_deleting()).then(|| json!(text)))
    }
}

pub fn delete(access: &Access, device: &DeviceId) -> Step {
    call(access, Request::Delete(device.clone()))
}

/// For a replica whose key may be spent although its state names no device, as when it could not write after its login.
pub fn delete_unrecorded(access: &Access, state_secret: &Secret) -> Option<Step> {
    let machine = state_secret.state().device().is_none().then(|| machine_key(&state_secret.data))??;
    Some(call(access, Request::DeleteUnrecorded(machine)))
}

pub fn revoke_key(access: &Access, key: &KeyId) -> Step {
    call(access, Request::RevokeKey(key.clone()))
}

fn call(access: &Access, request: Request) -> Step {
    Step::effect(Call { access: access.clone(), request })
}

struct Call {
    access: Access,
    request: Request,
}

enum Request {
    Delete(DeviceId),
    DeleteUnrecorded(MachineKey),
    ReadTags(DeviceId),
    Retag(DeviceId, Vec<String>),
    RevokeKey(KeyId),
}

impl Effect for Call {
    fn tailnet(&self) -> Option<&TailnetName> {
        Some(&self.access.name)
    }

    fn is_read_only(&self) -> bool {
        matches!(self.request, Request::ReadTags(_))
    }

    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>> {
        Box::pin(async move {
            let (client, cache) = (executor.tailnet(&self.access)?, &executor.writer.cache);
            match &self.request {
                Request::Delete(device) => {
                    client.delete_device(device).await?;
                    cache.set_fact(device, Some(Done::Deleted));
                }
                Request::DeleteUnrecorded(machine) => {
                    for device in client.find_devices(machine).await? {
                        executor.take(&delete(&self.access, &device)).await?;
                    }
                    return Ok(());
                }
                Request::ReadTags(device) => {
                    let tags = client.get_device(device).await?.map(|found| found.tags);
                    cache.set_fact(device, Some(Done::Seen(tags)));
                    return Ok(());
                }
                Request::Retag(device, tags) => {
                    cache.set_fact::<Done>(device, None);
                    client.set_device_tags(device, tags).await?;
                    cache.set_fact(device, Some(Done::Tagged(tags.clone())));
                }
                Request::RevokeKey(key) => {
                    // No Secret may name the key any longer, and then no later pass would ask again.
                    client.revoke_key(key).await.inspect_err(|_| stray::sweep_soon(executor, &self.access.name))?
                }
            }
            tracing::info!(tailnet = %self.access.name, "done: {self}");
            Ok(())
        })
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.request {
            Request::Delete(device) => write!(f, "delete device {device}"),
            Request::DeleteUnrecorded(machine) => write!(f, "delete any device with {machine}"),
            Request::ReadTags(device) => write!(f, "read the tags of device {device}"),
            Request::Retag(device, tags) => write!(f, "tag device {device} with {}", tags.join(", ")),
            Request::RevokeKey(key) => write!(f, "revoke auth key {key}"),
        }
    }
}
