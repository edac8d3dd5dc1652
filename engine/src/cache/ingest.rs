//! How lists and watches change the cache.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::store::{Listed, Missing};
use super::{Cache, Object, Topic};
use crate::kind::Kind;
use crate::queue::Trigger;

impl Cache {
    pub(crate) fn parse(&self, kind: Kind, json: &str) -> serde_json::Result<Object> {
        if kind == Kind::CRD { parse_crd(json) } else { (self.parser)(kind, json) }
    }

    /// A watch reports an object as added or changed.
    pub(crate) fn observe(&self, object: Object) {
        self.update(|store| store.observe(object));
    }

    /// A watch reports an object as deleted.
    pub(crate) fn observe_deletion(&self, object: &Object) {
        self.update(|store| store.observe_deletion(object));
    }

    /// The latest resourceVersion that anything of this kind has been seen at.
    pub(crate) fn newest_version(&self, kind: Kind) -> u64 {
        self.contents.read().store.newest_version(kind)
    }

    /// To be called right before a list is requested.
    pub(crate) fn expect_list(&self, kind: Kind) {
        self.contents.write().store.expect_list(kind);
    }

    /// Takes in a complete list of a kind, or of `only` one name.
    pub(crate) fn apply_list(&self, kind: Kind, only: Option<&str>, objects: Vec<Arc<Object>>, listed: Listed) {
        self.contents.write().stale_kinds.note_relist(kind);
        self.update(|store| store.replace(kind, only, objects, listed));
        self.mark_current(kind);
        self.wake(&mut self.contents.write(), Topic::listing(kind), &Trigger::Start);
    }

    /// The watch on a kind has failed.
    pub(crate) fn mark_stale(&self, kind: Kind) {
        self.contents.write().stale_kinds.insert(kind);
    }

    /// The watch on a kind no longer fails.
    pub(crate) fn mark_current(&self, kind: Kind) {
        self.contents.write().stale_kinds.remove(kind);
    }

    /// Drops a kind that cannot be listed.
    pub(crate) fn mark_kind_missing(&self, kind: Kind, reason: Missing) {
        let former_reason = self.contents.read().store.why_missing(kind);
        self.update(|store| store.drop_kind(kind, reason));
        self.mark_current(kind);
        if former_reason != Some(reason) {
            self.wake(&mut self.contents.write(), Topic::listing(kind), &Trigger::Start);
        }
    }

    /// Drops a cluster-scoped object that is watched by name, and cannot be listed.
    pub(crate) fn mark_object_missing(&self, kind: Kind, name: &str, reason: Missing) {
        let former_reason = self.contents.read().store.why_object_missing(kind, name);
        self.update(|store| store.drop_object(kind, name, reason));
        self.mark_current(kind);
        if former_reason != Some(reason) {
            self.wake(&mut self.contents.write(), Topic::listing(kind), &Trigger::Start);
        }
    }
}

/// All that is kept of a CRD is whether it is established.
fn parse_crd(json: &str) -> serde_json::Result<Object> {
    #[derive(Deserialize)]
    struct Crd {
        #[serde(default)]
        status: Value,
    }
    let crd: Crd = serde_json::from_str(json)?;
    let conditions = crd.status["conditions"].as_array().map(Vec::as_slice).unwrap_or_default();
    let is_established =
        conditions.iter().any(|condition| condition["type"] == "Established" && condition["status"] == "True");
    Object::new(Kind::CRD, json, Ok(Arc::new(is_established)))
}
