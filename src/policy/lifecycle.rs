//! The annotations by which a user keeps an object's identity, or stops the operator from touching it.

use tailkeeper_api::annotations::{DELETION_POLICY, SUSPEND};
use tailkeeper_engine::Object;

use super::{selection, tenancy};
use crate::base::Subject;
use crate::cache::{ObjectExt, View};
use crate::records::parent::ParentRecord;
use crate::records::selection::Selection;

/// Whether the object's identity is kept when it is deleted.
///
/// A misspelt policy must not cost an identity, so any value but `Delete` retains.
pub fn retains(object: &Object) -> bool {
    object.meta.annotation(DELETION_POLICY).is_some_and(|policy| policy != "Delete")
}

pub fn is_suspended(object: &Object) -> bool {
    object.meta.annotation(SUSPEND) == Some("true")
}

/// Whether the object keeps all that it has, whatever it asks for now.
pub fn is_suspended_or_deselected(view: &View, object: &Object) -> bool {
    is_suspended(object) || selection::deselected_by_setting(view, object).is_some()
}

/// Whether the object is suspended, or is a child of one that is.
pub fn is_suspended_or_child(view: &View, object: &Object) -> bool {
    match object.owner() {
        Some(Subject::Parent(kind, name)) => view.aspect(*kind, name, is_suspended) == Some(true),
        _ => object.is_parent() && is_suspended(object),
    }
}

/// What a child must record so that the parent's deletion can be finished without the parent.
pub fn parent_record(view: &View, parent: &Object) -> ParentRecord {
    ParentRecord {
        uid: parent.meta.uid.clone(),
        retain: retains(parent),
        usage: tenancy::usage(view.settings, parent),
        selection: Selection::of(parent),
        ..ParentRecord::default()
    }
}
