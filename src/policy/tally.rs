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
    namespace: CompactString,
    uid: String,
    usage: Usage,
}

impl Served {
    fn by(record: &Object, settings: &Settings) -> Option<Self> {
        let of_child = || {
            let Subject::Parent(_, parent) = record.owner()? else { return None };
            let ParentRecord { uid, usage, .. } = ParentRecord::of(&record.meta)?;
            Some(Self { namespace: parent.namespace.clone(), uid, usage: usage? })
        };
        let of_name = || {
            let registration = Registration::read(record).filter(|_| record.meta.namespace == settings.namespace)?;
            let (holder, usage) = (&registration.holder, registration.usage.clone()?);
            Some(Self { namespace: holder.namespace.as_str().into(), uid: holder.uid.clone()?, usage })
        };
        of_child().or_else(of_name)
    }
}

fn asked_by(object: &Object, settings: &Settings) -> Option<Usage> {
    object.indexes().any(|index| matches!(index, Index::Tenants(_))).then(|| tenancy::usage(settings, object))?
}

pub fn indexes(object: &Object, settings: &Settings) -> Vec<Index> {
    let asked = asked_by(object, settings).map(|usage| (object.meta.namespace.clone(), usage));
    let charges = asked.into_iter().chain(Served::by(object, settings).map(|it| (it.namespace, it.usage)));
    let indexes = charges.flat_map(|(namespace, usage)| {
        let limits = Limited::ALL.iter().filter(move |limited| limited.amount(&usage) > 0);
        limits.map(move |limited| Index::Charges(namespace.clone(), *limited))
    });
    indexes.collect()
}

#[derive(Clone, Copy, Default)]
struct Share {
    served: usize,
    /// Never less than what is served.
    asked: usize,
}

struct Shares {
    by_name: HashMap<(tailkeeper_rules::Kind, CompactString), Share>,
    total: Share,
}

impl Shares {
    fn of(members: &[Arc<Object>], limited: Limited, settings: &Settings) -> Self {
        let (mut by_uid, mut by_name) = (HashMap::<String, Share>::new(), HashMap::new());
        for Served { uid, usage, .. } in members.iter().filter_map(|it| Served::by(it, settings)) {
            let share = by_uid.entry(uid).or_default();
            share.served = share.served.max(limited.amount(&usage));
            share.asked = share.served;
        }
        for tenant in members {
            let Some((usage, resource)) = asked_by(tenant, settings).zip(tenant.resource()) else { continue };
            let share = by_uid.entry(tenant.meta.uid.clone()).or_default();
            share.asked = share.asked.max(limited.amount(&usage));
            by_name.insert((resource.kind(), tenant.meta.name.clone()), *share);
        }
        let sum = |part: fn(&Share) -> usize| by_uid.values().map(part).sum();
        Self { by_name, total: Share { served: sum(|it| it.served), asked: sum(|it| it.asked) } }
    }
}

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
