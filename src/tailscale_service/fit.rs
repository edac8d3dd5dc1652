//! Keeps an ingress group's config within its ConfigMap. What closes always goes through.

use std::collections::HashMap;
use std::sync::Arc;

use tailkeeper_engine::Object;
use tailkeeper_tailscale::proxy::ingress::{Forward, Forwards, Sites};
use tailkeeper_tailscale::proxy::serve::{Added, Changed, Site};
use tailkeeper_tailscale::proxy::to_json;

use crate::cache::ObjectExt;
use crate::group::capacity::{self, MOST_KIB, Refused};

const CAPACITY: usize = MOST_KIB * 1024;
/// A namespace may go this many bytes over its share, to fail paths that it has no room to serve.
const CLOSING_ALLOWANCE: usize = 8 * 1024;

/// The two files of the config.
#[derive(Clone, Default, PartialEq)]
pub struct Entries {
    pub sites: Sites,
    pub forwards: Forwards,
}

/// All that one name has there.
#[derive(Default)]
struct Entry(Option<Site>, Option<Forward>);

impl Entry {
    fn size(&self, name: &str) -> usize {
        let parts = self.0.iter().map(to_json).chain(self.1.iter().map(to_json));
        parts.map(|json| json.len() + name.len() + r#""":,"#.len()).sum()
    }

    /// This entry with all closed that `wanted` does not have open.
    fn closed_to(&self, wanted: &Self, changed: Changed, added: Added) -> Self {
        let site = self.0.as_ref().zip(wanted.0.as_ref()).map(|(open, wanted)| open.closed_to(wanted, changed, added));
        let forward = self.1.as_ref().zip(wanted.1.as_ref()).and_then(|(open, wanted)| {
            let mut forward = if changed == Changed::Follows { wanted.clone() } else { open.clone() };
            forward.keep_only(&wanted.cluster_ips());
            Some(forward).filter(|forward| *forward != Forward::default())
        });
        Self(site, forward)
    }
}

impl Entries {
    fn size(&self) -> usize {
        to_json(&self.sites).len() + to_json(&self.forwards).len()
    }

    fn get(&self, name: &str) -> Entry {
        Entry(self.sites.services.get(name).cloned(), self.forwards.get(name).cloned())
    }

    fn set(&mut self, name: &str, Entry(site, forward): Entry) {
        self.sites.services.remove(name);
        self.forwards.remove(name);
        self.sites.services.extend(site.map(|site| (name.to_owned(), site)));
        self.forwards.extend(forward.map(|forward| (name.to_owned(), forward)));
    }

    /// These entries with all closed that `wanted` does not have open.
    pub fn closed_to(&self, wanted: &Self) -> Self {
        let mut closed = Self::default();
        for name in self.sites.services.keys().chain(self.forwards.keys()) {
            closed.set(name, self.get(name).closed_to(&wanted.get(name), Changed::Fails, Added::Fails));
        }
        closed
    }

    /// Takes back the growth that has no room. The older holder comes first.
    pub fn fit(&mut self, stored: &Self, holders: &[(String, Arc<Object>)]) -> Refused {
        let (mut refused, mut growing, mut used) = (Refused::default(), Vec::new(), HashMap::<&str, usize>::new());
        let is_fair_to_one = |size| capacity::is_fair(size, size, CAPACITY);
        if self == stored || is_fair_to_one(self.size()) {
            return refused;
        }
        for (name, holder) in holders {
            let (wanted, held) = (self.get(name), stored.get(name));
            if wanted.size(name) > held.size(name) {
                let has_routes = holder.exposer().is_some_and(|exposer| exposer.has_routes);
                let added = if has_routes { Added::FailsWiderPathIfGuard } else { Added::FailsWiderPath };
                self.set(name, held.closed_to(&wanted, Changed::Fails, added));
                growing.push((name, holder, held, wanted));
            }
            *used.entry(&holder.meta.namespace).or_default() += self.get(name).size(name);
        }
        growing.sort_by_key(|(_, holder, ..)| holder.meta.seniority());
        let mut total = self.size();
        for (name, holder, held, wanted) in growing {
            let (own, least) = (used.entry(&holder.meta.namespace).or_default(), self.get(name).size(name));
            let growth_to = |size: usize| size.saturating_sub(least);
            let fits = |size, allowance| {
                capacity::is_fair((*own + growth_to(size)).saturating_sub(allowance), total + growth_to(size), CAPACITY)
            };
            // To measure an entry is to serialize it, so each is measured once.
            let measured = |entry: Entry| (entry.size(name), entry);
            let (mut size, mut entry) = measured(wanted);
            if !fits(size, 0) {
                refused.add(name);
                // It keeps as much as it can. What it has had stays its own, however little is free.
                let (wanted, had) = (entry, held.size(name));
                (size, entry) = measured(held.closed_to(&wanted, Changed::Follows, Added::Fails));
                if size > had {
                    (size, entry) = measured(held.closed_to(&wanted, Changed::Fails, Added::Fails));
                }
                if size > had && !fits(size, CLOSING_ALLOWANCE) {
                    continue;
                }
            }
            (*own, total) = (*own + growth_to(size), total + growth_to(size));
            self.set(name, entry);
        }
        refused
    }
}
