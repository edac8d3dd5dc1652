//! The ports that a proxy serves for an object, and where each sends its traffic.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use tailkeeper_api::{AppCapabilities, Matching, Service, ServiceBackend};
use tailkeeper_engine::Object;
use tailkeeper_rules::Lookup;
use tailkeeper_tailscale::proxy::mounts::Handler;

use super::problem::Problem;

pub enum Listener {
    Web(WebProtocol, u16, Arc<[Route]>),
    /// With no route, it closes each connection. The last member has all the routes that it was chosen from.
    Tcp(u16, Option<TcpRoute>, Option<Arc<dyn AttachedRoutes>>),
    /// Forwards every port to this Service's cluster IPs.
    AllPorts(Arc<Service>),
    /// The group's own program answers on the HTTPS port.
    ApiServer,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WebProtocol {
    Https,
    Http,
    /// Plain HTTP, which sends each route on to HTTPS.
    Redirect,
}

pub struct Route {
    /// Of two equal ones, the later wins.
    pub path: Matching,
    pub action: Action,
}

pub enum Action {
    /// Forwards to a backend while that has an address, and fails otherwise.
    ToService(Backend),
    Forward {
        address: SocketAddr,
        is_https: bool,
        app_capabilities: AppCapabilities,
    },
    Redirect(Handler),
    Fail,
    /// Stands for the routes of other objects, which get their handlers once the group has found room for them.
    Attached(Arc<dyn AttachedRoutes>),
}

pub struct Backend {
    pub namespace: String,
    /// `None` for a backend that is no Service.
    pub service: Option<ServiceBackend>,
    pub app_capabilities: AppCapabilities,
}

pub struct TcpRoute {
    pub backend: SocketAddr,
    pub proxy_protocol: Option<u8>,
}

impl Listener {
    /// `None` for every port.
    pub fn port(&self) -> Option<u16> {
        match self {
            Listener::Web(_, port, _) | Listener::Tcp(port, ..) => Some(*port),
            Listener::ApiServer => Some(443),
            Listener::AllPorts(_) => None,
        }
    }

    pub fn needs_certificate(&self) -> bool {
        matches!(self, Listener::Web(WebProtocol::Https, ..) | Listener::ApiServer)
    }

    pub fn routes(&self) -> &[Route] {
        if let Listener::Web(.., routes) = self { routes } else { &[] }
    }

    /// The routes of other objects, which all listeners of one holder share.
    pub fn attached_routes(&self) -> Option<&Arc<dyn AttachedRoutes>> {
        if let Listener::Tcp(_, _, attached) = self {
            return attached.as_ref();
        }
        let Action::Attached(attached) = &self.routes().first()?.action else { return None };
        Some(attached)
    }
}

/// Routes that are objects of their own, and may be in any namespace.
pub trait AttachedRoutes: Send + Sync {
    /// What each route would take of the config if these web ports are open. It reads no path.
    fn demands(&self, open_ports: &[u16]) -> Vec<Demand<'_>>;

    /// What those ports serve. `rooms` has the room of each route, in the order of the demands.
    fn routing(&self, lookup: &dyn Lookup, open_ports: &[u16], rooms: &[Room]) -> Routing;
}

pub struct Demand<'a> {
    pub route: &'a Object,
    pub cost: Cost,
}

/// How much of a route the config has room for.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    Served,
    /// Each of its paths answers 500.
    Failing,
    /// The paths of its guards and refused rules answer 500. Wider paths are closed for the others.
    Guards,
    /// Wider paths are closed for all its paths.
    None,
}

/// The bytes of config that a route takes with each [`Room`], at most.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Cost {
    pub served: usize,
    pub failing: usize,
    pub guards: usize,
}

impl Cost {
    pub fn times(self, listeners: usize) -> Self {
        Self { served: self.served * listeners, failing: self.failing * listeners, guards: self.guards * listeners }
    }

    pub fn with(self, room: Room) -> usize {
        match room {
            Room::Served => self.served,
            Room::Failing => self.failing,
            Room::Guards => self.guards,
            Room::None => 0,
        }
    }
}

pub struct Routing {
    pub by_port: Vec<(u16, Vec<Route>)>,
    /// For each route that loses a path or port to another, by its UID: the first that it loses.
    pub superseded: HashMap<String, Problem>,
}
