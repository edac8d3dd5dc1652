//! Of two objects that ask for one hostname, which gets its proxy first.
//!
//! A tailnet gives the name to the device that logs in first, and a number to the next. So a new proxy waits for one
//! that is ahead of it. It never waits for one that has a fault, and a proxy that exists is never held up.

use tailkeeper_engine::Object;
use tailkeeper_rules::Claim;

use super::identity;
use crate::base::{Mode, Problem, problem};
use crate::cache::{Index, LastPass, ObjectExt, View};
use crate::policy::Hold;
use crate::status::Replicas;
use crate::status::diagnosis::diagnose;

/// Fails while the parent has no proxy, and that of another object is about to log in under one of its hostnames.
pub fn check_turn(view: &View, parent: &Object) -> Result<(), Problem> {
    if identity::existing_name(view, parent).is_some() {
        return Ok(());
    }
    for (index, hostname) in hostname_claims(parent) {
        for rival in view.members(index) {
            if rival.meta.uid != parent.meta.uid && is_ahead(view, rival, parent) && is_about_to_log_in(view, rival) {
                let rival = rival.claimant().described_in(&parent.meta.namespace);
                return Err(problem!(
                    WaitingForLogin,
                    "{rival} comes first for the hostname {hostname}, so this proxy starts once that one has logged \
                     in, and gets a numbered suffix; choose another hostname"
                ));
            }
        }
    }
    Ok(())
}

/// The hostname of each of the object's devices, with the index of all who ask for it.
fn hostname_claims(object: &Object) -> impl Iterator<Item = (&Index, &String)> {
    object.indexes().filter_map(|index| match index {
        Index::Claim(Claim::DeviceHostname { hostname, .. }) => Some((index, hostname)),
        _ => None,
    })
}

fn is_ahead(view: &View, rival: &Object, parent: &Object) -> bool {
    if rival.claimant() < parent.claimant() || identity::existing_name(view, rival).is_some() {
        return true;
    }
    // A rival from the same second may be the earlier, and be making its proxy in a pass that has not seen the parent.
    view.settings.mode == Mode::Reconciling
        && rival.meta.creation_timestamp == parent.meta.creation_timestamp
        && LastPass::of(view, rival).is_none()
}

/// Whether some replica of the object has no device yet, and nothing is known to keep it from getting one.
fn is_about_to_log_in(view: &View, object: &Object) -> bool {
    let is_fault = |problem: &Problem| !problem.cause.is_routine();
    if object.meta.is_deleting() || Hold::on(view, object).is_some() {
        return false;
    }
    if LastPass::of(view, object).is_some_and(|pass| pass.problem.as_ref().is_some_and(is_fault)) {
        return false;
    }

    let wanted = hostname_claims(object).count() as u32;
    let replicas = Replicas::observe(view, object, &identity::name(view, object), wanted);
    replicas.wanted_replicas().any(|replica| {
        let has_device = replica.state().is_some_and(|state| state.device().is_some());
        !has_device && !diagnose(view, &replicas, replica).as_ref().is_some_and(is_fault)
    })
}
