//! A Gateway's routes as its group sees them: what each would cost, and what is served once each has its room.

use std::collections::HashMap;

use tailkeeper_api::gateway::RouteKind;
use tailkeeper_rules::Lookup;
use tailkeeper_rules::gateway::{self, Protocol};

use super::actions::{self, Origin};
use super::attached_rule::{AttachedRule, Target};
use super::attachments::{Attachment, ListenerSet};
use super::guards::UnlistedRoutes;
use super::superseded;
use super::table::{Port, Table};
use crate::base::listener::{AttachedRoutes, Demand, Room, Routing, TcpRoute};

pub struct GatewayRoutes {
    /// The Gateway's MagicDNS name.
    pub host: String,
    /// Its listeners that are served.
    pub ports: Vec<Port>,
    /// The oldest first, which is the order that breaks a tie between rules.
    pub attachments: Vec<Attachment>,
}

impl GatewayRoutes {
    /// Where a TCP listener forwards to. With `None`, it closes each connection.
    pub fn tcp_route(&self, lookup: &dyn Lookup, port: &Port) -> Option<TcpRoute> {
        let winner = self.tcp_winner(port)?;
        let rules = AttachedRule::all_of(lookup, winner, Room::Served);
        let Target::Backend(backend) = &rules.first()?.target else { return None };
        let proxy_protocol = gateway::proxy_protocol(winner.route.body()).ok()?;
        Some(TcpRoute { backend: actions::backend_address(backend)?, proxy_protocol })
    }

    /// The oldest route with a rule that is served or a guard, or else the oldest.
    fn tcp_winner(&self, port: &Port) -> Option<&Attachment> {
        let can_win = |attachment: &&Attachment| {
            let route = &attachment.route;
            route.summary().serves_any_rule() || route.body().rules().iter().any(gateway::is_guard)
        };
        self.on(port).find(can_win).or_else(|| self.on(port).next())
    }

    fn on(&self, port: &Port) -> impl Iterator<Item = &Attachment> + use<'_> {
        let index = port.index;
        self.attachments.iter().filter(move |attachment| attachment.listeners.contains(index))
    }

    fn web_ports(&self, open_ports: &[u16]) -> Vec<&Port> {
        self.ports.iter().filter(|port| port.protocol != Protocol::Tcp && open_ports.contains(&port.number)).collect()
    }

    fn add_lost_tcp_ports(&self, routing: &mut Routing) {
        let tcp_ports = self.ports.iter().filter(|port| port.protocol == Protocol::Tcp);
        let winners: Vec<_> = tcp_ports.filter_map(|port| Some((port, self.tcp_winner(port)?))).collect();
        for attachment in &self.attachments {
            let route = &attachment.route;
            if route.body().kind != RouteKind::Tcp {
                continue;
            }
            let lost = winners.iter().find(|(port, winner)| {
                attachment.listeners.contains(port.index) && winner.route.object.meta.uid != route.object.meta.uid
            });
            if let Some((port, winner)) = lost {
                let problem = superseded::lost_to(route, &winner.route, "the port", port);
                routing.superseded.insert(route.object.meta.uid.clone(), problem);
            }
        }
    }
}

impl AttachedRoutes for GatewayRoutes {
    fn demands(&self, open_ports: &[u16]) -> Vec<Demand<'_>> {
        let open = ListenerSet::of(self.web_ports(open_ports).iter().map(|port| port.index));
        let mut demands = Vec::new();
        for Attachment { route, listeners, .. } in &self.attachments {
            let cost = route.summary().cost.times(listeners.count_among(open));
            demands.push(Demand { route: &route.object, cost });
        }
        demands
    }

    fn routing(&self, lookup: &dyn Lookup, open_ports: &[u16], rooms: &[Room]) -> Routing {
        let ports = self.web_ports(open_ports);
        let open = ListenerSet::of(ports.iter().map(|port| port.index));
        let mut rules = Vec::new();
        let mut unlisted = UnlistedRoutes::default();
        for (attachment, room) in self.attachments.iter().zip(rooms) {
            if attachment.listeners.count_among(open) > 0 {
                rules.extend(AttachedRule::all_of(lookup, attachment, *room));
                unlisted.add(attachment, *room);
            }
        }

        let mut routing = Routing { by_port: Vec::new(), superseded: HashMap::new() };
        for port in ports {
            let rules: Vec<_> = rules.iter().filter(|rule| rule.attachment.listeners.contains(port.index)).collect();
            let table = Table::of(port, &rules, &unlisted);
            superseded::add_lost_paths(&mut routing.superseded, port, &rules, &table);
            let origin = Origin { is_https: port.protocol == Protocol::Https, host: &self.host, port: port.number };
            routing.by_port.push((port.number, actions::web_routes(&table, &origin)));
        }
        self.add_lost_tcp_ports(&mut routing);
        routing
    }
}
