//! Which entries a group's config should have, and their match ports.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use tailkeeper_api::{Protocol, Service};
use tailkeeper_engine::{Kind, Object};
use tailkeeper_tailscale::proxy::egress::{Config, Entry, PortMap, Size};

use super::member::Member;
use super::ports::Pool;
use super::{room, route};
use crate::base::Settings;
use crate::cache::ObjectExt;
use crate::group::capacity::Refused;

/// `members` are in order of seniority. An entry in use may be replaced, but is never taken out.
pub fn entries(settings: &Settings, stored: &Config, members: &[Member], fronts: &[Arc<Object>]) -> (Config, Refused) {
    let mut config = in_use(stored, members, fronts);
    let (mut drafts, refused) = fitting(settings, &config, members, fronts);

    // Until an entry is replaced, none of its ports goes to another.
    let match_ports = |config: &Config| Vec::from_iter(config.0.values().flat_map(|entry| entry.match_ports()));
    let fronts = Vec::from_iter(fronts.iter().filter_map(|front| front.body::<Service>()));
    let front_ports = fronts.iter().flat_map(|front| route::port_maps(front)).map(|map| map.match_port);
    let mut pool = Pool::new(match_ports(&config), match_ports(stored).into_iter().chain(front_ports));

    // Of two that have one port, it stays with an entry that we cannot change, else with the older Service.
    let drafted: HashSet<&String> = drafts.iter().map(|draft| &draft.key).collect();
    for member in members.iter().filter(|member| !drafted.contains(&member.service.egress_key())) {
        config.0.get_mut(&member.service.egress_key()).into_iter().for_each(|entry| narrow(entry, member));
    }
    for map in config.0.iter().filter(|(key, _)| !drafted.contains(key)).flat_map(|(_, entry)| &entry.ports) {
        pool.keep(map.protocol, map.match_port);
    }
    // The entry and the front each restore the other's match ports.
    drafts.iter_mut().for_each(|draft| draft.keep_ports_of_entry(&mut pool));
    drafts.iter_mut().for_each(|draft| draft.keep_ports_of_front(&mut pool));

    for draft in drafts {
        let Some(ports) = draft.port_maps(&mut pool) else { continue };
        let wanted = draft.member.entry_with(settings, ports);
        let entry = match draft.stored {
            Some(stored) => stored.revised(wanted),
            None => Arc::new(wanted),
        };
        config.0.insert(draft.key, entry);
    }
    (config, refused)
}

/// An entry lasts as long as its front, so a Service that is refused or moving away keeps its route.
fn in_use(stored: &Config, members: &[Member], fronts: &[Arc<Object>]) -> Config {
    let names: HashSet<&str> = fronts.iter().map(|front| front.meta.name.as_str()).collect();
    let parents = fronts.iter().filter_map(|front| front.parent(Kind::SERVICE));
    let with_front: HashSet<String> = parents.map(|it| Service::egress_key_of(&it.namespace, &it.name)).collect();
    let keys: HashSet<String> = members.iter().map(|member| member.service.egress_key()).collect();
    let mut kept = stored.0.clone();
    kept.retain(|key, entry| {
        keys.contains(key)
            || if entry.front().is_empty() { with_front.contains(key) } else { names.contains(entry.front()) }
    });
    Config(kept)
}

/// An entry that cannot grow still loses the ports that its Service no longer has.
fn narrow(entry: &mut Arc<Entry>, member: &Member) {
    let asked = HashSet::<_>::from_iter(member.service.spec.ports.iter().map(|port| (port.protocol, port.port)));
    let ports = entry.ports.iter().filter(|map| asked.contains(&(map.protocol, map.target_port))).copied().collect();
    *entry = entry.revised(Entry::new(entry.health_check_endpoint.clone(), entry.tailnet_target.clone(), ports));
}

/// The members that there is room for.
fn fitting<'a>(
    settings: &Settings,
    config: &Config,
    members: &'a [Member],
    fronts: &'a [Arc<Object>],
) -> (Vec<Draft<'a>>, Refused) {
    let held = |key: &String| config.0.get(key).map(|entry| entry.size(key)).unwrap_or_default();
    // What an entry gives up counts once it is stored, as it may keep fields that we do not know.
    let grow = |size: &mut Size, from: Size, to: Size| {
        size.ports += to.ports.saturating_sub(from.ports);
        size.bytes += to.bytes.saturating_sub(from.bytes);
    };
    let (mut used, mut by_namespace, mut refused) = (config.size(), HashMap::<&str, Size>::new(), Refused::default());
    // Also of Services that are suspended or refused, and so are no members.
    let parents = fronts.iter().filter_map(|front| front.parent(Kind::SERVICE)).map(|it| (&*it.namespace, &*it.name));
    let services = parents.chain(members.iter().map(|it| (&*it.service.meta().namespace, it.service.name())));
    let namespaces = services.map(|(namespace, name)| (Service::egress_key_of(namespace, name), namespace));
    for (key, namespace) in HashMap::<_, _>::from_iter(namespaces) {
        grow(by_namespace.entry(namespace).or_default(), Size::default(), held(&key));
    }
    let fits = |member: &'a Member| {
        let (key, own) =
            (member.service.egress_key(), by_namespace.entry(&member.service.meta().namespace).or_default());
        let (held, wanted) = (held(&key), member.wanted_size(settings));
        room::resize(used, held, wanted).ok()?;
        if !room::is_within_share(used, *own, held, wanted) {
            refused.add(&key);
            return None;
        }
        grow(&mut used, held, wanted);
        grow(own, held, wanted);
        let stored = config.0.get(&key).cloned();
        Some(Draft { member, key, stored, match_ports: vec![None; member.service.spec.ports.len()] })
    };
    (members.iter().filter_map(fits).collect(), refused)
}

/// A member's entry in the making.
struct Draft<'a> {
    member: &'a Member,
    key: String,
    stored: Option<Arc<Entry>>,
    /// In the order of the Service's ports.
    match_ports: Vec<Option<i32>>,
}

impl Draft<'_> {
    fn keep_ports_of_entry(&mut self, pool: &mut Pool) {
        self.keep(&self.stored.as_ref().map(|entry| entry.by_target()).unwrap_or_default(), pool);
    }

    fn keep_ports_of_front(&mut self, pool: &mut Pool) {
        let front = self.member.front.iter().filter(|front| self.member.is_on_group(front));
        let maps = front.flat_map(|front| route::port_maps(front));
        self.keep(&maps.map(|map| ((map.protocol, map.target_port), map.match_port)).collect(), pool);
    }

    fn keep(&mut self, earlier: &HashMap<(Protocol, i32), i32>, pool: &mut Pool) {
        for (port, chosen) in self.member.service.spec.ports.iter().zip(&mut self.match_ports) {
            let earlier = earlier.get(&(port.protocol, port.port)).copied();
            *chosen = chosen.or_else(|| earlier.filter(|earlier| pool.keep(port.protocol, *earlier)));
        }
    }

    /// `None` if there are too few ports, even with those that the entry gives up.
    fn port_maps(&self, pool: &mut Pool) -> Option<BTreeSet<PortMap>> {
        let mut own = self.stored.iter().flat_map(|entry| &entry.ports).map(|map| map.match_port);
        let maps = self.member.service.spec.ports.iter().zip(&self.match_ports).map(|(port, kept)| {
            let match_port = kept.or_else(|| pool.take()).or_else(|| own.find(|own| pool.keep(port.protocol, *own)))?;
            Some(PortMap { protocol: port.protocol, match_port, target_port: port.port })
        });
        maps.collect()
    }
}
