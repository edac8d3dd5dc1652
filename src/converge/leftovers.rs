//! Finishes the deletion of a parent that went without its finalizer.

use std::sync::Arc;

use serde_json::json;
use tailkeeper_api::annotations::DELETION_POLICY;
use tailkeeper_engine::{Check, Name, Object, clock};

use crate::apply::{Plan, Step};
use crate::base::Subject;
use crate::cache::{Descriptor, Index, ObjectExt, View};
use crate::records::parent::ParentRecord;
use crate::replica::ReplicaPlan;

/// The plan for the children of a parent that does not exist.
///
/// `None` unless we have seen the children with their parent, since a restore from backup may bring them first.
pub fn plan(view: &View, descriptor: &'static Descriptor, name: &Name) -> Option<Plan> {
    let mut records = Vec::new();
    for child in view.members(&Index::Children(Subject::Parent(descriptor.kind, name.clone()))) {
        if let Some(record) = ParentRecord::of(&child.meta)
            && !child.may_be_restored()
        {
            records.push(record);
        }
    }
    // If the children disagree, the devices are retained.
    let record = records.into_iter().max_by_key(|record| record.retain)?;

    // A parent whose kind cannot be listed may well exist.
    if view.is_missing(descriptor.kind) {
        return Some(Plan::default());
    }
    Some(remove(view, descriptor, name, &record).unwrap_or_default())
}

/// The next steps in removing an absent parent's children and devices.
pub fn remove(view: &View, descriptor: &'static Descriptor, name: &Name, record: &ParentRecord) -> Option<Plan> {
    let parent = stand_in(descriptor, name, record)?;
    let children: Vec<&Arc<Object>> = view.members(&Index::Children(parent.subject())).iter().collect();
    let parent_is_absent = Check::absent(descriptor.kind, name.clone());

    let mut replicas = ReplicaPlan::new(view, &parent, None).ok()?;
    replicas.tracker.record.tailnet = record.tailnet.clone();
    let retirement = replicas.retire(None, &children, &parent_is_absent);

    let mut deletions = Vec::new();
    for child in children {
        if !child.meta.is_deleting() && !retirement.protects(child) {
            deletions.push(Step::Delete(child.clone()));
        }
    }
    // The replicas' Secrets have the record, so they go only once nothing else can.
    if deletions.is_empty() {
        return Some(replicas.independent);
    }
    deletions.insert(0, Step::Confirm(parent_is_absent));
    Some(Plan::of(deletions))
}

/// The parent as it would be while it is deleted.
fn stand_in(descriptor: &'static Descriptor, name: &Name, record: &ParentRecord) -> Option<Arc<Object>> {
    let deletion_policy = if record.retain { "Retain" } else { "Delete" };
    let manifest = json!({
        "metadata": {
            "name": name.name,
            "namespace": name.namespace,
            "uid": record.uid,
            "deletionTimestamp": clock::now(),
            "annotations": { DELETION_POLICY: deletion_policy },
        },
    });
    let no_body = Arc::new(());
    let mut parent = Object::new(descriptor.kind, &manifest.to_string(), Ok(no_body)).ok()?;
    parent.descriptor = Some(descriptor);
    Some(parent.into())
}
