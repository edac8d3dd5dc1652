//! The one writer of a group's entries. The entries are also the record of match ports, so no two Services get the same.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tailkeeper_api::{ProxyGroup, Service, ServicePort};
use tailkeeper_tailscale::proxy::egress::{Config, Entry, KEY, PortMap};
use tailkeeper_tailscale::proxy::to_json;

use super::member::Member;
use super::ports::{CAPACITY, Pool};
use super::{CONFIG_SUFFIX, EgressIndex, config_name, route};
use crate::model::*;

pub const TASK: Task = Task {
    title: "the egress config of ProxyGroup ",
    category: "Egress",
    instances: Instances::Named(|map| {
        let is_groups = map.kind == Kind::CONFIG_MAP && map.parent(ProxyGroup::KIND).is_some();
        Vec::from_iter(map.meta.name.strip_suffix(CONFIG_SUFFIX).filter(|_| is_groups))
    }),
    plan,
};

fn plan(view: &View, group: &str) -> Option<Plan> {
    view.batched(|| {
        let map = view.local::<ConfigMap>(&config_name(group))?;
        map.object.parent(ProxyGroup::KIND).filter(|owner| owner.name == group)?;
        let fronts: Vec<Cached<Service>> = view.members_of_kind(&EgressIndex::Fronts(group.into())).collect();
        let services = view.members_of_kind::<Service>(&Index::GroupMembers(group.into()));
        let members = services.filter(|it| !it.meta().is_deleting()).filter_map(|service| Member::of(view, &service));
        let mut members = Vec::from_iter(members.filter(|member| member.admit(view).is_ok()));
        members.sort_by(|a, b| a.service.meta().seniority().cmp(&b.service.meta().seniority()));

        let wanted = entries(view.settings, map.egress().unwrap_or(&Config::default()), &members, &fronts);
        let is_unused = wanted.0.is_empty() && fronts.is_empty() && map.binary_data.get(KEY).is_none();
        if is_unused || map.egress() == Some(&wanted) {
            return Some(Plan::default());
        }
        let mut plan = Plan::default();
        if !pace::allows(view, group, wanted.0.len(), &mut plan) {
            return Some(plan);
        }
        let content = BASE64_STANDARD.encode(to_json(&wanted));
        plan.add([Step::edit(&map.object, json!({ "binaryData": { KEY: content } }))]);
        Some(plan)
    })
}

/// `members` are in order of seniority.
fn entries(settings: &Settings, stored: &Config, members: &[Member], fronts: &[Cached<Service>]) -> Config {
    // An entry lasts as long as its front, so a Service that is refused or moving away keeps its route.
    let with_front: HashSet<&str> = fronts.iter().map(Cached::name).collect();
    let mut kept: BTreeMap<String, Arc<Entry>> = stored.0.clone();
    let keys: HashSet<String> = members.iter().map(|member| member.service.egress_key()).collect();
    kept.retain(|key, entry| with_front.contains(entry.front()) || keys.contains(key));

    // One that does not fit keeps what it has.
    let mut used: usize = kept.values().map(|entry| entry.ports.len()).sum();
    let mut fitting = Vec::new();
    for member in members {
        let key = member.service.egress_key();
        let (held, wanted) = (kept.get(&key).map_or(0, |entry| entry.ports.len()), member.service.spec.ports.len());
        if wanted <= held || used - held + wanted <= CAPACITY {
            used = used - held + wanted;
            fitting.push((member, kept.remove(&key)));
        }
    }

    let stored_ports = stored.0.values().flat_map(|entry| entry.ports.iter().copied());
    let front_ports = fronts.iter().flat_map(|front| route::port_maps(front));
    let mut pool = Pool::avoiding(stored_ports.chain(front_ports).map(|map| map.match_port));
    for map in kept.values().flat_map(|entry| &entry.ports) {
        pool.keep(map.match_port);
    }
    // Every port in use is kept before any new one is handed out.
    let keep = |(member, entry): &(&Member, Option<Arc<Entry>>)| -> Vec<Option<i32>> {
        let ports = member.service.spec.ports.iter();
        ports.map(|port| earlier_port(member, entry.as_deref(), port).filter(|port| pool.keep(*port))).collect()
    };
    let earlier: Vec<Vec<Option<i32>>> = fitting.iter().map(keep).collect();
    for ((member, _), earlier) in fitting.iter().zip(earlier) {
        let maps = member.service.spec.ports.iter().zip(earlier).map(|(port, earlier)| {
            let match_port = earlier.or_else(|| pool.take())?;
            Some(PortMap { protocol: port.protocol, match_port, target_port: port.port })
        });
        let Some(ports) = maps.collect::<Option<BTreeSet<_>>>() else { continue };
        let health_check_endpoint = member.health_check_endpoint(settings);
        let entry = Entry { health_check_endpoint, tailnet_target: member.target.clone(), ports };
        kept.insert(member.service.egress_key(), Arc::new(entry));
    }
    Config(kept)
}

/// The entry and the front each restore the other's match ports.
fn earlier_port(member: &Member, entry: Option<&Entry>, port: &ServicePort) -> Option<i32> {
    entry.and_then(|entry| entry.match_port(port.protocol, port.port)).or_else(|| {
        let front = member.front.as_ref().filter(|front| member.is_on_group(front))?;
        let map = route::port_maps(front).find(|map| (map.protocol, map.target_port) == (port.protocol, port.port))?;
        Some(map.match_port)
    })
}
