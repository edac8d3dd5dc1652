//! Keeps the copies of a group's own certificates as their sources are, also for objects that are refused or suspended.

use jiff::Timestamp;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, ChildMeta, Kind, clock};

use crate::apply::{Plan, Step};
use crate::cache::{Secret, View};
use crate::group::certificates::{Copies, Sources};

/// Renews each copy whose source has changed, and deletes those that must not be served.
pub fn plan(view: &View, group: &Cached<ProxyGroup>) -> Plan {
    let sources = Sources::of(view, group);
    let now = clock::now();
    let mut plan = Plan::default();

    for copy in view.batched(|| view.members_of_kind::<Secret>(&Copies(group.name().into()))) {
        if let Ok(source) = sources.for_domain(view, copy.name())
            && !source.is_copied_in(&copy)
        {
            let start = source.certificate.validity.start;
            if start > now {
                recheck_at(&mut plan, start, now);
            } else if source.is_trusted_by(view, group) {
                let patch = source.fill(ChildMeta::default().child(Kind::SECRET, ""));
                plan.add([Step::edit(&copy.object, patch.body)]);
                continue;
            }
        }

        match copy.certificate() {
            Some(validity) if validity.end > now && !sources.have_dropped(view, copy.name()) => {
                recheck_at(&mut plan, validity.end, now);
            }
            // With an expired one, the first replica would order a certificate at each handshake.
            _ => plan.add([Step::Delete(copy.object.clone())]),
        }
    }
    plan
}

/// A long timer would drift from the cluster's clock.
pub fn recheck_at(plan: &mut Plan, time: Timestamp, now: Timestamp) {
    const LONGEST_DELAY: std::time::Duration = std::time::Duration::from_secs(3600);
    plan.recheck_within(time.duration_since(now).unsigned_abs().min(LONGEST_DELAY));
}
