//! The record, on an Ingress, a Service, a Gateway or a ProxyGroup, of the Tailscale Services that it holds.
//!
//! A name is entered before the tailnet hears of it, and erased after the tailnet has let go of it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_engine::Object;

use super::record::Record;
use super::seal;
use crate::base::{Problem, ServiceName, TailnetName};
use crate::cache::{ObjectExt, View};

pub const ANNOTATION: &str = tailkeeper_api::annotations::TAILSCALE_SERVICES;

/// One Tailscale Service that an object holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NameEntry {
    pub name: ServiceName,
    pub tailnet: TailnetName,
    /// The ProxyGroup that serves it.
    pub group: String,
}

impl NameEntry {
    pub fn key(&self) -> (TailnetName, ServiceName) {
        (self.tailnet.clone(), self.name.clone())
    }

    /// Whether the entry is for this name on this tailnet, whichever group serves it.
    pub fn is(&self, name: &ServiceName, tailnet: &TailnetName) -> bool {
        self.name == *name && self.tailnet == *tailnet
    }
}

/// The names that an object holds. During a rename it has more than one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NameRecord {
    /// The holder's UID: a copy of it holds nothing.
    uid: String,
    /// The name that is in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current: Option<NameEntry>,
    /// The name that takes the place of `current` once the tailnet has granted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<NameEntry>,
    /// The names that are yet to be released.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    former: Vec<NameEntry>,
    /// The tags that the holder asked for when its name was taken over. Until it asks for others, none are applied.
    #[serde(default, rename = "inheritedTags", skip_serializing_if = "Option::is_none")]
    pub inherited_tags: Option<Vec<String>>,
}

impl Record for NameRecord {
    const KEY: &str = ANNOTATION;
}

/// What becomes of the holder's finalizer when its record is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Finalizer {
    Keep,
    Remove,
}

impl NameRecord {
    pub fn new(holder: &Object, current: Option<NameEntry>) -> Self {
        Self { uid: holder.meta.uid.clone(), current, next: None, former: Vec::new(), inherited_tags: None }
    }

    /// The record, if we wrote it.
    pub fn verified(view: &View, holder: &Object) -> Option<Self> {
        seal::verify::<Self>(view, holder).filter(|record| record.belongs_to(holder))
    }

    /// What the annotation says, whoever wrote it. It is good for finding candidates, and for nothing else.
    pub fn unverified(holder: &Object) -> Option<Self> {
        Self::as_written(holder).filter(|record| record.belongs_to(holder))
    }

    /// What the annotation says, whoever wrote it and for whichever object, as in a copy or a restored backup.
    pub fn as_written(holder: &Object) -> Option<Self> {
        Self::in_annotation(&holder.meta)
    }

    /// The UID of the object that the record was written for.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    fn belongs_to(&self, holder: &Object) -> bool {
        self.uid == holder.meta.uid && holder.exposer().is_some()
    }

    /// Every entry: the current one, the next one, then the former ones.
    pub fn all(&self) -> impl Iterator<Item = &NameEntry> {
        self.current_and_next().chain(&self.former)
    }

    /// The entry for a name that is in use, or about to be.
    pub fn active(&self, name: &ServiceName, tailnet: &TailnetName) -> Option<&NameEntry> {
        self.current_and_next().find(|entry| entry.is(name, tailnet))
    }

    fn current_and_next(&self) -> impl Iterator<Item = &NameEntry> {
        [&self.current, &self.next].into_iter().flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    /// Enters the name that the holder asks for. Another that it has stays current until [`Self::promote`].
    pub fn enter(&mut self, entry: NameEntry) {
        let was_current = self.current.as_ref().is_some_and(|current| current.is(&entry.name, &entry.tailnet));
        let was_next = self.next.as_ref().is_some_and(|next| next.is(&entry.name, &entry.tailnet));
        if !was_current {
            self.inherited_tags = None;
        }

        // The tailnet may already have granted the name of a rename that was under way, so that must be released.
        if let Some(superseded) = self.next.take() {
            self.former.push(superseded);
        }
        self.erase(&entry.name, &entry.tailnet);

        if was_next || self.current.is_some() {
            self.next = Some(entry);
        } else {
            self.current = Some(entry);
        }
    }

    /// Enters a name that the holder has, and no longer asks for.
    pub fn recover(&mut self, entry: NameEntry) {
        match self.current {
            None => self.current = Some(entry),
            Some(_) => self.former.push(entry),
        }
    }

    /// Makes the next name the current one.
    pub fn promote(&mut self) {
        let Some(next) = self.next.take() else { return };
        if let Some(replaced) = self.current.replace(next) {
            self.former.push(replaced);
        }
    }

    /// Removes a name from the record, be it current, next or former.
    pub fn erase(&mut self, name: &ServiceName, tailnet: &TailnetName) {
        self.current.take_if(|current| current.is(name, tailnet));
        self.next.take_if(|next| next.is(name, tailnet));
        self.former.retain(|former| !former.is(name, tailnet));
    }

    /// The merge patch that stores the record, and sets or removes the finalizer along with it.
    pub fn patch(&self, view: &View, holder: &Object, wanted: Finalizer) -> Result<Value, Problem> {
        let finalizer = holder.exposer().map_or("", |exposer| exposer.finalizer);
        // The API server refuses a new finalizer on an object that is being deleted.
        let may_have_finalizer = holder.meta.has_finalizer(finalizer) || !holder.meta.is_deleting();
        let finalizers = holder.meta.finalizers_with(finalizer, wanted == Finalizer::Keep && may_have_finalizer);

        // A null removes the annotation.
        let text = if self.is_empty() { None } else { Some(seal::sign(view, holder, ANNOTATION, self)?) };
        Ok(json!({ "metadata": { "finalizers": finalizers, "annotations": { ANNOTATION: text } } }))
    }
}

/// Whether the object has the finalizer that stays until its names are released.
pub fn is_finalized(object: &Object) -> bool {
    object.exposer().is_some_and(|exposer| object.meta.has_finalizer(exposer.finalizer))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(name: &str, group: &str) -> NameEntry {
        NameEntry { name: ServiceName::new(name), tailnet: TailnetName::OWN, group: group.into() }
    }

    fn with(current: NameEntry) -> NameRecord {
        NameRecord { uid: "u".into(), current: Some(current), next: None, former: vec![], inherited_tags: None }
    }

    #[test]
    fn a_rename_leaves_a_name_to_release_once_promoted_and_a_move_does_not() {
        let mut record = with(entry("a", "g"));
        record.enter(entry("A", "h"));
        assert_eq!(Vec::from_iter(record.all()), [&entry("a", "h")]);
        record.enter(entry("b", "h"));
        record.enter(entry("c", "h"));
        assert_eq!((&record.current, &record.former), (&Some(entry("a", "h")), &vec![entry("b", "h")]));
        record.promote();
        assert_eq!(Vec::from_iter(record.all()), [&entry("c", "h"), &entry("b", "h"), &entry("a", "h")]);
    }

    #[test]
    fn a_rename_that_is_undone_leaves_the_new_name_to_release() {
        let mut record = with(entry("a", "g"));
        record.enter(entry("b", "g"));
        record.enter(entry("a", "g"));
        assert_eq!(record.next, None);
        assert_eq!(Vec::from_iter(record.all()), [&entry("a", "g"), &entry("b", "g")]);
    }
}
