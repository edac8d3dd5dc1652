//! Whether an object has its name from the official operator. Its finalizer says so, but anyone can add that.

use tailkeeper_engine::Object;

use super::records::record_with_lost_seal;
use crate::cache::{ObjectExt, View};
use crate::policy::{served, tenancy};
use crate::records::registration::Registration;
use crate::records::{NameEntry, NameRecord, names};
use crate::tailnet::tags;
use crate::tailscale_service::released::was_released;

/// Whether a group serves the name although we have never had it.
fn is_taken_over(view: &View, entry: &NameEntry) -> bool {
    Registration::of(view, &entry.name, &entry.tailnet).is_none()
        && served::is_in_config(view, entry)
        && !was_released(view, &entry.name, &entry.tailnet)
}

/// Whether to believe an object that has only its own word for a name: it may have the name anyway, or has taken it over.
pub fn is_plausible_holder(view: &View, object: &Object, entry: &NameEntry) -> bool {
    is_granted(view, object) || is_taken_over(view, entry)
}

/// Whether the TenantPolicies are known, and let the object have what it asks for.
pub fn is_granted(view: &View, object: &Object) -> bool {
    tenancy::check_known(view, object).is_ok() && tenancy::fits(view, object)
}

/// The tags that the holder asked for when it took the name over. `None` if it did not, or has changed them since.
pub fn inherited_tags(view: &View, holder: &Object, entry: &NameEntry) -> Option<Vec<String>> {
    // The registration comes first, since a holder can put an old record back.
    if let Some(registration) = Registration::of(view, &entry.name, &entry.tailnet) {
        return if registration.is_for(holder) { registration.inherited_tags.clone() } else { None };
    }
    if let Some(record) = NameRecord::verified(view, holder).or_else(|| record_with_lost_seal(view, holder)) {
        let is_current = record.current.is_some_and(|current| current.is(&entry.name, &entry.tailnet));
        return if is_current { record.inherited_tags } else { None };
    }

    // No tenant can write a ProxyGroup.
    let is_proven = names::is_finalized(holder) && (!holder.kind.is_namespaced || is_taken_over(view, entry));
    if !is_proven {
        return None;
    }
    // An object that is restored from a backup has a new UID, and its predecessor's record.
    match NameRecord::as_written(holder).filter(|written| written.uid() != holder.meta.uid) {
        Some(restored) => restored.inherited_tags,
        None => Some(holder.requested_tags(view.settings)),
    }
}

/// Whether the Tailscale Service is to keep the tags that it had under the official operator.
pub fn keeps_tags(view: &View, holder: &Object, entry: &NameEntry) -> bool {
    let Some(inherited) = inherited_tags(view, holder, entry) else { return false };
    tags::same(&inherited, &holder.requested_tags(view.settings))
}
