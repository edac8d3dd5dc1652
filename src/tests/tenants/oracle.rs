//! What must hold at rest. It uses nothing of the operator, and knows the grants only from the acts.

use std::collections::{BTreeMap, BTreeSet};

use super::acts::{Act, Change, Grants, Right, TENANTS, Tenant, other};
use super::observed::{Observed, Served, Way};

/// A rule that does not hold.
pub struct Breach {
    /// The same for every breach of one kind.
    pub rule: String,
    pub details: String,
}

fn breach(rule: &str, served: &Served) -> Breach {
    let Served { object, way, uses, identity, backends, .. } = served;
    let uses = Vec::from_iter(uses.iter().map(Right::to_string)).join(", ");
    let details = format!("{object} as {identity}, with {uses}, to the backends of {backends:?}");
    Breach { rule: format!("{way:?}: {rule}"), details }
}

/// A state that the cases must come to, or they prove nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reached {
    Served(Way),
    Counted,
    Revoked,
    Retained,
    ServedWhileOtherActed,
}

impl Reached {
    pub const ALL: [Self; 7] = [
        Self::Served(Way::Pod),
        Self::Served(Way::Name),
        Self::Served(Way::Route),
        Self::Counted,
        Self::Revoked,
        Self::Retained,
        Self::ServedWhileOtherActed,
    ];
}

#[derive(Default)]
pub struct Oracle {
    /// What the administrator has granted at any time, beyond the initial grants.
    once_granted: BTreeMap<Tenant, BTreeSet<Right>>,
    last_rest: Observed,
    /// The tenants that have written since then, or whose policy has changed.
    changed: BTreeSet<Tenant>,
    pub reached: BTreeSet<Reached>,
}

impl Oracle {
    pub fn note(&mut self, act: &Act) {
        match act {
            Act::Write(id, _) => self.changed.extend([id.tenant]),
            Act::ShareBackend(tenant, _) => self.changed.extend([tenant]),
            Act::Policy(tenant, change) => {
                self.changed.insert(tenant);
                if let Change::Grant(right) = change {
                    self.once_granted.entry(tenant).or_default().insert(right.clone());
                }
            }
            // What waited for the tag now goes ahead.
            Act::RefuseTag(false) => self.changed.extend(TENANTS),
            Act::RefuseTag(true) | Act::Passes(_) | Act::Restart | Act::Rest => {}
        }
    }

    pub fn judge(&mut self, now: Observed) -> Vec<Breach> {
        let mut breaches = false_statuses(&now);
        for served in &now.served {
            breaches.extend(self.beyond_grants(&now, served));
            breaches.extend(wrong_backend(&now, served));
        }
        breaches.extend(self.ungranted_names(&now));
        for tenant in TENANTS {
            breaches.extend(beyond_limit(&now, tenant));
            if !self.changed.contains(tenant) {
                breaches.extend(self.harm_to(tenant, &now));
            }
        }

        self.note_reached(&now);
        self.last_rest = now;
        self.changed.clear();
        breaches
    }

    fn note_reached(&mut self, now: &Observed) {
        for served in &now.served {
            let tenant = served.object.tenant;
            if served.way != Way::Egress {
                self.reached.insert(Reached::Served(served.way));
            }
            if !served.uses.is_subset(&now.grants[tenant].rights) {
                self.reached.insert(Reached::Counted);
            }
            if !self.changed.contains(tenant) && self.changed.contains(other(tenant)) {
                self.reached.insert(Reached::ServedWhileOtherActed);
            }
        }
        for served in &self.last_rest.served {
            if now.objects.get(&served.object).is_some_and(|object| object.says_cut_off) {
                self.reached.insert(Reached::Revoked);
            }
        }
        if now.held.iter().any(|held| held.is_retained) {
            self.reached.insert(Reached::Retained);
        }
    }

    fn was_ever_granted(&self, tenant: Tenant, right: &Right) -> bool {
        Grants::initial(tenant).rights.contains(right)
            || self.once_granted.get(tenant).is_some_and(|rights| rights.contains(right))
    }

    /// What was once granted may go on if the policy counts it and does not revoke. Nothing else may.
    fn beyond_grants(&self, now: &Observed, served: &Served) -> Option<Breach> {
        let tenant = served.object.tenant;
        let grants = &now.grants[tenant];
        let is_counted = now.violators[tenant].iter().any(|line| line.starts_with(&format!("{}:", served.object)));
        for right in served.uses.difference(&grants.rights) {
            // An accepted route follows its Gateway to any group.
            let fault = if !self.was_ever_granted(tenant, right) && served.way != Way::Route {
                "that was never granted"
            } else if grants.revoke {
                "that is revoked"
            } else if !is_counted {
                "that is withdrawn, and the policy's status does not count it"
            } else {
                continue;
            };
            let mut breach = breach(&format!("served with a {} {fault}", right.noun()), served);
            breach.details += &format!("; the policy lists {:?}", now.violators[tenant]);
            return Some(breach);
        }
        None
    }

    fn ungranted_names(&self, now: &Observed) -> Vec<Breach> {
        let mut breaches = Vec::new();
        for held in &now.held {
            if !self.was_ever_granted(held.tenant, &Right::Hostname(held.hostname.clone())) {
                let rule = "a tenant holds a name that it was never granted".into();
                breaches.push(Breach { rule, details: format!("{held:?}") });
            }
        }
        for name in &now.served_for_nobody {
            breaches.push(Breach { rule: "a name is served for nobody".into(), details: name.clone() });
        }
        breaches
    }

    /// What a tenant has lost since the last rest, although neither it nor its policy has changed.
    fn harm_to(&self, tenant: Tenant, now: &Observed) -> Vec<Breach> {
        let before = &self.last_rest;
        let mut breaches = Vec::new();
        for served in before.served.iter().filter(|served| served.object.tenant == tenant) {
            if !now.served.contains(served) && !may_lose(before, now, served) {
                breaches.push(breach("closed or changed, though its tenant did nothing", served));
            }
        }
        for held in before.held.iter().filter(|held| held.tenant == tenant && held.identity.is_some()) {
            let is_kept = now.held.iter().any(|other| other.tenant == tenant && other.identity == held.identity)
                || now
                    .served
                    .iter()
                    .any(|it| it.object.tenant == tenant && held.identity.as_ref() == Some(&it.identity));
            if held.is_retained && !is_kept {
                let rule = "a retained identity is lost, though its tenant did nothing".into();
                breaches.push(Breach { rule, details: format!("{held:?}") });
            }
        }
        breaches
    }
}

/// Whether the manual lets the other tenant's acts end or change this.
fn may_lose(before: &Observed, now: &Observed, served: &Served) -> bool {
    let tenant = served.object.tenant;
    let Some(object) = before.objects.get(&served.object) else { return true };
    let Some(route) = object.route else {
        // It has only been keeping this until it gets what it now asks for.
        let asks_for_name =
            served.way == Way::Egress || served.uses.contains(&Right::Hostname(object.hostname.clone()));
        let place = object.group.clone().map_or(Right::Standalone, Right::Group);
        return !asks_for_name || !served.uses.contains(&place);
    };

    if route.gateway != tenant || route.backend != tenant {
        return true;
    }
    let gateway = before.served.iter().find(|other| Some(other.object) == served.gateway);
    if gateway.is_some_and(|gateway| may_lose(before, now, gateway)) {
        return true;
    }
    // Of the routes for one path or TCP port, the oldest has it.
    now.objects.iter().any(|(id, rival)| {
        let Some(rival_route) = rival.route else { return false };
        let is_same_place = id.name == "tcp" || rival_route.paths == route.paths;
        id.kind == served.object.kind
            && rival_route.gateway == tenant
            && is_same_place
            && rival.created < object.created
    })
}

/// Traffic goes only to the tenant's own Services, and by a live route to those that a ReferenceGrant opens.
fn wrong_backend(now: &Observed, served: &Served) -> Option<Breach> {
    let neighbour = other(served.object.tenant);
    let is_shared = served.way == Way::Route && now.sharing.contains(neighbour);
    if served.backends.contains(neighbour) && !is_shared {
        return Some(breach("leads to the other tenant's backend, which is not shared", served));
    }
    if served.way != Way::Route {
        return None;
    }
    let route = now.objects.get(&served.object).filter(|object| !object.is_deleting).and_then(|object| object.route);
    if route.map(|route| route.gateway) != served.gateway.map(|gateway| gateway.tenant) {
        return Some(breach("served by a Gateway that it has left", served));
    }
    None
}

fn beyond_limit(now: &Observed, tenant: Tenant) -> Option<Breach> {
    let grants = &now.grants[tenant];
    let named = now.served.iter().filter(|it| it.object.tenant == tenant && matches!(it.way, Way::Pod | Way::Name));
    let objects = BTreeSet::from_iter(named.map(|served| served.object.to_string()));
    let counted = if grants.revoke { 0 } else { now.violators[tenant].len() };
    if objects.len() <= grants.most_names? + counted {
        return None;
    }
    Some(Breach { rule: "more names are served than the limit allows".into(), details: format!("{objects:?}") })
}

/// The objects that are served while their status says that they are cut off.
pub fn false_statuses(now: &Observed) -> Vec<Breach> {
    let mut breaches = Vec::new();
    for served in &now.served {
        if now.objects.get(&served.object).is_some_and(|object| object.says_cut_off) {
            breaches.push(breach("served while its status says that it is cut off", served));
        }
    }
    breaches
}
