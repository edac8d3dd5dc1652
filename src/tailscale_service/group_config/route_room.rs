//! Shares out what a group's config has left among the routes of its Gateways. It only adds up costs.
//!
//! A route is charged to its own namespace. A namespace keeps what it holds, and grows within its share.

use std::collections::BTreeMap;

use super::usage::Usage;
use crate::base::listener::{Demand, Room};
use crate::group::capacity::{CLOSING_ALLOWANCE, Held, RouteRoom};

pub struct Allocation {
    /// In the order of the demands.
    pub rooms: Vec<Room>,
    pub held: RouteRoom,
}

/// A route's demand, and the room that it has got so far.
struct Request<'a> {
    demand: &'a Demand<'a>,
    room: &'a mut Room,
}

/// `usage` is that of all else in the config, and `before` what the namespaces' routes hold in the stored one.
pub fn allocate(demands: &[Demand], mut usage: Usage, before: &RouteRoom) -> Allocation {
    let mut rooms = vec![Room::None; demands.len()];
    let mut by_namespace: BTreeMap<&str, Vec<Request>> = BTreeMap::new();
    for (demand, room) in demands.iter().zip(&mut rooms) {
        by_namespace.entry(&demand.route.meta.namespace).or_default().push(Request { demand, room });
    }

    let kept = |namespace: &str, requests: &[Request]| before.of_namespace(namespace).total.min(wanted(requests));
    let mut reserved: usize = by_namespace.iter().map(|(namespace, requests)| kept(namespace, requests)).sum();

    // The smallest go first, so that a large one cannot take the last room from them.
    let mut namespaces = Vec::from_iter(by_namespace);
    namespaces.sort_by_cached_key(|(_, requests)| wanted(requests));
    let mut held = Vec::new();
    for (namespace, mut requests) in namespaces {
        reserved -= kept(namespace, &requests);
        let share = usage.share_left(namespace, reserved);
        let with_allowance = (share + CLOSING_ALLOWANCE).min(usage.free(reserved));
        let before = before.of_namespace(namespace);
        let limit = Held { served: share.max(before.served), total: with_allowance.max(before.total) };

        let used = allocate_within(&mut requests, limit);
        usage.add_to_total(used.total);
        held.push((namespace.to_owned(), used));
    }
    Allocation { rooms, held: RouteRoom::new(held) }
}

fn wanted(requests: &[Request]) -> usize {
    requests.iter().map(|request| request.demand.cost.served).sum()
}

/// Serves one namespace's routes that fit, the oldest first. What is left fails the others' guards, then all their paths.
fn allocate_within(requests: &mut [Request], limit: Held) -> Held {
    requests.sort_by_key(|request| request.demand.route.meta.seniority());
    let mut used = 0;
    raise(requests, Room::None, Room::Served, &mut used, limit.served);
    let served = used;
    raise(requests, Room::None, Room::Guards, &mut used, limit.total);
    raise(requests, Room::Guards, Room::Failing, &mut used, limit.total);
    Held { served, total: used }
}

/// Gives more room to each route that has `from`, if `used` then stays within the limit.
fn raise(requests: &mut [Request], from: Room, to: Room, used: &mut usize, limit: usize) {
    for Request { demand, room } in requests {
        let growth = demand.cost.with(to).saturating_sub(demand.cost.with(from));
        if **room == from && *used + growth <= limit {
            *used += growth;
            **room = to;
        }
    }
}
