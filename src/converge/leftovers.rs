//! Finishes the deletion of a parent that went without its finalizer.

use std::sync::Arc;

use serde_json::json;
use tailkeeper_api::annotations::DELETION_POLICY;
use tailkeeper_engine::{Check, Name, Object};

use crate::apply::{Plan, Step};
use crate::base::Subject;
use crate::cache::{Descriptor, Index, ObjectExt, View};
use crate::records::parent::ParentRecord;
use crate::replica::ReplicaPlan;

/// `None` unless we have seen the children with their parent. A restore from backup may bring them first.
pub fn plan(view: &View, descriptor: &'static Descriptor, name: &Name) -> Option<Plan> {
    let kind = descriptor.kind;
    let children = view.members(&Index::Children(Subject::Parent(kind, name.clone()))).iter();
    let records = children.filter_map(|child| ParentRecord::of(&child.meta).filter(|_| !child.may_be_restored()));
    let record = records.max_by_key(|record| record.retain)?;
    Some(if view.is_missing(kind) {
        Plan::default()
    } else {
        remove(view, descriptor, name, &record).unwrap_or_default()
    })
}

/// The next steps in taking away an absent parent's children and devices.
pub fn remove(view: &View, descriptor: &'static Descriptor, name: &Name, record: &ParentRecord) -> Option<Plan> {
    let kind = descriptor.kind;
    let parent = stand_in(descriptor, name, record)?;
    let (children, absent) = (view.members(&Index::Children(parent.subject())), Check::absent(kind, name.clone()));
    let mut replicas = ReplicaPlan::new(view, &parent, None).ok()?;
    replicas.tracker.record.tailnet = record.tailnet.clone();
    let leaving = replicas.retire(None, &Vec::from_iter(children), &absent);
    let prunable = children.iter().filter(|child| !child.meta.is_deleting() && !leaving.holds(child));
    let deletions = Vec::from_iter(prunable.cloned().map(Step::Delete));
    // The Secrets have the record, so they go last.
    Some(if deletions.is_empty() {
        replicas.best_effort
    } else {
        Plan::of([Step::Confirm(absent)].into_iter().chain(deletions))
    })
}

/// The parent as it would be while it is deleted.
fn stand_in(descriptor: &'static Descriptor, name: &Name, record: &ParentRecord) -> Option<Arc<Object>> {
    let kind = descriptor.kind;
    let metadata = json!({
        "name": name.name, "namespace": name.namespace, "uid": record.uid, "deletionTimestamp": jiff::Timestamp::now(),
        "annotations": { DELETION_POLICY: if record.retain { "Retain" } else { "Delete" } },
    });
    let mut parent = Object::new(kind, &json!({ "metadata": metadata }).to_string(), Ok(Arc::new(()))).ok()?;
    parent.descriptor = Some(descriptor);
    Some(parent.into())
}
