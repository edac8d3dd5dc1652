//! The ports that a proxy serves for an object, and where each sends its traffic.

use std::net::SocketAddr;
use std::sync::Arc;

use tailkeeper_api::{Matching, Service, ServiceBackend};
use tailkeeper_tailscale::proxy::mounts::Handler;

pub enum Listener {
    Web(WebProtocol, u16, Arc<[Route]>),
    /// With no route, it closes each connection.
    Tcp(u16, Option<TcpRoute>),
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
    },
    Redirect(Handler),
    Fail,
}

pub struct Backend {
    pub namespace: String,
    /// `None` for a backend that is no Service.
    pub service: Option<ServiceBackend>,
}

pub struct TcpRoute {
    pub backend: SocketAddr,
    pub proxy_protocol: Option<u8>,
}

impl Listener {
    /// `None` for every port.
    pub fn port(&self) -> Option<u16> {
        match self {
            Listener::Web(_, port, _) | Listener::Tcp(port, _) => Some(*port),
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
}
