//! What each namespace takes of its TenantPolicies' limits, summed once for each change.
//!
//! Without it, every review and pass would count all the other objects of its namespace.

use std::collections::HashMap;
use std::sync::Arc;

use compact_str::CompactString;
use tailkeeper_engine::Object;
use tailkeeper_rules::Resource;
use tailkeeper_rules::tenancy::{Limited, Tally, Usage};

use super::tenancy;
use crate::base::{Settings, Subject};
use crate::cache::{Index, ObjectExt, View};
use crate::records::installation;
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;

/// What one of our records says is served for a tenant.
struct Served {
    /// The tenant object's namespace.
    namespace: CompactString,
    /// The tenant object's UID.
    uid: String,
    usage: Usage,
}

impl Served {
    /// What this object records as served, if it is a tenant's child or a name's registration.
    fn recorded_in(object: &Object, settings: &Settings) -> Option<Self> {
        Self::in_child(object).or_else(|| Self::in_registration(object, settings))
    }

    fn in_child(child: &Object) -> Option<Self> {
        let Subject::Parent(_, parent) = child.owner()? else { return None };
        let record = ParentRecord::of(&child.meta)?;
        Some(Self { namespace: parent.namespace.clone(), uid: record.uid, usage: record.usage? })
    }

    fn in_registration(config_map: &Object, settings: &Settings) -> Option<Self> {
        let registration = Registration::read(config_map)?;
        // A tenant could forge a registration in any other namespace.
        if config_map.meta.namespace != settings.namespace {
            return None;
        }
        Some(Self {
            namespace: registration.holder.namespace.as_str().into(),
            uid: registration.holder.uid.clone()?,
            usage: registration.served(),
        })
    }
}

/// What the object's spec asks for, if it is one that TenantPolicies confine.
fn asked_by(object: &Object, settings: &Settings) -> Option<Usage> {
    let is_tenant = object.indexes().any(|index| matches!(index, Index::Tenants(_)));
    if !is_tenant {
        return None;
    }
    tenancy::usage(settings, object)
}

/// An [`Index::Charges`] for each limit that the object counts against, by what it asks for or records as served.
pub fn indexes(object: &Object, settings: &Settings) -> Vec<Index> {
    let mut indexes = Vec::new();
    if let Some(asked) = asked_by(object, settings) {
        indexes.extend(charges(&object.meta.namespace, &asked));
    }
    if let Some(served) = Served::recorded_in(object, settings) {
        indexes.extend(charges(&served.namespace, &served.usage));
    }
    indexes
}

fn charges(namespace: &CompactString, usage: &Usage) -> impl Iterator<Item = Index> {
    let used = Limited::ALL.iter().filter(|limited| limited.amount(usage) > 0);
    used.map(|limited| Index::Charges(namespace.clone(), *limited))
}

/// How much of one limit is taken.
#[derive(Clone, Copy, Default)]
struct Share {
    served: usize,
    /// Never less than what is served.
    asked: usize,
}

/// What each tenant object of a namespace takes of one limit, and the sum.
struct Shares {
    by_name: HashMap<(tailkeeper_rules::Kind, CompactString), Share>,
    /// It includes what is still served for objects that are gone.
    total: Share,
}

impl Shares {
    /// Sums the members of an [`Index::Charges`], which are tenant objects and our records of what is served for them.
    fn of(members: &[Arc<Object>], limited: Limited, settings: &Settings) -> Self {
        // Several records can each give the whole usage of one object, so the largest counts, not their sum.
        let mut by_uid: HashMap<String, Share> = HashMap::new();
        for member in members {
            let Some(served) = Served::recorded_in(member, settings) else { continue };
            let share = by_uid.entry(served.uid).or_default();
            share.served = share.served.max(limited.amount(&served.usage));
            share.asked = share.served;
        }

        let mut by_name = HashMap::new();
        for member in members {
            let Some(asked) = asked_by(member, settings) else { continue };
            let Some(resource) = member.resource() else { continue };
            let share = by_uid.entry(member.meta.uid.clone()).or_default();
            share.asked = share.asked.max(limited.amount(&asked));
            by_name.insert((resource.kind(), member.meta.name.clone()), *share);
        }

        let total = Share {
            served: by_uid.values().map(|share| share.served).sum(),
            asked: by_uid.values().map(|share| share.asked).sum(),
        };
        Self { by_name, total }
    }
}

/// How much of a limit is taken by this resource, and by the others in its namespace.
pub fn of(view: &View, resource: &Resource, limited: Limited) -> Tally {
    let index = Index::Charges(resource.namespace().into(), limited);
    let shares = view.summary(&index, |members| Shares::of(members, limited, view.settings));
    let own = shares.by_name.get(&(resource.kind(), resource.name().into())).copied().unwrap_or_default();
    Tally {
        // Beside the official operator, any record of ours is out of date.
        own_served: if own.served > 0 && installation::is_reconciled(view) { own.served } else { 0 },
        others_served: shares.total.served - own.served,
        others_asked: shares.total.asked - own.asked,
    }
}
