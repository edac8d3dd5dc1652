//! Which object has each name. One registry covers all kinds, tailnet by tailnet.

use std::sync::Arc;

use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::Object;
use tailkeeper_rules::RuleId;

use super::Exposure;
use super::group_config::GroupConfig;
use crate::base::{Cause, Problem, ServiceName, TailnetName, problem};
use crate::cache::{Index, ObjectExt, View};
use crate::group::health::{is_available, tailnet_domain, unavailable};
use crate::policy::lifecycle::{self, is_suspended};
use crate::policy::{admit, findings, refuse, tenancy};
use crate::records::registration::Registration;
use crate::records::{NameEntry, NameRecord, devices, names, seal};
use crate::tailnet::tags;

/// An object's hold on a name.
pub struct NameOwner {
    pub holder: Arc<Object>,
    pub entry: NameEntry,
    /// `None` while the holder is refused or suspended. It then keeps what it has and gets nothing new.
    pub exposure: Option<Exposure>,
}

/// The object's record, with any name that is registered to it and has gone from its annotation.
fn recorded(view: &View, object: &Object) -> Option<NameRecord> {
    let (mut record, asked) = (NameRecord::verified(view, object), object.requested_name(view));
    let mut registered = Vec::from_iter(Registration::among(view, &Index::RegisteredBy(object.meta.uid.clone())));
    registered.sort_by_key(|it| asked.as_ref() == Some(&it.entry.name));
    for registration in registered {
        let (record, entry) = (record.get_or_insert_with(|| NameRecord::new(object, None)), &registration.entry);
        if record.all().any(|held| held.is(&entry.name, &entry.tailnet)) {
            continue;
        }
        if asked.as_ref() == Some(&entry.name) {
            record.enter(entry.clone())
        } else {
            record.recover(entry.clone())
        }
        if record.current.as_ref() == Some(entry) {
            record.inherited_tags = registration.inherited_tags.clone();
        }
    }
    record
}

/// The official operator leaves only a finalizer, which stands for the name that the object asks for. If the seal has
/// just been lost too, the annotation says better which name that is. Either is only the object's own word.
pub fn name_record(view: &View, object: &Object) -> NameRecord {
    recorded(view, object).unwrap_or_else(|| {
        let written = NameRecord::unverified(object).filter(|_| seal::may_be_lost(view, object));
        let name = written.as_ref().and_then(|it| Some(it.current.as_ref()?.name.clone()));
        let name = name.or_else(|| object.requested_name(view)).filter(|_| names::is_finalized(object));
        let implied = name.zip(group_name(object)).map(|(name, group)| {
            let tailnet = view.spec::<ProxyGroup>(group).map(|group| devices::tailnet_of(&group.object));
            NameEntry { name, tailnet: tailnet.unwrap_or_default(), group: group.into() }
        });
        let mut record = NameRecord::new(object, implied);
        let requested_tags = || record.current.is_some().then(|| object.requested_tags(view.settings));
        let restored = NameRecord::as_written(object).filter(|it| it.uid() != object.meta.uid);
        record.inherited_tags = written.or(restored).map_or_else(requested_tags, |it| it.inherited_tags);
        record
    })
}

/// The objects of ours that ask for the name.
pub fn claimants<'a>(view: &View<'a>, name: &ServiceName) -> Vec<&'a Arc<Object>> {
    view.members(&Index::Claim(name.claim())).iter().filter(|it| it.is_ours(view)).collect()
}

/// The objects that have the name by their own word, or by its registration.
pub fn holders<'a>(view: &View<'a>, name: &ServiceName) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
    let registered =
        Registration::among(view, &Index::Registrations(name.clone())).filter_map(|it| it.live_holder(view));
    let unlisted = Vec::from_iter(registered.filter(|holder| holder.held_names().all(|held| held != name)));
    view.members(&Index::Holders(name.clone())).iter().chain(unlisted)
}

/// The name that an object leaves on its tailnet as it goes.
pub fn retained_by<'a>(object: &Object, record: &'a NameRecord) -> Option<&'a NameEntry> {
    record.current.as_ref().filter(|_| object.meta.is_deleting() && lifecycle::retains(object))
}

/// The one namespace that may have a name whose holder has retained it, or has yet to be restored.
pub fn reserved_for(view: &View, name: &ServiceName, tailnet: &TailnetName) -> Option<String> {
    let registration = Registration::of(view, name, tailnet)?;
    let is_reserved = match registration.live_holder(view) {
        Some(holder) => retained_by(holder, &name_record(view, holder)).is_some_and(|it| it.is(name, tailnet)),
        None => {
            let may_return = registration.place(view).is_none_or(|(kind, _)| view.is_missing(kind));
            registration.retain || may_return || registration.config_map.may_be_restored()
        }
    };
    is_reserved.then(|| registration.holder.namespace.clone())
}

/// Whether the Tailscale Service is to keep the tags that it had under the official operator.
pub fn keeps_tags(view: &View, holder: &Object) -> bool {
    name_record(view, holder)
        .inherited_tags
        .is_some_and(|inherited| tags::same(&inherited, &holder.requested_tags(view.settings)))
}

fn group_name(object: &Object) -> Option<&str> {
    (object.exposer()?.group)(object)
}

/// The object's exposure, if no other object has a better claim to the name.
pub fn grant(view: &View, object: &Arc<Object>) -> Result<Exposure, Problem> {
    let exposure = exposure(view, object)?;
    let NameEntry { name, tailnet, .. } = &exposure.entry;
    if reserved_for(view, name, tailnet).is_some_and(|namespace| namespace != object.meta.namespace) {
        return Err(problem!(Invalid, "{name} is kept for another namespace; choose another hostname"));
    }
    if holder(view, name, tailnet).is_none_or(|(holder, _)| holder.meta.uid == object.meta.uid) {
        return Ok(exposure);
    }
    refuse(findings(view, object).iter().filter(|finding| finding.rule == RuleId::HaHostnameDuplicate))?;
    Err(problem!(Invalid, "another object has {name}; choose another hostname"))
}

pub fn owner(view: &View, name: &ServiceName, tailnet: &TailnetName) -> Option<NameOwner> {
    let (holder, entry) = holder(view, name, tailnet)?;
    let exposure = exposure(view, holder).ok().filter(|exposure| exposure.entry == entry && !is_suspended(holder));
    Some(NameOwner { holder: holder.clone(), entry, exposure })
}

/// Who has the name. Only its own namespace can have one that is reserved. The first of these that applies decides:
///
/// 1. An object whose record has it, and that still asks for it or is suspended. The registered one comes first, since
///    a former holder can put its old record back.
/// 2. An object that asks for it and has the official operator's finalizer. Anyone can add that, so it counts only
///    while no record has the name, and no object that it is registered to is still letting go.
/// 3. The oldest object that asks for it and can use it.
/// 4. An object whose record has it, and that cannot get what it asks for instead. It is last so that two can swap.
pub fn holder<'a>(view: &View<'a>, name: &ServiceName, tailnet: &TailnetName) -> Option<(&'a Arc<Object>, NameEntry)> {
    let (reserved, registration) = (reserved_for(view, name, tailnet), Registration::of(view, name, tailnet));
    let is_registered =
        |it: &Object| registration.as_ref().is_some_and(|by| by.holder.uid.as_ref() == Some(&it.meta.uid));
    let first = |mut objects: Vec<&'a Arc<Object>>, entry_of: &dyn Fn(&Arc<Object>) -> Option<NameEntry>| {
        objects.retain(|it| !it.meta.is_deleting() || is_suspended(it));
        objects.retain(|it| reserved.as_ref().is_none_or(|namespace| *namespace == it.meta.namespace));
        objects.sort_by_key(|object| (!is_registered(object), object.meta.seniority()));
        objects.into_iter().find_map(|object| Some((object, entry_of(object).filter(|it| it.is(name, tailnet))?)))
    };
    let asking = || claimants(view, name);
    let claiming =
        asking().into_iter().chain(holders(view, name).filter(|it| lifecycle::is_frozen(view, it))).collect();
    if let Some(recorded) = first(claiming, &|it| recorded(view, it)?.active(name, tailnet).cloned()) {
        return Some(recorded);
    }
    let stuck = first(holders(view, name).collect(), &|object| {
        let current = name_record(view, object).current.filter(|current| current.is(name, tailnet))?;
        let asked = object.requested_name(view);
        let is_implied = asked.as_ref() == Some(name) && recorded(view, object).is_none();
        (!is_implied && (asked.is_some() || cannot_leave(view, object))).then_some(current)
    });
    // A name that it is not granted must have been its own already.
    let implied = |object: &Arc<Object>| {
        let is_plausible =
            |entry: &NameEntry| reserved.is_some() || tenancy::fits(view, object) || GroupConfig::serves(view, entry);
        name_record(view, object).current.filter(is_plausible)
    };
    if stuck.as_ref().is_none_or(|(object, _)| recorded(view, object).is_none())
        && registration.as_ref().is_none_or(|it| it.live_holder(view).is_none())
        && let Some(inherited) = first(asking(), &implied)
    {
        return Some(inherited);
    }
    first(asking(), &|object| Some(exposure(view, object).ok().filter(|_| !is_suspended(object))?.entry)).or(stuck)
}

/// Whether an object that names no group still asks to be exposed, in a way that is refused or blocked.
fn cannot_leave(view: &View, object: &Arc<Object>) -> bool {
    let replacement = || (object.exposer()?.replacement_problem)(view, object);
    object.decoded.is_err() || replacement().is_some_and(|problem| problem.cause != Cause::Progressing)
}

fn exposure(view: &View, object: &Arc<Object>) -> Result<Exposure, Problem> {
    admit(view, object)?;
    let (Some(name), Some(group_name), Some(exposer)) =
        (object.requested_name(view), group_name(object), object.exposer())
    else {
        return Err(problem!(Invalid, "it asks for no Tailscale Service"));
    };
    let group = view.spec::<ProxyGroup>(group_name).filter(|group| !group.meta().is_deleting());
    let tailnet_domain = group.as_ref().and_then(|group| tailnet_domain(view, group));
    let listeners = (exposer.listeners)(view, object, tailnet_domain.as_deref())?;
    let group = group.ok_or_else(|| {
        problem!(ProxyGroupMissing, "there is no ProxyGroup {group_name:?}; create it, or name another")
    })?;
    let entry = NameEntry { name, tailnet: devices::tailnet_of(&group.object), group: group_name.into() };
    // Only a newcomer waits for the group: it may be leaving one that works.
    let is_new = name_record(view, object).active(&entry.name, &entry.tailnet) != Some(&entry);
    let tailnet_domain = tailnet_domain.filter(|_| !is_new || is_available(view, group_name));
    let tailnet_domain = tailnet_domain.ok_or_else(|| unavailable(view, group_name))?;
    Ok(Exposure {
        holder: object.clone(),
        entry,
        group,
        tailnet_domain,
        tags: object.requested_tags(view.settings),
        listeners,
    })
}
