//! The objects that have a name in their records, sorted into its owner and those that are leaving it.

use std::sync::Arc;

use tailkeeper_engine::Object;

use crate::base::{ServiceName, TailnetName};
use crate::cache::View;
use crate::group::certificates::is_copy;
use crate::policy::lifecycle;
use crate::records::NameRecord;
use crate::records::registration::Registered;
use crate::tailscale_service::own_domain;
use crate::tailscale_service::registry::{self, NameOwner};

/// An object that has the name in its record.
pub struct Holder<'a> {
    pub object: &'a Arc<Object>,
    pub record: NameRecord,
}

impl<'a> Holder<'a> {
    /// The name's holders on all tailnets.
    pub fn all(view: &View<'a>, name: &ServiceName) -> Vec<Self> {
        let objects = registry::holders(view, name);
        objects.map(|object| Self { object, record: registry::name_record(view, object) }).collect()
    }
}

/// What the cluster says of a name on one tailnet.
pub struct NameOnTailnet<'a> {
    pub name: &'a ServiceName,
    pub tailnet: &'a TailnetName,
    pub registration: Option<&'a Registered<'a>>,
    pub owner: Option<NameOwner>,
    /// The owner's record, if that has the name as its current or next one.
    pub owner_record: Option<&'a NameRecord>,
    /// The holders other than the owner.
    pub leaving: Vec<&'a Holder<'a>>,
}

impl<'a> NameOnTailnet<'a> {
    /// `holders` and `registrations` are those of the name on all tailnets.
    pub fn observe(
        view: &View,
        name: &'a ServiceName,
        tailnet: &'a TailnetName,
        holders: &'a [Holder<'a>],
        registrations: &'a [Registered<'a>],
    ) -> Self {
        let owner = registry::owner(view, name, tailnet);
        let registration = registrations.iter().find(|registration| registration.entry.tailnet == *tailnet);

        let mut owner_record = None;
        let mut leaving = Vec::new();
        for holder in holders {
            if !holder.record.all().any(|entry| entry.is(name, tailnet)) {
                continue;
            }
            let is_owner = owner.as_ref().is_some_and(|owner| owner.holder.meta.uid == holder.object.meta.uid);
            if !is_owner {
                leaving.push(holder);
            } else if owner_record.is_none() && holder.record.active(name, tailnet).is_some() {
                owner_record = Some(&holder.record);
            }
        }

        // Anyone can claim to have a name and suspend the object. That must not hold up the one that does have it.
        if let Some(registered) = registration.and_then(|registration| registration.live_holder(view)) {
            leaving.retain(|holder| {
                holder.object.meta.uid == registered.meta.uid
                    || !lifecycle::is_suspended_or_deselected(view, holder.object)
            });
        }
        Self { name, tailnet, registration, owner, owner_record, leaving }
    }

    /// Whether the name has no owner now, and is kept for a namespace.
    pub fn is_unowned_but_reserved(&self, view: &View) -> bool {
        self.owner.is_none() && registry::reserved_for(view, self.name, self.tailnet).is_some()
    }

    /// Whether the owner may need this certificate Secret, Role or RoleBinding.
    pub fn owner_may_need(&self, child: &Object) -> bool {
        let Some(owner) = &self.owner else { return false };
        match &owner.exposure {
            Some(exposure) if is_copy(child) => own_domain::needs(exposure, child),
            Some(exposure) => exposure.needs_certificate() && exposure.domain() == child.meta.name,
            // An owner that is refused or suspended keeps all that it has.
            None => true,
        }
    }
}
