//! The ports of an exposure, and where each sends its traffic. A standalone Ingress has listeners too.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use tailkeeper_api::{Service, ServiceBackend};
use tailkeeper_tailscale::proxy::serve::{Handler, Site};

use crate::model::workload::image;
use crate::model::*;

pub enum Listener {
    Web(WebProtocol, Arc<[Route]>),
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
    /// The path that it serves, with all below it. Of two equal ones, the later wins.
    pub mount: String,
    pub namespace: String,
    /// `None` for a backend that is no Service.
    pub backend: Option<ServiceBackend>,
}

/// What the proxies of this StatefulSet are too old to serve.
pub fn unsupported(view: &View, workload: &str, listeners: &[Listener]) -> Option<Problem> {
    listeners.iter().find(|listener| matches!(listener, Listener::Web(WebProtocol::Redirect, _)))?;
    image::Feature::Redirect.check(&image::running(view, workload)?).err()
}

impl Listener {
    /// `None` for every port.
    pub fn port(&self) -> Option<u16> {
        match self {
            Listener::Web(WebProtocol::Https, _) | Listener::ApiServer => Some(443),
            Listener::Web(WebProtocol::Http | WebProtocol::Redirect, _) => Some(80),
            Listener::AllPorts(_) => None,
        }
    }

    pub fn needs_certificate(&self) -> bool {
        matches!(self, Listener::Web(WebProtocol::Https, _) | Listener::ApiServer)
    }
}

impl Route {
    /// The scheme, address and port of the backend, or why it has none. Only a change to those wakes the pass.
    pub fn origin(&self, view: &View) -> Result<String, String> {
        let ServiceBackend { name, port } = self.backend.as_ref().ok_or("its backend is not a Service; name one")?;
        let wanted = port.clone();
        let found = view.aspect(Kind::SERVICE, &Name::new(&self.namespace, name), move |object| {
            let service = object.body::<Service>()?;
            let named = || Some(service.spec.ports.iter().find(|offered| offered.name == wanted.name)?.port);
            let number = if wanted.name.is_empty() { Some(wanted.number) } else { named() };
            Some((service.spec.cluster_ip.parse::<IpAddr>().ok(), number))
        });
        let (ip, number) = found.flatten().ok_or_else(|| format!("there is no Service {name:?}; create it"))?;
        let ip = ip.ok_or_else(|| format!("Service {name:?} has no cluster IP; name a Service that has one"))?;
        let number = number.and_then(|number| u16::try_from(number).ok()).filter(|number| *number != 0);
        let number =
            number.ok_or_else(|| format!("Service {name:?} has no port {:?}; name one that it has", port.name))?;
        let scheme = if port.is_https(number.into()) { "https+insecure" } else { "http" };
        Ok(format!("{scheme}://{}", SocketAddr::new(ip, number)))
    }
}

/// The serve config of the web listeners. A route whose backend has no address is left out.
pub fn site(view: &View, host: &str, listeners: &[Listener]) -> Site {
    let mut site = Site::default();
    for listener in listeners {
        let (Listener::Web(protocol, routes), Some(port)) = (listener, listener.port()) else { continue };
        let handler = |route: &Route| {
            // The proxy strips the mount point from a request, and the suffix puts it back.
            let proxy = Handler::Proxy(route.origin(view).ok()? + &route.mount);
            Some((
                route.mount.clone(),
                if *protocol == WebProtocol::Redirect { Handler::redirect_to_https() } else { proxy },
            ))
        };
        site.listen(host, port, *protocol == WebProtocol::Https, routes.iter().filter_map(handler).collect());
    }
    site
}

pub fn has_ready_backend(view: &View, namespace: &str, service: &str) -> bool {
    let slices = Index::Slices(Name::new(namespace, service));
    view.members_of_kind::<EndpointSlice>(&slices).any(|slice| slice.endpoints.iter().any(|end| end.is_ready()))
}
