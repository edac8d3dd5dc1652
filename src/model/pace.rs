//! Spaces out the rewrites of a group's config.
//!
//! Each rewrite wakes the group again, through the proxies' state Secrets, so batched reads alone would not keep a
//! burst of members from costing a write each.

use std::time::{Duration, Instant};

use crate::model::*;

/// A small config is cheap to rewrite, so it hardly waits.
const PAUSE_PER_ENTRY: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(PartialEq)]
struct Rewritten(Instant);

impl Fact for Rewritten {
    type Key = String;
}

/// Whether a config of this many entries may be rewritten now. If not, `plan` looks again when it may.
pub fn allows(view: &View, group: &str, entries: usize, plan: &mut Plan) -> bool {
    let pause = PAUSE_PER_ENTRY.saturating_mul(entries.try_into().unwrap_or(u32::MAX)).min(LONGEST_PAUSE);
    // A rewrite that keeps failing must not be retried each time that this mark moves.
    let last = view.unwatched(|| view.fact::<Rewritten>(&group.to_owned()));
    let rest = last.and_then(|last| pause.checked_sub(last.0.elapsed()));
    match rest {
        Some(rest) => {
            plan.absorb(Plan { problem: Some(problem!(Progressing, "pausing between rewrites")), ..Plan::after(rest) })
        }
        None => plan.add([mark(group.into())]),
    }
    rest.is_none()
}

fn mark(group: String) -> Step {
    let description = format!("note when the config of ProxyGroup {group} was written");
    effect(Impact::LooksFromInside, description, async move |pass| {
        pass.learn(&group, Rewritten(Instant::now()));
        Ok(())
    })
}
