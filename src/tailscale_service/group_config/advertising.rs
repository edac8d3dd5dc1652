//! Which names each replica of a group advertises.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::net::IpAddr;

use tailkeeper_tailscale::proxy::ingress::{Forward, Forwards, Installed};

use crate::cache::{Pod, Secret, View};

/// Which replicas advertise a name.
pub enum Advertisers {
    None,
    /// Those that do now.
    Unchanged,
    /// Those that do now, and those that have installed this forwarding rule.
    OnceInstalled(Forward),
    All,
}

/// A name, with `svc:`, and the replicas that advertise it.
pub struct Advertisement {
    pub name: String,
    pub by: Advertisers,
}

/// Has every replica advertise a name on hold that any does, by the lists in `stored`. An added replica would otherwise
/// never serve as much as the others, and so never be ready.
pub fn extend_to_new_replicas(advertisements: &mut [Advertisement], stored: &[Vec<String>], forwards: &Forwards) {
    let advertised_by_any: BTreeSet<&String> = stored.iter().flatten().collect();
    for Advertisement { name, by } in advertisements {
        if matches!(by, Advertisers::Unchanged) && advertised_by_any.contains(name) {
            *by = match forwards.get(name) {
                Some(rule) => Advertisers::OnceInstalled(rule.clone()),
                None => Advertisers::All,
            };
        }
    }
}

/// The names that a replica is to advertise: first those of `stored` that stay, in their order, and then the new ones.
pub fn names_for(view: &View, replica: &str, stored: &[String], advertisements: &[Advertisement]) -> Vec<String> {
    let advertised_now: BTreeSet<&String> = stored.iter().collect();
    // Read only if needed, so that the replica's state does not wake the group otherwise.
    let installed = LazyCell::new(|| installed_forwards(view, replica));

    let mut wanted = BTreeSet::new();
    for Advertisement { name, by } in advertisements {
        let advertises = match by {
            Advertisers::None => false,
            Advertisers::Unchanged => advertised_now.contains(name),
            Advertisers::OnceInstalled(rule) => advertised_now.contains(name) || installed.get(name) == Some(rule),
            Advertisers::All => true,
        };
        if advertises {
            wanted.insert(name);
        }
    }

    let mut names = Vec::new();
    for name in stored {
        if wanted.remove(name) {
            names.push(name.clone());
        }
    }
    names.extend(wanted.into_iter().cloned());
    names
}

/// The forwarding rules that the replica's current Pod says it has installed.
fn installed_forwards(view: &View, replica: &str) -> Forwards {
    let pod_ips: Vec<IpAddr> = view.local::<Pod>(replica).map(|pod| pod.ips().collect()).unwrap_or_default();
    let Some(state) = view.local::<Secret>(replica) else { return Forwards::default() };
    Installed::by(&state.data, &pod_ips)
}
