//! Which object has each name. One registry covers all kinds, tailnet by tailnet.

use std::sync::Arc;

use tailkeeper_api::ProxyGroup;
use tailkeeper_rules::RuleId;

use crate::model::observe::group::{is_available, tailnet_domain, unavailable};
use crate::model::records::names::{self};
use crate::model::tailnet::tags;
use crate::model::*;

/// An object's hold on a name.
pub struct NameOwner {
    pub holder: Arc<Object>,
    pub entry: NameEntry,
    /// `None` while the holder is refused. It then keeps what it has and gets nothing new.
    pub exposure: Option<Exposure>,
}

/// The official operator leaves only a finalizer, which stands for the name that the object asks for.
pub fn name_record(view: &View, object: &Object) -> NameRecord {
    NameRecord::verified(view, object).unwrap_or_else(|| {
        let name = ServiceName::asked_by(object).filter(|_| names::is_finalized(object));
        let implied = name.zip(group_name(object)).map(|(name, group)| {
            let tailnet = view.spec::<ProxyGroup>(group).map(|group| TailnetName::of(&group.object));
            NameEntry { name, tailnet: tailnet.unwrap_or_default(), group: group.into() }
        });
        let mut record = NameRecord::new(object, implied);
        record.inherited_tags = record.current.is_some().then(|| object.asked_tags(view.settings));
        record
    })
}

/// Whether the Tailscale Service is to keep the tags that it had under the official operator.
pub fn keeps_tags(view: &View, holder: &Object) -> bool {
    name_record(view, holder)
        .inherited_tags
        .is_some_and(|inherited| tags::same(&inherited, &holder.asked_tags(view.settings)))
}

fn group_name(object: &Object) -> Option<&str> {
    (object.exposer()?.group)(object)
}

/// The object's exposure, if no other object has a better claim to the name.
pub fn grant(view: &View, object: &Arc<Object>) -> Result<Exposure, Problem> {
    let exposure = exposure(view, object)?;
    let NameEntry { name, tailnet, .. } = &exposure.entry;
    if holder(view, name, tailnet).is_none_or(|(holder, _)| holder.meta.uid == object.meta.uid) {
        return Ok(exposure);
    }
    refuse(view.findings(object).iter().filter(|finding| finding.rule == RuleId::HaHostnameDuplicate))?;
    Err(problem!(Invalid, "another object has {name}; choose another hostname"))
}

pub fn owner(view: &View, name: &ServiceName, tailnet: &TailnetName) -> Option<NameOwner> {
    let (holder, entry) = holder(view, name, tailnet)?;
    let exposure = exposure(view, holder).ok().filter(|exposure| exposure.entry == entry);
    Some(NameOwner { holder: holder.clone(), entry, exposure })
}

/// Who has the name. The first of these that applies decides:
///
/// 1. An object whose record has it, and that still asks for it.
/// 2. An object that asks for it and has the official operator's finalizer. Anyone can add that, so it counts only
///    while no record has the name.
/// 3. The oldest object that asks for it and can use it.
/// 4. An object whose record has it, and that cannot get what it asks for instead. It is last so that two can swap.
pub fn holder<'a>(view: &View<'a>, name: &ServiceName, tailnet: &TailnetName) -> Option<(&'a Arc<Object>, NameEntry)> {
    let oldest = |index: Index, entry_of: &dyn Fn(&Arc<Object>) -> Option<NameEntry>| {
        let mut objects: Vec<_> = view.members(&index).iter().filter(|object| !object.meta.is_deleting()).collect();
        objects.sort_by_key(|object| object.meta.seniority());
        objects.into_iter().find_map(|object| Some((object, entry_of(object).filter(|it| it.is(name, tailnet))?)))
    };
    let asking = || Index::Claim(name.claim());
    if let Some(recorded) = oldest(asking(), &|it| NameRecord::verified(view, it)?.active(name, tailnet).cloned()) {
        return Some(recorded);
    }
    let stuck = oldest(Index::Holders(name.clone()), &|object| {
        let current = NameRecord::verified(view, object)?.current.filter(|current| current.is(name, tailnet));
        current.filter(|_| ServiceName::asked_by(object).is_some() || cannot_leave(view, object))
    });
    if stuck.is_none()
        && let Some(inherited) = oldest(asking(), &|object| name_record(view, object).current)
    {
        return Some(inherited);
    }
    oldest(asking(), &|object| Some(exposure(view, object).ok()?.entry)).or(stuck)
}

/// Whether an object that names no group still asks to be exposed, in a way that is refused or blocked.
fn cannot_leave(view: &View, object: &Arc<Object>) -> bool {
    let replacement = || (object.exposer()?.replacement)(view, object)?.err();
    object.decoded.is_err() || replacement().is_some_and(|problem| problem.cause != Cause::Progressing)
}

fn exposure(view: &View, object: &Arc<Object>) -> Result<Exposure, Problem> {
    admit(view, object)?;
    let (Some(name), Some(group_name), Some(exposer)) =
        (ServiceName::asked_by(object), group_name(object), object.exposer())
    else {
        return Err(problem!(Invalid, "it asks for no Tailscale Service"));
    };
    let group = view.spec::<ProxyGroup>(group_name).filter(|group| !group.meta().is_deleting());
    let tailnet_domain = group.as_ref().and_then(|group| tailnet_domain(view, group));
    let listeners = (exposer.listeners)(view, object, tailnet_domain.as_deref())?;
    let group = group.ok_or_else(|| {
        problem!(ProxyGroupMissing, "there is no ProxyGroup {group_name:?}; create it, or name another")
    })?;
    let entry = NameEntry { name, tailnet: TailnetName::of(&group.object), group: group_name.into() };
    // Only a newcomer waits for the group: it may be leaving one that works.
    let is_new = name_record(view, object).active(&entry.name, &entry.tailnet) != Some(&entry);
    let tailnet_domain = tailnet_domain.filter(|_| !is_new || is_available(view, group_name));
    let tailnet_domain = tailnet_domain.ok_or_else(|| unavailable(view, group_name))?;
    Ok(Exposure {
        holder: object.clone(),
        entry,
        group,
        tailnet_domain,
        tags: object.asked_tags(view.settings),
        listeners,
    })
}
