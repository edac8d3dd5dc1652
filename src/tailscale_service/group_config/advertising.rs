//! Which names each replica of a group advertises.

use std::cell::LazyCell;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashSet;
use tailkeeper_tailscale::proxy::ingress::{Forwards, Installed};

use super::advertisers::Advertisers;
use super::name_config::NameConfig;
use crate::cache::{Pod, Secret, View};
use crate::tailscale_service::entries::Entries;

/// A name, with `svc:`, and the replicas that advertise it.
pub struct Advertisement<'a> {
    name: &'a String,
    by: Advertisers,
}

/// Who advertises each name, now that it is known which have got an entry. `stored` has each replica's list.
pub fn advertisements<'a>(
    names: &'a [Arc<NameConfig>],
    entries: &Entries,
    stored: &[Vec<String>],
) -> Vec<Advertisement<'a>> {
    let advertised_by_any = LazyCell::new(|| HashSet::from_iter(stored.iter().flatten()));
    let mut advertisements = Vec::new();
    for config in names {
        let name = &config.name;
        let by = match &config.advertisers {
            // An added replica would otherwise never serve as much as the others, and so never be ready.
            Advertisers::Unchanged if advertised_by_any.contains(name) => match entries.forwards.get(name) {
                Some(rule) => Advertisers::OnceInstalled(Box::new(rule.clone())),
                None => Advertisers::All,
            },
            Advertisers::Unchanged => Advertisers::None,
            // It has found no room at all, and must then not start to be advertised.
            _ if config.entry.is_some() && !config.is_api_server && !entries.has(name) => Advertisers::None,
            others => others.clone(),
        };
        advertisements.push(Advertisement { name, by });
    }
    advertisements
}

/// The names that a replica is to advertise: first those of `stored` that stay, in their order, and then the new ones.
pub fn names_for(view: &View, replica: &str, stored: &[String], advertisements: &[Advertisement]) -> Vec<String> {
    let advertised_now: HashSet<&String> = stored.iter().collect();
    // Read only if needed, so that the replica's state does not wake the group otherwise.
    let installed = LazyCell::new(|| installed_forwards(view, replica));

    let mut kept = HashSet::default();
    let mut added = Vec::new();
    for &Advertisement { name, ref by } in advertisements {
        let is_advertised = advertised_now.contains(name);
        let advertises = match by {
            Advertisers::None => false,
            Advertisers::Unchanged => is_advertised,
            Advertisers::OnceInstalled(rule) => is_advertised || installed.get(name) == Some(rule),
            Advertisers::All => true,
        };
        if advertises && is_advertised {
            kept.insert(name);
        } else if advertises {
            added.push(name);
        }
    }
    stored.iter().filter(|name| kept.remove(name)).chain(added).cloned().collect()
}

/// The forwarding rules that the replica's current Pod says it has installed.
fn installed_forwards(view: &View, replica: &str) -> Forwards {
    let pod_ips: Vec<IpAddr> = view.local::<Pod>(replica).map(|pod| pod.ips().collect()).unwrap_or_default();
    let Some(state) = view.local::<Secret>(replica) else { return Forwards::default() };
    Installed::by(&state.data, &pod_ips)
}
