//! How much a namespace may have, and which of its objects go without.

use jiff::Timestamp;
use tailkeeper_api::TenantLimits;

use super::grants::{Aspect, Grants, List, Violation};
use super::usage::Usage;
use crate::{Kind, Lookup, Resource, Settings, gateway};

/// An object that counts towards its namespace's limits.
pub struct Tenant {
    pub resource: Resource,
    /// What is served for it now. `None` where that cannot be seen, and is taken to be what it asks for.
    pub served: Option<Vec<Usage>>,
}

/// What a TenantPolicy can set a limit on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limited {
    Names,
    EgressPorts,
}

impl Limited {
    pub const ALL: &[Self] = &[Self::Names, Self::EgressPorts];

    pub fn amount(self, usage: &Usage) -> usize {
        match self {
            Self::Names => usage.hostname.iter().len(),
            Self::EgressPorts => usage.egress_ports.unwrap_or(0),
        }
    }
}

/// Bounds on what a namespace takes of one limit, as one object sees it. They spare most objects the exact count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tally {
    /// At least this is served for the object.
    pub own_served: usize,
    /// At most this is served for the others,
    pub others_served: usize,
    /// and at most this once they have all that they ask for.
    pub others_asked: usize,
}

/// What a namespace takes of one limit, as one object sees it, where each object has just what it asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count {
    own: usize,
    /// What the objects that are older than it take.
    ahead: usize,
    others: usize,
}

/// Running totals of what a namespace's objects ask of one limit.
#[derive(Clone, Debug)]
pub(crate) struct Ledger {
    /// The oldest first, each with its amount and the sum of those before it.
    entries: Vec<(Resource, usize, usize)>,
    total: usize,
}

impl Ledger {
    pub fn new(mut objects: Vec<Resource>, limited: Limited, settings: &Settings, lookup: &dyn Lookup) -> Self {
        objects.sort_by(|a, b| seniority(a).cmp(&seniority(b)));
        let mut ledger = Self { entries: Vec::new(), total: 0 };
        for resource in objects {
            let amount = usage_of(&resource, settings, lookup).map_or(0, |usage| limited.amount(&usage));
            ledger.entries.push((resource, amount, ledger.total));
            ledger.total += amount;
        }
        ledger
    }

    /// `stored` is the object's version among those that the ledger was made of.
    pub fn count(&self, stored: Option<&Resource>) -> Count {
        let find = |it: &Resource| self.entries.binary_search_by(|entry| seniority(&entry.0).cmp(&seniority(it))).ok();
        match stored.and_then(find).map(|position| &self.entries[position]) {
            Some(&(_, own, ahead)) => Count { own, ahead, others: self.total - own },
            None => Count { own: 0, ahead: self.total, others: self.total },
        }
    }
}

struct Limit {
    limited: Limited,
    what: &'static str,
    aspect: Aspect,
    most: fn(&TenantLimits) -> Option<i32>,
    /// Only a policy that grants the thing has a say, or one that grants nothing would lift the limit.
    granted: (Aspect, List, Value),
}

type Value = fn(&Usage) -> Option<&str>;

const LIMITS: [Limit; 2] = [
    Limit {
        limited: Limited::Names,
        what: "names",
        aspect: Aspect::Hostname,
        most: |limits| limits.names,
        granted: (Aspect::Hostname, |spec| &spec.hostnames, |usage| usage.hostname.as_deref()),
    },
    Limit {
        limited: Limited::EgressPorts,
        what: "egress ports",
        aspect: Aspect::EgressPorts,
        most: |limits| limits.egress_ports,
        granted: (Aspect::Target, |spec| &spec.egress_targets, |usage| usage.target.as_deref()),
    },
];

impl Grants<'_> {
    /// The limits that `resource` is beyond. Growth never displaces what is served; of what is served, the newest is
    /// beyond a limit that has been lowered.
    pub(super) fn excesses(
        &self,
        resource: &Resource,
        usage: &Usage,
        old: Option<&Resource>,
        lookup: &dyn Lookup,
    ) -> Vec<Violation> {
        let tenants = std::cell::LazyCell::new(|| lookup.tenants(self.namespace));
        let excess = |limit: &Limit| {
            let wanted = Some(limit.limited.amount(usage)).filter(|it| *it > 0)?;
            let most = self.most(limit, usage)?;
            let surely_fits = |tally: Tally| {
                let is_served = old.is_none() && wanted <= tally.own_served;
                wanted + if is_served { tally.others_served } else { tally.others_asked } <= most
            };
            if old.is_some_and(|old| wanted <= self.asked(old, limit.limited, lookup))
                || lookup.tally(resource, limit.limited).is_some_and(surely_fits)
            {
                return None;
            }
            let taken = match lookup.count(resource, limit.limited) {
                Some(count) if old.is_some() || wanted > count.own => count.others,
                Some(count) => count.ahead,
                None => self.taken_by_others(&tenants, resource, old.is_some(), wanted, limit.limited, lookup),
            };
            let (total, what) = (wanted + taken, limit.what);
            (total > most).then(|| Violation {
                aspect: limit.aspect,
                problem: format!("brings this namespace to {total} {what}, and its TenantPolicy grants {most}"),
                permitted: "remove others first, or ask the cluster's administrators for more".into(),
            })
        };
        LIMITS.iter().filter_map(excess).collect()
    }

    fn asked(&self, resource: &Resource, limited: Limited, lookup: &dyn Lookup) -> usize {
        usage_of(resource, self.settings, lookup).map_or(0, |usage| limited.amount(&usage))
    }

    /// How much of a limit is gone before `resource` gets the amount that it wants.
    fn taken_by_others(
        &self,
        tenants: &[Tenant],
        resource: &Resource,
        is_update: bool,
        wanted: usize,
        limited: Limited,
        lookup: &dyn Lookup,
    ) -> usize {
        let asked = |resource: &Resource| self.asked(resource, limited, lookup);
        let held = |tenant: &Tenant| match &tenant.served {
            Some(served) => served.iter().map(|usage| limited.amount(usage)).max().unwrap_or(0),
            None => asked(&tenant.resource),
        };
        let (own, others): (Vec<_>, Vec<_>) = tenants.iter().partition(|it| it.resource.is_same_object(resource));
        let is_growing = is_update || wanted > own.first().map_or(0, |it| held(it));
        let is_due = |it: &Resource| {
            !it.is_deleting() && usage_of(it, self.settings, lookup).is_some_and(|it| self.violations(&it).is_empty())
        };
        let counted = others.into_iter().map(|other| {
            let is_ahead = is_update || own.is_empty() || seniority(&other.resource) < seniority(resource);
            match (is_growing, is_ahead) {
                (true, true) if is_due(&other.resource) => held(other).max(asked(&other.resource)),
                (false, false) => 0,
                _ => held(other),
            }
        });
        counted.sum()
    }

    fn most(&self, limit: &Limit, usage: &Usage) -> Option<usize> {
        let (aspect, list, value) = limit.granted;
        let granting = self.specs().filter(|spec| value(usage).is_some_and(|it| self.lists(list(spec), aspect, it)));
        let limits: Option<Vec<i32>> = granting.map(|spec| (limit.most)(spec.limits.as_ref()?)).collect();
        Some(limits?.into_iter().max()?.try_into().unwrap_or(0))
    }
}

fn usage_of(resource: &Resource, settings: &Settings, lookup: &dyn Lookup) -> Option<Usage> {
    Usage::of(resource, settings).filter(|_| !gateway::is_foreign(resource, lookup))
}

/// The oldest first. One that is yet to be created is the newest.
fn seniority(resource: &Resource) -> (Timestamp, Kind, &str) {
    let created = resource.tenant_metadata().and_then(|metadata| metadata.creation_timestamp);
    (created.unwrap_or(Timestamp::MAX), resource.kind(), resource.name())
}
