//! Which entries a group's config should have, and their match ports.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tailkeeper_api::{Protocol, Service};
use tailkeeper_engine::{Kind, Object};
use tailkeeper_tailscale::proxy::egress::{Config, Entry, PortMap, Size};

use super::admitted::Admitted;
use super::ports::Pool;
use super::{capacity, route};
use crate::base::Settings;
use crate::cache::ObjectExt;
use crate::group::capacity::Refused;

/// The config that a group should have, and the entries that could not grow within their namespace's share of it.
///
/// `members` are oldest first. An entry in use may be replaced, but is never taken out.
pub fn wanted_config(
    settings: &Settings,
    stored: &Config,
    members: &[Arc<Admitted>],
    fronts: &[Arc<Object>],
) -> (Config, Refused) {
    let mut config = entries_in_use(stored, members, fronts);
    let (mut drafts, refused) = drafts_that_fit(&config, members, fronts);
    let mut pool = port_pool(&config, stored, fronts);

    // Of two that have the same port, it stays with an entry that we cannot change, else with the older Service.
    keep_undrafted_entries(&mut config, members, &drafts, &mut pool);
    // The entry and the front each restore the other's match ports. Where they differ, the entry wins.
    for draft in &mut drafts {
        draft.keep_ports_of_entry(&mut pool);
    }
    for draft in &mut drafts {
        draft.keep_ports_of_front(&mut pool);
    }

    for draft in drafts {
        if let Some(entry) = draft.finish(settings, &mut pool)
            && draft.stored.as_ref() != Some(&entry)
        {
            config.0.insert(draft.member.key.clone(), entry);
        }
    }
    (config, refused)
}

/// An entry lasts as long as its front, so a Service that is refused or moving away keeps its route.
fn entries_in_use(stored: &Config, members: &[Arc<Admitted>], fronts: &[Arc<Object>]) -> Config {
    let member_keys: HashSet<&String> = members.iter().map(|member| &member.key).collect();
    let front_names: HashSet<&str> = fronts.iter().map(|front| front.meta.name.as_str()).collect();
    let parents = fronts.iter().filter_map(|front| front.parent(Kind::SERVICE));
    let keys_with_front = LazyCell::new(|| {
        HashSet::from_iter(parents.map(|parent| Service::egress_key_of(&parent.namespace, &parent.name)))
    });

    let mut in_use = stored.0.clone();
    in_use.retain(|key, entry| {
        let has_front = || match entry.front() {
            // Entries of older releases do not name their front.
            "" => keys_with_front.contains(key),
            front => front_names.contains(front),
        };
        member_keys.contains(key) || has_front()
    });
    Config(in_use)
}

/// Until an entry is replaced, none of its ports goes to another. Those of removed entries and of fronts go last.
fn port_pool(in_use: &Config, stored: &Config, fronts: &[Arc<Object>]) -> Pool {
    let mut recently_used = match_ports(stored);
    for front in fronts.iter().filter_map(|front| front.body::<Service>()) {
        recently_used.extend(route::port_maps(&front).map(|map| map.match_port));
    }
    Pool::new(match_ports(in_use), recently_used)
}

fn match_ports(config: &Config) -> Vec<i32> {
    config.0.values().flat_map(|entry| entry.match_ports()).collect()
}

/// The entries that no draft replaces keep their match ports, except for the ports that their Service no longer has.
fn keep_undrafted_entries(config: &mut Config, members: &[Arc<Admitted>], drafts: &[Draft], pool: &mut Pool) {
    let drafted: HashSet<&String> = drafts.iter().map(|draft| &draft.member.key).collect();

    for member in members {
        if !drafted.contains(&member.key)
            && let Some(entry) = config.0.get_mut(&member.key)
        {
            *entry = without_removed_ports(entry, &member.service);
        }
    }

    for (key, entry) in &config.0 {
        if drafted.contains(key) {
            continue;
        }
        for map in &entry.ports {
            pool.keep(map.protocol, map.match_port);
        }
    }
}

fn without_removed_ports(entry: &Arc<Entry>, service: &Service) -> Arc<Entry> {
    let in_spec: HashSet<(Protocol, i32)> = service.spec.ports.iter().map(|port| (port.protocol, port.port)).collect();
    let mut ports = entry.ports.clone();
    ports.retain(|map| in_spec.contains(&(map.protocol, map.target_port)));
    entry.revised(Entry::new(entry.health_check_endpoint.clone(), entry.tailnet_target.clone(), ports))
}

/// A draft for each member that the config has capacity for, and the keys of those over their namespace's share.
fn drafts_that_fit<'a>(
    config: &Config,
    members: &'a [Arc<Admitted>],
    fronts: &[Arc<Object>],
) -> (Vec<Draft<'a>>, Refused) {
    let sizes: HashMap<&str, Size> = config.0.iter().map(|(key, entry)| (key.as_str(), entry.size(key))).collect();
    let mut group_usage = Size::of_config(sizes.values().copied());
    let mut namespace_usages = usage_by_namespace(&sizes, members, fronts);
    let mut drafts = Vec::new();
    let mut refused = Refused::default();

    for member in members {
        let (key, wanted) = (&member.key, member.size);
        let held = sizes.get(key.as_str()).copied().unwrap_or_default();
        // A Service's status works out by itself that the whole group is full, so that is not recorded.
        if capacity::resize(group_usage, held, wanted).is_err() {
            continue;
        }

        let namespace_usage = namespace_usages.entry(&member.service.meta().namespace).or_default();
        if !capacity::is_within_share(group_usage, *namespace_usage, held, wanted) {
            refused.add(key);
            continue;
        }

        // What an entry gives up counts only once it is stored, as it may keep fields that we do not know.
        let growth = capacity::growth(held, wanted);
        group_usage = capacity::sum(group_usage, growth);
        *namespace_usage = capacity::sum(*namespace_usage, growth);

        let stored = config.0.get(key).cloned();
        drafts.push(Draft { member, stored, kept_ports: vec![None; member.service.spec.ports.len()] });
    }
    (drafts, refused)
}

/// How much of the config each namespace's entries take up.
fn usage_by_namespace<'a>(
    sizes: &HashMap<&str, Size>,
    members: &'a [Arc<Admitted>],
    fronts: &'a [Arc<Object>],
) -> HashMap<&'a str, Size> {
    let mut namespace_by_key = HashMap::<String, &str>::default();
    // A Service that is suspended or refused is no member, but has a front.
    for parent in fronts.iter().filter_map(|front| front.parent(Kind::SERVICE)) {
        namespace_by_key.insert(Service::egress_key_of(&parent.namespace, &parent.name), &parent.namespace);
    }
    for member in members {
        namespace_by_key.insert(member.key.clone(), &member.service.meta().namespace);
    }

    let mut usages = HashMap::default();
    for (key, namespace) in namespace_by_key {
        let usage = usages.entry(namespace).or_default();
        *usage = capacity::sum(*usage, sizes.get(key.as_str()).copied().unwrap_or_default());
    }
    usages
}

/// A member's entry, while its match ports are being chosen.
struct Draft<'a> {
    member: &'a Admitted,
    /// The entry that it replaces.
    stored: Option<Arc<Entry>>,
    /// For each of the Service's ports, in order, the match port that it had before and keeps.
    kept_ports: Vec<Option<i32>>,
}

impl Draft<'_> {
    fn keep_ports_of_entry(&mut self, pool: &mut Pool) {
        let Some(entry) = &self.stored else { return };
        self.keep_ports(&entry.by_target(), pool);
    }

    fn keep_ports_of_front(&mut self, pool: &mut Pool) {
        if !self.kept_ports.contains(&None) {
            return;
        }
        let Some(front) = self.member.front_on_group() else { return };
        let earlier = route::port_maps(front).map(|map| ((map.protocol, map.target_port), map.match_port)).collect();
        self.keep_ports(&earlier, pool);
    }

    /// `earlier` has match ports by protocol and port on the tailnet.
    fn keep_ports(&mut self, earlier: &BTreeMap<(Protocol, i32), i32>, pool: &mut Pool) {
        for (port, kept) in self.member.service.spec.ports.iter().zip(&mut self.kept_ports) {
            let Some(&match_port) = earlier.get(&(port.protocol, port.port)) else { continue };
            if kept.is_none() && pool.keep(port.protocol, match_port) {
                *kept = Some(match_port);
            }
        }
    }

    /// Allocates the match ports that are still missing. `None` if there are too few.
    fn finish(&self, settings: &Settings, pool: &mut Pool) -> Option<Arc<Entry>> {
        let wanted = self.member.entry_with(settings, self.port_maps(pool)?);
        match &self.stored {
            Some(stored) => Some(stored.revised(wanted)),
            None => Some(Arc::new(wanted)),
        }
    }

    /// Each port gets the match port that it kept, else a free one, else one that the stored entry gives up.
    fn port_maps(&self, pool: &mut Pool) -> Option<BTreeSet<PortMap>> {
        let former_ports: Vec<i32> = match &self.stored {
            Some(entry) => entry.ports.iter().map(|map| map.match_port).collect(),
            None => Vec::new(),
        };
        let mut former_ports = former_ports.into_iter();

        let mut maps = BTreeSet::new();
        for (port, kept) in self.member.service.spec.ports.iter().zip(&self.kept_ports) {
            let match_port = kept
                .or_else(|| pool.allocate())
                .or_else(|| former_ports.find(|former| pool.keep(port.protocol, *former)))?;
            maps.insert(PortMap { protocol: port.protocol, match_port, target_port: port.port });
        }
        Some(maps)
    }
}
