//! The contents of an ingress group's ConfigMap, name by name.

use tailkeeper_tailscale::proxy::ingress::{Forward, Forwards, Sites};
use tailkeeper_tailscale::proxy::serve::{Added, Changed, Site};
use tailkeeper_tailscale::proxy::to_json;

/// The two files of an ingress group's ConfigMap.
#[derive(Clone, Default, PartialEq)]
pub struct Entries {
    pub sites: Sites,
    pub forwards: Forwards,
}

impl Entries {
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
        self.sites.set_own_domain(name, entry.own_domain.as_deref());
        match entry.site {
            Some(site) => self.sites.services.insert(name.to_owned(), site),
            None => self.sites.services.remove(name),
        };
        match entry.forward {
            Some(forward) => self.forwards.insert(name.to_owned(), forward),
            None => self.forwards.remove(name),
        };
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

/// All that one name has in an ingress group's ConfigMap.
pub struct Entry {
    site: Option<Site>,
    own_domain: Option<String>,
    forward: Option<Forward>,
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
