//! Keeps an ingress group's config within its ConfigMap. What shrinks always goes through.

use std::collections::HashMap;
use std::sync::Arc;

use tailkeeper_tailscale::proxy::ingress::{Forward, Forwards, Sites};
use tailkeeper_tailscale::proxy::serve::Site;
use tailkeeper_tailscale::proxy::to_json;

use crate::model::room::{self, MOST_KIB, Refused};
use crate::model::*;

const CAPACITY: usize = MOST_KIB * 1024;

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

    /// What is left of `stored` once all that this no longer has is gone.
    fn shrunk(&self, stored: &Self, name: &str) -> Self {
        let both = |new: &Self, old: &Self| {
            let site = new.0.clone().zip(old.0.as_ref()).map(|(new, old)| new.within(old));
            Self(site, new.1.clone().filter(|_| old.1.is_some()))
        };
        Some(both(self, stored)).filter(|it| it.size(name) <= stored.size(name)).unwrap_or_else(|| both(stored, self))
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

    /// Takes back the growth that has no room. The older holder comes first.
    pub fn fit(&mut self, stored: &Self, holders: &[(String, Arc<Object>)]) -> Refused {
        let (mut refused, mut growing, mut used) = (Refused::default(), Vec::new(), HashMap::<&str, usize>::new());
        let is_fair_to_one = |size| room::is_fair(size, size, CAPACITY);
        if self == stored || is_fair_to_one(self.size()) {
            return refused;
        }
        for (name, holder) in holders {
            let (wanted, held) = (self.get(name), stored.get(name));
            if wanted.size(name) > held.size(name) {
                self.set(name, wanted.shrunk(&held, name));
                growing.push((name, holder, wanted));
            }
            *used.entry(&holder.meta.namespace).or_default() += self.get(name).size(name);
        }
        growing.sort_by_key(|(_, holder, _)| holder.meta.seniority());
        let mut total = self.size();
        for (name, holder, wanted) in growing {
            let (own, growth) =
                (used.entry(&holder.meta.namespace).or_default(), wanted.size(name) - self.get(name).size(name));
            if room::is_fair(*own + growth, total + growth, CAPACITY) {
                (*own, total) = (*own + growth, total + growth);
                self.set(name, wanted);
            } else {
                refused.add(name);
            }
        }
        refused
    }
}
