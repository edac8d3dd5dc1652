//! The three reasons to leave an object as it is: suspension, a changed setting, and a restore from backup.

use std::time::Duration;

use tailkeeper_api::annotations::SUSPEND;
use tailkeeper_engine::Object;

use super::lifecycle::is_suspended;
use super::restore::{self, Awaited};
use super::selection;
use crate::base::{Problem, problem};
use crate::cache::View;

/// Why nothing is written for an object now, but what closes.
pub struct Hold {
    pub problem: Problem,
    /// When it ends by itself.
    pub rest: Option<Duration>,
}

impl Hold {
    pub fn on(view: &View, object: &Object) -> Option<Self> {
        if is_suspended(object) {
            let problem =
                problem!(Suspended, "nothing is opened, changed or deleted for it; remove the annotation {SUSPEND}");
            return Some(Self { problem, rest: None });
        }
        if let Some(problem) = selection::lost(view, object) {
            return Some(Self { problem, rest: None });
        }
        let Awaited { problem, rest } = restore::awaited(view, object)?;
        Some(Self { problem, rest: Some(rest) })
    }
}
