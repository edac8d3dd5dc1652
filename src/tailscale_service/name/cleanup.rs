//! What becomes of a name that has no owner, and of the records of the holders that are leaving it.

use super::holders::{Holder, NameOnTailnet};
use super::register::{registration_for, store};
use crate::apply::{Step, confirmation};
use crate::base::{Problem, warning};
use crate::cache::{ObjectExt, View};
use crate::records::Finalizer;
use crate::records::registration::Registration;
use crate::tailnet::Cleanup;
use crate::tailscale_service::{registry, release};

/// What becomes of a name that has no owner, with the steps that bring it about.
pub enum Disposal {
    /// It stays on its tailnet, and keeps its certificate and any registration, which reserves it for one namespace.
    Retained(Vec<Step>),
    /// It is given back to its tailnet, or abandoned there for lack of credentials.
    Released(Vec<Step>),
}

/// Decides what becomes of a name that has no owner. Fails while the tailnet's credentials are worth waiting for.
pub fn dispose(view: &View, on_tailnet: &NameOnTailnet) -> Result<Disposal, Problem> {
    if let Some(registration) = registration_to_retain(view, on_tailnet) {
        return Ok(Disposal::Retained(store(view, &registration)?));
    }
    if registry::reserved_for(view, on_tailnet.name, on_tailnet.tailnet).is_some() {
        return Ok(Disposal::Retained(Vec::new()));
    }
    // A finalizer that anyone can add must not delete a Tailscale Service that was left behind.
    let is_held =
        on_tailnet.registration.is_some() || on_tailnet.leaving.iter().any(|holder| holds_unregistered(view, holder));
    if !is_held {
        return Ok(Disposal::Retained(Vec::new()));
    }
    Ok(Disposal::Released(release_steps(view, on_tailnet)?))
}

/// The registration that keeps the name, if a holder that is being deleted asks for that and is entitled to it.
fn registration_to_retain(view: &View, on_tailnet: &NameOnTailnet) -> Option<Registration> {
    for holder in &on_tailnet.leaving {
        let Holder { object, record } = holder;
        if !may_retain(view, on_tailnet, holder) {
            continue;
        }
        if let Some(entry) = registry::retained_by(object, record)
            && entry.is(on_tailnet.name, on_tailnet.tailnet)
        {
            let mut registration = registration_for(view, object, record, entry);
            // From now on the name is kept for the namespace, and belongs to no object.
            registration.holder.uid = None;
            // Its tags come with it to its next holder.
            registration.usage = on_tailnet.registration.and_then(|stored| stored.usage.clone());
            registration.observed = on_tailnet.registration.and_then(|stored| stored.observed.clone());
            return Some(registration);
        }
    }
    None
}

/// Only the registered holder may retain a name, if there is one.
fn may_retain(view: &View, on_tailnet: &NameOnTailnet, holder: &Holder) -> bool {
    match on_tailnet.registration {
        Some(registration) => registration.holder.uid.as_ref() == Some(&holder.object.meta.uid),
        None => holds_unregistered(view, holder),
    }
}

/// Whether to believe that the holder has a name which is not registered.
fn holds_unregistered(view: &View, holder: &Holder) -> bool {
    let Holder { object, record } = holder;
    registry::trusted_record(view, object).is_some()
        || record.current.as_ref().is_some_and(|entry| registry::is_plausible_holder(view, object, entry))
}

/// The step that releases the name or, if there will be no credentials for that, the Events that say so.
fn release_steps(view: &View, on_tailnet: &NameOnTailnet) -> Result<Vec<Step>, Problem> {
    let name = on_tailnet.name;
    let leaving: Vec<_> = on_tailnet.leaving.iter().map(|holder| holder.object).collect();
    match Cleanup::on(view, on_tailnet.tailnet, leaving.iter().copied()) {
        Cleanup::Proceed(access) => {
            // Its addresses are lost for good, so an edit that has been undone since must not count.
            let checks = leaving.iter().map(|object| confirmation::unedited(object)).collect();
            Ok(vec![release::step(view, access, name, checks)])
        }
        Cleanup::Wait(problem) => Err(problem),
        Cleanup::Abandon(problem) => {
            let message =
                format!("Tailscale Service {name} is left on its tailnet; delete it in the admin console. {problem}");
            let event = warning("TailscaleServiceLeftBehind", message);
            Ok(leaving.into_iter().map(|object| Step::Warn(object.clone(), event.clone())).collect())
        }
    }
}

/// The edits that erase the name from the records of the holders that are leaving it.
pub fn erase_from_records(view: &View, on_tailnet: &NameOnTailnet) -> Result<Vec<Step>, Problem> {
    let mut edits = Vec::new();
    for Holder { object, record } in &on_tailnet.leaving {
        // A holder that only the registration knows of has nothing to erase.
        if !object.held_names().any(|held| held == on_tailnet.name) {
            continue;
        }
        let mut record = record.clone();
        record.erase(on_tailnet.name, on_tailnet.tailnet);

        // One that lives on in another mode drops the finalizer in its own pass, which also sees to its status.
        let has_changed_mode = !object.meta.is_deleting() && object.requested_name(view).is_none();
        let keeps_finalizer = !record.is_empty() || has_changed_mode;
        let finalizer = if keeps_finalizer { Finalizer::Keep } else { Finalizer::Remove };
        edits.push(Step::edit(object, record.patch(view, object, finalizer)?));
    }
    Ok(edits)
}
