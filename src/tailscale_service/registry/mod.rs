//! Which object has each name. One registry covers all kinds, tailnet by tailnet.

mod precedence;
mod records;
mod request;
mod takeover;

use std::sync::Arc;

use tailkeeper_engine::Object;
use tailkeeper_rules::{Finding, RuleId};

pub use self::precedence::choose_owner;
pub use self::records::{claimants, holders, name_record, reserved_for, retained_by, trusted_record};
use self::request::{requested_exposure, usable_exposure};
pub use self::takeover::{inherited_tags, is_plausible_holder, keeps_tags};
use super::Exposure;
use crate::base::{Cause, Problem, ServiceName, TailnetName, problem};
use crate::cache::{ObjectExt, View};
use crate::policy::findings;
use crate::records::NameEntry;

/// The object that has a name, and what it wants served under it.
pub struct NameOwner {
    pub holder: Arc<Object>,
    pub entry: NameEntry,
    /// `None` while the holder is refused or suspended. It then keeps what it has and gets nothing new.
    pub exposure: Option<Exposure>,
}

/// The name's [`holder`], with its exposure if that is for this very name and group.
pub fn owner(view: &View, name: &ServiceName, tailnet: &TailnetName) -> Option<NameOwner> {
    let (holder, entry) = choose_owner(view, name, tailnet)?;
    let exposure = usable_exposure(view, holder).filter(|exposure| exposure.entry == entry);
    Some(NameOwner { holder: holder.clone(), entry, exposure })
}

/// The object's exposure, if no other object has a better claim to the name.
pub fn grant(view: &View, object: &Arc<Object>) -> Result<Exposure, Problem> {
    let exposure = requested_exposure(view, object)?;
    let NameEntry { name, tailnet, .. } = &exposure.entry;
    if reserved_for(view, name, tailnet).is_some_and(|namespace| namespace != object.meta.namespace) {
        return Err(problem!(Invalid, "{name} is kept for another namespace; choose another hostname"));
    }
    if let Some(holder) = other_holder(view, object, &exposure.entry) {
        return Err(taken_by(view, object, holder, name));
    }
    Ok(exposure)
}

/// The rules know only who asks for a name, and this says who has it. It keeps their field and ID, if they find it too.
fn taken_by(view: &View, object: &Object, holder: &Object, name: &ServiceName) -> Problem {
    const RULE: RuleId = RuleId::HaHostnameDuplicate;
    let taken = format!("{} has {name}", holder.claimant().described_in(&object.meta.namespace));
    match findings(view, object).into_iter().find(|finding| finding.rule == RULE) {
        Some(finding) => Problem::new(Cause::Invalid, Finding::new(RULE, finding.field, taken)),
        None => problem!(Invalid, "{taken}; choose another hostname"),
    }
}

fn other_holder<'a>(view: &View<'a>, object: &Object, entry: &NameEntry) -> Option<&'a Arc<Object>> {
    let (holder, _) = choose_owner(view, &entry.name, &entry.tailnet)?;
    if holder.meta.uid == object.meta.uid { None } else { Some(holder) }
}

/// Whether the entry's name belongs to an object other than this one.
pub fn is_held_by_another(view: &View, object: &Object, entry: &NameEntry) -> bool {
    other_holder(view, object, entry).is_some()
}
