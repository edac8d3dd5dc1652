//! The three reasons to leave an object as it is: suspension, a changed setting, and a restore from backup.

use std::time::Duration;

use tailkeeper_api::annotations::SUSPEND;
use tailkeeper_engine::Object;

use super::lifecycle::is_suspended;
use super::{restore, selection};
use crate::base::{Problem, problem};
use crate::cache::View;

/// Why an object is not reconciled for now. Only writes that close off access are still made.
pub struct Hold {
    pub problem: Problem,
    /// The time that is left, if the hold ends by itself.
    pub remaining: Option<Duration>,
}

impl Hold {
    /// The hold on this object, if there is one.
    pub fn on(view: &View, object: &Object) -> Option<Self> {
        if is_suspended(object) {
            let problem = problem!(
                Suspended,
                "it is suspended, so nothing is opened, changed or deleted for it; to resume, remove the annotation \
                 {SUSPEND}"
            );
            return Some(Self { problem, remaining: None });
        }
        if let Some(problem) = selection::deselected_by_setting(view, object) {
            return Some(Self { problem, remaining: None });
        }
        let wait = restore::wait_for(view, object)?;
        Some(Self { problem: wait.problem, remaining: Some(wait.remaining) })
    }
}
