//! The edits that add our finalizers to a parent, and remove them.

use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_engine::Object;

use super::desired::Parent;
use crate::apply::Step;
use crate::cache::{ObjectExt, View};
use crate::records::devices;

/// The edit that adds the `wanted` finalizers, if the parent lacks any.
///
/// `device_record` is a new value for that annotation, which then goes into the same write.
pub fn add_missing(parent: &Arc<Object>, wanted: &[&str], device_record: Option<&Value>) -> Option<Step> {
    let missing: Vec<&str> = wanted.iter().copied().filter(|finalizer| !parent.meta.has_finalizer(finalizer)).collect();
    if missing.is_empty() {
        return None;
    }

    let all: Vec<&str> = parent.meta.finalizers.iter().map(String::as_str).chain(missing).collect();
    Some(set_finalizers(parent, &all, device_record))
}

/// The edit that removes those of our finalizers that are neither `wanted` nor still needed by the parent's kind.
///
/// The caller must hold it back while the parent has children or devices to clean up. `device_record` goes into the
/// same write, as an object without a finalizer may get no further pass.
pub fn remove_unneeded<T: Parent>(
    view: &View,
    parent: &Arc<Object>,
    wanted: &[&str],
    device_record: Option<&Value>,
) -> Option<Step> {
    let ours = parent.descriptor()?.finalizers;
    let mut kept = Vec::new();
    for finalizer in parent.meta.finalizers.iter().map(String::as_str) {
        if !ours.contains(&finalizer) || wanted.contains(&finalizer) || T::still_needs(view, parent, finalizer) {
            kept.push(finalizer);
        }
    }

    if kept.len() == parent.meta.finalizers.len() {
        return None;
    }
    Some(set_finalizers(parent, &kept, device_record))
}

fn set_finalizers(parent: &Arc<Object>, finalizers: &[&str], device_record: Option<&Value>) -> Step {
    let mut patch = json!({ "metadata": { "finalizers": finalizers } });
    if let Some(record) = device_record {
        patch["metadata"]["annotations"][devices::ANNOTATION] = record.clone();
    }
    Step::edit(parent, patch)
}
