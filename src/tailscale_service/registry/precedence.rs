//! The rule that decides which of several objects has a name.

use std::sync::Arc;

use tailkeeper_engine::Object;

use super::records::{claimants, holders, name_record, reserved_for, trusted_record};
use super::request::usable_exposure;
use super::takeover::{is_granted, is_plausible_holder};
use crate::base::{Cause, ServiceName, TailnetName};
use crate::cache::{ObjectExt, View};
use crate::policy::lifecycle::{is_suspended, is_suspended_or_deselected};
use crate::records::NameEntry;
use crate::records::registration::{Registered, Registration};

/// The object that gets a name, and its entry for that name.
type Winner<'a> = (&'a Arc<Object>, NameEntry);

/// Who has the name. Only its own namespace can have one that is reserved. The first of these that applies decides:
///
/// 1. An object whose record has it, and that still asks for it, is suspended, or is deselected by a changed setting.
///    The registered one comes first, since a former holder can put its old record back.
/// 2. An object that asks for it and has the official operator's finalizer. Anyone can add that, so it counts only
///    while no record has the name, and no object that it is registered to is still letting go. Even then a policy
///    must grant the name, or it must be reserved for that namespace or be in the group's config already.
/// 3. The oldest object that asks for it and can use it.
/// 4. An object whose record has it, and that cannot get what it asks for instead. It is last so that two can swap.
pub fn choose_owner<'a>(view: &View<'a>, name: &ServiceName, tailnet: &TailnetName) -> Option<Winner<'a>> {
    let contest = Contest {
        view,
        name,
        tailnet,
        reserved_namespace: reserved_for(view, name, tailnet),
        registration: Registration::of(view, name, tailnet),
    };

    if let Some(recorded) = contest.recorded_holder() {
        return Some(recorded);
    }

    // Rule 2 depends on who would win by rule 4.
    let stuck = contest.stuck_holder();
    let stuck_has_trusted_record = stuck.as_ref().is_some_and(|(object, _)| trusted_record(view, object).is_some());
    if !stuck_has_trusted_record
        && !contest.has_registered_holder()
        && let Some(inherited) = contest.holder_by_finalizer()
    {
        return Some(inherited);
    }

    contest.oldest_claimant().or(stuck)
}

/// The choice of a holder for one name on one tailnet.
struct Contest<'c, 'a> {
    view: &'c View<'a>,
    name: &'c ServiceName,
    tailnet: &'c TailnetName,
    /// The only namespace that may have the name, if it is reserved.
    reserved_namespace: Option<String>,
    registration: Option<Registered<'a>>,
}

impl<'a> Contest<'_, 'a> {
    /// Rule 1: an object whose trusted record has the name, and that still asks for it or must keep all that it has.
    fn recorded_holder(&self) -> Option<Winner<'a>> {
        let mut candidates = claimants(self.view, self.name);
        candidates.extend(holders(self.view, self.name).filter(|object| is_suspended_or_deselected(self.view, object)));

        for object in self.ranked(candidates) {
            if let Some(record) = trusted_record(self.view, object)
                && let Some(entry) = record.active(self.name, self.tailnet)
            {
                return Some((object, entry.clone()));
            }
        }
        None
    }

    /// Rule 2: an object that asks for the name, and whose finalizer says that it has it already.
    fn holder_by_finalizer(&self) -> Option<Winner<'a>> {
        // That a group serves the name does not tell for whom, so those that may have it come first.
        let mut candidates = self.ranked(claimants(self.view, self.name));
        candidates.sort_by_cached_key(|object| !is_granted(self.view, object));

        for object in candidates {
            let Some(entry) = name_record(self.view, object).current else { continue };
            let is_plausible = self.reserved_namespace.is_some() || is_plausible_holder(self.view, object, &entry);
            if is_plausible && entry.is(self.name, self.tailnet) {
                return Some((object, entry));
            }
        }
        None
    }

    /// Rule 3: the oldest object that asks for the name and can use it.
    fn oldest_claimant(&self) -> Option<Winner<'a>> {
        for object in self.ranked(claimants(self.view, self.name)) {
            if let Some(exposure) = usable_exposure(self.view, object)
                && exposure.entry.is(self.name, self.tailnet)
            {
                return Some((object, exposure.entry));
            }
        }
        None
    }

    /// Rule 4: an object whose current name this is, and that has yet to get what it asks for instead.
    fn stuck_holder(&self) -> Option<Winner<'a>> {
        for object in self.ranked(holders(self.view, self.name).collect()) {
            if let Some(current) = name_record(self.view, object).current
                && current.is(self.name, self.tailnet)
                && self.is_stuck(object)
            {
                return Some((object, current));
            }
        }
        None
    }

    /// Whether an object whose current name this is has nothing else to go on with.
    fn is_stuck(&self, object: &Arc<Object>) -> bool {
        match object.requested_name(self.view) {
            // With no trusted record, it has only its finalizer to show, and that is for rule 2 to judge.
            Some(requested) if requested == *self.name => trusted_record(self.view, object).is_some(),
            // It is being renamed.
            Some(_) => true,
            None => cannot_leave_group(self.view, object),
        }
    }

    /// The candidates that may have the name: the registered one first, and then from the oldest to the newest.
    fn ranked(&self, mut candidates: Vec<&'a Arc<Object>>) -> Vec<&'a Arc<Object>> {
        candidates.retain(|object| !object.meta.is_deleting() || is_suspended(object));
        if let Some(namespace) = &self.reserved_namespace {
            candidates.retain(|object| *namespace == object.meta.namespace);
        }
        candidates.sort_by_key(|object| (!self.is_registered_to(object), object.claimant()));
        candidates
    }

    fn is_registered_to(&self, object: &Object) -> bool {
        let Some(registration) = &self.registration else { return false };
        registration.holder.uid.as_ref() == Some(&object.meta.uid)
    }

    /// Whether the name is registered to an object that still exists.
    fn has_registered_holder(&self) -> bool {
        self.registration.as_ref().is_some_and(|registration| registration.live_holder(self.view).is_some())
    }
}

/// Whether an object that names no group still asks to be exposed, in a way that is refused or blocked.
fn cannot_leave_group(view: &View, object: &Arc<Object>) -> bool {
    if object.decoded.is_err() {
        return true;
    }
    let Some(exposer) = object.exposer() else { return false };
    (exposer.problem_in_new_mode)(view, object).is_some_and(|problem| problem.cause != Cause::Progressing)
}
