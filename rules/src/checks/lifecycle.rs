//! The `tailkeeper.dev/` annotations that a user may set on any kind.

use tailkeeper_api::annotations::{DELETION_POLICY, SUSPEND};

use super::Review;
use crate::{FieldPath, RuleId::LifecycleAnnotation, finding::quote};

pub(super) fn check(review: &mut Review) {
    for (key, [on, off]) in [(DELETION_POLICY, ["Retain", "Delete"]), (SUSPEND, ["true", "false"])] {
        if let Some(value) = review.resource.annotation(key).filter(|value| ![on, off].contains(value)) {
            let (problem, fix) =
                (format!("{} is not one of its values", quote(value)), format!("use {on:?} or {off:?}"));
            review.report_with_fix(LifecycleAnnotation, FieldPath::annotation(key), problem, fix);
        }
    }
}
