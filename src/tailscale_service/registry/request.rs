//! What an object asks for, whether or not its name is free.

use std::sync::Arc;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Object;

use super::records::{group_name, name_record};
use crate::base::{Problem, problem};
use crate::cache::{ObjectExt, View};
use crate::group::health::{is_available, tailnet_domain, unavailable};
use crate::policy::admit;
use crate::policy::lifecycle::is_suspended;
use crate::records::{NameEntry, devices};
use crate::tailscale_service::Exposure;

/// What the object asks for. Fails unless the rules admit it and its group can serve it.
pub fn requested_exposure(view: &View, object: &Arc<Object>) -> Result<Exposure, Problem> {
    admit(view, object)?;
    let asks_for_none = || problem!(Invalid, "it asks for no Tailscale Service");
    let name = object.requested_name(view).ok_or_else(asks_for_none)?;
    let group_name = group_name(object).ok_or_else(asks_for_none)?;
    let resource = object.resource().ok_or_else(asks_for_none)?;
    let exposer = object.exposer().ok_or_else(asks_for_none)?;

    // A fault in the listeners is reported before a missing group.
    let group = view.spec::<ProxyGroup>(group_name).filter(|group| !group.meta().is_deleting());
    let tailnet_domain = group.as_ref().and_then(|group| tailnet_domain(view, group));
    let listeners = (exposer.listeners)(view, object, tailnet_domain.as_deref())?;
    let Some(group) = group else {
        return Err(problem!(ProxyGroupMissing, "there is no ProxyGroup {group_name:?}; create it, or name another"));
    };

    let entry = NameEntry { name, tailnet: devices::tailnet_of(&group.object), group: group_name.into() };
    let is_new_to_group = name_record(view, object).active(&entry.name, &entry.tailnet) != Some(&entry);
    let Some(tailnet_domain) = tailnet_domain else { return Err(unavailable(view, group_name)) };
    // Only a newcomer waits for the group: it may be leaving one that works.
    if is_new_to_group && !is_available(view, group_name) {
        return Err(unavailable(view, group_name));
    }

    let tags = object.requested_tags(view.settings);
    let own_domain = tailkeeper_rules::own_domain::of(&resource, view).map(Into::into);
    Ok(Exposure { holder: object.clone(), entry, group, tailnet_domain, own_domain, tags, listeners })
}

/// What the object asks for, unless it is refused, waiting or suspended.
pub fn usable_exposure(view: &View, object: &Arc<Object>) -> Option<Exposure> {
    let exposure = requested_exposure(view, object).ok()?;
    if is_suspended(object) { None } else { Some(exposure) }
}
