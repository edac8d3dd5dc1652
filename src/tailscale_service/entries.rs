//! The contents of an ingress group's ConfigMap, name by name.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use tailkeeper_tailscale::proxy::ingress::{Forward, Forwards, Sites};
use tailkeeper_tailscale::proxy::serve::{Added, Changed, Site};
use tailkeeper_tailscale::proxy::to_json;

use crate::cache::ConfigMap;

/// The two files of an ingress group's ConfigMap. A file is copied only when it is changed.
#[derive(Clone, Default, PartialEq)]
pub struct Entries {
    pub sites: Arc<Sites>,
    pub forwards: Arc<Forwards>,
}

impl Entries {
    pub fn stored_in(config_map: &ConfigMap) -> Self {
        let files = config_map.ingress();
        Self { sites: files.sites.clone(), forwards: files.forwards.clone() }
    }

    pub fn site_mut(&mut self, name: &str) -> Option<&mut Site> {
        self.sites.services.get(name)?;
        Arc::make_mut(&mut self.sites).services.get_mut(name)
    }

    /// The bytes that both files take.
    pub fn size(&self) -> usize {
        to_json(&self.sites).len() + to_json(&self.forwards).len()
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.sites.services.keys().chain(self.forwards.keys())
    }

    pub fn has(&self, name: &str) -> bool {
        self.sites.services.contains_key(name) || self.forwards.contains_key(name)
    }

    /// A copy of the name's entry, which is empty if it has none.
    pub fn get(&self, name: &str) -> Entry {
        Entry {
            site: self.sites.services.get(name).cloned(),
            own_domain: self.sites.own_domain(name).map(Into::into),
            forward: self.forwards.get(name).cloned(),
        }
    }

    /// Replaces the name's entry in both files.
    pub fn set(&mut self, name: &str, entry: Entry) {
        let Entry { site, own_domain, forward } = entry;
        if self.sites.services.get(name) != site.as_ref() || self.sites.own_domain(name) != own_domain.as_deref() {
            let sites = Arc::make_mut(&mut self.sites);
            sites.set_own_domain(name, own_domain.as_deref());
            match site {
                Some(site) => sites.services.insert(name.to_owned(), site),
                None => sites.services.remove(name),
            };
        }
        if self.forwards.get(name) != forward.as_ref() {
            let forwards = Arc::make_mut(&mut self.forwards);
            match forward {
                Some(forward) => forwards.insert(name.to_owned(), forward),
                None => forwards.remove(name),
            };
        }
    }

    /// A copy that closes whatever `wanted` does not have open, and opens nothing.
    pub fn closed_to(&self, wanted: &Self) -> Self {
        let mut closed = Self::default();
        for name in self.names() {
            closed.set(name, self.get(name).closed_to(&wanted.get(name), Changed::Fails, Added::Fails));
        }
        closed
    }
}

/// One name's place in the entries. It hashes as its entry does, and copies nothing.
pub struct EntryOf(pub Arc<str>, pub Entries);

impl Hash for EntryOf {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self(name, Entries { sites, forwards }) = self;
        (sites.services.get(&**name), sites.own_domain(name), forwards.get(&**name)).hash(hasher);
    }
}

/// All that one name has in an ingress group's ConfigMap.
#[derive(Clone, Default, PartialEq)]
pub struct Entry {
    pub site: Option<Site>,
    pub own_domain: Option<String>,
    pub forward: Option<Forward>,
}

impl Entry {
    /// The bytes that the entry adds to the files. It is serialized to find that out.
    pub fn size(&self, name: &str) -> usize {
        let key_size = name.len() + r#""":,"#.len();
        let mut size = 0;
        if let Some(site) = &self.site {
            size += key_size + to_json(site).len();
        }
        if let Some(domain) = &self.own_domain {
            size += domain.len() + r#"":443":true,"#.len();
        }
        if let Some(forward) = &self.forward {
            size += key_size + to_json(forward).len();
        }
        size
    }

    /// A copy that closes whatever `wanted` does not have open.
    pub fn closed_to(&self, wanted: &Self, changed: Changed, added: Added) -> Self {
        let own_domain = if self.own_domain == wanted.own_domain { self.own_domain.clone() } else { None };
        Self {
            site: self.closed_site(wanted, changed, added),
            own_domain,
            forward: self.closed_forward(wanted, changed),
        }
    }

    fn closed_site(&self, wanted: &Self, changed: Changed, added: Added) -> Option<Site> {
        let open = self.site.as_ref()?;
        let wanted = wanted.site.as_ref()?;
        Some(open.closed_to(wanted, changed, added))
    }

    fn closed_forward(&self, wanted: &Self, changed: Changed) -> Option<Forward> {
        let open = self.forward.as_ref()?;
        let wanted = wanted.forward.as_ref()?;
        let mut forward = match changed {
            Changed::Follows => wanted.clone(),
            Changed::Fails => open.clone(),
        };
        forward.keep_only(&wanted.cluster_ips());
        if forward == Forward::default() { None } else { Some(forward) }
    }
}
