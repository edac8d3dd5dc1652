//! Adds the routes of Gateways to their sites. Handlers are built only for those that have room.

use tailkeeper_engine::Object;
use tailkeeper_tailscale::proxy::ingress::Sites;

use super::name_config::SharedSite;
use super::route_room::allocate;
use super::route_verdicts::{RouteKey, RouteVerdict, RouteVerdicts};
use super::usage::Usage;
use crate::base::listener::{Room, WebProtocol};
use crate::base::{Problem, problem};
use crate::cache::View;
use crate::group::capacity::RouteRoom;
use crate::tailscale_service::site;

/// How the routes on a group have fared.
#[derive(Clone, Default, PartialEq)]
pub struct RouteOutcome {
    pub held: RouteRoom,
    pub verdicts: RouteVerdicts,
}

/// Fills in the open web ports of the `shared` sites. `usage` is that of the config without their handlers.
pub fn add(view: &View, sites: &mut Sites, shared: &[&SharedSite], usage: Usage, before: &RouteRoom) -> RouteOutcome {
    let mut demands = Vec::new();
    let mut pending = Vec::new();
    for shared in shared {
        let open_ports = sites.services.get(&shared.name).map(|site| site.web_ports()).unwrap_or_default();
        let start = demands.len();
        demands.extend(shared.routes.demands(&open_ports));
        pending.push((shared, open_ports, start..demands.len()));
    }
    let allocation = allocate(&demands, usage, before);

    let mut verdicts = RouteVerdicts::default();
    for (shared, open_ports, range) in pending {
        let rooms = &allocation.rooms[range.clone()];
        let mut routing = shared.routes.routing(view, &open_ports, rooms);
        if let Some(site) = sites.services.get_mut(&shared.name) {
            for (port, routes) in &routing.by_port {
                site.set_handlers(&shared.host, *port, site::handlers(view, WebProtocol::Http, routes));
            }
        }
        for (demand, room) in demands[range].iter().zip(rooms) {
            let problem = match room {
                Room::Served => routing.superseded.remove(&demand.route.meta.uid),
                _ => Some(no_room(&shared.holder)),
            };
            verdicts.insert(RouteKey::new(&shared.holder, demand.route), RouteVerdict(problem));
        }
    }
    RouteOutcome { held: allocation.held, verdicts }
}

fn no_room(gateway: &Object) -> Problem {
    problem!(
        GroupFull,
        "the ProxyGroup of Gateway {} has no more room for this namespace, so this route is not served; remove paths \
         or routes, or name one listener in parentRefs",
        gateway.name()
    )
}
