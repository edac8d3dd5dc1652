//! A cluster in memory, for dry runs and fast tests. It has versions, conflicts and finalizers, and no defaults.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ApiError, Verb};
use crate::MANAGER;
use crate::cache::{Cache, Object};
use crate::kind::{Kind, Name};

pub(super) struct Memory {
    /// The writer stores each reply there, so this keeps no objects of its own.
    cache: Arc<Cache>,
    version: AtomicU64,
}

impl Memory {
    pub fn new(cache: Arc<Cache>) -> Self {
        // Later than any version that came from a real cluster.
        Self { cache, version: AtomicU64::new(u64::MAX / 2) }
    }

    pub fn answer(&self, kind: Kind, name: &Name, verb: Verb) -> Result<String, ApiError> {
        let version = self.version.fetch_add(1, Ordering::Relaxed);
        let live = self.cache.read(|view| view.object(kind, name).cloned());
        let mut object = match (verb, live) {
            (Verb::Create(manifest), None) => created(manifest, name, version),
            (Verb::Create(_), Some(_)) => return Err(ApiError::refused(409, "already exists")),
            (_, None) => return Err(ApiError::refused(404, "not found")),
            (Verb::Get, Some(live)) => return Ok(live.json().to_string()),
            (Verb::Patch(_, patch), Some(live)) => patched(&live, patch)?,
            (Verb::Delete(_), Some(live)) if live.meta.finalizers.is_empty() => return Ok(String::new()),
            (Verb::Delete(_), Some(live)) => terminating(&live),
        };
        object["metadata"]["resourceVersion"] = json!(version.to_string());
        Ok(object.to_string())
    }
}

fn created(manifest: &Value, name: &Name, version: u64) -> Value {
    let mut object = json!({ "metadata": { "namespace": name.namespace, "uid": format!("uid-{version}") } });
    object["metadata"]["managedFields"] = json!([{ "manager": MANAGER, "time": Timestamp::now() }]);
    json_patch::merge(&mut object, manifest);
    object
}

fn patched(live: &Object, patch: &Value) -> Result<Value, ApiError> {
    let expected_version = patch["metadata"]["resourceVersion"].as_str();
    if expected_version.is_some_and(|expected| expected != live.meta.resource_version) {
        return Err(ApiError::refused(409, "modified"));
    }
    let mut object = live.json();
    json_patch::merge(&mut object, patch);
    Ok(object)
}

fn terminating(live: &Object) -> Value {
    let mut object = live.json();
    object["metadata"]["deletionTimestamp"] = json!(Timestamp::now());
    object
}
